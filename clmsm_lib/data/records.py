"""One record, under whatever field names its source uses, as a `Procedure`."""

import html
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from clmsm_lib.data.files import is_tidy, tidy
from clmsm_lib.data.plaintext import MAX_LINES, PAGE, LeftOut, Markup, numbered, parse_procedure, sentences
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

MAX_NESTING, MAX_STEPS, MAX_CHARACTERS = 32, 1_000, 200_000
MAX_TEXT_CHARACTERS, MAX_PAGE_CHARACTERS = 400_000, 10_000_000
UNREADABLE, NO_STEPS, TOO_LONG = "unreadable", "no steps", "too long"

_STEPS = "steps directions instructions recipeinstructions method procedure context step sections".split()
_TEXTS = "text body content".split()  # a whole procedure, with its title and its ingredients
_TITLES = "title name recipename dish".split()
_INGREDIENTS = "ingredients recipeingredient recipeingredientparts materials reagents supply".split()
_SECTIONS = ["itemlistelement", "item", "items", *_STEPS]
_WORDINGS = "text steptext displaytext instruction direction description details body content".split()
_LABELS = ["steptitle", "display", "name", "title"]
_POSITIONS = "position stepnumber step number order".split()
_MISSING: Any = (None, "", [], "None", "NA", "character(0)")  # as Storyboarding and R write it, too

_WORD, _HTML = re.compile(r"[^\W_]"), re.compile(r"<[\w/!]|&#?\w+;")
_QUOTED = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\"""", re.DOTALL)
_LIST = re.compile(rf"(?:\[|c\()(?:\s*+(?:{_QUOTED.pattern}|NA)\s*+,?)*+\s*[])]", re.DOTALL)
_LIST_START = re.compile(r"""\[\s*["'{\]]|c\(\s*["N]""")
_PLAIN_LINES = re.compile(r"(?:[A-Z][^\n*_`\[]*+(?<=[.!)])(?:\n(?!Note|Tip)|\Z))++")  # these need no parser
_FRONT_MATTER = re.compile(r"(?s)\s*+(---|\+\+\+) *\r?\n(.{0,50000}?\n)(?:\1|\.\.\.)\s*(?:\n|$)")

Fields = dict[str, Any]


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


@lru_cache(maxsize=1024)
def _key(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).lower())


def _fields(record: Mapping[Any, Any]) -> Fields:
    return dict(zip(map(_key, record), record.values(), strict=True))


def _present(fields: Fields, names: Iterable[str]) -> list[str]:
    return [n for n in names if n in fields and fields[n] not in _MISSING and fields[n] == fields[n]]


def _name(fields: Fields, names: Iterable[str]) -> str:
    for name in names:
        if (value := fields.get(name)) not in _MISSING and value == value:
            return " ".join(_texts(value, [])) if isinstance(value, list | dict) else str(value)
    return ""


def method_fields(names: Iterable[str], steps_field: str = "") -> list[str]:
    """Those of `names` that can hold the steps, the likeliest first."""
    return _method_fields(tuple(names), steps_field)


@lru_cache(maxsize=64)
def _method_fields(names: tuple[str, ...], steps_field: str) -> list[str]:
    keys = set(map(_key, names))
    return [name for name in dict.fromkeys((_key(steps_field) or None, *_STEPS, *_TEXTS)) if name in keys]


def records_in(value: Any, steps_field: str = "", depth: int = 0) -> list[Any]:
    """The records in a value, however it wraps them: `{"recipes": [...]}`, `{"<id>": {...}}` or `@graph`."""
    if depth > MAX_NESTING or not isinstance(value, dict | list):
        return []
    if isinstance(value, list):
        found = [records_in(item, steps_field, depth + 1) for item in value]
        pairs = zip(value, found, strict=True) if any(found) else ()
        return [each for item, records in pairs for each in records or as_record(item)]
    names = method_fields(value, steps_field)
    if names and names[0] not in _TEXTS:
        return [_fields(value)]
    fields = _fields(value)
    parts = (item for name, item in value.items() if _key(name) not in _INGREDIENTS)
    inner = [each for item in parts for each in records_in(item, steps_field, depth + 1)]
    if names and isinstance(fields[names[0]], str):  # its own text outranks that of its comments
        inner = [each for each in inner if each and not each.keys().isdisjoint(_STEPS)]
    return inner or (as_record(value) if names else [])


def as_record(value: Any) -> list[Any]:
    """What stands among records is one, unless schema.org says that it is a page, a person or the like."""
    if not isinstance(value, dict):
        return [{"steps": value, "entities": []} if isinstance(value, list) else None]
    return [_fields(value)] if re.search(r"Recipe|HowTo\b", str(value.get("@type", "Recipe"))) else []


def joined_rows(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Make one record of the rows that each hold a `step`, until its title changes or its numbers restart."""
    start, rows = "", list[Fields]()
    for where, row in chain(records, [("", None)]):
        is_step = row and "steps" not in row and isinstance(_step(row), str | int | float)
        if rows and not (is_step and _goes_on(rows[0], row or {})):
            yield (
                start,
                {name: rows[0][name] for name in rows[0].keys() - _STEPS - {*_TEXTS}} | {"steps": rows},
            )
            rows = []
        if row and is_step:
            start = start if rows else where
            rows.append(row)
        elif where:
            yield where, row


def _step(row: Fields) -> Any:
    return row.get("step", row.get("stepnumber"))


def _goes_on(first: Fields, row: Fields) -> bool:
    if str(_step(row)).strip(" .0123456789"):  # it is the step's text, and not its number
        return all(row[name] == first.get(name) for name in _present(row, _TITLES))
    return bool(_step(row) != _step(first))


def loaded(text: str, is_toml: bool) -> Any:
    """What YAML or TOML holds, or else None. Aliases, which can make a small text vast, are not read."""
    import yaml

    text = text.replace("\xa0", " ").expandtabs()
    try:
        value = tomllib.loads(text) if is_toml else yaml.load(text, yaml.BaseLoader)
        return value if is_toml or not any(isinstance(e, yaml.AliasEvent) for e in yaml.parse(text)) else None
    except (ValueError, RecursionError, yaml.YAMLError):
        pairs = re.findall(r"(?m)^(\w+): +(.*)", text)  # "title: Tea: the best" is no YAML, but is clear
        return dict(pairs) if pairs and len(pairs) == text.count("\n") else None


def entry_from(fields: Fields | None, where: str, steps_field: str = "") -> Entry | Skipped:
    """`fields` is one of `records_in`, or None for what could not be parsed."""
    if fields is None:
        return Skipped(UNREADABLE, where, f"{where} is no valid record. Correct its syntax or its cells.")
    left_out: list[LeftOut] = []
    try:
        procedure = _procedure(fields, steps_field, left_out)
    except OverflowError as error:
        return Skipped(TOO_LONG, where, f"{where} holds over {error}. Split it.")
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, InputError) else "a field is no text or list of texts. Correct it."
        return Skipped(UNREADABLE, where, f"{where}: {cause}")
    if procedure.steps:
        return Entry(procedure, where, fields, left_out)
    cause = "".join(f" Its last line, {text[:60]!r}, is {reason}." for text, reason, _ in left_out[-1:])
    remedy = 'Write one step a line, or a record such as {"steps": ["Boil it."]}, or name the steps\' field.'
    has_method = bool(method_fields(fields, steps_field))
    return Skipped(NO_STEPS, where, f"{where} has no steps.{cause} {remedy}", has_method)


