"""Encoders after the SQuAD 2.0 stage."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clmsm_lib.data.sample import sample_processes
from clmsm_lib.data.squad import Question, questions_from, read_squad, squad_file
from clmsm_lib.metrics.accuracy import exact_match_and_f1
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import pretraining
from clmsm_lib.pipeline.stages.encoders import short_name
from clmsm_lib.progress import bar
from clmsm_lib.report.results import Result
from clmsm_lib.storage import MANIFEST, write_json, write_versioned

_ALL_QUESTIONS, _TOKENS_A_QUESTION = 130_319, 170


def questions(run: Run, split: str) -> list[Question]:
    """The profile's share of `train` or `dev`, drawn with a fixed seed."""
    source, settings = run.source("squad"), run.settings.squad
    found = (
        questions_from(sample_processes(split))
        if source.is_sample
        else read_squad(squad_file(source.path, split))
    )
    count = settings.questions if split == "train" else settings.dev_questions
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))[: count or None]]


def trained(run: Run, encoder: Input) -> Stage:
    settings = run.settings.squad

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer

        model, asked = Answerer(encoder.path, settings), questions(run, "train")
        history = model.fit(asked, run.settings.speed, folder)
        model.save(folder)
        write_versioned(
            folder / MANIFEST, "question answerer", 1, {"questions": len(asked), "history": history}
        )

    used = settings.model_dump(exclude={"dev_questions", "max_answer_tokens"})
    tokens = (settings.questions or _ALL_QUESTIONS) * settings.epochs * _TOKENS_A_QUESTION
    return Stage("squad", build, used, (encoder, run.source("squad")), tokens=tokens)


def answers(run: Run, encoder: Input) -> Stage:
    """`answers.json`: the answers to `questions(run, "dev")` after training."""
    model = trained(run, encoder)

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer
        from clmsm_lib.training.encoders import best_device

        answerer = Answerer(model.path, run.settings.squad).to(best_device()).eval()
        write_json(
            folder / "answers.json", [answerer.answer(each) for each in bar(questions(run, "dev"), "SQuAD")]
        )

    return Stage("squad-answers", build, {"squad": run.settings.squad}, (model,))


def label(run: Run) -> str:
    source = run.source("squad")
    whole = source.is_sample or squad_file(source.path, "dev").name == "dev-v2.0.json"
    return source.label("SQuAD 2.0" if whole else "an excerpt of SQuAD 2.0")


def budget(run: Run, encoder: Input) -> str:
    asked = trained(run, encoder).read()["questions"]
    return f"{run.source('squad').label('SQuAD')} {asked:,} questions × {run.settings.squad.epochs}"


def measure(asked: Sequence[Question], given: Sequence[str]) -> dict[str, Measurement]:
    """Answerable questions are also scored apart."""
    exact, f1 = np.array([exact_match_and_f1(a, q.answers) for a, q in zip(given, asked, strict=True)]).T
    everything, answerable = np.ones(len(asked)), np.array([bool(q.answers) for q in asked])
    parts = {
        "exact_match": (exact, everything),
        "answer_F1": (f1, everything),
        "answerable_F1": (f1, answerable),
    }
    return {name: Measurement([np.c_[won * counted, counted]]) for name, (won, counted) in parts.items()}


def results(run: Run) -> list[Result]:
    """CLMSM's scores, and those of never answering."""
    encoder, asked = pretraining.pretrained(run, "clmsm"), questions(run, "dev")
    stage, data = answers(run, encoder), f"{label(run)}, {len(asked):,} questions"

    def result(system: str, given: list[str], model: str, spent: str) -> Result:
        scores = {name: measurement.estimate() for name, measurement in measure(asked, given).items()}
        return Result("squad", system, "dev", data, model, spent, (0,), scores)

    spent = f"{pretraining.budget(run, 'clmsm')}, {budget(run, encoder)}"
    ours = result("clmsm", stage.read("answers.json"), short_name(run.settings.encoder), spent)
    return [
        run.record(ours, {"seed0.dev.json": stage.path / "answers.json"}),
        run.record(result("never-answer", [""] * len(asked), "none", "none")),
    ]


def plan_squad(run: Run) -> list[Stage]:
    return [answers(run, pretraining.pretrained(run, "clmsm"))]
