"""`align`: which actions of two versions of a procedure do the same work, and what each version lacks."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from html import escape
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from clmsm_lib import shipped
from clmsm_lib.app.track import loaded_once
from clmsm_lib.app.views import page, printable, tsv
from clmsm_lib.app.words import Place, split_steps
from clmsm_lib.data.ara import MAX_ACTIONS, ActionGraph
from clmsm_lib.data.procedures import Given, entry_of
from clmsm_lib.data.records import Entry
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.storage import MANIFEST

if TYPE_CHECKING:
    from clmsm_lib.alignment.features import Encoded
    from clmsm_lib.app.matching import Matcher

MAX_WORDS = 10_000
"""Of each text, punctuation included. Every word is compared with every word of the other."""
_JOINING = (".", ",", ";", "(", "and", "by", "or", "then", "to")  # left off the end of a clause


@dataclass(frozen=True)
class Mention:
    """An action: `text` is the characters `start:end` of a step, and `clause` has the words around it."""

    step: int
    text: str
    clause: str
    start: int
    end: int


@dataclass(frozen=True)
class Match:
    """`confidence` is the chance that `target` is the counterpart or, if it is None, that there is none."""

    source: Mention
    target: Mention | None
    confidence: float


@dataclass(frozen=True, repr=False)
class Alignment:
    """`matches` has one item for each action of `source`. Several may share a target."""

    source: Procedure
    target: Procedure
    matches: tuple[Match, ...]
    only_in_target: tuple[Mention, ...]

    @property
    def only_in_source(self) -> tuple[Mention, ...]:
        return tuple(match.source for match in self.matches if match.target is None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "alignments": [asdict(match) for match in self.matches],
            "only_in_source": [asdict(mention) for mention in self.only_in_source],
            "only_in_target": [asdict(mention) for mention in self.only_in_target],
            "source": {"title": self.source.title, "steps": list(self.source.steps)},
            "target": {"title": self.target.title, "steps": list(self.target.steps)},
        }

    def to_tsv(self) -> str:
        return tsv(_as_rows(self.to_dict()))

    def to_html(self) -> str:
        """A page that needs no other file."""
        return page("Two versions, aligned", self._repr_html_())

    def _repr_html_(self) -> str:
        return _as_html(self.to_dict())

    def __repr__(self) -> str:
        return _as_text(self.to_dict())


def align(a: Given, b: Given, model: str | Path | None = None) -> Alignment:
    """Find the actions of two texts, and give each of `a`'s its counterpart in `b`, or none.

    Each may be a text, a `Path`, a list of steps or a `Procedure`. `model` is a folder that
    `clmsm finetune ara` made; by default the shipped aligner is used.
    """
    first, second = entry_of(a), entry_of(b)
    texts = [(entry, *_split(entry)) for entry in (first, second)]
    folder = shipped.folder("aligner") if model is None else Path(model).expanduser().resolve()
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"There is no aligner in {folder}, or it is damaged. "
            "Name a folder that `clmsm finetune ara` made."
        )
    from clmsm_lib.app.matching import load_matcher

    matcher = loaded_once(load_matcher, folder)
    (source, ours), (target, theirs) = (_read(matcher, *text) for text in texts)
    confidences, choices = (each.tolist() for each in matcher.chances(source, target).max(1))
    matches = tuple(
        Match(mention, theirs[choice - 1] if choice else None, round(confidence, 2))
        for mention, choice, confidence in zip(ours, choices, confidences, strict=True)
    )
    unchosen = tuple(mention for number, mention in enumerate(theirs, start=1) if number not in choices)
    return Alignment(first.procedure, second.procedure, matches, unchosen)


def _split(entry: Entry) -> tuple[ActionGraph, list[Place]]:
    graph, places = split_steps(entry.procedure.steps)
    if not places:
        raise InputError(f"{entry.where} has no words. Write one step a line.")
    _check_count(entry, len(places), "words and marks", MAX_WORDS)
    return graph, places


def _check_count(entry: Entry, count: int, things: str, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"{entry.where} has {count:,} {things}, and the limit is {limit:,}. Align it in parts."
        )


def _read(
    matcher: "Matcher", entry: Entry, words: ActionGraph, places: list[Place]
) -> tuple["Encoded", list[Mention]]:
    from clmsm_lib.app.matching import as_readers_count

    encoded = matcher.finder.find(matcher.encoder.encode(words))
    encoded = replace(encoded, graph=as_readers_count(encoded.graph))
    _check_count(entry, len(encoded.graph.actions), "actions", MAX_ACTIONS)
    mentions = []
    for action, (opening, close) in zip(encoded.graph.actions, encoded.graph.clauses, strict=True):
        place, end = places[action.start], places[action.end - 1].end
        step = entry.procedure.steps[place.step - 1]
        while close > action.end and words.words[close - 1].lower() in _JOINING:
            close -= 1
        clause = step[places[opening].start : places[close - 1].end]
        mentions.append(Mention(place.step, step[place.start : end], clause, place.start, end))
    return encoded, mentions


# An alignment as text, as rows and as HTML. Each takes the record that `--format json` prints.

Record = dict[str, Any]

_SIDES = {"source": "A", "target": "B"}
_CLAUSE_WIDTH = 44
_STYLE = """<style>
.clmsm-align { max-width: 70rem; color: #1c2430; background: #fff; overflow-wrap: anywhere }
.clmsm-align h2 { margin: 1.2rem 0 .4rem; font-size: 1.1rem }
.clmsm-align .sides { display: grid; grid-template-columns: 1fr 1fr; gap: 2rem }
.clmsm-align li { margin: .35rem 0 }
.clmsm-align mark { padding: 0 .2em; border-radius: 3px; color: inherit; background: #d6e8f7 }
.clmsm-align mark.only { background: #fde3b8; border-bottom: 2px dashed #a85c00 }
.clmsm-align sup { padding-left: .15em; color: #00568a; font-weight: 600 }
.clmsm-align table { width: 100%; border-collapse: collapse }
.clmsm-align th, .clmsm-align td { padding: .25rem .6rem; border-bottom: 1px solid #d9dee5; text-align: left }
.clmsm-align th { white-space: nowrap }
</style>"""


def _as_rows(record: Record) -> Iterator[tuple[object, ...]]:
    """A header, a row for each source action, and one for each target action that none was matched with."""

    def cells(mention: Record | None) -> list[object]:
        return [mention and mention[key] for key in ("step", "text", "clause")]

    yield (*(f"{side}{part}" for side in _SIDES for part in ("_step", "", "_clause")), "confidence")
    for match in record["alignments"]:
        yield (*cells(match["source"]), *cells(match["target"]), match["confidence"])
    for mention in record["only_in_target"]:
        yield (*cells(None), *cells(mention), None)


def _as_text(record: Record) -> str:
    def brief(mention: Record) -> str:
        clause = mention["clause"]
        if clause.find(mention["text"]) > _CLAUSE_WIDTH // 2:
            clause = "... " + clause[clause.find(mention["text"]) :]
        return printable(shorten(clause, _CLAUSE_WIDTH, placeholder=" ..."))

    matched = [(m["source"], m["target"], m["confidence"]) for m in record["alignments"] if m["target"]]
    width = max((len(brief(ours)) for ours, _, _ in matched), default=0)
    sections = {
        "Matches, with step and confidence": [
            f"{sure:.2f}  A{ours['step']:<3} {brief(ours):<{width}}  ->  B{theirs['step']:<3} {brief(theirs)}"
            for ours, theirs, sure in matched
        ]
    }
    for side, letter in _SIDES.items():
        sections[f"Only in {letter}"] = [
            f"{letter}{m['step']:<3} {m['clause']}" for m in record[f"only_in_{side}"]
        ]
    if silent := [
        f"{letter}{n:<3} {step}" for side, letter in _SIDES.items() for n, step in _silent(record, side)
    ]:
        sections["Steps in which no action was found"] = silent
    titles = "\n".join(_heading(record, side) for side in _SIDES if record[side]["title"])
    blocks = ["\n  ".join([name, *(lines or ["none"])]) for name, lines in sections.items()]
    return printable("\n\n".join(filter(None, [titles, *blocks])))


def _as_html(record: Record) -> str:
    """The two texts side by side, with a number on each match, and then the matches as a table."""
    numbers: dict[tuple[int, int], int] = {}
    marks: dict[str, dict[tuple[int, int, int], int | None]] = {
        side: {_span(mention): None for mention in record[f"only_in_{side}"]} for side in _SIDES
    }
    table = []
    for match in record["alignments"]:
        if target := match["target"]:
            number = numbers.setdefault((target["step"], target["start"]), len(numbers) + 1)
            marks["source"][_span(match["source"])] = marks["target"][_span(target)] = number
            cells = (f"{letter}{match[s]['step']} · {match[s]['clause']}" for s, letter in _SIDES.items())
            row = (str(number), *cells, f"{match['confidence']:.2f}")
            table.append("<tr>" + "".join(f"<td>{_safe(cell)}</td>" for cell in row) + "</tr>")
    sides = "".join(_side(record, side, marks[side]) for side in _SIDES)
    return (
        f'{_STYLE}\n<div class="clmsm-align">\n<p><mark>Matched<sup>1</sup></mark> actions share a number. '
        f'<mark class="only">Underlined</mark> ones are in one version only.</p>\n'
        f'<div class="sides">{sides}</div>\n'
        "<h2>Matches</h2>\n<table><tr><th>Number</th><th>A</th><th>B</th><th>Confidence</th></tr>\n"
        + "\n".join(table)
        + "</table>\n</div>"
    )


def _side(record: Record, side: str, marks: dict[tuple[int, int, int], int | None]) -> str:
    steps = record[side]["steps"]
    items, done = [""] * len(steps), [0] * len(steps)
    for (step, start, end), number in sorted(marks.items()):
        words, index = steps[step - 1], step - 1
        opening, closing = (">", f"<sup>{number}</sup>") if number else (' class="only">', "")
        items[index] += (
            f"{_safe(words[done[index] : start])}<mark{opening}{_safe(words[start:end])}{closing}</mark>"
        )
        done[index] = end
    listed = (
        f"<li>{item}{_safe(step[end:])}</li>\n" for item, step, end in zip(items, steps, done, strict=True)
    )
    return f"<div><h2>{_safe(_heading(record, side))}</h2>\n<ol>{''.join(listed)}</ol></div>"


def _silent(record: Record, side: str) -> list[tuple[int, str]]:
    mentions = (*(match[side] for match in record["alignments"]), *record[f"only_in_{side}"])
    heard = {mention["step"] for mention in mentions if mention}
    return [(number, step) for number, step in enumerate(record[side]["steps"], 1) if number not in heard]


def _heading(record: Record, side: str) -> str:
    return ": ".join(filter(None, (_SIDES[side], record[side]["title"])))


def _span(mention: Record) -> tuple[int, int, int]:
    return mention["step"], mention["start"], mention["end"]


def _safe(words: str) -> str:
    return escape(printable(words))
