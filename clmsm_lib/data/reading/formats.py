"""The values that a file holds, by its format. Each comes with its place, and is None if it is broken."""

import csv
import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from clmsm_lib.data import files
from clmsm_lib.data.files import File, Unsaved, read_text, suffix_of
from clmsm_lib.data.reading import exports
from clmsm_lib.data.reading.finding import method_fields, parsed_documents, parsed_json
from clmsm_lib.data.reading.markup import PAGE
from clmsm_lib.errors import InputError

MAX_FILE_CHARACTERS, MAX_PAGE_CHARACTERS, MAX_TEXT_CHARACTERS = 50_000_000, 10_000_000, 400_000
NEEDED = "a column of steps, named steps, directions, instructions or method, or as corpus.steps_field says"
OTHER_SUFFIXES = (".pdf", ".doc", ".odt", ".rtf", ".xls", ".xml", ".zip")
_LARGE_JSON, _DEEPEST_JSON, _EXCEL_ROWS = 8_000_000, 1_000, 1 << 20
_JSON_START = re.compile(r"""(?:\s|//.*|```\w*)*+(?:\{\s*["'}/]|(?P<array>\[)\s*(?:[{\[/]|\]\s*\Z)|\[\s*")""")

Values = Iterator[tuple[str, Any]]
HasSteps = Callable[[Iterable[str]], bool]
"""Says whether a table with these columns holds procedures."""


def values_of(file: File, steps_field: str) -> Values:
    if (suffix := suffix_of(file)) in OTHER_SUFFIXES:
        remedy = "Unpack it" if suffix == ".zip" else "Save it as plain text, Markdown, Word, JSON or CSV"
        raise InputError(f"{file} is a {suffix} file. {remedy}.")
    return READERS.get(suffix, _document)(file, lambda names: bool(method_fields(tuple(names), steps_field)))


def held(name: str, content: bytes) -> Unsaved:
    if len(content) > MAX_FILE_CHARACTERS:
        raise InputError(f"{name} holds over {MAX_FILE_CHARACTERS:,} characters. Split it.")
    return Unsaved(name, lambda _: io.BufferedReader(io.BytesIO(content)))


def _document(file: File, has_steps: HasSteps) -> Values:
    """Text, Markdown or a web page; or JSON or a table that came through a pipe or under another name."""
    text = _text(file, MAX_FILE_CHARACTERS)
    header = re.split(r"[,;\t]", text[:999].partition("\n")[0].replace('"', ""))
    if _JSON_START.match(text):
        return _json(file, has_steps)
    if header[1:] and has_steps(header) and suffix_of(file) not in READERS:
        return _table(file, has_steps)
    is_page = PAGE.match(text) or "ld+json" in text or " itemscope" in text
    if is_page and len(text) <= MAX_PAGE_CHARACTERS:
        records = exports.page_records(text)
    else:
        records = list(exports.mealmaster_records(text))
    return (("", record) for record in records or [{"text": text}])


def _text(file: File, limit: int) -> str:
    """Without a code fence around it all."""
    if "\0" in (text := read_text(file, limit)) or not text.strip():
        raise InputError(f"{file} is {'not text' if text.strip() else 'empty'}. Save one step a line.")
    return re.sub(r"(?s)\A\s*```\w*\n((?:(?!```).)*+)```\s*\Z", r"\1", text)


def _json(file: File, _: HasSteps) -> Values:
    """The top-level values, or the items of an array that holds no texts."""
    with files.open_text(file) as stream:
        text = stream.read(_LARGE_JSON)
    is_array = bool((start := _JSON_START.match(text)) and start["array"])
    if len(text) == _LARGE_JSON or (value := parsed_json(text)) is None:
        return _streamed(file, "item" if is_array else "")
    if is_array and not any(isinstance(item, dict) and "@id" in item for item in value):
        return ((f"record {number}", item) for number, item in enumerate(value, start=1))
    return iter([("line 1", {"@graph": value} if is_array else value)])  # its nodes may refer to each other


def _streamed(file: File, prefix: str) -> Values:
    """JSON that is large, or is several values, or is broken."""
    import ijson

    items, line, size, depth = ijson.sendable_list(), 1, 0, 0
    parser = ijson.items_coro(items, prefix, multiple_values=True, allow_comments=True, use_float=True)
    try:
        with files.open_text(file) as stream:
            for piece in iter(lambda: stream.readline(1 << 14), ""):
                size += len(piece)
                depth += piece.count("[") + piece.count("{") - piece.count("]") - piece.count("}")
                if size > files.MAX_ITEM_CHARACTERS or depth > _DEEPEST_JSON:
                    raise InputError(f"{file}, line {line} is nested too deeply or is too long. Split it.")
                parser.send(piece.encode())
                while items:
                    size = depth = 0
                    yield f"line {line}", items.pop(0)
                line += piece.endswith("\n")
        parser.close()
    except (ijson.JSONError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file}, line {line}: not valid JSON ({cause}). Correct that line.") from None


