"""A tracked procedure as text, as rows and as HTML. Text from a file stays text in each."""

import csv
import io
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from clmsm_lib.procedure import ABSENT, UNKNOWN

# Showing text from a file so that it stays text: in a terminal, a spreadsheet or a web page.

_FORMULA = ("=", "+", "-", "@")
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ margin: 0; padding: 1.5rem 2rem; font: 15px/1.45 system-ui, sans-serif;
  color: #1c2430; background: #fff }}
h1 {{ margin: 0 0 1rem; font-size: 1.5rem; overflow-wrap: anywhere }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal. Line breaks stay."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def page(title: str, body: str) -> str:
    """A page that loads nothing and runs nothing. `title` is text; `body` is HTML, already escaped."""
    return _PAGE.format(title=escape(title), body=body)


def tsv(rows: Iterable[Iterable[object]]) -> str:
    """A row a line. A cell that a spreadsheet would take for a formula gets an apostrophe in front."""
    stream = io.StringIO()
    csv.writer(stream, delimiter="\t", lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()


def _cell(value: object) -> str:
    text = "" if value is None else printable(" ".join(str(value).split()))
    return f"'{text}" if text.startswith(_FORMULA) and text != "-" else text


# A tracked procedure, in the shape of its JSON, as text for a terminal and as rows for a spreadsheet.

Record = Mapping[str, Any]

WIDTH = 100
_NARROWEST, _WIDEST_CELL = 40, 22
_LONG = 30
"""With more steps than this, a table has only the rows in which something changes."""
_VERBS = {"create": "created", "move": "moved", "destroy": "gone"}
_KEY = f"* changes in this step   {UNKNOWN} exists, place unknown   {ABSENT} does not exist"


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
    return f"like {case['like']}" + f", with {pairs}" * bool(pairs)


def grid_text(record: Record, width: int = WIDTH) -> str:
    """The steps with their events, then the grid, in as many blocks of columns as `width` calls for."""
    width = max(width, _NARROWEST)
    name = record.get("title") or record.get("id")
    parts = [[printable(name)] if name else [], _story(record, width)]
    key = [
        _KEY,
        *["A table leaves out the steps that change nothing in it."] * (len(record["steps"]) > _LONG),
    ]
    parts += [*_tables(record, width), key] if record["entities"] else []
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
    return lines


def _tables(record: Record, width: int) -> Iterator[list[str]]:
    steps = range(1, len(record["steps"]) + 1)
    margin = _column("step", ["start", *map(str, steps)])
    always = steps if len(steps) <= _LONG else ()
    block, busy = [margin], set(always)
    for entity in record["entities"]:
        changed = events_by_step(entity)
        cells = [_shortened(state) + "*" * (step in changed) for step, state in enumerate(entity["states"])]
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
    yield [
        "procedure",
        "step",
        "text",
        "entity",
        "before",
        "after",
        "kind",
        "confidence",
        *["case"] * explained,
    ]
    for number, record in enumerate(records, start=1):
        for entity in record["entities"]:
            events, states = events_by_step(entity), entity["states"]
            for step, words in enumerate(record["steps"], start=1):
                event = events.get(step, {})
                cell = [record.get("id", number), step, words, entity["name"], states[step - 1], states[step]]
                case = likeness(event["case"]) if event.get("case") else None
                yield [*cell, event.get("kind"), event.get("confidence"), *[case] * explained]


# Tracked procedures, in the shape of their JSON, as HTML: a row a step, and a column an entity.

_STYLE = """<style>
.clmsm-grid { color: #1c2430; background: #fff; font: 14px/1.35 system-ui, sans-serif }
.clmsm-grid h2 { margin: 1.2em 0 .5em; font-size: 1.15em; overflow-wrap: anywhere }
.clmsm-grid .frame { width: fit-content; max-width: 100%; max-height: max(82vh, 44em);
  overflow: auto; margin-bottom: 1em; border: 1px solid #d5dae1; border-radius: 6px }
.clmsm-grid table { border-collapse: separate; border-spacing: 0; margin: 0; font: inherit;
  table-layout: auto }
.clmsm-grid table :is(th, td) { padding: .45em .7em; text-align: left; vertical-align: top; color: inherit;
  background: #fff; border-bottom: 1px solid #e8ebef; min-width: 5.5em; max-width: 13em;
  overflow-wrap: break-word }
.clmsm-grid table thead th { position: sticky; top: 0; z-index: 1; background: #f3f5f8; font-weight: 600;
  vertical-align: bottom; border-bottom-color: #c3cad4 }
.clmsm-grid table tr > :first-child { position: sticky; left: 0; min-width: min(22em, 32vw); max-width: 30em;
  padding-left: 2.9em; border-right: 1px solid #d5dae1 }
.clmsm-grid table thead tr > :first-child { z-index: 2 }
.clmsm-grid table tbody th { font-weight: 400 }
.clmsm-grid .number { position: absolute; left: 0; width: 2.2em; text-align: right; color: #66707d }
.clmsm-grid table td { color: #66707d }
.clmsm-grid table td.absent { background: #f6f7f9 }
.clmsm-grid .create { --edge: #009e73; --fill: #d9f3ea }
.clmsm-grid .move { --edge: #0072b2; --fill: #dcecf9 }
.clmsm-grid .destroy { --edge: #d55e00; --fill: #fce6d6 }
.clmsm-grid table td.event, .clmsm-grid .key .event { color: #1c2430; font-weight: 600;
  background: var(--fill); box-shadow: inset 3px 0 var(--edge); print-color-adjust: exact }
.clmsm-grid small { display: block; font-size: .85em; font-weight: 400; color: #454f5c }
.clmsm-grid small.case { margin-top: .3em; font-style: italic }
.clmsm-grid .key { margin: 0 0 .8em; color: #454f5c; line-height: 2 }
.clmsm-grid .key span { margin-right: .6em; padding: .2em .6em; white-space: nowrap }
@media print { .clmsm-grid .frame { max-height: none; overflow: visible } }
</style>"""
_HTML_VERBS = {"create": "created", "move": "moved", "destroy": "destroyed"}
_HTML_KEY = (
    '<p class="key">'
    + " ".join(f'<span class="event {kind}">{verb}</span>' for kind, verb in _HTML_VERBS.items())
    + f" <span><b>{UNKNOWN}</b> exists, place unknown</span> <span><b>{ABSENT}</b> does not exist</span>"
    + " <span><b>%</b> confidence</span></p>"
)
_UNTITLED = "What is where after each step"


def grid_page(records: Sequence[Record]) -> str:
    if records[1:]:
        return page(_UNTITLED, grid_fragment(records))
    return page(_name(records[0]) or _UNTITLED, grid_fragment(records, named=False))


def grid_fragment(records: Sequence[Record], named: bool = True) -> str:
    """Its style touches nothing around it, so it can stand in a notebook."""
    parts = []
    for number, record in enumerate(records, start=1):
        name = _name(record) or f"Procedure {number}" * (len(records) > 1)
        parts += [f"<h2>{escape(name)}</h2>"] * bool(named and name) + [_html_table(record)]
    return "\n".join(
        [_STYLE, '<div class="clmsm-grid tex2jax_ignore mathjax_ignore">', _HTML_KEY, *parts, "</div>"]
    )


def _name(record: Record) -> str:
    return record.get("title") or record.get("id") or ""


def _html_table(record: Record) -> str:
    entities = [(entity, events_by_step(entity)) for entity in record["entities"]]
    names = "".join(f'<th scope="col">{escape(entity["name"])}</th>' for entity, _ in entities)
    labels = (
        f'<span class="number">{n}</span> {escape(step)}' for n, step in enumerate(record["steps"], start=1)
    )
    rows = [
        f'<tr><th scope="row">{label}</th>'
        + "".join(_html_cell(entity, step, events.get(step)) for entity, events in entities)
        + "</tr>"
        for step, label in enumerate(["<i>At the start</i>", *labels])
    ]
    head = f'<thead><tr><th scope="col">Step</th>{names}</tr></thead><tbody>'
    return "\n".join(['<div class="frame" tabindex="0"><table>', head, *rows, "</tbody></table></div>"])


def _html_cell(entity: Record, step: int, event: Record | None) -> str:
    state = escape(entity["states"][step])
    if event is None:
        return f'<td class="absent">{state}</td>' if state == ABSENT else f"<td>{state}</td>"
    sureness = "" if event["confidence"] is None else f" · {event['confidence']:.0%}"
    case = f'<small class="case">{escape(likeness(event["case"]))}</small>' if event.get("case") else ""
    tip = escape(phrase(entity["name"], event))
    below = f"<small>{_HTML_VERBS[event['kind']]}{sureness}</small>{case}"
    return f'<td class="event {event["kind"]}" title="{tip}">{state}{below}</td>'
