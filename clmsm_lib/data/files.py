"""The rules for reading files as people save them. Every reader opens its files here."""

import codecs
import csv
import gzip
import io
import json
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from clmsm_lib.errors import InputError

MAX_DOCUMENT_CHARACTERS = 1 << 30
"""The most in a file that is read whole. Corpora are streamed, and have no such limit."""
MAX_ITEM_CHARACTERS = 1 << 28
"""The most in one line, cell or JSON value of a file that is streamed."""
_LINES_ABOVE_HEADER = 20
_DELIMITERS = ",\t;"
_PLAIN = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'), ("\xa0", " "))

_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff\ud800-\udfff]"
)

HeaderTest = Callable[[Collection[str]], bool]


@dataclass(frozen=True)
class Unsaved:
    """Bytes that stand in for a file: what a pipe gave, a text from Python, or a member of an archive."""

    name: str
    open: Callable[[str], Any]

    def __str__(self) -> str:
        return self.name


File = Path | Unsaved


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("clmsm-cp1252", _as_windows_1252)


def visible(text: str) -> str:
    """Without colour codes, control characters, or half of a surrogate pair."""
    return _INVISIBLE.sub("", text)


def tidy(text: str) -> str:
    """One line of visible text, with single spaces and composed accents."""
    if "  " in text or not text.isprintable():
        text = " ".join(visible(text).split())
    return unicodedata.normalize("NFC", text).strip()


def is_tidy(texts: Iterable[str]) -> bool:
    """Whether `tidy` would change none of them. Asking of all at once is several times quicker."""
    text = f" {' '.join(texts)} "
    return "  " not in text and text.isprintable() and unicodedata.is_normalized("NFC", text)


def straightened(text: str) -> str:
    """With straight quotes and ordinary spaces, and with each accented letter spelled one way."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text)
    for typeset, plain in _PLAIN:
        text = text.replace(typeset, plain)
    return text


def suffix_of(path: File) -> str:
    """`.csv` for `Recipes.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: File) -> Iterator[TextIO]:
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
            encoding = json.detect_encoding(start)
            is_wide = encoding in ("utf-16", "utf-32")
            if b"\0" in start and not is_wide:
                raise InputError(f"{path} is not a text file: it has a NUL. Save it as UTF-8 text.")
            yield io.TextIOWrapper(stream, encoding, "strict" if is_wide else "clmsm-cp1252")
        except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Save or download it again.") from None


def read_text(path: File, limit: int = 0) -> str:
    limit = limit or MAX_DOCUMENT_CHARACTERS
    with open_text(path) as stream:
        is_small = isinstance(path, Unsaved) or path.stat().st_size <= MAX_DOCUMENT_CHARACTERS
        if is_small and len(text := stream.read(limit + 1)) <= limit:
            return text
    raise InputError(f"{path} holds over {limit:,} characters. Split it.")


def _lines(path: File) -> Iterator[str]:
    with open_text(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_ITEM_CHARACTERS + 1), ""), start=1):
            if len(line) > MAX_ITEM_CHARACTERS:
                raise InputError(f"{path}, line {number}: over {MAX_ITEM_CHARACTERS:,} characters. Split it.")
            yield line


def numbered_lines(path: File) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    return ((number, line.rstrip("\n")) for number, line in enumerate(_lines(path), 1) if line.strip())


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Correct that line.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be read. Flatten it.") from None
    except ValueError:
        raise InputError(f"{path} holds a number with thousands of digits. Put it in quotes.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[Any]:
    return (parse_json(line, path, number) for number, line in numbered_lines(path))


@contextmanager
def known_layout(where: object) -> Iterator[None]:
    """For picking apart a public data set's file, in which a surprise means a damaged copy."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{where} is not laid out as expected ({error!r}). Get it again.") from None


def find_header(path: File, is_header: HeaderTest) -> tuple[int, str, list[str]] | None:
    """The first line that `is_header` accepts: its number, its delimiter and its lower-cased names."""
    csv.field_size_limit(MAX_ITEM_CHARACTERS)
    for number, line in enumerate(islice(_lines(path), _LINES_ABOVE_HEADER + 1), start=1):
        for delimiter in _DELIMITERS:
            names = [
                cell.strip().lower()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if is_header(names):
                return number, delimiter, names
    return None


def read_table(path: File, is_header: HeaderTest, expected: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Stream a table's rows, with the lines on which they start, keyed by lower-cased column name.

    The header is the first line that `is_header` accepts when split at commas, tabs or semicolons.
    `expected` describes that header to a user whose file has none. A row's surplus cells are kept under
    the key `""`, so that a reader can tell when a cell has shifted.
    """
    if not (header := find_header(path, is_header)):
        raise InputError(
            f"{path} has no header in its first {_LINES_ABOVE_HEADER} lines. It needs {expected}."
        )
    above, delimiter, names = header
    start = above + 1

    def lines() -> Iterator[str]:
        yield from islice(_lines(path), above, None)
        if above + rows.line_num >= start:  # the reader is asking for the rest of a row
            raise csv.Error("a quotation mark is never closed")

    rows = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            if any(map(str.strip, row)) and row != ["```"]:
                yield start, {**dict(zip(names, row, strict=False)), "": "".join(row[len(names) :]).strip()}
            start = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start}: {error}. Correct that row, or save the table again."
        ) from None
