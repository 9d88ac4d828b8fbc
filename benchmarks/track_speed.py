"""`track` in this checkout against another, such as a release, on one thread.

    git worktree add ../released 4dfb4e9
    python benchmarks/track_speed.py ../released --format json

recipes    CURD's 40 test recipes with their entities, once the model is loaded
protocols  the same for X-WLP's 57 test protocols, with the peak memory
cold       a new process on one recipe's first ten steps, with its entities proposed

The two checkouts take turns, and each figure is the median of three rounds.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(HERE))  # so that a bare checkout is enough

from benchmarks import workload  # noqa: E402
from clmsm_lib.data.catalog import fetch  # noqa: E402
from clmsm_lib.data.curd import read_curd  # noqa: E402
from clmsm_lib.data.where import WhereLabels  # noqa: E402
from clmsm_lib.data.xwlp import read_xwlp  # noqa: E402

_ROUNDS = 3
_TIMED = """
import json, resource, sys, time
from clmsm_lib import track
first, *others = json.load(sys.stdin)
track(first)
started = time.perf_counter()
for record in others:
    track(record)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def timed(checkout: Path, records: list[dict[str, Any]]) -> tuple[float, float, float]:
    """The whole process's seconds, those after the first record, and the peak memory in GB (on Linux)."""
    started, threads = time.perf_counter(), {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    shown = subprocess.check_output(
        [sys.executable, "-c", _TIMED],
        input=json.dumps(records),
        text=True,
        cwd=checkout,
        env={**os.environ, **threads, "PYTHONPATH": str(checkout.resolve())},
    )
    loaded, kilobytes = map(float, shown.split())
    return time.perf_counter() - started, loaded, kilobytes / 1e6


def records_to_test(labelled: list[WhereLabels]) -> list[dict[str, Any]]:
    grids = (each.grid for each in labelled if each.split == "test")
    return [{"steps": grid.procedure.steps, "entities": grid.entities} for grid in grids]


def main() -> None:
    parser = workload.arguments(__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other checkout")
    options = parser.parse_args()
    recipes, protocols = map(records_to_test, (read_curd(fetch("curd")), read_xwlp(fetch("xwlp"))))
    ten = {"steps": next(each["steps"][:10] for each in recipes if each["steps"][9:])}
    checkouts = {"this": HERE, "other": options.other}
    rounds: dict[str, list[tuple[float, ...]]] = {name: [] for name in checkouts}
    for name, checkout in [*checkouts.items()] * _ROUNDS:
        cold, _, cold_peak = timed(checkout, [ten])
        _, on_recipes, _ = timed(checkout, [recipes[0], *recipes])
        _, on_protocols, peak = timed(checkout, [protocols[0], *protocols])
        rounds[name].append((on_recipes, on_protocols, peak, cold, cold_peak))
    figures = "recipes_s", "protocols_s", "protocols_gb", "cold_s", "cold_gb"
    result = {
        name: dict(zip(figures, np.median(own, 0).round(2).tolist(), strict=True))
        for name, own in rounds.items()
    }
    workload.show(result, options.format)


if __name__ == "__main__":
    main()
