"""The commands that train, score and reproduce. Each calls one function, and prints a summary."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import clmsm_lib
from clmsm_lib.app.views import printable

if TYPE_CHECKING:
    from clmsm_lib.config import Settings
    from clmsm_lib.pipeline.run import Run

_SPACY = "spacy"


def _use_data_folder(folder: Path | None) -> None:
    if folder:
        os.environ["CLMSM_DATA"] = str(folder.resolve())


Profile = Annotated[
    str, Option(envvar="CLMSM_PROFILE", help="smoke, quick, cpu, gpu, paper, or a TOML file.")
]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
DataFolder = Annotated[Path | None, Option(callback=_use_data_folder, help="Look here first (CLMSM_DATA).")]
Shape = Annotated[Literal["text", "json"], Option("--format")]
Out = Annotated[Path, Option(help="The folder to make.")]
Stored = Annotated[Path, Argument(help="A folder that `clmsm corpus` made.")]


def _open(profile: str, overrides: list[str] | None) -> "Run":
    """A command owns its process, so it may tune it for training."""
    from clmsm_lib.training.memory import keep_freed_memory

    keep_freed_memory()
    run = clmsm_lib.Run.open(profile, overrides or ())
    if run.settings.best:
        _all_settings(run.settings)  # so that a bad key is refused before any work
    return run


def _all_settings(settings: "Settings") -> dict[str, Any]:
    """Those of both wings."""
    from clmsm_lib.app.settings import best_settings

    return {**settings.model_dump(mode="json"), "best": best_settings(settings).model_dump(mode="json")}


def corpus(
    files: Annotated[
        list[Path], Argument(help="Text, Markdown, HTML, JSON, YAML, CSV, Parquet; folders or archives.")
    ],
    out: Out,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = "text",
) -> None:
    """Clean procedures into a corpus."""
    summary = clmsm_lib.build_corpus(files, out=out, run=_open(profile, overrides)).read()
    del summary["format"], summary["format_version"]
    _print(summary, shape, ("read", "kept", "dropped", "first_dropped", "digest"))


def triplets(
    corpus: Stored,
    out: Out,
    easy: Annotated[bool, Option("--easy", help="List easy triplets instead of hard ones.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = "text",
) -> None:
    """Mine triplets from a corpus."""
    mined = clmsm_lib.mine_triplets(corpus, out=out, easy=easy, run=_open(profile, overrides))
    shown = ("kind", "recipes", "triplets", "held_out", "no_positive", "no_negative", "negatives")
    _print({"kind": "easy" if easy else "hard", **mined.read()}, shape, shown)


def pretrain(
    corpus: Stored,
    out: Out,
    triplets: Annotated[
        Path | None, Option(help="A folder that `clmsm triplets` made; by default they are mined.")
    ] = None,
    variant: Annotated[str, Option(help="clmsm, recipes, cl, msm, cascade, random-span or easy.")] = "clmsm",
    encoder: Annotated[str | None, Option(help="A model's name or folder; by default the profile's.")] = None,
    profile: Profile = "quick",
    overrides: Overrides = None,
    shape: Shape = "text",
) -> None:
    """Adapt an encoder to a corpus: MLM, and then a variant."""
    run = _open(profile, overrides)
    summary = clmsm_lib.pretrain(corpus, triplets, variant=variant, encoder=encoder, out=out, run=run).summary
    shown = ("variant", "updates", "tokens", "recipes_read", "recipes_cut")
    _print({name: summary.get(name) for name in shown}, shape)


def finetune(
    task: Annotated[
        str,
        Argument(metavar="TASK|FILE", help="squad, propara, npn, curd, xwlp, openpi, ara, or a grids file."),
    ],
    out: Out,
    encoder: Annotated[
        str | None, Option(help="Start here, not from the profile's encoder or the shipped tracker.")
    ] = None,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = "text",
) -> None:
    """Train on a benchmark, or on your own corrected output of `track`."""
    system: Any = clmsm_lib.finetune(task, encoder, out=out, run=_open(profile, overrides))
    if task == "squad":
        _print({"data": system.data.name, "questions": system.model.read()["questions"]}, shape)
    elif task == "ara":
        _print({"data": system.data.label.removesuffix(" 1.0")}, shape)
    elif system.data.splits:
        scores = {name: each.value for name, each in system.measure("dev").items()}
        _print({"data": system.data.label, "dev": scores}, shape)
    else:
        grids = system.data.grids("train")
        tracks = [track for grid in grids for track in grid.tracks]
        events = sum(len(track.events) for track in tracks)
        _print({"procedures": len(grids), "entities": len(tracks), "events": events}, shape)


def retrain(
    name: Literal["default", "world", "best", "entities", "aqa", "aligner"],
    out: Annotated[Path | None, Option(help="Keep the model in this folder.")] = None,
    publish: Annotated[bool, Option("--publish", help="Update the checkout's model and scores.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = "text",
) -> None:
    """Train a shipped model again, or the best system, and score it."""
    from clmsm_lib.app import retraining

    _print(retraining.retrain(_open(profile, overrides), name, out, publish), shape)


def evaluate(
    benchmark: Literal["propara", "curd", "xwlp", "openpi"],
    given: Annotated[
        str | None,
        Argument(
            metavar="[FILE|MODEL]",
            help="For propara, predictions in the leaderboard's format or the older sentence format. "
            "For the others, a tracker: default, aqa, or a folder.",
        ),
    ] = None,
    split: Literal["train", "dev", "test"] = "test",
    data_dir: DataFolder = None,
    shape: Shape = "text",
) -> None:
    """Score ProPara predictions as the official scorers do, or a tracker by where-questions."""
    task = None if benchmark == "propara" else benchmark
    if not (task or given):
        raise clmsm_lib.InputError("Name a file of predictions: `clmsm evaluate propara FILE`.")
    groups: dict[str, dict[str, float]] = {}
    for row in clmsm_lib.evaluate(given or "default", task=task, split=split, intervals=False).itertuples():
        level = "document" if row.score in ("precision", "recall", "f1") else "sentence"
        group, value = (row.system, round(row.value, 1)) if task else (level, row.value)
        groups.setdefault(group, {})[row.score] = value
    _print(groups, shape)


def run(
    profile: Profile = "quick",
    only: Annotated[str | None, Option(metavar="05,07", help="Run only these notebooks.")] = None,
    start: Annotated[str | None, Option("--from", metavar="04", help="Start at this notebook.")] = None,
    overrides: Overrides = None,
    parameter: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set a notebook's parameter.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the settings, missing data and cost.")] = False,
    publish: Annotated[bool, Option("--publish", help="Update notebooks/ and outputs/reference/.")] = False,
    publish_notebooks: Annotated[bool, Option("--publish-notebooks", help="Update only notebooks/.")] = False,
    data_dir: DataFolder = None,
) -> None:
    """Execute the notebooks into outputs/<profile>/."""
    from clmsm_lib.config import parse_assignment
    from clmsm_lib.pipeline import needs, runner

    notebooks, chosen = runner.select(only, start), _open(profile, overrides)
    if dry_run:
        print(*needs.describe(chosen, notebooks), sep="\n")
        return
    given = dict(map(parse_assignment, parameter or []))
    runner.run_notebooks(notebooks, profile, overrides or [], given, publish or publish_notebooks, publish)
    print(f"The outputs are in {chosen.outputs}")


def settings(profile: Profile = "quick", overrides: Overrides = None) -> None:
    """Print every setting, as TOML that --profile accepts."""
    from clmsm_lib.config import assignments, load_settings

    print(*assignments(_all_settings(load_settings(profile, overrides or []))), sep="\n")


def status(data_dir: DataFolder = None) -> None:
    """Say what is at hand, and how to get the rest."""
    from clmsm_lib.data import catalog
    from clmsm_lib.data.catalog import CATALOG
    from clmsm_lib.data.spacy_model import has_parser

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
    from clmsm_lib.data.catalog import CATALOG
    from clmsm_lib.data.spacy_model import install_parser

    for name in names or [_SPACY, *(name for name, each in CATALOG.items() if each.files)]:
        if name == _SPACY:
            install_parser()
        else:
            print(f"{name:14} {catalog.fetch(name)}")


def _print(result: Mapping[str, Any], shape: str, as_text: tuple[str, ...] = ()) -> None:
    """JSON holds everything; text holds the keys in `as_text`, if any are named."""
    if shape == "json":
        print(json.dumps(result))
    else:
        print(*_lines({key: result[key] for key in as_text if key in result} or result), sep="\n")


def _lines(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in values.items():
        if not isinstance(value, Mapping):
            yield printable(f"{indent}{key}: {value}")
        elif value:
            yield from (printable(f"{indent}{key}:"), *_lines(value, indent + "  "))
