"""One of the runner's processes: it builds stages and executes notebooks, as the pool asks."""

import json
import sys
from pathlib import Path
from typing import Any

from clmsm_lib.pipeline import plan, pool
from clmsm_lib.pipeline.notebooks import execute
from clmsm_lib.pipeline.run import Run
from clmsm_lib.training.loop import keep_freed_memory, release_freed_memory


def work(profile: str, overrides: list[str], parameters: dict[str, dict[str, Any]]) -> None:
    """A task's key is a stage's, or the path of one of the notebooks that `parameters` lists."""
    run = Run.open(profile, overrides)
    stages = {stage.key: stage for stage in plan.stages(run, list(map(Path, parameters)))}

    def do(key: str) -> Path:
        made = stages[key].path if key in stages else execute(Path(key), parameters[key], run.outputs)
        release_freed_memory()
        return made

    keep_freed_memory()
    pool.serve(do)


if __name__ == "__main__":
    work(**json.loads(sys.argv[1]))
