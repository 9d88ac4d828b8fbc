"""Pre-training, entity tracking and action alignment for procedural text.

The names in `__all__` and the `clmsm` command are the stable interface. The subpackages serve the notebooks.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Event, Grid, Procedure, Track

if TYPE_CHECKING:
    from clmsm_lib.api.align import Alignment, align
    from clmsm_lib.api.track import Tracking, track
    from clmsm_lib.data.procedures import read_procedures

__version__ = "0.1.0"
__all__ = [
    "Alignment",
    "Event",
    "Grid",
    "InputError",
    "Procedure",
    "Track",
    "Tracking",
    "__version__",
    "align",
    "read_procedures",
    "track",
]
_ON_FIRST_USE = {
    "Alignment": "api.align",
    "align": "api.align",
    "read_procedures": "data.procedures",
    "Tracking": "api.track",
    "track": "api.track",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"clmsm_lib.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
