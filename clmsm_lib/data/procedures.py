"""A user's procedures, from a file, standard input or Python, within stated limits."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clmsm_lib.data import records
from clmsm_lib.data.corpora import read_corpus
from clmsm_lib.data.files import decode, open_text, parse_json, straightened, suffix_of
from clmsm_lib.data.plaintext import parse_procedure
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

MAX_FILE_CHARACTERS = 50_000_000
MAX_NESTING = 32
MAX_STEPS = 1_000
MAX_STEP_CHARACTERS = 5_000
MAX_PROCEDURE_CHARACTERS = 200_000
MAX_ENTITIES = 200
MAX_NAME_CHARACTERS = 200

STANDARD_INPUT = Path("-")
Given = str | Path | Sequence[str] | Mapping[str, Any] | Procedure
"""A text, a file, a list of steps, a record in the shape that `track` prints, or a procedure."""

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OTHER_SUFFIXES = (".csv", ".tsv", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".xlsx", ".html", ".htm")
_JSON_START = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*(?:["{\[]|\]\s*\Z))""")
_FILE_NAME = re.compile(r"\S{1,255}\.(?:txt|md|markdown|jsonl?)(?:\.gz)?", re.IGNORECASE)
_NOT_SPACE = re.compile(r"\S")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u2060\ufeff]")


@dataclass(frozen=True)
class Entry:
    """A procedure, where it was found, and the fields of its record, if it has one, by lower-cased name."""

    procedure: Procedure
    where: str
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def entities(self) -> tuple[str, ...]:
        return entity_names(self.fields.get("entities") or (), self.where)


def read_procedures(path: str | Path) -> list[Procedure]:
    """The procedures in a file, or in a folder at any depth, each with `title`, `ingredients` and `steps`."""
    return [record for record in read_corpus(Path(path).expanduser()) if isinstance(record, Procedure)]


def entry_of(given: Given) -> Entry:
    """The one procedure that `given` holds."""
    first, *others = entries_of(given)
    if others:
        name = _name_of(given) if isinstance(given, Path) else "The input"
        raise InputError(f"{name} holds {len(others) + 1} procedures. Give one at a time.")
    return first


def entries_of(given: Given) -> list[Entry]:
    """Every procedure that `given` holds: at least one. A bad one fails them all."""
    if isinstance(given, Procedure):
        return [Entry(_checked(given, "The procedure"), "The procedure")]
    if isinstance(given, Path):
        return _from_text(_read(given), _name_of(given), suffix_of(given) in _JSON_SUFFIXES)
    if isinstance(given, str):
        if _FILE_NAME.fullmatch(given):
            raise InputError(f"{given!r} looks like a file's name. Pass Path({given!r}), or the text itself.")
        return _from_text(given, "The text", is_json=False)
    if isinstance(given, Mapping):
        return list(_from_value(dict(given), "The record"))
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        return list(_from_value(list(given), "The list"))
    raise InputError(f"A {type(given).__name__} is no procedure. Pass a text, a list of steps or a Path.")


def entity_names(given: Any, where: str) -> tuple[str, ...]:
    """The distinct names in a list of names or of `{"name": ...}` objects, or the one in a text."""
    names = []
    for item in given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]:
        name = item.get("name") if isinstance(item, Mapping) else item
        if not isinstance(name, str) or not any(map(str.isalnum, name)):
            raise InputError(f'{where}: an entity has no name. List them as in ["water", "salt"].')
        if len(name) > MAX_NAME_CHARACTERS:
            raise InputError(
                f"{where}: an entity's name has over {MAX_NAME_CHARACTERS} characters. Shorten it."
            )
        names.append(tidy(name))
    if len(distinct := tuple(dict.fromkeys(names))) > MAX_ENTITIES:
        raise InputError(f"{where}: there are over {MAX_ENTITIES} entities. Take a part of them at a time.")
    return distinct


def tidy(text: str) -> str:
    """One line with single spaces, composed accents, no colour codes, and no half of a surrogate pair."""
    whole = _INVISIBLE.sub("", text).encode(errors="replace").decode()
    return " ".join(unicodedata.normalize("NFC", whole).split())


def for_model(procedure: Procedure) -> Procedure:
    """With the quotes that a model knows. A user is shown their own."""
    steps, ingredients = (tuple(map(straightened, each)) for each in (procedure.steps, procedure.ingredients))
    return replace(procedure, steps=steps, ingredients=ingredients, title=straightened(procedure.title))


def _name_of(path: Path) -> str:
    return "Standard input" if path == STANDARD_INPUT else str(path)


