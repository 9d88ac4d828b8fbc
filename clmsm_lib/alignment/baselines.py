"""Aligners with nothing, or only counts, to learn."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from torch.nn.functional import normalize

from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.data.ara import UNLABELLED, ActionGraph, Aligner, RecipePair, links_of


def always_none(training: Sequence[RecipePair]) -> Aligner:
    return lambda source, target: links_of(source, target, [0] * len(source.actions))


def in_order(training: Sequence[RecipePair]) -> Aligner:
    """First to first, second to second, and none once the target runs out."""

    def align(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
        places = range(1, len(source.actions) + 1)
        return links_of(source, target, [place if place <= len(target.actions) else 0 for place in places])

    return align


def same_word(training: Sequence[RecipePair]) -> Aligner:
    """The target action with the same words, or else any; of those, the one at the nearest position."""

    def align(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
        ours, theirs = _phrases(source), _phrases(target)

        def distance(at: int, to: int) -> tuple[bool, float]:
            return ours[at] != theirs[to], abs((at + 0.5) / len(ours) - (to + 0.5) / len(theirs))

        nearest = [min(range(len(theirs)), key=partial(distance, at)) for at in range(len(ours))]
        return links_of(source, target, [1 + to for to in nearest])

    return align


def cosine(encoder: FrozenEncoder, source: ActionGraph, target: ActionGraph) -> dict[int, int]:
    """The target action whose mean subword vector is nearest. It never answers none."""
    ours, theirs = (
        normalize(torch.stack([pieces.mean(0) for pieces in encoder(graph).pieces]))
        for graph in (source, target)
    )
    return links_of(source, target, ((ours @ theirs.T).argmax(1) + 1).tolist())


def most_common_pair(training: Sequence[RecipePair]) -> Aligner:
    """The choice whose words were most often aligned with the source's in training; none if it ties."""
    counts: Counter[tuple[str, str]] = Counter()
    for pair in training:
        choices = ["", *_phrases(pair.target)]
        labelled = zip(_phrases(pair.source), pair.labels, strict=True)
        counts.update((phrase, choices[label]) for phrase, label in labelled if label != UNLABELLED)

    def align(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
        choices = ["", *_phrases(target)]
        rows = [[counts[phrase, choice] for choice in choices] for phrase in _phrases(source)]
        return links_of(source, target, [row.index(max(row)) for row in rows])

    return align


def _phrases(graph: ActionGraph) -> list[str]:
    return [graph.phrase(action).lower() for action in graph.actions]
