"""Progress and warnings. They go to standard error, and never into an executed notebook."""

import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm

RUNNER_VARIABLE = "CLMSM_RUNNER"
"""Set by the notebook runner, whose kernels report to its terminal instead of to their cells."""


def _stream() -> TextIO:
    return sys.__stderr__ if RUNNER_VARIABLE in os.environ and sys.__stderr__ else sys.stderr


def note(message: str) -> None:
    tqdm.write(message, file=_stream())


def bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar that shows only on a terminal, and leaves no trail."""
    return tqdm(items, desc=description, file=_stream(), **{"disable": None, "leave": False, **options})
