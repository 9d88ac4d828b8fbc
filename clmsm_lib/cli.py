"""The `clmsm` command: parse, call, print. Each command imports only what it needs, to start quickly."""

import io
import json
import os
import sys
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from clmsm_lib import __version__
from clmsm_lib.errors import InputError, NotebookError

if TYPE_CHECKING:
    from clmsm_lib.pipeline.run import Run

_PLAIN: dict[str, Any] = {
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}
app = typer.Typer(add_completion=False, **_PLAIN)
data_app = typer.Typer(help="Find and download data sets, lexicons and spaCy's model.", **_PLAIN)
app.add_typer(data_app, name="data")
_SPACY = "spacy"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Split(StrEnum):
    TRAIN = "train"
    DEV = "dev"
    TEST = "test"


class Benchmark(StrEnum):
    PROPARA = "propara"


def _use_data_folder(folder: Path | None) -> None:
    if folder:
        os.environ["CLMSM_DATA"] = str(folder.resolve())


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


Profile = Annotated[str, Option(envvar="CLMSM_PROFILE", help="smoke, quick, cpu, paper, or a TOML file.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
DataFolder = Annotated[Path | None, Option(callback=_use_data_folder, help="Look here first (CLMSM_DATA).")]
Out = Annotated[Path, Option(help="The folder to make.")]
Encoder = Annotated[str | None, Option(help="A model's name or folder; by default the profile's.")]
Shape = Annotated[Format, Option("--format")]
Stored = Annotated[Path, Argument(help="A folder that `clmsm corpus` made.")]


@app.callback()
def _about(
    version: Annotated[bool, Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Pre-training, entity tracking and action alignment for procedural text."""


@app.command()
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


@app.command()
def settings(profile: Profile = "quick", overrides: Overrides = None) -> None:
    """Print every setting, as TOML that --profile accepts."""
    from clmsm_lib.config import assignments, load_settings

    print(*assignments(load_settings(profile, overrides or []).model_dump(mode="json")), sep="\n")


@data_app.command()
def status(data_dir: DataFolder = None) -> None:
    """Say what is at hand, and how to get the rest."""
    from clmsm_lib.data import catalog, english

    for name, data_set in catalog.CATALOG.items():
        missing = f"missing. {data_set.origin or f'Run `clmsm data fetch {name}`'}"
        print(f"{name:14} {catalog.find(name) or missing} (terms: {data_set.terms})")
    model = "installed" if english.is_installed() else f"missing. Run `clmsm data fetch {_SPACY}`"
    print(f"{_SPACY:14} {model}")


@data_app.command()
def fetch(
    names: Annotated[list[str] | None, Argument(help="By default, all that can be.")] = None,
    data_dir: DataFolder = None,
) -> None:
    """Download what is missing into the cache."""
    from clmsm_lib.data import catalog, english

    for name in names or [_SPACY, *(name for name, each in catalog.CATALOG.items() if each.downloads)]:
        if name == _SPACY:
            english.install()
        else:
            print(f"{name:14} {catalog.fetch(name)}")


@app.command()
def corpus(
    files: Annotated[
        list[Path], Argument(help="JSON, JSONL, CSV, Parquet, or folders of text and Markdown.")
    ],
    out: Out,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Clean procedures into a corpus."""
    from clmsm_lib.corpus.store import FORMAT
    from clmsm_lib.pipeline.stages.corpus import corpus_from_files
    from clmsm_lib.storage import output_folder

    chosen = _open(profile, overrides).settings.corpus
    with output_folder(out, FORMAT) as folder:
        summary = corpus_from_files(files, folder, chosen)
    _print(summary, shape, ("read", "kept", "dropped", "first_dropped", "digest"))


@app.command()
def triplets(
    corpus: Stored,
    out: Out,
    easy: Annotated[bool, Option("--easy", help="List easy triplets instead of hard ones.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Mine triplets from a corpus."""
    from clmsm_lib.corpus.triplets import FORMAT
    from clmsm_lib.pipeline.stages.corpus import triplets_from_corpus
    from clmsm_lib.storage import output_folder

    chosen = _open(profile, overrides).settings.triplets
    with output_folder(out, FORMAT) as folder:
        summary = triplets_from_corpus(corpus, folder, chosen, easy)
    _print(summary, shape, ("kind", "recipes", "triplets", "held_out", "no_positive", "no_negative"))


@app.command()
def pretrain(
    corpus: Stored,
    out: Out,
    variant: Annotated[str, Option(help="clmsm, recipes, cl, msm, cascade, random-span or easy.")] = "clmsm",
    encoder: Encoder = None,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Adapt an encoder to a corpus: MLM, and then a variant."""
    from clmsm_lib.pipeline import commands

    _print(commands.pretrain(_open(profile, overrides, encoder), corpus, variant, out), shape)


@app.command()
def finetune(
    task: Annotated[str, Argument(help="squad or propara.")],
    out: Out,
    encoder: Encoder = None,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Train an encoder on a task."""
    from clmsm_lib.pipeline import commands

    _print(commands.finetune(_open(profile, overrides, encoder), task, out), shape)


@app.command()
def evaluate(
    benchmark: Benchmark,
    predictions: Annotated[Path, Argument(help="In the leaderboard's format, or the older sentence format.")],
    split: Split = Split.TEST,
    data_dir: DataFolder = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Score predictions as the official scorers do."""
    from clmsm_lib.data import actions, catalog, propara
    from clmsm_lib.metrics.propara import evaluate
    from clmsm_lib.progress import note

    rows, gold = actions.read_rows(predictions), propara.read_split(catalog.fetch(benchmark), split)
    try:
        scores = evaluate(gold, rows)
    except InputError as error:
        raise InputError(f"{predictions} does not fit the {split} split. {error}") from None
    if gold.names is None:
        note("Outside the test split, the sentence-level scores are unofficial.")
    _print(scores, shape)


def _open(profile: str, overrides: list[str] | None, encoder: str | None = None) -> "Run":
    from clmsm_lib.pipeline.run import Run

    opened = Run.open(profile, overrides or [])
    return opened.changed(encoder=encoder) if encoder else opened


def _print(result: Mapping[str, Any], shape: Format, as_text: tuple[str, ...] = ()) -> None:
    """JSON holds everything; text holds the keys in `as_text`, if any are named."""
    if shape is Format.JSON:
        print(json.dumps(result))
    else:
        print(*_lines({key: result[key] for key in as_text if key in result} or result), sep="\n")


def _lines(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in values.items():
        if not isinstance(value, Mapping):
            yield _printable(f"{indent}{key}: {value}")
        elif value:
            yield from (_printable(f"{indent}{key}:"), *_lines(value, indent + "  "))


def _printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show an accent
    try:
        app()
    except (InputError, NotebookError, OSError) as error:
        print(_printable(f"clmsm: {error}"), file=sys.stderr)
        sys.exit(1 if isinstance(error, NotebookError) else 2)
    except ModuleNotFoundError as error:
        print(
            f"clmsm: this needs {error.name}. Install the extra: pip install '.[research]'", file=sys.stderr
        )
        sys.exit(2)
