"""One record, under whatever field names its source uses, as a `Procedure`."""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from clmsm_lib.data.files import is_tidy, tidy
from clmsm_lib.data.plaintext import numbered, sentences, split_list
from clmsm_lib.data.reading import WORDS
from clmsm_lib.data.reading.exports import protocols_io_steps
from clmsm_lib.data.reading.finding import (
    INGREDIENTS,
    MAX_NESTING,
    STEPS,
    TEXTS,
    Fields,
    fields_of,
    first_of,
    method_fields,
    parsed_documents,
    present,
)
from clmsm_lib.data.reading.formats import MAX_PAGE_CHARACTERS, MAX_TEXT_CHARACTERS
from clmsm_lib.data.reading.layout import LeftOut, parse_procedure
from clmsm_lib.data.reading.markup import MAX_LINES, PAGE, check_size, html_lines
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

MAX_STEPS, MAX_CHARACTERS = 1_000, 200_000
UNREADABLE, NO_STEPS, TOO_LONG = "unreadable", "no steps", "too long"

_SECTIONS, _WORDINGS, _LABELS = (WORDS[f"{kind}_fields"] for kind in ("section", "wording", "label"))
_WORD, _HTML = re.compile(r"[^\W_]"), re.compile(r"<[\w/!]|&#?\w+;")
_WORDING = re.compile(r"(?!https?://\S+$)[\d\s.]*[^\d\s.]")
_QUOTED = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\"""", re.DOTALL)
_LIST = re.compile(rf"(?:\[|c\()(?:\s*+(?:{_QUOTED.pattern}|NA)\s*+,?)*+\s*[])]", re.DOTALL)
_LIST_START = re.compile(r"""\[\s*["'{\]]|c\(\s*["N]""")
_PLAIN_LINES = re.compile(r"(?:[A-Z][^\n*_`\[]*+(?<=[.!)])(?:\n(?!Note|Tip)|\Z))++")  # these need no parser
_FRONT_MATTER = re.compile(r"(?s)\s*+(---|\+\+\+) *\r?\n(.{0,50000}?\n)(?:\1|\.\.\.)\s*(?:\n|$)")


@dataclass(frozen=True)
class Skipped:
    """A record that gives no procedure: why, where it is, and what to tell a user who asked for it."""

    reason: str
    where: str
    message: str = field(default="", compare=False)
    has_method: bool = field(default=True, compare=False)


class Entry(NamedTuple):
    """A procedure, where it was found, the fields of its record, and the text that was left out of it."""

    procedure: Procedure
    where: str
    fields: Fields
    left_out: Sequence[LeftOut]


Record = Procedure | Skipped


def entry_from(fields: Fields | None, where: str, steps_field: str = "") -> Entry | Skipped:
    """`fields` is one of `records_in`, or None for what could not be parsed."""
    if fields is None:
        return Skipped(UNREADABLE, where, f"{where} is no valid record. Correct its syntax or its cells.")
    left_out: list[LeftOut] = []
    try:
        procedure = _procedure(fields, steps_field, left_out)
    except OverflowError as error:
        return Skipped(TOO_LONG, where, f"{where} holds over {error}. Split it.")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else "a field is no text or list of texts. Correct it."
        return Skipped(UNREADABLE, where, f"{where}: {cause}")
    if procedure.steps:
        return Entry(procedure, where, fields, left_out)
    cause = "".join(f" Its last line, {text[:60]!r}, is {reason}." for text, reason, _ in left_out[-1:])
    remedy = 'Write one step a line, or a record such as {"steps": ["Boil it."]}, or name the steps\' field.'
    has_method = bool(method_fields(tuple(fields), steps_field))
    return Skipped(NO_STEPS, where, f"{where} has no steps.{cause} {remedy}", has_method)


def _procedure(fields: Fields, steps_field: str, left_out: list[LeftOut]) -> Procedure:
    names = present(fields, method_fields(tuple(fields), steps_field))
    if names[1:]:  # as in "method: grilling", one word is no method
        names.sort(key=lambda name: isinstance(fields[name], str) and " " not in fields[name])
    name, *others = names or [""]
    method = _method(fields, name)
    title = "".join(_plain([_name(fields, WORDS["title_fields"])]))
    ingredients: list[str] = []
    if isinstance(method, str):
        if front := _FRONT_MATTER.match(method):
            about: Any = next(iter(parsed_documents(front[2], is_toml=front[1] == "+++")), {})
            if isinstance(about, dict):
                fields = fields_of(about) | fields | {name: method[front.end() :]}
                return _procedure(fields, steps_field, left_out)
            if re.match(r"[a-z]\w* ?[:=]", front[2]):
                raise InputError("its front matter is not valid YAML or TOML. Correct it.")
        check_size(len(method), MAX_PAGE_CHARACTERS if PAGE.match(method) else MAX_TEXT_CHARACTERS)
        title_line = name not in STEPS and method.lstrip("* \n").casefold().startswith(title.casefold())
        found, left_out[:] = parse_procedure(method, title_line, "steps" if name in STEPS else "")
        title, ingredients, steps = title or found.title, list(found.ingredients), list(found.steps)
    elif "entities" in fields and isinstance(method, list | tuple) and {*map(type, method)} == {str}:
        steps = list(filter(None, map(tidy, method)))  # its entities' states count these very steps
    else:
        steps = _steps(_texts(method, partial(_inside_step, left_out)))
    for other in others:
        is_rival = other in STEPS and fields[other] != fields[name] and " " in str(fields[other])
        left_out.append(LeftOut(tidy(str(fields[other])), f"in the field {other!r}", is_rival))
    ingredients = _ingredients(fields, fields.get(name)) or ingredients
    id, group = _name(fields, ("id", "url", "link")), _name(fields, ("group", "topic"))
    check_size(len(steps), MAX_STEPS, "steps")
    check_size(len("".join((title, id, *ingredients, *steps))), MAX_CHARACTERS)
    return Procedure(tuple(steps), title, tuple(ingredients), tidy(id), tidy(group))


def _name(fields: Fields, names: Sequence[str]) -> str:
    value = first_of(fields, names)
    return " ".join(_texts(value, _inside_ingredient)) if isinstance(value, list | dict) else str(value)


def _method(fields: Fields, name: str) -> Any:
    """A field's steps, as a text that needs parsing or as a list."""
    if name in ("", *TEXTS):
        return fields.get(name, [])
    method = _unpacked(fields[name])
    if isinstance(method, list) and method and isinstance(method[0], dict) and "previous_guid" in method[0]:
        return protocols_io_steps(method, fields.get("units"))
    if name in STEPS and isinstance(method, str) and _PLAIN_LINES.fullmatch(method):
        return method.splitlines()
    if "entities" not in fields and isinstance(method, list) and len(method) == 1:
        if isinstance(method[0], dict) and isinstance(text := method[0].get("instruction"), str):
            return text  # Tandoor keeps a whole method in one step, as Markdown
        return _unpacked(method[0]) if re.search(r"<li|\|", str(method[0])) else method
    return method


def _steps(texts: list[str]) -> list[str]:
    """A step an item, but for an item that has a list or numbers of its own, or that is the whole method."""
    check_size(sum(map(len, texts)), MAX_TEXT_CHARACTERS)
    if len(texts) == 1:
        texts = re.split(r"(?i)<(?:p|br) ?/?>|\n(?=\s*[-*•\dA-Z])", texts[0])
    if "<li" in "".join(texts):
        texts = [line for text in texts for line in _lines(text)]
    steps = [step for text in _plain(texts) for step in numbered(text)]
    return list(filter(_WORD.search, sentences(steps[0]) if len(steps) == 1 else steps))


def _lines(text: str) -> list[str]:
    return [line.text for line in html_lines(text)]


def _plain(texts: list[str]) -> list[str]:
    """Those that have words, without their HTML."""
    for _ in range(2):  # sites often escape their HTML a second time
        if "<" not in (joined := "".join(texts)) and "&" not in joined:
            break
        texts = [" ".join(_lines(text)) if _HTML.search(text) else text for text in texts]
    return list(filter(_WORD.search, texts if is_tidy(texts) else map(tidy, texts)))


def _texts(value: Any, inside: Callable[[Fields], list[Any]], depth: int = 0) -> list[str]:
    """The texts in a list, at any depth, or the lines of a text. `inside` says what an object holds."""
    if depth > MAX_NESTING:
        raise InputError(f"it is nested over {MAX_NESTING} deep. Flatten it.")
    if isinstance(value := _unpacked(value), str):
        return _lines(value.replace("\n", "<br>")) if "<" in value else value.splitlines()
    if isinstance(value, dict) and "@id" in value and value.keys() <= {"@id", "@type"}:
        raise InputError(f"it refers to {value['@id']!s:.60}, which is not in the file. Save it whole.")
    items = inside(value) if isinstance(value, dict) else value
    check_size(len(items), MAX_LINES, "items")
    if {*map(type, items)} == {dict}:  # Recipe1M+ has millions of objects with only a text
        items = [each["text"] for each in items] if {*map(tuple, items)} == {("text",)} else _in_order(items)
    texts: list[str] = []
    for item in items:
        if item is not None and item == item:
            texts += [item] if isinstance(item, str) else _texts(item, inside, depth + 1)
    return texts


def _in_order(items: list[Fields]) -> list[Fields]:
    """By their numbers, if each has one of its own."""
    numbers = [str(first_of(fields_of(item), WORDS["position_fields"])).removesuffix(".0") for item in items]
    if not all(map(str.isdecimal, numbers)) or len(set(map(int, numbers))) < len(items):
        return items
    return [item for _, item in sorted(zip(map(int, numbers), items, strict=True))]


def _inside_step(left_out: list[LeftOut], step: Fields) -> list[Any]:
    """The items of a section, the text of a step, or what stands under parts' names or numbers."""
    item = fields_of(step)
    if isinstance(item.get("lines"), list):
        item["details"] = " ".join(_texts(item.pop("lines"), partial(_inside_step, left_out)))
    texts = {name: x for name, x in item.items() if isinstance(x, str) and _WORDING.match(x)}
    lists = {name: x for name, x in item.items() if isinstance(x, list | dict) and "text" not in texts}
    known = present(lists, _SECTIONS) or present(texts, [*_WORDINGS, *_SECTIONS, "action", *_LABELS])
    if not known:
        return [] if item.keys() & {*_WORDINGS, *INGREDIENTS, "@type"} else list(_under_own_keys(step))
    chosen = "" if item.get("@type") == "HowToTip" else item[known[0]]
    for name, text in texts.items():
        if " " in text and text is not chosen and _letters(text)[:20] not in _letters(str(chosen)):
            is_label = name in (*_LABELS, *INGREDIENTS, *WORDS["title_fields"])
            left_out.append(
                LeftOut(tidy(text), f"in the field {name!r}" if chosen else "a tip", not is_label)
            )
    return [chosen]


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _under_own_keys(step: Fields) -> Iterator[Any]:
    """YAML makes an object of `Add the leaves: two spoons`, whose key is a part of the step."""
    for key, value in zip(map(str, step), step.values(), strict=True):
        if " " in key and isinstance(value, list) and not re.search(r" the |\.'", str(value)):
            value = ", ".join(map(str, value))  # things, and not the steps of a part
        is_number = re.fullmatch(r"(?i)(?:step)?[ _]?\d+", key)
        is_words = " " in key or (len(step) == 1 and (key[:1].isupper() or not str(value)[:1].isupper()))
        if isinstance(value, str) and is_words and not is_number:
            yield f"{key}: {value}"
        elif is_number or (isinstance(value, list | str) and re.search(r"\w |\w\.\W*$", str(value))):
            yield value


def _inside_ingredient(ingredient: Fields) -> list[Any]:
    """A group's ingredients, one ingredient's line, or the lines of `flour: 200 g` and the like."""
    item = fields_of(ingredient)
    if inner := first_of(item, [*INGREDIENTS, *_SECTIONS, *WORDS["line_fields"]]):
        return [inner]
    if item.get("isheader"):  # Tandoor's name for a group
        return []
    if item.keys() & WORDS["food_fields"]:
        food, amount, unit = (_part(first_of(item, WORDS[f"{x}_fields"])) for x in ("food", "amount", "unit"))
        return [f"{amount} {unit} {food}" if amount else food]
    return [
        value if isinstance(value, list) or str(name).isdigit() else f"{name}: {_part(value)}".rstrip(": ")
        for name, value in ingredient.items()
    ]


def _part(value: Any) -> str:
    """An amount, a unit or a food, which may be an object of its own."""
    if isinstance(value, dict):
        names = (WORDS["amount_fields"], WORDS["unit_fields"], ["name"])
        return " ".join(_part(first_of(fields_of(value), each)) for each in names).strip()
    return f"{value:g}" if isinstance(value, float) and value else str(value or "")


def _ingredients(fields: Fields, steps: Any) -> list[str]:
    """Those of the record, or else those that its steps have."""
    cells = [first_of(fields, INGREDIENTS)]
    if not cells[0] and isinstance(steps, list):
        cells = [first_of(fields_of(step), INGREDIENTS) for step in steps if isinstance(step, dict)]
    lines: list[str] = []
    for cell in cells:
        own = _texts(cell, _inside_ingredient)
        if len(own) == 1:  # all of them, in one text
            own = split_list(own[0]) if own[0] == str(cell).strip() else own[0].split("\n")
        lines += [line for line in own if line not in lines]
    return _plain(lines)


def _unpacked(value: Any) -> Any:
    """A list that a table's cell spells in JSON, Python or R, or with bars. Nothing is evaluated."""
    if not isinstance(value, str):
        return value
    if (text := value.strip()).startswith("&lt;"):
        text = html.unescape(text)
    if text.startswith('"') and _QUOTED.fullmatch(text):  # R's list of one
        text = f"[{text}]"
    if not _LIST_START.match(text):
        is_barred = "|" in text and not re.search(r"(?m)^[#<]|--\s*\|", text)
        return re.split(r"[|\r\n]+", text) if is_barred else text
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError:
        if not _LIST.fullmatch(text):
            raise
    items = (quoted[1:-1] for quoted in _QUOTED.findall(text))
    return [x.encode("raw_unicode_escape").decode("unicode_escape") if "\\" in x else x for x in items]
