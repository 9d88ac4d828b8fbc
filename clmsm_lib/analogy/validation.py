"""Judging the system without the test set: cross-validation by topic, and a breakdown of its errors."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clmsm_lib.analogy.decision import Decision
from clmsm_lib.analogy.explanation import described
from clmsm_lib.analogy.memory import learn, pooled
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.syntax import Parse
from clmsm_lib.analogy.tracker import AnalogicalTracker
from clmsm_lib.config import AnalogySettings
from clmsm_lib.metrics.accuracy import location_matches
from clmsm_lib.procedure import Event, Grid

IMPLICIT, PARSE, RETRIEVAL, RANKING, PLACE = CAUSES = (
    "implicit change",
    "parse or missing semantics",
    "retrieval",
    "ranking or constraints",
    "right change, wrong place",
)


class Mistake(NamedTuple):
    cause: str
    sentence: str
    entity: str
    expected: str
    predicted: str


def topic_folds(grids: Sequence[Grid], count: int) -> list[int]:
    """Each grid's fold. A topic stays whole, and goes, largest first, to the smallest fold."""
    topics = [grid.procedure.topic or f"procedure {at}" for at, grid in enumerate(grids)]
    sizes, fold_of = [0] * count, {}
    for topic in sorted(set(topics), key=lambda topic: (-topics.count(topic), topic)):
        fold_of[topic] = sizes.index(min(sizes))
        sizes[fold_of[topic]] += topics.count(topic)
    return [fold_of[topic] for topic in topics]


def validate(
    train: Sequence[Grid],
    dev: Sequence[Grid],
    ontology: Ontology,
    settings: AnalogySettings,
    parser: Callable[[str], Parse],
) -> tuple[list[Decision], list[Decision]]:
    """Decisions on each training grid by the other folds' cases, and on each dev grid by all the cases."""
    taught = [
        learn(grid, list(map(parser, grid.procedure.steps)), ontology, settings.matching) for grid in train
    ]
    folds = topic_folds(train, settings.folds)

    def tracker_without(fold: int | None) -> AnalogicalTracker:
        kept = (memory for memory, own in zip(taught, folds, strict=True) if own != fold)
        return AnalogicalTracker(pooled(kept, ontology), ontology, settings, parser)

    trackers = {fold: tracker_without(fold) for fold in (*range(settings.folds), None)}
    return (
        [
            trackers[fold].decide(grid.procedure, grid.entities)
            for grid, fold in zip(train, folds, strict=True)
        ],
        [trackers[None].decide(grid.procedure, grid.entities) for grid in dev],
    )


def mistakes(gold: Grid, decision: Decision) -> Iterator[Mistake]:
    """Each predicted or labelled change that differs from the other, with the first stage at fault."""
    for who, (track, own) in enumerate(zip(gold.tracks, decision.grid.tracks, strict=True)):
        wanted, made = ({event.step: event for event in each.events} for each in (track, own))
        for step in sorted({*wanted, *made}):
            expected, predicted = wanted.get(step), made.get(step)
            if cause := _cause(expected, predicted, decision, who, step):
                sentence = gold.procedure.steps[step - 1]
                yield Mistake(cause, sentence, track.name, described(expected), described(predicted))


def _cause(expected: Event | None, predicted: Event | None, decision: Decision, who: int, step: int) -> str:
    if expected is None:
        return RETRIEVAL if decision.favourite(who, step) else RANKING
    if predicted and predicted.kind == expected.kind:
        pairs = ((predicted.before, expected.before), (predicted.after, expected.after))
        return "" if all(ours == gold or location_matches(ours, gold) for ours, gold in pairs) else PLACE
    if not decision.evidence.mentioned[who][step - 1]:
        return IMPLICIT
    if not decision.evidence.tied[who][step - 1]:
        return PARSE
    if decision.plans[who].changes[step - 1] == expected.kind:
        return PLACE  # a move was chosen, but to nowhere new
    return RANKING if expected.kind in decision.offers[who][step - 1] else RETRIEVAL
