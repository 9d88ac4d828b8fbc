"""The one reader: procedures from a file, a folder, standard input or Python, for every command."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from clmsm_lib.data.files import File, read_text, suffix_of, tidy
from clmsm_lib.data.reading import formats
from clmsm_lib.data.reading.finding import as_record, joined_rows, records_in
from clmsm_lib.data.reading.formats import MAX_FILE_CHARACTERS, OTHER_SUFFIXES, READERS, held
from clmsm_lib.data.records import NO_STEPS, UNREADABLE, Entry, Record, Skipped, entry_from
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import note
from clmsm_lib.storage import MANIFEST, visible_files

MAX_STEP_CHARACTERS = 5_000
REPEATS_RECIPE1M, OTHER_FILE = "repeats Recipe1M+", "not a file of procedures"
STANDARD_INPUT = Path("-")
Given = str | Path | Sequence[str] | Mapping[str, Any] | Procedure | Entry
"""A text, a file, a list of steps, a record in the shape that `track` prints, or a procedure."""

_FILE_NAME = re.compile(rf"(?i)\S{{1,255}}(?:{'|'.join(map(re.escape, READERS))})(?:\.gz)?")
_MOST_WARNINGS, _LONGEST_PLACE, _FIRST_RECORDS = 3, 60, 100


def read_procedures(path: str | Path, steps_field: str = "") -> list[Procedure]:
    """The procedures in a file, or in a folder at any depth, each with `title`, `ingredients` and `steps`.

    `steps_field` names the field of a record that holds its steps, if that is none of the usual ones.
    Whatever is left out and could be a step gets a warning. With no procedure, `InputError` is raised.
    """
    return [entry.procedure for entry in _good(read_entries(Path(path).expanduser(), steps_field), path)]


def read_corpus(path: Path, beside_recipe1m: bool = False, steps_field: str = "") -> Iterator[Record]:
    """Stream the records of `path`. `beside_recipe1m` skips what RecipeNLG copied from that corpus."""
    for each in _with_warnings(read_entries(path, steps_field)):
        if isinstance(each, Entry):
            is_repeat = beside_recipe1m and each.fields.get("source") == "Recipes1M"
            yield Skipped(REPEATS_RECIPE1M, each.where) if is_repeat else each.procedure
        elif each.reason != OTHER_FILE:
            yield each


def read_entries(path: Path, steps_field: str = "") -> Iterator[Entry | Skipped]:
    """All that is under `path`, in a fixed order. A file's name stands in for a title or an id."""
    if not path.is_dir():
        return _read_file(file := _file(path), file.name, steps_field)
    if not (found := files_of(path)):
        raise InputError(f"{path} holds no file of procedures. Use {', '.join(READERS)} files.")
    return chain.from_iterable(
        _read_among_others(x, x.relative_to(path).as_posix(), steps_field) for x in found
    )


def files_of(path: Path) -> list[Path]:
    """The file itself, or those of a folder that could hold procedures."""
    known = (*READERS, *OTHER_SUFFIXES)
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
        file = _file(given) if isinstance(given, Path) else held("The text", given.encode(errors="replace"))
        if suffix_of(file) not in formats.PACKED:
            read_text(file, MAX_FILE_CHARACTERS)
        found = _entries(formats.values_of(file, steps_field), str(file), steps_field)
    elif isinstance(given, Procedure):
        found = _entries([("", {**asdict(given), "entities": []})], name, steps_field)
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        found = _entries(
            [("", dict(given) if isinstance(given, Mapping) else list(given))], name, steps_field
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
            limit = f"{MAX_STEP_CHARACTERS:,} characters"
            raise InputError(f"{entry.where}: step {number} has over {limit}. Split it.")
    return entry


def _good(found: Iterable[Entry | Skipped], name: object) -> list[Entry]:
    found = list(found)
    if not any(isinstance(each, Entry) for each in found):
        causes = (each.message for each in found if isinstance(each, Skipped))
        raise InputError(next(causes, f"{name} has no steps. Check that it was saved whole."))
    return [each for each in _with_warnings(found) if isinstance(each, Entry)]


def _with_warnings(found: Iterable[Entry | Skipped]) -> Iterator[Entry | Skipped]:
    count = 0
    for each in found:
        if (warning := _warning(each)) and (count := count + 1) <= _MOST_WARNINGS:
            brief = f".../{each.where.rpartition('/')[2]}" if len(each.where) > _LONGEST_PLACE else each.where
            note(tidy(warning.replace(each.where, brief)))
        yield each
    if count > _MOST_WARNINGS:
        note(f"Text was left out of {count - _MOST_WARNINGS:,} more records. `clmsm read` lists it.")


def _warning(each: Entry | Skipped) -> str:
    if isinstance(each, Skipped):
        return "Left out: " + (f"{each.where} has no steps." if each.reason == NO_STEPS else each.message)
    if not (lost := [line for line in each.left_out if line.could_be_step]):
        return ""
    more = f" and {len(lost) - 1} more" if lost[1:] else ""
    return f"{each.where}: left out {lost[0].text[:60]!r} ({lost[0].reason}){more}. See `clmsm read`."


def _file(path: Path) -> File:
    """A pipe can be read only once, so what it gives is held."""
    if path == STANDARD_INPUT:
        return held("Standard input", sys.stdin.buffer.read(MAX_FILE_CHARACTERS + 1))
    if not path.exists():
        raise InputError(f"Cannot read {path}: No such file or folder. Check the path.")
    if path.is_file():
        return path
    with path.open("rb") as pipe:
        return held(str(path), pipe.read(MAX_FILE_CHARACTERS + 1))


def _read_among_others(file: Path, name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    """A file that holds other data is passed over, and one that cannot be read is one bad record."""
    found = _read_file(file, name, steps_field)
    try:
        first = list(islice(found, _FIRST_RECORDS))
    except InputError as error:
        if formats.NEEDED not in str(error):
            reason = OTHER_FILE if suffix_of(file) in OTHER_SUFFIXES else UNREADABLE
            return iter([Skipped(reason, name, str(error))])
        first = []
    if all(isinstance(each, Skipped) and not each.has_method for each in first):
        return iter([Skipped(OTHER_FILE, name, f"{name} has no field of steps.")])
    return chain(first, found)


def _read_file(file: File, name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    stem = re.sub(r"[-_]+", " ", Path(file.name.removesuffix(".gz")).stem) if isinstance(file, Path) else ""
    for each in _entries(formats.values_of(file, steps_field), name, steps_field):
        if isinstance(each, Entry) and not (found := each.procedure).id:
            title = found.title or (tidy(stem) if each.where == name else "")
            each = each._replace(procedure=replace(found, title=title, id=tidy(each.where)))
        yield each


def _entries(values: Iterable[tuple[str, Any]], name: str, steps_field: str) -> Iterator[Entry | Skipped]:
    records = (
        (f"{name}, {place}" if place else name, record)
        for place, value in values
        for record in records_in(value, steps_field) or as_record(value)
    )
    for where, on_one_line in groupby(joined_rows(records, steps_field), itemgetter(0)):
        for number, (_, record) in enumerate(on_one_line, start=1):
            yield entry_from(record, f"{where}, procedure {number}" if number > 1 else where, steps_field)