def _json_lines(file: File, has_steps: HasSteps) -> Values:
    """A line that is not JSON is one bad record, unless the file is JSON that was saved under this name."""
    if re.match(r"\s*(?:[\[{]\s*$|\[\{)", next(files.numbered_lines(file), (0, ""))[1]):
        return _json(file, has_steps)
    lines = (each for each in files.numbered_lines(file) if not each[1].startswith(("//", "```")))
    return ((f"line {number}", parsed_json(line)) for number, line in lines)


def _yaml_or_toml(file: File, _: HasSteps) -> Values:
    documents = parsed_documents(_text(file, MAX_TEXT_CHARACTERS), is_toml=suffix_of(file) == ".toml")
    return (("", value) for value in documents)


def _cooklang(file: File, _: HasSteps) -> Values:
    yield "", exports.cooklang_record(_text(file, MAX_TEXT_CHARACTERS), file)


def _table(file: File, has_steps: HasSteps) -> Values:
    rows = files.read_table(file, has_steps, NEEDED)
    return ((f"line {line}", None if cells[""] else cells) for line, cells in rows)


@contextmanager
def _opened(file: File, kind: str, unpacked_limit: int = 0) -> Iterator[Any]:
    """A file's bytes, for a library to read. Each library has errors of its own for a damaged file."""
    try:
        with file.open("rb") as stream:
            members = zipfile.ZipFile(stream).infolist() if unpacked_limit else []
            parts = (x for x in members if "/media/" not in x.filename or x.file_size > 3 * x.compress_size)
            if sum(part.file_size for part in parts) > unpacked_limit:  # photographs do not count
                raise InputError(f"{file} unpacks to over {unpacked_limit:,} bytes. Split it.")
            yield stream
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{file} cannot be read as {kind} ({error}). Save or download it again.") from None


def _word(file: File, _: HasSteps) -> Values:
    import mammoth

    with _opened(file, "a Word file", MAX_PAGE_CHARACTERS) as stream:
        page = mammoth.convert_to_html(stream, style_map="p.Title => h1:fresh", convert_image=lambda _: [])
    yield "", {"text": f"<html>{page.value}"}


def _excel(file: File, has_steps: HasSteps) -> Values:
    """Each sheet that has a column of steps is read as its CSV would be."""
    import openpyxl

    tables, size = [], 0
    with _opened(file, "an Excel file", MAX_FILE_CHARACTERS) as stream:
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            writer = csv.writer(text := io.StringIO())
            for row in islice(sheet.values, _EXCEL_ROWS):
                if (size := size + writer.writerow(row)) > MAX_FILE_CHARACTERS:
                    raise InputError(f"{file} holds over {MAX_FILE_CHARACTERS:,} characters. Split it.")
            tables.append((sheet.title, held(str(file), f"{text.getvalue()}\n".encode())))
    for name, table in [each for each in tables if files.find_header(each[1], has_steps)] or tables:
        yield from ((f"sheet {name}, {line}", row) for line, row in _table(table, has_steps))


def _parquet(file: File, has_steps: HasSteps) -> Values:
    import pyarrow.parquet as pq

    with _opened(file, "Parquet") as stream, pq.ParquetFile(stream, pre_buffer=False) as table:
        if not has_steps(table.schema_arrow.names):
            raise InputError(f"{file} has no steps. It needs {NEEDED}.")
        rows = (row for batch in table.iter_batches(1024) for row in batch.to_pylist())
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _tar(file: File, has_steps: HasSteps) -> Values:
    """The JSON files of an archive, none of which is unpacked to the disk."""
    with _opened(file, "a whole tar archive") as stream, tarfile.open(fileobj=stream) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isfile() and re.search(r"(?:^|/)[^./][^/]*\.json$", member.name):
                inner = Unsaved(member.name, lambda _: archive.extractfile(member))
                try:
                    yield from ((member.name, value) for _, value in _json(inner, has_steps))
                except InputError:
                    yield member.name, None


PACKED = {".docx": _word, ".xlsx": _excel, ".parquet": _parquet, ".tar": _tar, ".tgz": _tar}
READERS: dict[str, Callable[[File, HasSteps], Values]] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".html", ".htm", ".mmf"), _document),
    **dict.fromkeys((".json", ".jsonld"), _json),
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    **dict.fromkeys((".yaml", ".yml", ".toml"), _yaml_or_toml),
    **{".csv": _table, ".tsv": _table, ".cook": _cooklang, **PACKED},
}
