"""Model-written and model-labelled procedures, most of them commands, which ProPara lacks.

There are two sets: `procedures`, in plain words, and `idiomatic`, worded as recipes, protocols and manuals
are published. A procedure's topic is its domain: cooking, household, laboratory, repair or science. `dev` and
`test` were written apart from `train`, and share no task with it. `docs/data.md` has the labels' rules.
"""

from pathlib import Path

from clmsm_lib.data.grids import read_grids
from clmsm_lib.procedure import Grid

FOLDER = Path(__file__).parent
MARKED_COMMANDS, MARKED_ACTIONS = FOLDER / "marked_commands.txt", FOLDER / "marked_actions.txt"


def labelled_grids(split: str, name: str) -> list[Grid]:
    return read_grids(FOLDER / f"{name}.{split}.jsonl")
