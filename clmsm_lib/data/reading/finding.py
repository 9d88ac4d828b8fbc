"""Finding the records in what a file holds: inside wrappers, behind schema.org's references, or over rows."""

import json
import pickle
import re
import sqlite3
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from clmsm_lib.data.reading import WORDS

MAX_NESTING = 32
STEPS, TEXTS, INGREDIENTS = WORDS["step_fields"], WORDS["text_fields"], WORDS["ingredient_fields"]
_MISSING: Any = (None, "", [], "None", "NA", "character(0)")  # as Storyboarding and R write it, too
_NOT_JSON = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|(?://|```)[^\n]*+(?=\n)|,(?=\s*+[]}])', re.DOTALL)
_OWNERS, _ROW_STEPS = WORDS["row_owner_fields"], WORDS["row_step_fields"]
_REFERENCE = {"@id", "@type"}
_BY_OWNER = "select min(rowid) over (partition by owner), owner, place, row from rows order by 1, rowid"
_decode = json.JSONDecoder(strict=False).decode

Fields = dict[str, Any]
"""A record, with its fields' names in lower case and without punctuation."""


def parsed_json(text: str) -> Any:
    """What the text holds, or else None. It may have comments, last commas and a code fence."""
    with suppress(ValueError, RecursionError):
        return _decode(text)
    with suppress(ValueError, RecursionError):
        return _decode(_NOT_JSON.sub(r"\1", f"{text}\n").rstrip(", \t\n"))


def parsed_documents(text: str, is_toml: bool) -> list[Any]:
    """The documents of YAML or TOML, or [None]. Aliases, which can make a small text vast, are not read."""
    import yaml

    text = text.replace("\xa0", " ").expandtabs()
    try:
        if is_toml:
            return [tomllib.loads(text)]
        has_alias = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text))
        return [None] if has_alias else list(filter(None, yaml.load_all(text, yaml.BaseLoader)))
    except (ValueError, RecursionError, yaml.YAMLError):
        pairs = re.findall(r"(?m)^(\w+): +(.*)", text)  # "title: Tea: the best" is no YAML, but is clear
        return [dict(pairs) if pairs and len(pairs) == text.count("\n") else None]


@lru_cache(maxsize=1024)
def _key(name: object) -> str:
    return re.sub(r"[\s_.:-]", "", str(name).lower().replace("#", "number"))


def fields_of(record: Mapping[Any, Any]) -> Fields:
    return dict(zip(map(_key, record), record.values(), strict=True))


def present(fields: Fields, names: Iterable[str]) -> list[str]:
    """Those of `names` whose fields are not empty. NaN is not equal to itself."""
    return [n for n in names if n in fields and fields[n] not in _MISSING and fields[n] == fields[n]]


def first_of(fields: Fields, names: Iterable[str]) -> Any:
    return next(map(fields.get, present(fields, names)), "")


@lru_cache(maxsize=64)
def method_fields(names: tuple[str, ...], steps_field: str = "") -> list[str]:
    """Those of `names` that can hold the steps, the likeliest first."""
    keys = set(map(_key, names))
    return [name for name in dict.fromkeys((_key(steps_field) or None, *STEPS, *TEXTS)) if name in keys]


def records_in(value: Any, steps_field: str = "", depth: int = 0) -> list[Any]:
    """The records in a value, however it wraps them: `{"recipes": [...]}`, `{"<id>": {...}}` or `@graph`."""
    if depth > MAX_NESTING or not isinstance(value, dict | list):
        return []
    if not depth and isinstance(value, dict) and value.keys() & {"@context", "@graph", "@type"}:
        nodes = {str(node.get("@id")): node for node in objects_in(value) if node.keys() - _REFERENCE}
        found = records_in(_expanded(value, nodes), steps_field, 1)
        recipes = [each for each in found if each and "Recipe" in str(each.get("@type"))]
        return recipes if len(recipes) == 1 and present(recipes[0], STEPS) else found  # a HowTo retells it
    if isinstance(value, list):
        found = [records_in(item, steps_field, depth + 1) for item in value]
        if not any(found):
            return []
        return [each for item, own in zip(value, found, strict=True) for each in own or as_record(item)]
    names = method_fields(tuple(value), steps_field)
    if names and names[0] not in TEXTS and (record := as_record(value)):
        return record
    parts = (item for name, item in value.items() if _key(name) not in INGREDIENTS)
    inner = [each for item in parts for each in records_in(item, steps_field, depth + 1)]
    if names and isinstance(fields_of(value)[names[0]], str):  # its own text outranks that of its comments
        inner = [each for each in inner if each and not each.keys().isdisjoint(STEPS)]
    return inner or (as_record(value) if names else [])


