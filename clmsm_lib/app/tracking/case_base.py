"""AQA as `track` uses it: stored cases, a confidence for each event, and the precedents of `--explain`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, model_validator
from scipy.special import expit

from clmsm_lib.analogy.decision import Decision
from clmsm_lib.analogy.memory import Memory, read_memory, write_memory
from clmsm_lib.analogy.ontology import core_ontology
from clmsm_lib.analogy.semantics import ISA, Form, resemblance, written
from clmsm_lib.analogy.tracker import AnalogicalTracker
from clmsm_lib.app.stored import VERSION, read_manifest
from clmsm_lib.config import AnalogySettings, CommonSense, Ranking
from clmsm_lib.metrics.accuracy import stem
from clmsm_lib.procedure import UNKNOWN, Event, Grid, Procedure
from clmsm_lib.storage import MANIFEST, write_versioned

FORMAT = "case base"
_CASES = "cases.json"


class Features(NamedTuple):
    """What an event's confidence is a logistic function of.

    `correlation` is P(Ev_c | Ev_a, R) for the participant, and `place_correlation` the least of any R.
    """

    create: float
    move: float
    destroy: float
    correlation: float
    place_correlation: float
    place_unknown: float
    place_by_rule: float
    carried: float


def features(decision: Decision, who: int, event: Event) -> Features:
    built, cell = decision.reconstruction, (who, event.step)
    candidate = decision.chosen(built.carriers.get(cell, who), event.step)
    probabilities = candidate.probabilities if candidate else (0.0,)
    return Features(
        create=event.kind == "create",
        move=event.kind == "move",
        destroy=event.kind == "destroy",
        correlation=probabilities[0],
        place_correlation=min(probabilities),
        place_unknown=event.after == UNKNOWN,
        place_by_rule=event.kind == "create" and cell in built.notes,
        carried=cell in built.carriers,
    )


def with_confidences(decision: Decision, weights: Features) -> Grid:
    tracks = []
    for who, track in enumerate(decision.grid.tracks):
        logits = np.zeros(len(track.states) - 1)
        for event in track.events:
            logits[event.step - 1] = np.dot(weights, features(decision, who, event))
        tracks.append(replace(track, confidences=tuple(expit(logits).tolist())))
    return replace(decision.grid, tracks=tuple(tracks))


@dataclass(frozen=True)
class CaseBase:
    """AQA with confidences, from a folder that needs no data set and no lexicon."""

    tracker: AnalogicalTracker
    weights: Features

    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return with_confidences(self.tracker.decide(procedure, entities), self.weights)


class _StoredSettings(BaseModel):
    """What a manifest keeps of the settings: those by which the cases are applied, by name."""

    ranking: dict[str, float]
    common_sense: dict[str, bool | float]

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        self.current()
        return self

    def current(self) -> AnalogySettings:
        """A stored name that is no longer a setting is passed over, and a newer setting has its default."""
        ranking = {name: value for name, value in self.ranking.items() if name in Ranking.model_fields}
        rules = {name: value for name, value in self.common_sense.items() if name in CommonSense.model_fields}
        return AnalogySettings.model_validate({"ranking": ranking, "common_sense": rules})


class _Manifest(BaseModel):
    settings: _StoredSettings
    confidence: Features


def save_case_base(
    memory: Memory, settings: AnalogySettings, weights: Features, folder: Path, summary: Mapping[str, Any]
) -> None:
    """Write a folder. `memory` uses the core ontology, and `summary` has the figures of the model card."""
    write_memory(folder / _CASES, memory, sentences=False)
    own = {"settings": _StoredSettings(**settings.model_dump()).model_dump(), "confidence": weights._asdict()}
    write_versioned(folder / MANIFEST, FORMAT, VERSION, {**own, **summary})


def load_case_base(folder: Path) -> CaseBase:
    manifest = read_manifest(folder, FORMAT, _Manifest)
    tracker = AnalogicalTracker(read_memory(folder / _CASES), core_ontology(), manifest.settings.current())
    tracker.decide(Procedure(("Water flows.",)), ["water"])  # so that its parser and stemmer load with it
    return CaseBase(tracker, manifest.confidence)


def precedent(decision: Decision, who: int, event: Event) -> dict[str, Any] | None:
    """The best case that suggests this event, whatever tracker found it. For AQA's own, it is the cause."""
    carrier = decision.reconstruction.carriers.get((who, event.step), who)
    agreeing = [
        each
        for whose in dict.fromkeys((carrier, who))
        for each in reversed(decision.evidence.candidates[whose][event.step - 1])
        if each.kind == event.kind
        and (each.after in (UNKNOWN, event.after) or resemblance(event.after, each.after.split()))
    ]
    if not agreeing:
        return None
    best = max(agreeing, key=decision.gain)
    case, step = best.case, decision.evidence.procedure.steps[event.step - 1]
    as_written = {stem(word): word for word in re.findall(r"\w+", step)}
    pairs = [(_lemma(one), _lemma(other)) for one, other in best.correspondences.items() if one != case.sense]
    return {
        "like": _gloss(case.antecedent[0][1], case.antecedent),
        "mapping": [[one, as_written.get(stem(other), other)] for one, other in pairs if one != other],
        "if": written(case.antecedent),
        "then": written(case.consequent),
    }


def _lemma(variable: str) -> str:
    return variable.rpartition("-")[0].replace("_", " ") or variable


def _gloss(head: str, forms: Sequence[Form], above: tuple[str, ...] = ()) -> str:
    """`flow(theme: juice, into: cup)`, to stand for a sentence that is not kept."""
    seen, parts = (*above, head), []
    for role, one, other in forms:
        if role != ISA and one == head and other not in seen:
            parts.append(f"{role.lower()}: {_gloss(other, forms, seen)}")
        elif role != ISA and other == head and one not in seen:
            parts.append(f"{role.lower()} of: {_gloss(one, forms, seen)}")
    return f"{_lemma(head)}({', '.join(parts)})" if parts else _lemma(head)
