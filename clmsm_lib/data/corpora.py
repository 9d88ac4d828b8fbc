"""Streaming the records of a corpus: a file in one of several formats, an archive, or a folder of files.

The paper's four sources need no readers of their own: they are JSON arrays and CSV tables whose field
names `records.py` knows.
"""

import json
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from clmsm_lib.data.files import MAX_ITEM_CHARACTERS, decode, numbered_lines, read_table, suffix_of
from clmsm_lib.data.json_stream import json_items
from clmsm_lib.data.plaintext import read_procedure
from clmsm_lib.data.records import (
    STEP_FIELDS,
    UNREADABLE,
    Record,
    Skipped,
    has_steps,
    procedure_of,
)
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, visible_files

REPEATS_RECIPE1M = "repeats Recipe1M+"
_NEEDED = f"a column of steps, named {', '.join(STEP_FIELDS[:3])} or method"

_Raw = Iterator[tuple[str, Any]]
"""Where each record is, and its fields; `None` for a record that could not be parsed."""


def read_corpus(path: Path, beside_recipe1m: bool = False) -> Iterator[Record]:
    """Every record under `path`, in a fixed order. A missing path or unknown format is refused at once.

    With `beside_recipe1m`, the rows that RecipeNLG copied from that corpus are skipped.
    """
    if path.is_dir():
        files = [
            file for file in visible_files(path) if suffix_of(file) in _READERS and file.name != MANIFEST
        ]
        if not files:
            raise InputError(f"{path} holds no file of procedures. Use {', '.join(_READERS)} files.")
        return _read_folder(path, files, beside_recipe1m)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if suffix_of(path) not in _READERS:
        raise InputError(f"The format of {path} is unknown. End its name in one of {', '.join(_READERS)}.")
    return _read_file(path, path.name, beside_recipe1m)


def _read_folder(folder: Path, files: list[Path], beside_recipe1m: bool) -> Iterator[Record]:
    """A file that cannot be read is one bad record, unless it has already given others or stands alone."""
    for file in files:
        name, count = file.relative_to(folder).as_posix(), 0
        try:
            for record in _read_file(file, name, beside_recipe1m):
                count += 1
                yield record
        except InputError:
            if count or len(files) == 1:
                raise
            yield Skipped(UNREADABLE, name)


def _read_file(path: Path, name: str, beside_recipe1m: bool) -> Iterator[Record]:
    for place, fields in _READERS[suffix_of(path)](path):
        where = f"{name}, {place}" if place else name
        if beside_recipe1m and isinstance(fields, Mapping) and fields.get("source") == "Recipes1M":
            yield Skipped(REPEATS_RECIPE1M, where)
        else:
            yield procedure_of(fields, where)


def _json(path: Path) -> _Raw:
    for line, value in json_items(path):
        yield from ((f"line {line}", record) for record in _unwrapped(value))


def _unwrapped(value: Any) -> list[Any]:
    """The records in `{"recipes": [...]}` or `{"<id>": {...}}`, or else the value itself."""

    def is_record(item: Any) -> bool:
        return isinstance(item, dict) and any(name.lower() in STEP_FIELDS for name in item)

    if isinstance(value, dict) and not has_steps(value):
        for items in (list(value.values()), *value.values()):
            if isinstance(items, list) and any(map(is_record, items)):
                return items
    return [value]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def _json_lines(path: Path) -> _Raw:
    _, first = next(numbered_lines(path), (0, ""))
    if first.strip() == "[" or first.lstrip().startswith("[{"):
        return _json(path)
    return ((f"line {number}", _parsed(line.rstrip(", \t"))) for number, line in numbered_lines(path))


def _table(path: Path) -> _Raw:
    for line, cells in read_table(path, has_steps, _NEEDED):
        yield f"line {line}", None if cells[""] else cells


def _parquet(path: Path) -> _Raw:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            if not has_steps(file.schema_arrow.names):
                raise InputError(f"{path} has no steps. It needs {_NEEDED}.")
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Save it again.") from None


def _archive(path: Path) -> _Raw:
    """The JSON files of a tar archive, none of which is unpacked to the disk."""
    try:
        with tarfile.open(path, "r:*") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                is_wanted = member.name.endswith(".json") and not Path(member.name).name.startswith(".")
                if is_wanted and member.isfile() and (content := archive.extractfile(member)):
                    try:
                        value = _parsed(decode(content.read(MAX_ITEM_CHARACTERS), member.name))
                    except (InputError, UnicodeError):
                        value = None
                    records = value if isinstance(value, list) else _unwrapped(value)
                    yield from ((member.name, record) for record in records)
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise InputError(f"{path} is not a whole tar archive. Save or download it again.") from None


def _document(path: Path) -> _Raw:
    found = read_procedure(path)
    yield "", {"title": found.title, "ingredients": list(found.ingredients), "steps": list(found.steps)}


_READERS: dict[str, Callable[[Path], _Raw]] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": _table,
    ".tsv": _table,
    ".parquet": _parquet,
    ".tar": _archive,
    ".tgz": _archive,
    ".txt": _document,
    ".md": _document,
    ".markdown": _document,
}
