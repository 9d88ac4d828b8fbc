"""The errors that the command reports without a traceback."""


class InputError(ValueError):
    """Bad or missing input. The message names the file, the line and the remedy; the command exits 2."""


class NotebookError(RuntimeError):
    """A cell failed. The message gives the notebook, the cell and the error; the command exits 1."""
