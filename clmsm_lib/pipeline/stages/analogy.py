"""Stages of analogical question answering: ontology, parses, cases, validation and the benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from clmsm_lib.analogy.decision import Decision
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
from clmsm_lib.analogy.syntax import Parse, Parser, parse
from clmsm_lib.analogy.tracker import (
    AnalogicalTracker,
    fit_weights,
    save_case_base,
    validate,
    with_confidences,
)
from clmsm_lib.config import LIFTED
from clmsm_lib.data.propara import rows_of
from clmsm_lib.metrics.calibration import calibration
from clmsm_lib.metrics.intervals import Estimate, Measurement
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import TrackingData, one_by_one, propara
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.report.results import Result
from clmsm_lib.storage import write_json
from clmsm_lib.tracking.baselines import no_change

ONTOLOGY, PARSES, CASES = "ontology.json", "parses.json", "cases.json"
SCORES, MISTAKES = "scores.json", "mistakes.json"
WHOLE, NO_CHANGE = "whole system", "no change at all"

EXAMPLE = Procedure(
    (
        "Roots absorb water from the soil.",
        "The water flows to the leaves.",
        "The water turns into sugar.",
        "The leaves produce sugar all day.",
        "The sugar travels to the fruit.",
    ),
    title="How a plant feeds its fruit",
)
"""The notebook's example. It is parsed with the benchmark, so that a cached notebook needs no parser."""

_CODE = ("analogy",)
_PARSES = TypeAdapter(dict[str, Parse])


def ontology(run: Run) -> Stage:
    lexicons = run.source("nltk_data")

    def build(folder: Path) -> None:
        known = full_ontology(lexicons.found) if lexicons.found else core_ontology()
        write_ontology(folder / ONTOLOGY, known)

    return Stage("analogy-ontology", build, inputs=(lexicons,) if lexicons.found else (), code=_CODE)


def parses(run: Run) -> Stage:
    """Of the training and dev sentences. The test set is parsed as it is predicted."""
    data = propara(run.source("propara"))

    def build(folder: Path) -> None:
        procedures = [grid.procedure for split in ("train", "dev") for grid in data.grids(split)]
        steps = dict.fromkeys(step for procedure in (EXAMPLE, *procedures) for step in procedure.steps)
        (folder / PARSES).write_bytes(_PARSES.dump_json({step: parse(step) for step in steps}))

    return data.stage("parses", build, code=("analogy.syntax",))


def stored_ontology(run: Run) -> Ontology:
    return read_ontology(ontology(run).path / ONTOLOGY)


def stored_parser(run: Run) -> Parser:
    """`parse`, but at no cost for the sentences of the `parses` stage."""
    known = _PARSES.validate_json((parses(run).path / PARSES).read_bytes())
    return lambda step: known[step] if step in known else parse(step)


def cases(run: Run) -> Stage:
    data, weights = propara(run.source("propara")), run.settings.analogy.matching

    def build(folder: Path) -> None:
        known, parser = stored_ontology(run), stored_parser(run)
        taught = [learn(grid, known, weights, parser) for grid in data.grids("train")]
        write_memory(folder / CASES, pooled(taught, known))

    return data.stage("analogy-cases", build, ontology(run), parses(run), code=_CODE, matching=weights)


def tracker(run: Run) -> AnalogicalTracker:
    memory = read_memory(cases(run).path / CASES)
    return AnalogicalTracker(memory, stored_ontology(run), run.settings.analogy, stored_parser(run))


def _predictions(run: Run) -> Stage:
    data, settings = propara(run.source("propara")), run.settings.analogy

    def build(folder: Path) -> None:
        data.predict(lambda _: one_by_one(tracker(run)), folder)

    used = settings.model_dump(exclude={"folds"})
    return data.stage("analogy", build, ontology(run), parses(run), cases(run), code=_CODE, **used)


def aqa(run: Run) -> System:
    """The system on the dev and test sets. Nothing in it is random, so it has one seed."""
    budget = f"one pass over train; {CORE if run.source('nltk_data').is_sample else FULL}"
    return System(
        run, "aqa", propara(run.source("propara")), {0: _predictions(run)}, "none (symbolic)", budget
    )


