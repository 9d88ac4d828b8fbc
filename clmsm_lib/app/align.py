"""`align`: which actions of two versions of a procedure do the same work, and what each version lacks."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from clmsm_lib import shipped
from clmsm_lib.app.aligning.result import Alignment, Match, Mention
from clmsm_lib.app.aligning.words import Place, split_steps
from clmsm_lib.app.stored import MODELS_LOCK, loaded_once
from clmsm_lib.data.ara import MAX_ACTIONS, ActionGraph
from clmsm_lib.data.procedures import Given, entry_of
from clmsm_lib.data.records import Entry
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST

if TYPE_CHECKING:
    from clmsm_lib.alignment.features import Encoded
    from clmsm_lib.app.aligning.matcher import Matcher

MAX_WORDS = 10_000
"""Of each text, punctuation included. Every word is compared with every word of the other."""
_JOINING = (".", ",", ";", "(", "and", "by", "or", "then", "to")  # left off the end of a clause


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
    with MODELS_LOCK:
        matcher = loaded_once(_load_matcher, folder)
        (source, ours), (target, theirs) = (_read(matcher, *text) for text in texts)
        confidences, choices = (each.tolist() for each in matcher.chances(source, target).max(1))
    matches = tuple(
        Match(mention, theirs[choice - 1] if choice else None, round(confidence, 2))
        for mention, choice, confidence in zip(ours, choices, confidences, strict=True)
    )
    unchosen = tuple(mention for number, mention in enumerate(theirs, start=1) if number not in choices)
    return Alignment(first.procedure, second.procedure, matches, unchosen)


def _load_matcher(folder: Path) -> "Matcher":
    from clmsm_lib.app.aligning.matcher import load_matcher
    from clmsm_lib.metrics.accuracy import stem

    stem("stirring")  # so that the stemmer loads with the model
    return load_matcher(folder)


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
    from clmsm_lib.app.aligning.actions import as_readers_count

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
