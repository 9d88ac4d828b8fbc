"""Progress and warnings. They go to standard error, and never into an executed notebook."""

import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm

RUNNER_VARIABLE = "CLMSM_RUNNER"
"""Set by the notebook runner, whose kernels report to its terminal instead of to their cells."""
_SECONDS_BETWEEN_LINES = 60


def _stream() -> TextIO:
    return sys.__stderr__ if RUNNER_VARIABLE in os.environ and sys.__stderr__ else sys.stderr


def note(message: str) -> None:
    tqdm.write(message, file=_stream())


class _Lines(tqdm):
    """Whole lines, since a log cannot draw over its last one."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and self.format_dict["elapsed"] >= self.delay:  # a note redraws every bar
            print(self, file=self.fp, flush=True)
        return False


def bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """On a terminal, a progress bar that leaves no trail. Elsewhere, a line now and then."""
    options |= {"desc": description, "file": _stream(), "leave": False}
    if _stream().isatty():
        return tqdm(items, **options)
    pace = dict.fromkeys(("delay", "mininterval", "maxinterval"), _SECONDS_BETWEEN_LINES)
    return _Lines(items, ncols=0, miniters=1, **options | pace)
