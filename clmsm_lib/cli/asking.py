"""The commands that answer a question about a user's own procedure."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clmsm_lib.app.views import printable, tsv
from clmsm_lib.cli.experiments import Shape
from clmsm_lib.errors import InputError


class View(StrEnum):
    TEXT = "text"
    JSON = "json"
    TSV = "tsv"
    HTML = "html"


_BY_SUFFIX = {".json": View.JSON, ".jsonl": View.JSON, ".tsv": View.TSV, ".html": View.HTML}
Shown = Annotated[View | None, Option("--format", help="By default text, or what the name of --out says.")]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to standard output.")]
Source = Annotated[
    Path | None, Argument(help="A file or a folder of procedures; - or a pipe for standard input.")
]
StepsField = Annotated[str, Option(metavar="NAME", help="The field of a record that holds its steps.")]
_OUR_OUTPUT = re.compile(
    r'\A(?:procedure\tstep\ttext\tentity\t|source_step\tsource\t|\{"alignments": )'
    r'|^<div class="clmsm-|^\* changes in this step |^Matches, with step and confidence$',
    re.MULTILINE,
)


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
        print(
            json.dumps(record)
            if shape == "json"
            else "\n" * bool(count) + printable("\n".join(_reading(record)))
        )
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
    elif view is View.TSV:
        _deliver([tsv(grid_rows(records, explain))], out)
    elif view is View.HTML:
        _deliver([grid_page(list(records))], out)
    else:
        width = shutil.get_terminal_size((WIDTH, 0)).columns
        texts = (grid_text(each, width) for each in records)
        _deliver(("\n" * bool(number) + text for number, text in enumerate(texts)), out)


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
    elif view is View.TSV:
        _deliver([result.to_tsv()], out)
    else:
        _deliver([result.to_html() if view is View.HTML else str(result)], out)


def _chosen(view: View | None, out: Path | None, inputs: Iterable[Path | str]) -> View:
    """The format to write. A bad `out` is refused here, before any work."""
    from clmsm_lib.storage import check_not_input

    if out is None:
        return view or View.TEXT
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file with --out.")
    check_not_input(out, inputs)
    if out.is_file() and out.stat().st_size and not _is_ours(out):
        raise InputError(f"{out} holds what clmsm did not write. Delete it, or choose another --out.")
    return view or _BY_SUFFIX.get(out.suffix.lower(), View.TEXT)


def _is_ours(file: Path) -> bool:
    """Whether `track` or `align` wrote it, and no one has since corrected its states."""
    from clmsm_lib.data.grids import is_uncorrected

    with file.open("rb") as stream:
        start = stream.read(1 << 20).decode(errors="replace")
    return bool(_OUR_OUTPUT.search(start)) or (start.startswith("{") and is_uncorrected(file))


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
