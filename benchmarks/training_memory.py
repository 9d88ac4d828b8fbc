"""The peak memory of pre-training, on generated corpora of several sizes.

    python benchmarks/training_memory.py --scratch DIR --recipes 25000 2500000 --format json

The encoder is tiny, so that what the corpus costs stands out. Each size runs in a process of its own, and
takes about a kilobyte of DIR for each recipe. `resident` also counts mapped pages, which the system can drop.
"""

import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from benchmarks import workload
from clmsm_lib.config import PretrainingSettings, Speed
from clmsm_lib.corpus.store import store_tokens
from clmsm_lib.corpus.triplets import Triplets, write_triplets
from clmsm_lib.pretraining.train import Job, pretrain
from clmsm_lib.training.tiny import write_tiny_encoder

BATCH, STEPS, TOKENS_A_STEP = 2048, 5, 44
SETTINGS = PretrainingSettings(updates=10)


def generated_job(recipes: int, folder: Path) -> Job:
    """As in the paper, every recipe is the anchor of a triplet."""
    random, paths = (
        np.random.default_rng(0),
        {name: folder / name for name in ("encoder", "tokens", "triplets")},
    )
    for path in paths.values():
        path.mkdir()
    write_tiny_encoder([], paths["encoder"])
    batch = pa.array(
        random.integers(5, 50, (BATCH, STEPS, TOKENS_A_STEP)).tolist(), pa.list_(pa.list_(pa.int32()))
    )
    store_tokens((batch[: recipes - start] for start in range(0, recipes, BATCH)), "", paths["tokens"])
    rows = random.integers(recipes, size=(recipes, 3))
    write_triplets(Triplets(rows, rows, rows[:0], np.arange(recipes)), {}, paths["triplets"])
    return Job(variant="clmsm", out=folder / "out", settings=SETTINGS, speed=Speed(), **paths)


def measure(job: Job) -> dict[str, int]:
    pretrain(job.changed(variant="untouched", settings=SETTINGS.changed(head_updates=1)))
    tracemalloc.start()  # after that first run has paid for the imports
    pretrain(job)
    sizes = {
        "tokens_on_disk": sum(file.stat().st_size for file in job.tokens.iterdir()),
        "python_and_numpy": tracemalloc.get_traced_memory()[1],
        "resident": workload.peak_resident_bytes(),
    }
    return {f"{name}_mb": round(size / 1e6) for name, size in sizes.items()}


def main() -> None:
    parser = workload.arguments(__doc__)
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--recipes", type=int, nargs="+", default=[25_000, 2_500_000])
    options, found = parser.parse_args(), {}
    for recipes in options.recipes:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            found[f"{recipes} recipes"] = workload.in_own_process(
                measure, generated_job(recipes, Path(folder))
            )
    workload.show(found, options.format)


if __name__ == "__main__":
    main()
