"""The one-pass tracker against TSLM, with one encoder, on the same ProPara paragraphs.

    python benchmarks/tracking_speed.py --paragraphs 60 --format json

Training is one epoch with the `quick` profile's settings, from reading the text to the last update.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from benchmarks import workload
from clmsm_lib.config import TrackerKind
from clmsm_lib.pipeline.provenance import circumstances
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.tracking import propara
from clmsm_lib.procedure import Grid
from clmsm_lib.tracking.finetune import new_tracker, train_tracker
from clmsm_lib.training.memory import keep_freed_memory


def measure(run: Run, kind: TrackerKind, encoder: Path, grids: list[Grid]) -> dict[str, float]:
    model = new_tracker(kind, encoder, sparse=False)
    settings = run.settings.propara.of(kind).changed(epochs=1)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        history = train_tracker(model, grids, settings, run.settings.speed, 0, Path(folder))
        trained = time.perf_counter()
    model.track_all([gold.query for gold in grids])
    return {
        "tokens": sum(row["tokens"] for row in history),
        "training_s": round(trained - started, 2),
        "prediction_s": round(time.perf_counter() - trained, 2),
    }


def main() -> None:
    keep_freed_memory()  # as the command does
    run = Run.open("quick")
    parser = workload.arguments(__doc__, run.settings.encoder)
    parser.add_argument("--paragraphs", type=int, default=60, help="spread evenly over the training set")
    options = parser.parse_args()
    data, encoder = propara(run.source("propara")), named_encoder(options.encoder).path
    train = data.grids("train")
    grids = train[:: max(1, len(train) // options.paragraphs)][: options.paragraphs]
    measure(run, "one-pass", encoder, grids[:1])  # pays for the imports
    ours, tslm = (measure(run, kind, encoder, grids) for kind in ("one-pass", "tslm"))
    result = {
        "encoder": options.encoder,
        "data": f"{data.label}, {len(grids)} paragraphs",
        "one-pass": ours,
        "tslm": tslm,
        "ratio": {name: round(tslm[name] / ours[name], 1) for name in ours},
        "hardware": circumstances()["hardware"],
    }
    workload.show(result, options.format)


if __name__ == "__main__":
    main()
