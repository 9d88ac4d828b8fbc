"""What `align` gives, and its forms: a record, rows, text and HTML."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from textwrap import shorten
from typing import Any

from clmsm_lib.app.views import page, printable, template, tsv
from clmsm_lib.procedure import Procedure

_CLAUSE_WIDTH = 44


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
        """A row for each source action, and one for each target action that none was matched with."""
        header = "source_step source source_clause target_step target target_clause confidence".split()
        rows = [[*_cells(each.source), *_cells(each.target), each.confidence] for each in self.matches]
        rows += [[*_cells(None), *_cells(mention), None] for mention in self.only_in_target]
        return tsv([header, *rows])

    def to_html(self) -> str:
        """A page that needs no other file."""
        return page("Two versions, aligned", self._repr_html_())

    def _repr_html_(self) -> str:
        """The two texts side by side, with a number on each match, and then the matches as a table."""
        return template("alignment.html").render(sides=self._sides(), pairs=self._pairs(), plain=printable)

    def __repr__(self) -> str:
        pairs, sides = self._pairs(), self._sides()
        width = max((len(_brief(ours)) for _, ours, _, _ in pairs), default=0)
        sections = {
            "Matches, with step and confidence": [
                f"{confidence:.2f}  A{a.step:<3} {_brief(a):<{width}}  ->  B{b.step:<3} {_brief(b)}"
                for _, a, b, confidence in pairs
            ],
            "Only in A": [f"A{each.step:<3} {each.clause}" for each in self.only_in_source],
            "Only in B": [f"B{each.step:<3} {each.clause}" for each in self.only_in_target],
        }
        if silent := [line for side in sides for line in side.steps_without_actions()]:
            sections["Steps in which no action was found"] = silent
        titles = "\n".join(f"{side.letter}: {side.text.title}" for side in sides if side.text.title)
        blocks = ["\n  ".join([name, *(lines or ["none"])]) for name, lines in sections.items()]
        return printable("\n\n".join(filter(None, [titles, *blocks])))

    def _pairs(self) -> list[tuple[int, Mention, Mention, float]]:
        """The matches that have a target, each behind a number. Those that share a target share it."""
        numbers: dict[Mention, int] = {}
        return [
            (numbers.setdefault(each.target, len(numbers) + 1), each.source, each.target, each.confidence)
            for each in self.matches
            if each.target
        ]

    def _sides(self) -> tuple["_Side", "_Side"]:
        first = _Side("A", self.source, dict.fromkeys(self.only_in_source))
        second = _Side("B", self.target, dict.fromkeys(self.only_in_target))
        for number, ours, theirs, _ in self._pairs():
            first.actions[ours] = second.actions[theirs] = number
        return first, second


@dataclass(frozen=True)
class _Side:
    """One of the two texts, and the number of each action's match, if it has one."""

    letter: str
    text: Procedure
    actions: dict[Mention, int | None]

    def steps_without_actions(self) -> Iterator[str]:
        with_actions = {mention.step for mention in self.actions}
        for number, step in enumerate(self.text.steps, start=1):
            if number not in with_actions:
                yield f"{self.letter}{number:<3} {step}"


def _cells(mention: Mention | None) -> list[object]:
    return [mention.step, mention.text, mention.clause] if mention else [None, None, None]


def _brief(mention: Mention) -> str:
    """Its clause, cut so that the action still shows."""
    clause, start = mention.clause, mention.clause.find(mention.text)
    if start > _CLAUSE_WIDTH // 2:
        clause = "... " + clause[start:]
    return printable(shorten(clause, _CLAUSE_WIDTH, placeholder=" ..."))
