"""The commands that answer a question about a user's own procedure."""

import json
import shutil
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clmsm_lib.api.views import tsv
from clmsm_lib.errors import InputError


class View(StrEnum):
    TEXT = "text"
    JSON = "json"
    TSV = "tsv"
    HTML = "html"


_BY_SUFFIX = {".json": View.JSON, ".jsonl": View.JSON, ".tsv": View.TSV, ".html": View.HTML}
Shown = Annotated[View | None, Option("--format", help="By default text, or what the name of --out says.")]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")]


def track(
    file: Annotated[
        Path | None, Argument(help="Text, Markdown, JSON or JSONL; - or a pipe for standard input.")
    ] = None,
    entity: Annotated[
        list[str] | None, Option("--entity", "-e", help="A thing to follow; by default they are proposed.")
    ] = None,
    model: Annotated[
        str, Option(metavar="NAME|DIR", help="default, aqa, or a folder that `clmsm finetune` made.")
    ] = "default",
    explain: Annotated[bool, Option("--explain", help="Add each event's analogous case.")] = False,
    view: Shown = None,
    out: OutFile = None,
) -> None:
    """Say what is where after each step of a procedure."""
    from clmsm_lib.api.track import track_all
    from clmsm_lib.api.views import WIDTH, grid_page, grid_rows, grid_text
    from clmsm_lib.data.procedures import STANDARD_INPUT, entries_of

    if file is None and sys.stdin.isatty():
        raise InputError("There is nothing to track. Name a file, or pipe the steps in.")
    view = _chosen(view, out, [file] if file else [])
    entries = entries_of(file or STANDARD_INPUT)
    records = (each.to_dict() for each in track_all(entries, entity, model, explain))
    if view is View.JSON:
        indent = 1 if out and out.suffix == ".json" and len(entries) == 1 else None  # to be corrected by hand
        _deliver((_json(each, out, indent) for each in records), out)
    elif view is View.TSV:
        _deliver([tsv(grid_rows(records, explain))], out)
    elif view is View.HTML:
        _deliver([grid_page(list(records))], out)
    else:
        width = shutil.get_terminal_size((WIDTH, 0)).columns
        texts = (grid_text(each, width) for each in records)
        _deliver(("\n" * bool(number) + text for number, text in enumerate(texts)), out)


def align(
    first: Annotated[Path, Argument(metavar="FILE", help="Text, Markdown or JSON; - for standard input.")],
    second: Annotated[Path, Argument(metavar="FILE", help="Another version of the same procedure.")],
    model: Annotated[
        Path | None, Option(metavar="DIR", help="A folder that `clmsm finetune ara` made.")
    ] = None,
    view: Shown = None,
    out: OutFile = None,
) -> None:
    """Match the actions of two versions of a procedure."""
    from clmsm_lib.api.align import align as aligned

    view = _chosen(view, out, [first, second])
    result = aligned(first, second, model=model)
    if view is View.JSON:
        _deliver([_json(result.to_dict(), out)], out)
    elif view is View.TSV:
        _deliver([result.to_tsv()], out)
    else:
        _deliver([result.to_html() if view is View.HTML else str(result)], out)


def _chosen(view: View | None, out: Path | None, inputs: Iterable[Path]) -> View:
    """The format to write. A bad `out` is refused here, before any work."""
    if out is None:
        return view or View.TEXT
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file with --out.")
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also the input. Choose another --out.")
    return view or _BY_SUFFIX.get(out.suffix.lower(), View.TEXT)


def _json(record: dict, out: Path | None, indent: int | None = None) -> str:
    """Standard output gets ASCII, which no terminal's encoding can spoil."""
    return json.dumps(record, ensure_ascii=out is None, indent=indent)


def _deliver(parts: Iterable[str], out: Path | None) -> None:
    """Print each part as it is ready, or write the file when all are."""
    from clmsm_lib.storage import write_text

    ended = (part.removesuffix("\n") + "\n" for part in parts)
    if out is None:
        for part in ended:
            print(part, end="", flush=True)
    elif out.exists() and not out.is_file():  # a pipe or a device, which must not be replaced
        out.write_text("".join(ended), encoding="utf-8")
    else:
        write_text(out.resolve(), "".join(ended))
