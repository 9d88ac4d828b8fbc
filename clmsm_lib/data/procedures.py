"""The one reader: procedures from a file, a folder, standard input or Python, for every command.

The paper's four sources need no readers of their own: they are JSON arrays and CSV tables whose field
names `records.py` knows.
"""

import io
import json
import re
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from clmsm_lib.data import files
from clmsm_lib.data.files import File, Unsaved, read_text, strict_json, suffix_of
from clmsm_lib.data.plaintext import Markup
from clmsm_lib.data.records import (
    MAX_NESTING,
    MAX_PAGE_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    NO_STEPS,
    UNREADABLE,
    Entry,
    Record,
    Skipped,
    as_record,
    entry_from,
    joined_rows,
    loaded,
    method_fields,
    records_in,
)
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import note
from clmsm_lib.storage import MANIFEST, visible_files

MAX_FILE_CHARACTERS, MAX_STEP_CHARACTERS = 50_000_000, 5_000
REPEATS_RECIPE1M, OTHER_FILE = "repeats Recipe1M+", "not a file of procedures"
STANDARD_INPUT = Path("-")
Given = str | Path | Sequence[str] | Mapping[str, Any] | Procedure | Entry
"""A text, a file, a list of steps, a record in the shape that `track` prints, or a procedure."""