def _procedure(fields: Fields, steps_field: str, left_out: list[LeftOut]) -> Procedure:
    names = _present(fields, method_fields(fields, steps_field))
    if len(names) > 1:  # as in "method: grilling", one word is no method
        names.sort(key=lambda name: isinstance(fields[name], str) and " " not in fields[name])
    name, *others = names or [""]
    method = fields.get(name, []) if name in ("", *_TEXTS) else _unpacked(fields[name])
    if name in _STEPS and isinstance(method, str) and _PLAIN_LINES.fullmatch(method):
        method = method.splitlines()
    elif "entities" not in fields and isinstance(method, list) and len(method) == 1:
        method = _unpacked(method[0]) if re.search(r"<li|\|", str(method[0])) else method
    title = "".join(_plain([_name(fields, _TITLES)]))
    ingredients: list[str] = []
    if isinstance(method, str):
        front = _FRONT_MATTER.match(method)
        if front and isinstance(about := loaded(front[2], is_toml=front[1] == "+++"), dict):
            return _procedure(_fields(about) | fields | {name: method[front.end() :]}, steps_field, left_out)
        if front and re.match(r"[a-z]\w* ?[:=]", front[2]):
            raise InputError("its front matter is not valid YAML or TOML. Correct it.")
        _check(len(method), MAX_PAGE_CHARACTERS if PAGE.match(method) else MAX_TEXT_CHARACTERS)
        title_line = name not in _STEPS and method.lstrip("* \n").casefold().startswith(title.casefold())
        found, left_out[:] = parse_procedure(method, title_line, is_method=name in _STEPS)
        title, ingredients, steps = title or found.title, list(found.ingredients), list(found.steps)
    elif "entities" in fields and isinstance(method, list | tuple) and {*map(type, method)} == {str}:
        steps = list(filter(None, map(tidy, method)))  # its entities' states count these very steps
    else:
        steps = _steps(_texts(method, left_out))
    for other in others:
        is_rival = other in _STEPS and fields[other] != fields[name] and " " in str(fields[other])
        left_out.append(LeftOut(tidy(str(fields[other])), f"in the field {other!r}", is_rival))
    if listed := next(map(fields.get, _present(fields, _INGREDIENTS)), None):
        ingredients = _plain(_texts(listed, []))
    id, group = _name(fields, ("id", "url", "link")), _name(fields, ("group", "topic"))
    _check(len(steps), MAX_STEPS, "steps")
    _check(len("".join((title, id, *ingredients, *steps))), MAX_CHARACTERS)
    return Procedure(tuple(steps), title, tuple(ingredients), tidy(id), tidy(group))


