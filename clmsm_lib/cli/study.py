"""The commands that run the study, and that put other encoders through its measures."""

from typing import Annotated

from typer import Argument, Option

import clmsm_lib
from clmsm_lib.cli.experiments import DataFolder, Overrides, Profile, Shape, _open


def study(
    variant: Annotated[list[str] | None, Option(help="Make only this variant's units.")] = None,
    seed: Annotated[list[int] | None, Option(min=0, help="Make only this seed's units.")] = None,
    train: Annotated[bool, Option(help="With --no-train, only report the finished units.")] = True,
    publish: Annotated[bool, Option("--publish", help="Update outputs/reference/ and the docs.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
) -> None:
    """Run the study's units that are still missing, and give the controls and the verdicts."""
    from clmsm_lib.pipeline import publish as publishing
    from clmsm_lib.pipeline.study import run_study

    run = _open(profile, overrides)
    if publish:
        publishing.check(on_sample=run.settings.data == "sample")
    found = run_study(run, variant or (), seed or (), train=train)
    if publish:
        publishing.publish_study(found)
    print(f"{len(found.files)} units are finished.")
    for table in (found.control_table(), found.verdict_table()):
        if not table.empty:
            print(f"\n{table.to_string()}")


def compare(
    encoders: Annotated[list[str], Argument(help="Names or folders. Each is compared with the first.")],
    frozen: Annotated[bool, Option("--frozen", help="Train only the trackers' heads.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = "text",
) -> None:
    """Put encoders through the study's tasks and probes, and give their paired differences."""
    run = _open(profile, overrides)
    if frozen and not run.settings.ablations.frozen_epochs:
        run = run.set("ablations.frozen_epochs=1")
    found = clmsm_lib.compare_encoders(encoders, run=run)
    print(found.to_json(orient="records") if shape == "json" else found.round(2).to_string(index=False))
