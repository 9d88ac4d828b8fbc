"""One record of a corpus, under whatever field names its source uses, as a `Procedure`."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from clmsm_lib.data.plaintext import parse_procedure
from clmsm_lib.procedure import Procedure

TITLE_FIELDS = ("title", "name", "recipe_name", "recipe name", "dish")
STEP_FIELDS = ("steps", "directions", "instructions", "recipeinstructions", "method", "procedure", "context")
INGREDIENT_FIELDS = ("ingredients", "recipeingredient", "materials")
DOCUMENT_FIELD = "text"
"""Holds a whole procedure as text, in a record with none of the step fields."""
_ITEM_FIELDS = ("text", "step_text", "step_title", "step", "instruction", "description", "name")
_ID_FIELDS = ("id", "url", "link")

UNREADABLE, NO_STEPS = "unreadable", "no steps"

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LIST = re.compile(rf"\[(?:\s*+(?:{_QUOTED.pattern})\s*+,?)*+\s*\]", re.DOTALL)
_LIST_START = re.compile(r"""\[\s*["'{\]]""")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|.)", re.DOTALL)


@dataclass(frozen=True)
class Skipped:
    """A record that gives no procedure: why, and where it is."""

    reason: str
    where: str


Record = Procedure | Skipped


def has_steps(names: Iterable[str]) -> bool:
    return any(name.strip().lower() in (*STEP_FIELDS, DOCUMENT_FIELD) for name in names)


def procedure_of(record: Any, where: str) -> Record:
    """`where` names the file and the line. It is also the id of a record that has none."""
    if not isinstance(record, Mapping):
        return Skipped(UNREADABLE, where)
    fields = {name.strip().lower(): value for name, value in record.items()}
    try:
        title = " ".join(_texts([_first(fields, TITLE_FIELDS)]))
        ingredients = _texts(_first(fields, INGREDIENT_FIELDS))
        steps = _texts(_first(fields, STEP_FIELDS))
    except (ValueError, RecursionError):
        return Skipped(UNREADABLE, where)
    if not steps and isinstance(document := fields.get(DOCUMENT_FIELD), str):
        parsed = parse_procedure(document)
        steps, title, ingredients = parsed.steps, title or parsed.title, ingredients or parsed.ingredients
    if not steps:
        return Skipped(NO_STEPS, where)
    return Procedure(
        steps,
        title,
        ingredients,
        str(_first(fields, _ID_FIELDS) or where),
        str(_first(fields, ("group", "topic")) or ""),
    )


def _first(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    """The first value that is there. Storyboarding writes a missing one as "None", and pandas as NaN."""
    for name in names:
        value = fields.get(name)
        if value and value != "None" and value == value:
            return value
    return None


def _texts(value: Any) -> tuple[str, ...]:
    """The texts in a list, in a list written out in a table's cell, or on the lines of a text."""
    if value is None:
        return ()
    if isinstance(value, str):
        value = value.strip()
        value = _written_list(value) if _LIST_START.match(value) else re.split(r"[\r\n|]+", value)
    if not isinstance(value, list):
        raise ValueError("neither a text nor a list")
    texts: list[str] = []
    for item in value:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict):
            if section := item.get("itemListElement"):
                texts.extend(_texts(section))
            elif isinstance(text := _first(item, _ITEM_FIELDS), str):
                texts.append(text)
        elif isinstance(item, list):
            texts.extend(_texts(item))
        elif item is not None:
            raise ValueError("not a text")
    return tuple(text for text in texts if text.strip())


def _written_list(text: str) -> list[Any]:
    """A JSON list, or Python's spelling of a list of strings. Nothing is evaluated."""
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError:
        if not _LIST.fullmatch(text):
            raise
    return [_ESCAPE.sub(_unescaped, quoted[1:-1]) for quoted in _QUOTED.findall(text)]


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "r": "\n", "t": " "}.get(code, code)
