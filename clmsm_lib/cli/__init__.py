"""The `clmsm` command: parse, call, print. Each command imports only what it needs, to start quickly."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer

from clmsm_lib import __version__
from clmsm_lib.app.views import printable
from clmsm_lib.cli.asking import align, read, track
from clmsm_lib.cli.experiments import (
    corpus,
    evaluate,
    fetch,
    finetune,
    pretrain,
    retrain,
    run,
    settings,
    status,
    triplets,
)
from clmsm_lib.cli.study import compare, study
from clmsm_lib.errors import InputError, NotebookError

_PLAIN: dict[str, Any] = {
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}
app = typer.Typer(add_completion=False, **_PLAIN)
_COMMANDS = read, track, align, finetune, corpus, triplets, pretrain, run, study, compare
for command in (*_COMMANDS, settings, evaluate, retrain):
    app.command()(command)
data_app = typer.Typer(help="Find and download data sets, lexicons and spaCy's model.", **_PLAIN)
data_app.command()(status)
data_app.command()(fetch)
app.add_typer(data_app, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Pre-training, entity tracking and action alignment for procedural text."""


def main() -> None:
    gc.set_threshold(200_000)  # importing torch makes millions of objects, and collecting them is wasted
    atexit.register(gc.freeze)  # or leaving takes a second or two, spent collecting torch's modules
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show an accent
    try:
        app()
    except (InputError, NotebookError, OSError) as error:
        print(printable(f"clmsm: {error}"), file=sys.stderr)
        sys.exit(1 if isinstance(error, NotebookError) else 2)
    except ModuleNotFoundError as error:
        print(
            f"clmsm: this needs {error.name}. Install the extra: pip install '.[research]'", file=sys.stderr
        )
        sys.exit(2)
