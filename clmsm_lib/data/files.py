"""The rules for reading files as people save them. Every reader opens its files here."""

import codecs
import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from clmsm_lib.errors import InputError

MAX_DOCUMENT_CHARACTERS = 1 << 30
"""The most that is read into memory at once. Corpora are streamed, and have no such limit."""
_LINES_ABOVE_HEADER = 20
_DELIMITERS = ",\t;"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("clmsm-cp1252", _as_windows_1252)


def _encoding(start: bytes, name: object) -> dict[str, Any]:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return {"encoding": "utf-16"}
    if b"\0" in start:
        raise InputError(f"{name} is not a text file. Save it as UTF-8 text.")
    return {"encoding": "utf-8-sig", "errors": "clmsm-cp1252"}


def decode(content: bytes, name: object) -> str:
    """Text from bytes that are already in memory, by the same rules as `open_text`."""
    return io.TextIOWrapper(io.BytesIO(content), **_encoding(content[:1024], name)).read()


def suffix_of(path: Path) -> str:
    """`.csv` for `Recipes.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 or Windows-1252 text, gzipped or not. Every line ends in `\\n`."""
    try:
        raw = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with raw:
        try:
            stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            start = stream.peek(1024)[:1024]
            if not start:
                raise InputError(f"{path} is empty. Check that it was saved or downloaded whole.")
            yield io.TextIOWrapper(stream, **_encoding(start, path))
        except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Save or download it again.") from None


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        text = stream.read(MAX_DOCUMENT_CHARACTERS + 1)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"{path} holds over {MAX_DOCUMENT_CHARACTERS:,} characters. Split it.")
    return text


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    with open_text(path) as stream:
        yield from ((number, line.rstrip("\n")) for number, line in enumerate(stream, 1) if line.strip())


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Correct that line.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be read. Flatten it.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[Any]:
    return (parse_json(line, path, number) for number, line in numbered_lines(path))


def read_table(
    path: Path, is_header: Callable[[Collection[str]], bool], expected: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Stream a table's rows, with their line numbers, keyed by lower-cased column name.

    The header is the first line that `is_header` accepts when split at commas, tabs or semicolons.
    `expected` describes that header to a user whose file has none. A row's surplus cells are kept under
    the key `""`, so that a reader can tell when a cell has shifted.
    """
    csv.field_size_limit(MAX_DOCUMENT_CHARACTERS)
    with open_text(path) as stream:
        top = list(islice(stream, _LINES_ABOVE_HEADER + 1))
        for above, line in enumerate(top):
            for delimiter in _DELIMITERS:
                names = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter), [])]
                if is_header(names):
                    rows = csv.reader(chain(top[above + 1 :], stream), delimiter=delimiter)
                    for row in rows:
                        if any(cell.strip() for cell in row):
                            cells = dict(zip(names, row, strict=False))
                            yield above + 1 + rows.line_num, {**cells, "": "".join(row[len(names) :]).strip()}
                    return
    raise InputError(f"{path} has no header in its first {_LINES_ABOVE_HEADER} lines. It needs {expected}.")
