"""`align`: which actions of two versions of a procedure do the same work, and what each version lacks."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib import shipped
from clmsm_lib.alignment.words import Place, split_steps
from clmsm_lib.api import align_views, models
from clmsm_lib.api.render import page, tsv
from clmsm_lib.data.ara import MAX_ACTIONS, ActionGraph
from clmsm_lib.data.procedures import Entry, Given, entry_of
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.storage import MANIFEST

if TYPE_CHECKING:
    from clmsm_lib.alignment.features import Encoded
    from clmsm_lib.alignment.matching import Matcher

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
        return tsv(align_views.rows(self.to_dict()))

    def to_html(self) -> str:
        """A page that needs no other file."""
        return page("Two versions, aligned", self._repr_html_())

    def _repr_html_(self) -> str:
        return align_views.html(self.to_dict())

    def __repr__(self) -> str:
        return align_views.text(self.to_dict())


def align(a: Given, b: Given, model: str | Path | None = None) -> Alignment:
    """Find the actions of two texts, and give each of `a`'s its counterpart in `b`, or none.

    Each may be a text, a `Path`, a list of steps or a `Procedure`. `model` is a folder that
    `clmsm finetune ara` made; by default the shipped aligner is used.
    """
    first, second = entry_of(a), entry_of(b)
    texts = [(entry, *_split(entry)) for entry in (first, second)]
    folder = shipped.folder("aligner") if model is None else Path(model).expanduser().resolve()
    if not (folder / MANIFEST).is_file():
        raise InputError(f"There is no aligner in {folder}. Name a folder that `clmsm finetune ara` made.")
    from clmsm_lib.alignment.stored import load_matcher  # and torch, only once the input is known to be good

    matcher = models.once(load_matcher, folder)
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
    from clmsm_lib.alignment.finder import without_adjectives

    encoded = matcher.finder.find(matcher.encoder.encode(words))
    encoded = replace(encoded, graph=without_adjectives(encoded.graph))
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
