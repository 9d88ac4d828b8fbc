"""The commands that answer a question about a user's own procedure."""

import csv
import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clmsm_lib.app.views import printable, tsv
from clmsm_lib.cli.experiments import Shape
from clmsm_lib.cli.output import check_output, write_output
from clmsm_lib.errors import InputError


class View(StrEnum):
    TEXT = "text"
    JSON = "json"
    TSV = "tsv"
    CSV = "csv"
    HTML = "html"


_BY_SUFFIX = {f".{view}": view for view in View} | {".jsonl": View.JSON, ".htm": View.HTML}
_NOT_WRITTEN = (".xlsx", ".xls", ".docx", ".pdf", ".yaml", ".yml", ".xml", ".parquet", ".gz", ".zip")
_DELIMITERS = {View.TSV: "\t", View.CSV: ","}
Shown = Annotated[View | None, Option("--format", help="By default text, or what the name of --out says.")]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")]
Source = Annotated[
    Path | None, Argument(help="A file or a folder of procedures; - or a pipe for standard input.")
]
StepsField = Annotated[str, Option(metavar="NAME", help="The field of a record that holds its steps.")]


def read(file: Source = None, steps_field: StepsField = "", shape: Shape = "text") -> None:
    """Show how procedures are read: each title, ingredient and step, and what is left out."""
    from clmsm_lib.data.procedures import read_entries
    from clmsm_lib.data.records import Skipped

    path, count, causes = _source(file), 0, 0
    for entry in read_entries(path, steps_field):
        if isinstance(entry, Skipped):
            causes += 1
            print(printable(f"Left out: {entry.message}"), file=sys.stderr)
            continue
        record = {**vars(entry.procedure), "left_out": [line._asdict() for line in entry.left_out]}
        if record["id"] == entry.where and not path.is_dir():
            record["id"] = ""
        if count and shape != "json":
            print()
        print(json.dumps(record) if shape == "json" else printable("\n".join(_reading(record))))
        count += 1
    if not count:
        raise InputError("No procedure was read." if causes else f"{file or 'The input'} has no records.")


def _reading(record: dict[str, Any]) -> Iterator[str]:
    yield f"Title: {record['title'] or '(none)'}"
    yield from (f"{label}: {record[key]}" for label, key in (("Id", "id"), ("Group", "topic")) if record[key])
    lists = {
        "Ingredients": [f"- {name}" for name in record["ingredients"]],
        "Steps": [f"{number}. {step}" for number, step in enumerate(record["steps"], start=1)],
        "Left out": ["{text}  ({reason})".format(**line) for line in record["left_out"]],
    }
    yield from ("\n  ".join([f"{name}:", *lines]) for name, lines in lists.items() if lines)


def _source(file: Path | None) -> Path:
    if file is None and sys.stdin.isatty():
        raise InputError("There is nothing to read. Name a file, or pipe the steps in.")
    return file or Path("-")


def track(
    file: Source = None,
    entity: Annotated[
        list[str] | None, Option("--entity", "-e", help="A thing to follow; by default they are proposed.")
    ] = None,
    model: Annotated[
        str, Option(metavar="NAME|DIR", help="default, aqa, or a folder that `clmsm finetune` made.")
    ] = "default",
    explain: Annotated[bool, Option("--explain", help="Add each event's analogous case.")] = False,
    view: Shown = None,
    out: OutFile = None,
    steps_field: StepsField = "",
) -> None:
    """Say what is where after each step of a procedure."""
    from clmsm_lib.app.track import track_all
    from clmsm_lib.app.views import WIDTH, grid_page, grid_rows, grid_text
    from clmsm_lib.data.procedures import entries_of, files_of

    path = _source(file)
    view = _chosen(view, out, files_of(path))
    entries = entries_of(path, steps_field)
    records = (each.to_dict() for each in track_all(entries, entity, model, explain))
    if view is View.JSON:
        indent = 1 if out and out.suffix == ".json" and len(entries) == 1 else None  # to be corrected by hand
        _deliver((_json(each, out, indent) for each in records), out)
    elif view in _DELIMITERS:
        _deliver([tsv(grid_rows(records, explain), _DELIMITERS[view])], out)
    elif view is View.HTML:
        _deliver([grid_page(list(records))], out)
    else:
        width = shutil.get_terminal_size((WIDTH, 0)).columns
        _deliver(_spaced(grid_text(each, width) for each in records), out)


def align(
    first: Annotated[Path, Argument(metavar="FILE", help="A file with one procedure; - for standard input.")],
    second: Annotated[Path, Argument(metavar="FILE", help="Another version of the same procedure.")],
    model: Annotated[
        Path | None, Option(metavar="DIR", help="A folder that `clmsm finetune ara` made.")
    ] = None,
    view: Shown = None,
    out: OutFile = None,
    steps_field: StepsField = "",
) -> None:
    """Match the actions of two versions of a procedure."""
    from clmsm_lib.app.align import align as aligned
    from clmsm_lib.data.procedures import entry_of, files_of

    view = _chosen(view, out, [*files_of(first), *files_of(second)])
    result = aligned(entry_of(first, steps_field), entry_of(second, steps_field), model=model)
    if view is View.JSON:
        _deliver([_json(result.to_dict(), out)], out)
    elif view in _DELIMITERS:
        rows = csv.reader(result.to_tsv().splitlines(), delimiter="\t")
        _deliver([tsv(rows, _DELIMITERS[view])], out)
    else:
        _deliver([result.to_html() if view is View.HTML else str(result)], out)


def _chosen(view: View | None, out: Path | None, inputs: Iterable[Path]) -> View:
    """The format to write. A bad `out` is refused here, before any work."""
    if out is None:
        return view or View.TEXT
    if not view and out.suffix.lower() in _NOT_WRITTEN:
        raise InputError(
            f"clmsm writes no {out.suffix} files. End --out in .txt, .json, .tsv, .csv or .html."
        )
    check_output(out, inputs)
    return view or _BY_SUFFIX.get(out.suffix.lower(), View.TEXT)


def _spaced(texts: Iterable[str]) -> Iterator[str]:
    """The texts, with an empty line before all but the first."""
    return (f"\n{text}" if number else text for number, text in enumerate(texts))


def _json(record: dict, out: Path | None, indent: int | None = None) -> str:
    """Standard output gets ASCII, which no terminal's encoding can spoil."""
    return json.dumps(record, ensure_ascii=out is None, indent=indent)


def _deliver(parts: Iterable[str], out: Path | None) -> None:
    """Print each part as it is ready, or write the file when all are."""
    ended = (part.removesuffix("\n") + "\n" for part in parts)
    if out:
        write_output(out, "".join(ended))
    else:
        for part in ended:
            print(part, end="", flush=True)