def as_record(value: Any) -> list[Any]:
    """What stands among records is one, unless schema.org says that it is a page, a person or the like."""
    if isinstance(value, list):
        is_other = any(isinstance(x, dict) and "HowTo" not in str(x.get("@type", "HowTo")) for x in value)
        return [] if is_other else [{"steps": value, "entities": []}]
    if not isinstance(value, dict):
        return [None]
    return [fields_of(value)] if re.search(r"(?i)Recipe|HowTo\b", str(value.get("@type", "Recipe"))) else []


def objects_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list) and depth < MAX_NESTING:
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item, depth + 1)


def _expanded(value: Any, nodes: dict[str, Any], name: str = "", depth: int = 0) -> Any:
    """JSON-LD with each `@value` and `@list` unwrapped, and the steps and things that an `@id` refers to."""
    if depth > MAX_NESTING or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_expanded(item, nodes, name, depth + 1) for item in value]
    if wrapper := value.keys() & {"@value", "@list", "@set"}:
        return _expanded(value[min(wrapper)], nodes, name, depth + 1)
    if name in (*WORDS["section_fields"], *INGREDIENTS) and "@id" in value and value.keys() <= _REFERENCE:
        value = nodes.get(address := str(value["@id"]), value)
        if len(value) > 9 or any(isinstance(each, dict | list) for each in value.values()):
            nodes.pop(address, None)  # it is used once, so that references cannot make a small text vast
    return {key: _expanded(item, nodes, _key(key), depth + 1) for key, item in value.items()}


def joined_rows(records: Iterable[tuple[str, Any]], steps_field: str) -> Iterator[tuple[str, Any]]:
    """The records, with one for each procedure whose steps are a row each. Those rows may be in any order,
    so a temporary database sorts them, and memory does not grow with the table.
    """
    with closing(sqlite3.connect("")) as table:
        table.execute("create table rows (owner, place, row)")
        owner = ""
        for where, row in records:
            if row and _is_one_step(row):
                if steps_field and _key(steps_field) in row:
                    row["text"] = row.pop(_key(steps_field))
                if "procedure" in row and present(row, WORDS["wording_fields"]):
                    row["recipe"] = row.pop("procedure")  # its name, and not its steps
                owner = _key(normalize("NFKC", str(first_of(row, _OWNERS)))) or owner
                table.execute("insert into rows values (?, ?, ?)", (ascii(owner), where, pickle.dumps(row)))
            else:
                yield where, row
        # If no title is repeated, they are the titles of steps.
        table.execute("update rows set owner = '' where (select count(distinct owner) = count(*) from rows)")
        start, record = "", Fields()
        for _, owner, where, packed in table.execute(_BY_OWNER):
            row = pickle.loads(packed)
            step = {name: row[name] for name in row if not (owner and name in _OWNERS)}
            if record.get("owner") != owner or _restarts(step, record["steps"][0]):
                if record:
                    yield start, record
                others = {name: row[name] for name in row if name not in (*STEPS, *TEXTS, *INGREDIENTS)}
                start, record = where, {**others, "owner": owner, "steps": []}
            record["steps"].append(step)
        if record:
            yield start, record


def _is_one_step(row: Fields) -> bool:
    is_marked = "steps" not in row and not row.keys().isdisjoint(_ROW_STEPS)
    return is_marked and not isinstance(first_of(row, _ROW_STEPS), list | dict)


def _restarts(step: Fields, first: Fields) -> bool:
    number = first_of(step, _ROW_STEPS)
    return number == first_of(first, _ROW_STEPS) and bool(re.fullmatch(r"(?i)(?:step)?[\d\s.]+", str(number)))
