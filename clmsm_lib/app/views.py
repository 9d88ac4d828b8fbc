"""A tracked procedure as text, as rows and as HTML. Text from a file stays text in each."""

import csv
import io
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from clmsm_lib.app.flow import DOUBTFUL, flow, is_doubtful
from clmsm_lib.procedure import ABSENT, UNKNOWN

Record = Mapping[str, Any]
"""A tracked procedure, or a part of one, in the shape of its JSON."""

WIDTH = 100
_NARROWEST, _WIDEST_CELL = 40, 22
_LONG = 30
"""With more steps than this, a table has only the rows in which something changes."""
_VERBS = {"create": "created", "move": "moved", "destroy": "gone"}
_KEY = f"* changes   ~ doubtful   {UNKNOWN} exists, place unknown   {ABSENT} does not exist"
_FORMULA = ("=", "+", "-", "@")
_UNTITLED = "What is where after each step"


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal. Line breaks stay."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def page(title: str, body: str) -> str:
    """A page that loads nothing and runs nothing. `title` is text; `body` is HTML, already escaped."""
    return template("page.html").render(title=title, body=body)


def tsv(rows: Iterable[Iterable[object]], delimiter: str = "\t") -> str:
    """TSV or CSV. A cell that a spreadsheet would take for a formula gets an apostrophe in front."""
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()


def _cell(value: object) -> str:
    text = "" if value is None else printable(" ".join(str(value).split()))
    return f"'{text}" if text.startswith(_FORMULA) and text != "-" else text


def events_by_step(entity: Record) -> dict[int, Record]:
    return {event["step"]: event for event in entity["events"]}


def phrase(name: str, event: Record) -> str:
    """`water: moved from soil to root`"""
    places = {"from": event["from"], "in" if event["kind"] == "create" else "to": event["to"]}
    known = "".join(f" {word} {place}" for word, place in places.items() if place not in (ABSENT, UNKNOWN))
    return f"{name}: {_VERBS[event['kind']]}{known}"


def likeness(case: Record) -> str:
    """`like flow(theme: juice, into: cup), with flow → seep, juice → oil, cup → ditch`"""
    pairs = ", ".join(f"{one} → {other}" for one, other in case["mapping"])
    return f"like {case['like']}, with {pairs}" if pairs else f"like {case['like']}"


def grid_text(record: Record, width: int = WIDTH) -> str:
    """The steps with their events, then the grid, in as many blocks of columns as `width` calls for."""
    width = max(width, _NARROWEST)
    name = _name(record)
    parts = [[printable(name)] if name else [], _story(record, width)]
    if record["entities"]:
        parts += [*_tables(record, width), [_KEY]]
        if len(record["steps"]) > _LONG:
            parts[-1].append("A table leaves out the steps that change nothing in it.")
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _story(record: Record, width: int) -> list[str]:
    digits, lines = len(str(len(record["steps"]))), []
    changes = [(entity["name"], events_by_step(entity)) for entity in record["entities"]]

    def add(lead: str, words: str, hang: int = 0) -> None:
        below = " " * (len(lead) + hang)
        lines.extend(textwrap.wrap(printable(words), width, initial_indent=lead, subsequent_indent=below))

    for number, step in enumerate(record["steps"], start=1):
        add(f"{number:{digits}}. ", step)
        for name, events in changes:
            if event := events.get(number):
                sureness = "" if event["confidence"] is None else f" ({event['confidence']:.0%})"
                add(" " * (digits + 4), f"{phrase(name, event)}{sureness}", hang=4)
                if event.get("case"):
                    add(" " * (digits + 6), likeness(event["case"]), hang=2)
        for chain, names in _new_chains(record, number).items():
            add(" " * (digits + 4), f"{', '.join(names)}: now in {chain}", hang=4)
    return lines


def _new_chains(record: Record, step: int) -> dict[str, list[str]]:
    """The entities that get new holders in a step, by those, unless an event says it all."""
    found: dict[str, list[str]] = {}
    for entity in record["entities"]:
        before, after = entity["within"][step - 1 : step + 1]
        is_told = after == [entity["states"][step]] and step in events_by_step(entity)
        if after and after != before and not is_told:
            found.setdefault(" › ".join(after), []).append(entity["name"])
    return found


def _tables(record: Record, width: int) -> Iterator[list[str]]:
    steps = range(1, len(record["steps"]) + 1)
    margin = _column("step", ["start", *map(str, steps)])
    always = steps if len(steps) <= _LONG else ()
    block, busy = [margin], set(always)
    for entity in record["entities"]:
        changed = events_by_step(entity)
        cells = list(map(_shortened, entity["states"]))
        for step, event in changed.items():
            cells[step] += "*~" if is_doubtful(event) else "*"
        column = _column(_shortened(entity["name"]), cells)
        if block[1:] and sum(len(each[1]) + 2 for each in block) + len(column[1]) > width:
            yield _table(block, busy)
            block, busy = [margin], set(always)
        block.append(column)
        busy.update(changed)
    yield _table(block, busy)


def _column(name: str, cells: Sequence[str]) -> list[str]:
    widest = max(map(_width, (name, *cells)))
    return [each + " " * (widest - _width(each)) for each in (name, "=" * widest, *cells)]


def _table(columns: Sequence[Sequence[str]], steps: Iterable[int]) -> list[str]:
    names, rule, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return [names, rule, *(lines[step] for step in (0, *sorted(steps)))]


def _shortened(cell: str) -> str:
    cell = printable(cell)
    return cell if len(cell) <= _WIDEST_CELL else cell[: _WIDEST_CELL - 1] + "…"


def _width(cell: str) -> int:
    """In a terminal's columns."""
    return sum(
        1 + (unicodedata.east_asian_width(each) in "WF") - bool(unicodedata.combining(each)) for each in cell
    )


def grid_rows(records: Iterable[Record], explained: bool) -> Iterator[list[object]]:
    """A header, then a row for each entity in each step. A procedure with no id goes by its number."""
    header = ["procedure", "step", "text", "entity", "before", "after", "kind", "confidence"]
    yield [*header, "case"] if explained else [*header]
    for number, record in enumerate(records, start=1):
        for entity in record["entities"]:
            events, states = events_by_step(entity), entity["states"]
            for step, words in enumerate(record["steps"], start=1):
                event = events.get(step, {})
                row = [record.get("id", number), step, words, entity["name"], states[step - 1], states[step]]
                row += [event.get("kind"), event.get("confidence")]
                if explained:
                    row.append(likeness(event["case"]) if event.get("case") else None)
                yield row


def grid_page(records: Sequence[Record]) -> str:
    if records[1:]:
        return page(_UNTITLED, grid_fragment(records))
    return page(_name(records[0]) or _UNTITLED, grid_fragment(records, named=False))


def grid_fragment(records: Sequence[Record], named: bool = True) -> str:
    """Its style touches nothing around it, so it can stand in a notebook."""
    helpers = {"name_of": _name, "phrase": phrase, "likeness": likeness, "flow": flow}
    states = {"ABSENT": ABSENT, "UNKNOWN": UNKNOWN}
    doubt = {"DOUBTFUL": DOUBTFUL, "is_doubtful": is_doubtful}
    return template("grid.html").render(records=records, named=named, **helpers, **states, **doubt)


def _name(record: Record) -> str:
    return record.get("title") or record.get("id") or ""


@cache
def template(name: str) -> Any:
    """From `templates/`. One of HTML escapes every value that it is given."""
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["events_by_step"] = events_by_step
    return environment.get_template(name)
