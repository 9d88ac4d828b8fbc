"""The errors that the command reports without a traceback."""


class InputError(ValueError):
    """Bad or missing input. The message names the file, the line and the remedy; the command exits 2."""


class NotebookError(RuntimeError):
    """A notebook or one of its stages failed. The message says where and why; the command exits 1."""


class TransientError(InputError):
    """A fault that may be gone at the next try, so that nothing may stand in for what it kept from us."""
