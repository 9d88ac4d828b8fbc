"""The whole system: a tracker, and its cross-validation."""

from collections.abc import Sequence
from functools import cache

from clmsm_lib.analogy.decision import Decision, Evidence
from clmsm_lib.analogy.memory import Memory, Retriever, learn, pooled
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.semantics import interpret
from clmsm_lib.config import AnalogySettings
from clmsm_lib.procedure import Grid, Procedure, topic_folds


class AnalogicalTracker:
    """A `procedure.Tracker`. `decide` keeps what lies behind the grid, for `explanation.explain`."""

    def __init__(self, memory: Memory, ontology: Ontology, settings: AnalogySettings) -> None:
        self._retriever = Retriever(memory, ontology, settings.ranking.smoothing)
        self._ontology, self._settings = ontology, settings

    def __call__(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return self.decide(procedure, entities).grid

    def decide(self, procedure: Procedure, entities: Sequence[str]) -> Decision:
        steps = interpret(procedure.steps, entities, self._ontology)
        found = [self._retriever.candidates(semantics) for semantics in steps]
        candidates = [[step[who] for step in found] for who in range(len(entities))]
        evidence = Evidence(procedure, tuple(entities), steps, candidates)
        return Decision(evidence, self._settings.ranking, self._settings.common_sense)


def validate(
    train: Sequence[Grid], dev: Sequence[Grid], ontology: Ontology, settings: AnalogySettings
) -> tuple[list[Decision], list[Decision]]:
    """Decisions on each training grid by the other folds' cases, and on each dev grid by all the cases."""
    memories = [learn(grid, ontology, settings.matching) for grid in train]
    folds = topic_folds(train, settings.folds)

    @cache
    def tracker_without(fold: int | None) -> AnalogicalTracker:
        kept = [memory for memory, own in zip(memories, folds, strict=True) if own != fold]
        return AnalogicalTracker(pooled(kept, ontology), ontology, settings)

    held_out = [tracker_without(fold).decide(*grid.query) for grid, fold in zip(train, folds, strict=True)]
    return held_out, [tracker_without(None).decide(*grid.query) for grid in dev]
