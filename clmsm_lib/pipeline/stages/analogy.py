"""Stages of analogical question answering: ontology, cases, validation and the benchmark."""

from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

from clmsm_lib.analogy.decision import RULES_OFF
from clmsm_lib.analogy.explanation import mistakes
from clmsm_lib.analogy.memory import learn, pooled, read_memory, write_memory
from clmsm_lib.analogy.ontology import (
    CORE,
    FULL,
    Ontology,
    core_ontology,
    full_ontology,
    read_ontology,
    write_ontology,
)
from clmsm_lib.analogy.tracker import AnalogicalTracker, validate
from clmsm_lib.config import AnalogySettings
from clmsm_lib.data.propara import rows_of
from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import TrackingData, one_by_one, propara
from clmsm_lib.pipeline.systems import System
from clmsm_lib.report.results import Result
from clmsm_lib.storage import write_json
from clmsm_lib.tracking.baselines import no_change

ONTOLOGY, CASES, SCORES, MISTAKES = "ontology.json", "cases.json", "scores.json", "mistakes.json"
WHOLE, NO_CHANGE = "whole system", "no change at all"
_CODE = ("analogy",)


def ontology(run: Run) -> Stage:
    lexicons = run.source("nltk_data")

    def build(folder: Path) -> None:
        known = full_ontology(lexicons.found) if lexicons.found else core_ontology()
        write_ontology(folder / ONTOLOGY, known)

    return Stage("analogy-ontology", build, inputs=(lexicons,) if lexicons.found else (), code=_CODE)


def stored_ontology(run: Run) -> Ontology:
    return read_ontology(ontology(run).path / ONTOLOGY)


def cases(run: Run) -> Stage:
    data, weights = propara(run.source("propara")), run.settings.analogy.matching

    def build(folder: Path) -> None:
        known = stored_ontology(run)
        memories = [learn(grid, known, weights) for grid in data.grids("train")]
        write_memory(folder / CASES, pooled(memories, known))

    return data.stage("analogy-cases", build, ontology(run), code=_CODE, matching=weights)


def tracker(run: Run) -> AnalogicalTracker:
    memory = read_memory(cases(run).path / CASES)
    return AnalogicalTracker(memory, stored_ontology(run), run.settings.analogy)


def aqa(run: Run) -> System:
    """The system on the dev and test sets. Nothing in it is random, so it has one seed."""
    data, settings = propara(run.source("propara")), run.settings.analogy.model_dump(exclude={"folds"})

    def build(folder: Path) -> None:
        data.predict(lambda _: one_by_one(tracker(run)), folder)

    predictions = data.stage("analogy", build, ontology(run), cases(run), code=_CODE, **settings)
    budget = f"one pass over train; {CORE if run.source('nltk_data').is_sample else FULL}"
    return System(run, "aqa", data, {0: predictions}, "none (symbolic)", budget)


def validation(run: Run) -> Stage:
    """Cross-validation and dev scores of the system and of each ablation, and its mistakes in both."""
    data, settings = propara(run.source("propara")), run.settings.analogy

    def build(folder: Path) -> None:
        _validate_into(folder, data, stored_ontology(run), settings)

    code = (*_CODE, "tracking.baselines")
    return data.stage("analogy-validation", build, ontology(run), code=code, analogy=settings)


def _validate_into(folder: Path, data: TrackingData, known: Ontology, settings: AnalogySettings) -> None:
    train, dev = data.grids("train"), data.grids("dev")
    held_out, on_dev = validate(train, dev, known, settings)
    golds, decisions = train + dev, held_out + on_dev
    found = (mistake for pair in zip(golds, decisions, strict=True) for mistake in mistakes(*pair))
    write_json(folder / MISTAKES, [mistake._asdict() for mistake in found])

    variants = {WHOLE: [each.grid for each in decisions]}  # the training grids, then the dev grids
    for name, change in RULES_OFF.items():
        rules = settings.common_sense.changed(**change)
        variants[f"without {name}"] = [replace(each, rules=rules).grid for each in decisions]
    for smaller in (core_ontology(), Ontology("no ontology", {})):
        if smaller.label != known.label:
            variants[smaller.label] = [each.grid for each in chain(*validate(train, dev, smaller, settings))]
    variants[NO_CHANGE] = [no_change([])(*gold.query) for gold in golds]

    first_dev = len(train)
    crossed = {name: data.score("train", train, [rows_of(own[:first_dev])]) for name, own in variants.items()}
    ablations = {
        name: {
            "f1": crossed[name]["f1"].value,
            "change": asdict(crossed[name]["f1"].minus(crossed[WHOLE]["f1"])),
            "macro": crossed[name]["macro"].value,
            "dev_f1": data.score("dev", dev, [rows_of(grids[first_dev:])])["f1"].value,
        }
        for name, grids in variants.items()
    }
    estimates = {name: asdict(measurement.estimate()) for name, measurement in crossed[WHOLE].items()}
    write_json(folder / SCORES, {"cross_validation": estimates, "ablations": ablations})


def cross_validation_result(run: Run) -> Result:
    """Record the cross-validation scores among the run's outputs."""
    system, split = aqa(run), f"train, {run.settings.analogy.folds} folds by topic"
    stored = validation(run).read(SCORES)["cross_validation"]
    scores = {name: Estimate(**each) for name, each in stored.items()}
    method = system.data.label, system.encoder, system.budget, tuple(system.stages)
    result = Result("propara-cross-validation", system.name, split, *method, scores)
    return run.record(replace(result, changes=", ".join(sorted(run.changes))))
