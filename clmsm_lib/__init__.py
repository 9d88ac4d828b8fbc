"""Pre-training, entity tracking and action alignment for procedural text.

The names in `__all__` and the `clmsm` command are the stable interface. The subpackages hold the methods.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Event, Grid, Procedure, Track

if TYPE_CHECKING:
    from clmsm_lib.app.align import Alignment, align
    from clmsm_lib.app.track import Tracking, track
    from clmsm_lib.data.procedures import read_procedures
    from clmsm_lib.interface import evaluate, finetune
    from clmsm_lib.pipeline.run import Run, results
    from clmsm_lib.pipeline.stages.corpus import build_corpus, mine_triplets
    from clmsm_lib.pipeline.stages.pretraining import pretrain
    from clmsm_lib.pipeline.study import compare_encoders, compare_objective

__version__ = "0.1.0"
__all__ = [
    "Alignment",
    "Event",
    "Grid",
    "InputError",
    "Procedure",
    "Run",
    "Track",
    "Tracking",
    "__version__",
    "align",
    "build_corpus",
    "compare_encoders",
    "compare_objective",
    "evaluate",
    "finetune",
    "mine_triplets",
    "pretrain",
    "read_procedures",
    "results",
    "track",
]
_ON_FIRST_USE = {
    "app.align": ("Alignment", "align"),
    "app.track": ("Tracking", "track"),
    "data.procedures": ("read_procedures",),
    "interface": ("evaluate", "finetune"),
    "pipeline.run": ("Run", "results"),
    "pipeline.stages.corpus": ("build_corpus", "mine_triplets"),
    "pipeline.stages.pretraining": ("pretrain",),
    "pipeline.study": ("compare_encoders", "compare_objective"),
}
_IMPORTED_AT = time.time()


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"clmsm_lib.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