def _read(path: Path) -> str:
    if suffix_of(path) in _OTHER_SUFFIXES:
        raise InputError(f"{path} is a {suffix_of(path)} file. Save it as plain text, Markdown or JSON.")
    if path == STANDARD_INPUT:
        content = sys.stdin.buffer.read(MAX_FILE_CHARACTERS + 1)
        _check_size(len(content), MAX_FILE_CHARACTERS, _name_of(path))
        return decode(content, _name_of(path))
    with open_text(path) as stream:
        return stream.read(MAX_FILE_CHARACTERS + 1)


def _check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise InputError(f"{name} holds over {limit:,} characters. Split it.")


def _from_text(text: str, name: str, is_json: bool) -> list[Entry]:
    _check_size(len(text), MAX_FILE_CHARACTERS, name)
    text = text.removeprefix("\ufeff")
    if "\0" in text:
        raise InputError(f"{name} is not text. Save it as UTF-8 text.")
    if not text.strip():
        raise InputError(f"{name} is empty. Write one step a line.")
    if is_json or _JSON_START.match(text):
        return [entry for where, value in _json_values(text, name) for entry in _from_value(value, where)]
    return [Entry(_checked(_parsed(text, name), name), name)]


def _parsed(text: str, where: str) -> Procedure:
    _check_size(len(text), 2 * MAX_PROCEDURE_CHARACTERS, where)  # notes and markup are not steps
    return parse_procedure(_INVISIBLE.sub("", text))


def _json_values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """The values of JSON, of JSON Lines, or of JSON files that were joined, each with where it starts."""
    read, start, end, line = json.JSONDecoder().raw_decode, 0, 0, 1
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = read(text, start)
        except (ValueError, RecursionError):
            parse_json(text[start:], Path(name), line)  # says what is wrong, and where
            raise
        yield f"{name}, line {line}", value


def _from_value(value: Any, where: str) -> Iterator[Entry]:
    _check_nesting(value, where)
    if isinstance(value, dict) and len(value) == 1 and not records.has_steps(map(str, value)):
        (inner,) = value.values()
        value = inner if _is_list_of(inner, dict) else value  # {"procedures": [...]}
    if _is_list_of(value, dict | list) and not all("step" in each for each in value):
        yield from (
            _entry(each, f"{where}, procedure {number}") for number, each in enumerate(value, start=1)
        )
    else:
        yield _entry(value, where)


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, kind) for each in value)


def _check_nesting(value: Any, where: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list)
        ]
        if not level:
            return
        level = [inner for each in level for inner in each]
    raise InputError(f"{where} is nested over {MAX_NESTING} deep. Flatten it.")


def _entry(value: Any, where: str) -> Entry:
    record = value if isinstance(value, dict) else {"steps": value}
    fields = {
        str(name).strip().lower(): list(each) if isinstance(each, tuple) else each
        for name, each in record.items()
    }
    body = next(filter(None, map(fields.get, (*records.STEP_FIELDS, records.DOCUMENT_FIELD))), None)
    if isinstance(body, str):
        parsed = _parsed(body, where)
        around = {"title": parsed.title, "ingredients": list(parsed.ingredients)}
        fields = {**around, **fields, "steps": list(parsed.steps)}
    found = records.procedure_of(fields, where)
    if isinstance(found, records.Skipped):
        raise InputError(f'{where} has no list of steps. Write them as in {{"steps": ["Boil the water."]}}.')
    about = {name: str(fields[name]) if fields.get(name) is not None else "" for name in ("id", "topic")}
    return Entry(_checked(replace(found, id=about["id"], topic=about["topic"]), where), where, fields)


def _checked(procedure: Procedure, where: str) -> Procedure:
    steps = procedure.steps
    if len(steps) > MAX_STEPS:
        raise InputError(f"{where} has {len(steps):,} steps, and the limit is {MAX_STEPS:,}. Split it.")
    for number, step in enumerate(steps, start=1):
        if len(step) > MAX_STEP_CHARACTERS:
            raise InputError(f"{where}: step {number} has over {MAX_STEP_CHARACTERS:,} characters. Split it.")
    size = sum(map(len, (procedure.title, procedure.id, *procedure.ingredients, *steps)))
    _check_size(size, MAX_PROCEDURE_CHARACTERS, where)
    if not any(each.isalnum() for step in steps for each in step):
        raise InputError(f"{where} has no steps. Write one step a line.")
    return Procedure(
        tuple(map(tidy, steps)),
        tidy(procedure.title),
        tuple(map(tidy, procedure.ingredients)),
        tidy(procedure.id),
        tidy(procedure.topic),
    )
