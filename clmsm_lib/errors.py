"""The error that a user can put right."""


class InputError(ValueError):
    """Bad or missing input. The message names the file, the line and the remedy; the command exits 2."""
