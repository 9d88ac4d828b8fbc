"""`clmsm retrain`: making a shipped model again, or the best system, with its scores and its model card."""

import shutil
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clmsm_lib import shipped
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline.run import Run
from clmsm_lib.storage import WORLD, check_replaceable, locked, output_folder

_MODELS = {
    "default": ("grid_tracker", "tracker", "tracker"),
    "world": ("world_model", f"tracker/{WORLD}", "world model"),
    "best": ("ensemble", "", ""),
    "entities": ("proposer", "entities", "entity proposer"),
    "aqa": ("cases", "aqa", "case base"),
    "aligner": ("aligner", "aligner", "aligner"),
}
"""Each one's module here, whose `make(run, folder)` fills a folder; its place in `shipped/`; its format."""


def retrain(run: Run, name: str, out: Path | None, publishing: bool) -> dict[str, Any]:
    """Scores and predictions go among the run's outputs. Publishing updates the checkout with everything."""
    if name == "best" and out:
        raise InputError("The best system is several models, which stay in the cache. Leave out --out.")
    module, place, kind = _MODELS[name]
    targets = [out] if out else []
    if out:
        check_replaceable(out, kind)  # before the training, and again after it
    if publishing:
        publish.check(run.source("propara").is_sample)
    if publishing and place:
        targets.append(shipped.folder(place))
    with locked(run.outputs), TemporaryDirectory() as made:
        summary = import_module(f"{__name__}.{module}").make(run, Path(made))
        for target in targets:
            with output_folder(target, kind) as folder:
                # Files are copied without their modes, which are private.
                shutil.copytree(made, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
                folder.chmod(0o755)
        if publishing:
            publish.publish_results(run.recorded, run.outputs)
    return summary
