"""The commands that reproduce the papers: running the notebooks, their settings and data, and scoring."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clmsm_lib.cli.options import DataFolder, Format, Overrides, Profile, Shape, print_summary
from clmsm_lib.errors import InputError

_SPACY = "spacy"


class Split(StrEnum):
    TRAIN = "train"
    DEV = "dev"
    TEST = "test"


class Benchmark(StrEnum):
    PROPARA = "propara"


def run(
    profile: Profile = "quick",
    only: Annotated[str | None, Option(metavar="05,07", help="Run only these notebooks.")] = None,
    start: Annotated[str | None, Option("--from", metavar="04", help="Start at this notebook.")] = None,
    overrides: Overrides = None,
    parameter: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set a notebook's parameter.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the stages, missing data and compute.")] = False,
    publish: Annotated[bool, Option("--publish", help="Update notebooks/ and outputs/reference/.")] = False,
    data_dir: DataFolder = None,
) -> None:
    """Execute the notebooks into outputs/<profile>/."""
    from clmsm_lib.config import load_settings, parse_assignment
    from clmsm_lib.pipeline import plan, runner
    from clmsm_lib.pipeline.run import Run

    notebooks, overrides = runner.select(only, start), overrides or []
    if dry_run:
        print(*plan.describe(Run(load_settings(profile, overrides), planning=True), notebooks), sep="\n")
    else:
        given = dict(map(parse_assignment, parameter or []))
        print(f"The outputs are in {runner.run_notebooks(notebooks, profile, overrides, given, publish)}")


def settings(profile: Profile = "quick", overrides: Overrides = None) -> None:
    """Print every setting, as TOML that --profile accepts."""
    from clmsm_lib.config import assignments, load_settings

    print(*assignments(load_settings(profile, overrides or []).model_dump(mode="json")), sep="\n")


def status(data_dir: DataFolder = None) -> None:
    """Say what is at hand, and how to get the rest."""
    from clmsm_lib.data import catalog
    from clmsm_lib.data.catalog import CATALOG, has_parser

    for name, data_set in CATALOG.items():
        missing = f"missing. {data_set.origin or f'Run `clmsm data fetch {name}`'}"
        print(f"{name:14} {catalog.find(name) or missing} (terms: {data_set.terms})")
    model = "installed" if has_parser() else f"missing. Run `clmsm data fetch {_SPACY}`"
    print(f"{_SPACY:14} {model}")


def fetch(
    names: Annotated[list[str] | None, Argument(help="By default, all that can be.")] = None,
    data_dir: DataFolder = None,
) -> None:
    """Download what is missing into the cache."""
    from clmsm_lib.data import catalog
    from clmsm_lib.data.catalog import CATALOG, install_parser

    for name in names or [_SPACY, *(name for name, each in CATALOG.items() if each.downloads)]:
        if name == _SPACY:
            install_parser()
        else:
            print(f"{name:14} {catalog.fetch(name)}")


def evaluate(
    benchmark: Benchmark,
    predictions: Annotated[Path, Argument(help="In the leaderboard's format, or the older sentence format.")],
    split: Split = Split.TEST,
    data_dir: DataFolder = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Score predictions as the official scorers do."""
    from clmsm_lib.data import catalog, propara
    from clmsm_lib.data.propara import read_rows
    from clmsm_lib.metrics.propara import evaluate
    from clmsm_lib.progress import note

    rows, gold = read_rows(predictions), propara.read_split(catalog.fetch(benchmark), split)
    try:
        scores = evaluate(gold, rows)
    except InputError as error:
        raise InputError(f"{predictions} does not fit the {split} split. {error}") from None
    if gold.names is None:
        note("Outside the test split, the sentence-level scores are unofficial.")
    print_summary(scores, shape)
