"""The commands that make a folder: a corpus, triplets or a trained model."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clmsm_lib.cli.options import DataFolder, Format, Overrides, Profile, Shape, open_run, print_summary

Out = Annotated[Path, Option(help="The folder to make.")]
Encoder = Annotated[str | None, Option(help="A model's name or folder; by default the profile's.")]
Stored = Annotated[Path, Argument(help="A folder that `clmsm corpus` made.")]


class Retrainable(StrEnum):
    DEFAULT = "default"
    BEST = "best"
    ENTITIES = "entities"
    AQA = "aqa"
    ALIGNER = "aligner"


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

    chosen = open_run(profile, overrides).settings.corpus
    with output_folder(out, FORMAT, files) as folder:
        summary = corpus_from_files(files, folder, chosen)
    print_summary(summary, shape, ("read", "kept", "dropped", "first_dropped", "digest"))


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

    chosen = open_run(profile, overrides).settings.triplets
    with output_folder(out, FORMAT) as folder:
        summary = triplets_from_corpus(corpus, folder, chosen, easy)
    print_summary(summary, shape, ("kind", "recipes", "triplets", "held_out", "no_positive", "no_negative"))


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

    print_summary(commands.pretrain(open_run(profile, overrides, encoder), corpus, variant, out), shape)


def finetune(
    task: Annotated[
        str, Argument(metavar="TASK|FILE", help="squad, propara, npn, ara, or a file of labelled grids.")
    ],
    out: Out,
    encoder: Annotated[
        str | None,
        Option(help="Start here, not from the profile's encoder or the shipped tracker."),
    ] = None,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Train on a benchmark, or on your own corrected output of `track`."""
    from clmsm_lib.pipeline import commands

    print_summary(commands.finetune(open_run(profile, overrides), task, out, encoder), shape)


def retrain(
    name: Retrainable,
    out: Annotated[Path | None, Option(help="Keep the model in this folder.")] = None,
    publish: Annotated[bool, Option("--publish", help="Update the checkout's model and scores.")] = False,
    profile: Profile = "quick",
    overrides: Overrides = None,
    data_dir: DataFolder = None,
    shape: Shape = Format.TEXT,
) -> None:
    """Train a shipped model again, or the best system, and score it."""
    from clmsm_lib.pipeline import retraining

    print_summary(retraining.retrain(open_run(profile, overrides), name.value, out, publish), shape)
