"""The whole system: a tracker, its cross-validation, its confidences, and its folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from clmsm_lib.analogy.decision import Decision, Evidence
from clmsm_lib.analogy.memory import Memory, Retriever, learn, pooled, read_memory, write_memory
from clmsm_lib.analogy.ontology import Ontology, core_ontology
from clmsm_lib.analogy.semantics import interpret
from clmsm_lib.analogy.syntax import Parser, parse
from clmsm_lib.config import AnalogySettings
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.calibration import is_right, logistic_weights
from clmsm_lib.procedure import UNKNOWN, Event, Grid, Procedure, topic_folds
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned

FORMAT, VERSION = "case base", 1
_CASES = "cases.json"


class AnalogicalTracker:
    """A `procedure.Tracker`. `decide` keeps what lies behind the grid, for `explanation.explain`."""

    def __init__(
        self, memory: Memory, ontology: Ontology, settings: AnalogySettings, parser: Parser = parse
    ) -> None:
        self._retriever = Retriever(memory, ontology, settings.ranking.smoothing)
        self._ontology, self._settings, self._parser = ontology, settings, parser

    def __call__(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return self.decide(procedure, entities).grid

    def decide(self, procedure: Procedure, entities: Sequence[str]) -> Decision:
        steps = interpret([self._parser(step) for step in procedure.steps], entities, self._ontology)
        found = [self._retriever.candidates(semantics) for semantics in steps]
        candidates = [[step[who] for step in found] for who in range(len(entities))]
        evidence = Evidence(procedure, tuple(entities), steps, candidates)
        return Decision(evidence, self._settings.ranking, self._settings.common_sense)


def validate(
    train: Sequence[Grid], dev: Sequence[Grid], ontology: Ontology, settings: AnalogySettings, parser: Parser
) -> tuple[list[Decision], list[Decision]]:
    """Decisions on each training grid by the other folds' cases, and on each dev grid by all the cases."""
    taught = [learn(grid, ontology, settings.matching, parser) for grid in train]
    folds = topic_folds(train, settings.folds)

    @cache
    def tracker_without(fold: int | None) -> AnalogicalTracker:
        kept = [memory for memory, own in zip(taught, folds, strict=True) if own != fold]
        return AnalogicalTracker(pooled(kept, ontology), ontology, settings, parser)

    held_out = [tracker_without(fold).decide(*grid.query) for grid, fold in zip(train, folds, strict=True)]
    return held_out, [tracker_without(None).decide(*grid.query) for grid in dev]


class Signs(NamedTuple):
    """`correlation` is P(Ev_c | Ev_a, R) for the participant, and `place_correlation` the least of any R."""

    create: float
    move: float
    destroy: float
    correlation: float
    place_correlation: float
    place_unknown: float
    place_by_rule: float
    carried: float


def signs(decision: Decision, who: int, event: Event) -> Signs:
    built, cell = decision.reconstruction, (who, event.step)
    candidate = decision.chosen(built.carriers.get(cell, who), event.step)
    probabilities = candidate.probabilities if candidate else (0.0,)
    return Signs(
        create=event.kind == "create",
        move=event.kind == "move",
        destroy=event.kind == "destroy",
        correlation=probabilities[0],
        place_correlation=min(probabilities),
        place_unknown=event.after == UNKNOWN,
        place_by_rule=event.kind == "create" and cell in built.notes,
        carried=cell in built.carriers,
    )


def fit_weights(golds: Iterable[Grid], decisions: Iterable[Decision]) -> dict[str, float]:
    """Logistic regression of being right on an event's signs. No decision may use its own grid's cases."""
    rows, right = [], []
    for gold, decision in zip(golds, decisions, strict=True):
        for who, (wanted, track) in enumerate(zip(gold.tracks, decision.grid.tracks, strict=True)):
            rows += [signs(decision, who, event) for event in track.events]
            right += [is_right(event, wanted) for event in track.events]
    table = np.array(rows, dtype=float).reshape(-1, len(Signs._fields))
    weights = logistic_weights(table, np.array(right))
    return dict(zip(Signs._fields, weights.tolist(), strict=True))


def with_confidences(decision: Decision, weights: Mapping[str, float]) -> Grid:
    vector, tracks = np.array([weights[name] for name in Signs._fields]), []
    for who, track in enumerate(decision.grid.tracks):
        logits = np.zeros(len(track.states) - 1)
        for event in track.events:
            logits[event.step - 1] = vector @ signs(decision, who, event)
        tracks.append(replace(track, confidences=tuple(expit(logits).tolist())))
    return replace(decision.grid, tracks=tuple(tracks))


@dataclass(frozen=True)
class CaseBase:
    """AQA with confidences, from a folder that needs no data set and no lexicon."""

    tracker: AnalogicalTracker
    weights: Mapping[str, float]

    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return with_confidences(self.tracker.decide(procedure, entities), self.weights)


def save_case_base(
    memory: Memory,
    settings: AnalogySettings,
    weights: Mapping[str, float],
    folder: Path,
    summary: Mapping[str, Any],
) -> None:
    """`memory` uses the core ontology. `summary` has the figures of the model card."""
    write_memory(folder / _CASES, memory, sentences=False)
    content = {"settings": settings.model_dump(), "confidence": weights, **summary}
    write_versioned(folder / MANIFEST, FORMAT, VERSION, content)


def load_case_base(folder: Path) -> CaseBase:
    manifest = read_versioned(folder / MANIFEST, FORMAT, VERSION)
    try:
        settings = AnalogySettings.model_validate(manifest["settings"])
        weights = {name: float(manifest["confidence"][name]) for name in Signs._fields}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / MANIFEST} is damaged. Make it again with `clmsm retrain aqa`.") from None
    return CaseBase(AnalogicalTracker(read_memory(folder / _CASES), core_ontology(), settings), weights)