def validation(run: Run) -> Stage:
    """Cross-validation and dev scores of the system and of each ablation, and its mistakes in both."""
    data, inputs = propara(run.source("propara")), (ontology(run), parses(run))
    return data.stage(
        "analogy-validation",
        lambda folder: _validate_into(folder, run),
        *inputs,
        code=(*_CODE, "tracking.baselines"),
        analogy=run.settings.analogy,
    )


def _validate_into(folder: Path, run: Run) -> None:
    data, settings = propara(run.source("propara")), run.settings.analogy
    known, parser = stored_ontology(run), stored_parser(run)
    golds = data.grids("train"), data.grids("dev")
    whole = validate(*golds, known, settings, parser)
    variants: dict[str, Sequence[Sequence[Decision]]] = {WHOLE: whole}
    for name, change in LIFTED.items():
        rules = settings.common_sense.model_copy(update=change)
        variants[f"without {name}"] = [[replace(each, rules=rules) for each in split] for split in whole]
    for smaller in (core_ontology(), Ontology("no ontology", {})):
        if smaller.label != known.label:
            variants[smaller.label] = validate(*golds, smaller, settings, parser)
    grids = {name: [[each.grid for each in split] for split in splits] for name, splits in variants.items()}
    grids[NO_CHANGE] = [[no_change([])(*gold.query) for gold in split] for split in golds]

    scores, reference = {}, _measured(data, "train", grids[WHOLE][0])
    for name, (held_out, dev) in grids.items():
        crossed = _measured(data, "train", held_out)
        scores[name] = {
            "f1": crossed["f1"].value,
            "change": asdict(crossed["f1"].minus(reference["f1"])),
            "macro": crossed["macro"].value,
            "dev_f1": _measured(data, "dev", dev)["f1"].value,
        }
    estimates = {name: asdict(measurement.estimate()) for name, measurement in reference.items()}
    write_json(folder / SCORES, {"cross_validation": estimates, "ablations": scores})
    pairs = zip(golds[0] + golds[1], whole[0] + whole[1], strict=True)
    write_json(folder / MISTAKES, [mistake._asdict() for pair in pairs for mistake in mistakes(*pair)])


def cross_validation_result(run: Run) -> Result:
    """Record the cross-validation scores among the run's outputs."""
    system, split = aqa(run), f"train, {run.settings.analogy.folds} folds by topic"
    stored = validation(run).read(SCORES)["cross_validation"]
    scores = {name: Estimate(**each) for name, each in stored.items()}
    method = system.data.label, system.encoder, system.budget, tuple(system.stages)
    result = Result("propara-cross-validation", system.name, split, *method, scores)
    return run.record(replace(result, changes=", ".join(sorted(run.changes))))


def write_case_base(run: Run, folder: Path) -> dict[str, Any]:
    """Fill a folder as `clmsm_lib/shipped/aqa/` is filled, and return the figures of its model card."""
    data, settings = propara(run.source("propara")), run.settings.analogy
    known, parser, train, dev = core_ontology(), stored_parser(run), data.grids("train"), data.grids("dev")
    held_out, decided = validate(train, dev, known, settings, parser)
    weights = fit_weights(train, held_out)
    memory = pooled([learn(grid, known, settings.matching, parser) for grid in train], known)

    def scores(split: str, decisions: Sequence[Decision]) -> dict[str, float]:
        measured = _measured(data, split, [each.grid for each in decisions])
        return {name: round(measured[name].value, 1) for name in ("f1", "macro")}

    summary = {
        "data": data.label,
        "cases": len(memory.cases),
        "cross_validation": scores("train", held_out),
        "dev": scores("dev", decided),
        "calibration": calibration(dev, [with_confidences(each, weights) for each in decided]),
    }
    save_case_base(memory, settings, weights, folder, summary)
    return summary


def _measured(data: TrackingData, split: str, predicted: Sequence[Grid]) -> Mapping[str, Measurement]:
    return data.score(split, data.grids(split), [rows_of(predicted)])