_OTHER_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".xml", ".zip")
_JSON_START = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*(?:["{\[]|\]\s*\Z))""")
_FENCED = re.compile(r"(?s)\s*```\w*\n((?:(?!```).)*+)```\s*")
_FILE_NAME = re.compile(r"(?i)\S{1,255}\.(?:txt|md|markdown|jsonl?|csv|html?)(?:\.gz)?")
_NEEDED = "a column of steps, named steps, directions, instructions or method, or as corpus.steps_field says"
_MOST_WARNINGS, _LONGEST_PLACE, _FIRST_RECORDS = 3, 60, 100
_decode = json.JSONDecoder(strict=False).decode

_Values = Iterator[tuple[str, Any]]
"""Where in a file each value is, and the value; `None` for one that could not be parsed."""
_HasSteps = Callable[[Iterable[str]], bool]


def read_procedures(path: str | Path, steps_field: str = "") -> list[Procedure]:
    """The procedures in a file, or in a folder at any depth, each with `title`, `ingredients` and `steps`.

    `steps_field` names the field of a record that holds its steps, if that is none of the usual ones.
    Whatever is left out and could be a step gets a warning. With no procedure, `InputError` is raised.
    """
    return [entry.procedure for entry in _good(read_entries(Path(path).expanduser(), steps_field), path)]


def read_corpus(path: Path, beside_recipe1m: bool = False, steps_field: str = "") -> Iterator[Record]:
    """Stream the records of `path`. `beside_recipe1m` skips what RecipeNLG copied from that corpus."""

    def record(each: Entry | Skipped) -> Record:
        if isinstance(each, Entry) and beside_recipe1m and each.fields.get("source") == "Recipes1M":
            return Skipped(REPEATS_RECIPE1M, each.where)
        return each.procedure if isinstance(each, Entry) else each

    found = _with_warnings(read_entries(path, steps_field))
    return (record(each) for each in found if isinstance(each, Entry) or each.reason != OTHER_FILE)


def read_entries(path: Path, steps_field: str = "") -> Iterator[Entry | Skipped]:
    """All that is under `path`, in a fixed order. A file's name stands in for a title or an id."""
    if not path.is_dir():
        file = _file(path)
        return _read_file(file, file.name, steps_field)
    if not (found := files_of(path)):
        raise InputError(f"{path} holds no file of procedures. Use {', '.join(_READERS)} files.")
    return (
        each
        for inner in found
        for each in _read_among_others(inner, inner.relative_to(path).as_posix(), steps_field)
    )


def files_of(path: Path) -> list[Path]:
    """The file itself, or those of a folder that could hold procedures."""
    known = (*_READERS, *_OTHER_SUFFIXES)
    found = (file for file in visible_files(path) if suffix_of(file) in known and file.name != MANIFEST)
    return list(found) if path.is_dir() else [path]


def entries_of(given: Given, steps_field: str = "") -> list[Entry]:
    """What `given` holds, to be tracked, aligned or learnt from. Outside a folder, a bad record fails all."""
    name = str(given) if isinstance(given, Path) else "The input"
    if isinstance(given, Entry):
        return [given]
    if isinstance(given, Path) and given.is_dir():
        return list(map(_checked, _good(read_entries(given, steps_field), name)))
    if isinstance(given, str) and _FILE_NAME.fullmatch(given):
        raise InputError(f"{given!r} looks like a file's name. Pass Path({given!r}), or the text itself.")
    if isinstance(given, Path | str):
        file = _file(given) if isinstance(given, Path) else _held("The text", given.encode(errors="replace"))
        if _READERS.get(suffix_of(file)) not in (_parquet, _archive):
            read_text(file, MAX_FILE_CHARACTERS)
        found = _entries(_values(file, steps_field), str(file), steps_field)
    elif isinstance(given, Procedure | Iterable) and not isinstance(given, bytes):
        value = {**asdict(given), "entities": []} if isinstance(given, Procedure) else given
        found = _entries(
            [("", dict(value) if isinstance(value, Mapping) else list(value))], name, steps_field
        )
    else:
        raise InputError(f"A {type(given).__name__} is no procedure. Pass a text, a list of steps or a Path.")
    return _good(list(map(_checked, found)), name)


def entry_of(given: Given, steps_field: str = "") -> Entry:
    """The one procedure that `given` holds."""
    first, *others = entries_of(given, steps_field)
    if others:
        name = given if isinstance(given, Path) else "The input"
        raise InputError(f"{name} holds {len(others) + 1} procedures. Give one at a time.")
    return first


def _checked(entry: Entry | Skipped) -> Entry:
    if isinstance(entry, Skipped):
        raise InputError(entry.message)
    for number, step in enumerate(entry.procedure.steps, start=1):
        if len(step) > MAX_STEP_CHARACTERS:
            raise InputError(
                f"{entry.where}: step {number} has over {MAX_STEP_CHARACTERS:,} characters. Split it."
            )
    level: list[Any] = [entry.fields]
    for _ in range(MAX_NESTING):
        inner = (x for each in level for x in (each.values() if isinstance(each, dict) else each))
        if not (level := [each for each in inner if isinstance(each, dict | list)]):
            return entry
    raise InputError(f"{entry.where} is nested over {MAX_NESTING} deep. Flatten it.")


def _good(found: Iterable[Entry | Skipped], name: object) -> list[Entry]:
    found = list(found)
    if not any(isinstance(each, Entry) for each in found):
        causes = (each.message for each in found if isinstance(each, Skipped))
        raise InputError(next(causes, f"{name} has no steps. Check that it was saved whole."))
    return [each for each in _with_warnings(found) if isinstance(each, Entry)]


def _with_warnings(found: Iterable[Entry | Skipped]) -> Iterator[Entry | Skipped]:
    count = 0
    for each in found:
        if isinstance(each, Skipped):
            cause = f"{each.where} has no steps." if each.reason == NO_STEPS else each.message
            warning = f"Left out: {cause}"
        elif lost := [line for line in each.left_out if line.could_be_step]:
            more = f" and {len(lost) - 1} more" if lost[1:] else ""
            warning = (
                f"{each.where}: left out {lost[0].text[:60]!r} ({lost[0].reason}){more}. See `clmsm read`."
            )
        else:
            warning = ""
        if warning and (count := count + 1) <= _MOST_WARNINGS:
            note(files.tidy(warning.replace(each.where, _shortened(each.where))))
        yield each
    if count > _MOST_WARNINGS:
        note(f"Text was left out of {count - _MOST_WARNINGS:,} more records. `clmsm read` lists it.")


def _shortened(where: str) -> str:
    """A long place keeps only its file's name and what follows that."""
    return f".../{where.rpartition('/')[2]}" if len(where) > _LONGEST_PLACE and "/" in where else where


def _file(path: Path) -> File:
    """A pipe can be read only once, so what it gives is held."""
    if path == STANDARD_INPUT:
        return _held("Standard input", sys.stdin.buffer.read(MAX_FILE_CHARACTERS + 1))
    if not path.exists():
        raise InputError(f"Cannot read {path}: No such file or folder. Check the path.")
    if path.is_file():
        return path
    with path.open("rb") as pipe:
        return _held(str(path), pipe.read(MAX_FILE_CHARACTERS + 1))


def _held(name: str, content: bytes) -> Unsaved:
    if len(content) > MAX_FILE_CHARACTERS:
        raise InputError(f"{name} holds over {MAX_FILE_CHARACTERS:,} characters. Split it.")
    return Unsaved(name, lambda _: io.BufferedReader(io.BytesIO(content)))


def _read_among_others(file: Path, name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    """A file that holds other data is passed over, and one that cannot be read is one bad record."""
    found = _read_file(file, name, steps_field)
    try:
        first = list(islice(found, _FIRST_RECORDS))
    except InputError as error:
        if _NEEDED not in str(error):
            reason = OTHER_FILE if suffix_of(file) in _OTHER_SUFFIXES else UNREADABLE
            return iter([Skipped(reason, name, str(error))])
        first = []
    if all(isinstance(each, Skipped) and not each.has_method for each in first):
        return iter([Skipped(OTHER_FILE, name, f"{name} has no field of steps.")])
    return chain(first, found)


def _read_file(file: File, name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    stem = re.sub(r"[-_]+", " ", Path(file.name.removesuffix(".gz")).stem) if isinstance(file, Path) else ""
    for each in _entries(_values(file, steps_field), name, steps_field):
        if isinstance(each, Entry) and not (found := each.procedure).id:
            title = found.title or (files.tidy(stem) if each.where == name else "")
            procedure = Procedure(found.steps, title, found.ingredients, files.tidy(each.where), found.topic)
            each = Entry(procedure, *each[1:])
        yield each


def _entries(values: Iterable[tuple[str, Any]], name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    records = (
        (f"{name}, {place}" if place else name, record)
        for place, value in values
        for record in records_in(value, steps_field) or as_record(value)
    )
    for where, on_one_line in groupby(joined_rows(records), itemgetter(0)):
        for number, (_, record) in enumerate(on_one_line, start=1):
            yield entry_from(record, f"{where}, procedure {number}" if number > 1 else where, steps_field)


def _values(file: File, steps_field: str) -> _Values:
    if (suffix := suffix_of(file)) in _OTHER_SUFFIXES:
        raise InputError(f"{file} is a {suffix} file. Save it as plain text, Markdown, JSON or CSV.")
    return _READERS.get(suffix, _document)(file, lambda names: bool(method_fields(names, steps_field)))


def _document(file: File, has_steps: _HasSteps) -> _Values:
    """Text, Markdown or a web page; or JSON or a table that came through a pipe or under another name."""
    text = read_text(file, MAX_FILE_CHARACTERS)
    if "\0" in text or not text.strip():
        raise InputError(
            f"{file} is {'not text' if text.strip() else 'empty'}. Save one step a line, as UTF-8."
        )
    header = re.split(r"[,;\t]", text[:999].partition("\n")[0].replace('"', ""))
    if _JSON_START.match(strict_json(text[:999])):
        return _json(file, has_steps)
    if header[1:] and has_steps(header) and suffix_of(file) not in _READERS:
        return _table(file, has_steps)
    if "ld+json" in text and len(text) <= MAX_PAGE_CHARACTERS:
        with suppress(OverflowError):  # it is refused below, under its name
            found = (
                each for data in Markup(text, is_markdown=False).scripts for each in records_in(_parsed(data))
            )
            if records := [each for each in found if each and method_fields(each)]:
                return (("", record) for record in records)
    return iter([("", {"text": _unfenced(text)})])


def _unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def _json(file: File, _: _HasSteps) -> _Values:
    return ((f"line {line}", value) for line, value in files.json_items(file))


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _decode(text)
    with suppress(ValueError, RecursionError):
        return _decode(strict_json(f"{text}\n").rstrip(", \t\n"))
    return None


def _json_lines(file: File, has_steps: _HasSteps) -> _Values:
    """A line that is not JSON is one bad record, unless the file is JSON that was saved under this name."""
    _, first = next(files.numbered_lines(file), (0, ""))
    if first.strip() in ("[", "{") or first.lstrip().startswith("[{"):
        return _json(file, has_steps)
    lines = (each for each in files.numbered_lines(file) if not each[1].startswith(("//", "```")))
    return ((f"line {number}", _parsed(line)) for number, line in lines)


def _yaml_or_toml(file: File, _: _HasSteps) -> _Values:
    yield "", loaded(_unfenced(read_text(file, MAX_TEXT_CHARACTERS)), is_toml=suffix_of(file) == ".toml")


def _table(file: File, has_steps: _HasSteps) -> _Values:
    for line, cells in files.read_table(file, has_steps, _NEEDED):
        yield f"line {line}", None if cells[""] else cells


def _parquet(file: File, has_steps: _HasSteps) -> _Values:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as table:
            if not has_steps(table.schema_arrow.names):
                raise InputError(f"{file} has no steps. It needs {_NEEDED}.")
            rows = (row for batch in table.iter_batches(1024) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Save it again.") from None


def _archive(file: File, has_steps: _HasSteps) -> _Values:
    """The JSON files of a tar archive, none of which is unpacked to the disk."""
    try:
        with file.open("rb") as stream, tarfile.open(fileobj=stream) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isfile() and re.search(r"(?:^|/)[^./][^/]*\.json$", member.name):
                    inner = Unsaved(member.name, lambda _: archive.extractfile(member))
                    try:
                        yield from ((member.name, value) for _, value in files.json_items(inner))
                    except InputError:
                        yield member.name, None
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise InputError(f"{file} is not a whole tar archive. Save or download it again.") from None


_READERS: dict[str, Callable[[File, _HasSteps], _Values]] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".html", ".htm"), _document),
    **dict.fromkeys((".json", ".jsonld"), _json),
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    **dict.fromkeys((".yaml", ".yml", ".toml"), _yaml_or_toml),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys((".tar", ".tgz"), _archive),
    ".parquet": _parquet,
}