def _check(size: int, limit: int, unit: str = "characters") -> None:
    if size > limit:
        raise OverflowError(f"{limit:,} {unit}")


def _steps(texts: list[str]) -> list[str]:
    """A step an item, but for an item that has a list or numbers of its own, or that is the whole method."""
    _check(sum(map(len, texts)), MAX_TEXT_CHARACTERS)
    if len(texts) == 1:
        texts = re.split(r"(?i)<(?:p|br) ?/?>|\n(?=\s*[-*•\dA-Z])", texts[0])
    if "<li" in "".join(texts):
        texts = [line for text in texts for line in _lines(text)]
    steps = [step for text in _plain(texts) for step in numbered(text)]
    return list(filter(_WORD.search, sentences(steps[0]) if len(steps) == 1 else steps))


def _lines(text: str) -> list[str]:
    return [line.text for line in Markup(text, is_markdown=False).lines]


def _plain(texts: list[str]) -> list[str]:
    """Those that have words, without their HTML."""
    for _ in range(2):  # sites often escape their HTML a second time
        if "<" not in (joined := "".join(texts)) and "&" not in joined:
            break
        texts = [" ".join(_lines(text)) if _HTML.search(text) else text for text in texts]
    return list(filter(_WORD.search, texts if is_tidy(texts) else map(tidy, texts)))


def _texts(value: Any, left_out: list[LeftOut], depth: int = 0) -> list[str]:
    """The texts in a list, at any depth of sections, or on the lines of a text."""
    if depth > MAX_NESTING:
        raise InputError(f"it is nested over {MAX_NESTING} deep. Flatten it.")
    if isinstance(value := _unpacked(value), str):
        return _lines(value.replace("\n", "<br>")) if "<" in value else value.splitlines()
    if isinstance(value, dict):
        value = _inside(_fields(value), left_out)
    if not isinstance(value, list | tuple):
        raise ValueError("neither a text nor a list")
    _check(len(value), MAX_LINES, "items")
    kinds = {*map(type, value)}
    if kinds == {dict} and {*map(len, value)} == {1}:
        value = [item.get("text", item) for item in value]
        kinds = {*map(type, value)}
    if kinds == {str}:
        return list(value)
    texts: list[str] = []
    for item in _in_order(value) if kinds == {dict} else value:
        if isinstance(item, str):
            texts.append(item)
        elif item is not None and item == item:
            texts += _texts(item, left_out, depth + 1)
    return texts


def _in_order(items: Sequence[Fields]) -> Sequence[Fields]:
    """By their numbers, if each has one of its own."""
    numbers = [_name(_fields(item), _POSITIONS) for item in items]
    if not all(map(str.isdecimal, numbers)) or len(set(map(int, numbers))) < len(items):
        return items
    return [item for _, item in sorted(zip(map(int, numbers), items, strict=True))]


def _inside(item: Fields, left_out: list[LeftOut]) -> list[Any]:
    """The items of a section, the text of a step's object, or what stands under parts' names or numbers."""
    texts = {name: x for name, x in item.items() if isinstance(x, str) and re.search(r"[^\d\s.]", x)}
    lists = {name: x for name, x in item.items() if isinstance(x, list | dict)}
    known = (
        _present(lists, _SECTIONS)
        or _present(texts, [*_WORDINGS, *_SECTIONS, "action"])
        or _present(lists, ["ingredients"])
        or _present(texts, [*_LABELS, "ingredient"])
    )
    wordy = [name for name, text in texts.items() if " " in text or text.endswith(".")]
    if not known:
        return [x for name, x in item.items() if isinstance(x, list) or name.isdigit() or name in wordy]
    chosen = [] if item.get("@type") == "HowToTip" else [item[known[0]]]
    for name in _present(texts, dict.fromkeys([*_WORDINGS, *_LABELS, *wordy])):
        if not (chosen and texts[name][:20] in chosen[0]):
            reason = f"in the field {name!r}" if chosen else "a tip"
            left_out.append(LeftOut(tidy(texts[name]), reason, name in wordy and name not in _LABELS))
    return chosen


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
