"""The SQuAD 2.0 stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

import numpy as np

from clmsm_lib.data.files import read_json
from clmsm_lib.data.sample import sample_processes
from clmsm_lib.data.squad import Question, questions_from, read_squad, squad_file
from clmsm_lib.metrics.accuracy import exact_match_and_f1
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.systems import Encoder, Method, System, name_of
from clmsm_lib.progress import bar
from clmsm_lib.storage import MANIFEST, write_json, write_versioned

_ANSWERS = "dev.json"
_CODE = ("tracking.squad", "data.squad")


def answerer(run: Run, encoder: Encoder, method: Method | None = None) -> System:
    """The encoder after the SQuAD stage, or the `method` "never-answer", which is its baseline."""
    source, settings = run.source("squad"), run.settings.squad
    data = SquadData(source, settings.dev_questions)
    if method:
        name = name_of(str(method), ["never-answer"])
        return System(run, name, data, {0: _answers(run, None)})
    trained = after_squad(run, encoder)
    model = trained.weights
    assert isinstance(model, Stage)
    stages = {0: _answers(run, model)}
    about = encoder.name, trained.budget, encoder.changes
    return System(run, encoder.variant, data, stages, *about, describe_model=lambda: model)


def questions(source: Source, split: str, count: int) -> list[Question]:
    """So many of `train` or `dev`, drawn with a fixed seed; 0 for all."""
    found = (
        read_squad(squad_file(source.found, split))
        if source.found
        else questions_from(sample_processes(split))
    )
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))[: count or None]]


def after_squad(run: Run, encoder: Encoder) -> Encoder:
    source, settings = run.source("squad"), run.settings.squad

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer

        model, asked = Answerer(encoder.path, settings), questions(source, "train", settings.questions)
        history = model.fit(asked, run.settings.speed, folder)
        model.save(folder)
        write_versioned(
            folder / MANIFEST, "question answerer", 1, {"questions": len(asked), "history": history}
        )

    used = settings.model_dump(exclude={"dev_questions", "threshold_questions"})
    stage = Stage("squad", build, used, (encoder.weights, source), _CODE)
    name = source.label if source.is_sample else "SQuAD"
    budget = f"{encoder.budget}, {name} {stage.read()['questions']:,} questions × {settings.epochs}"
    return replace(encoder, weights=stage, budget=budget)


def _answers(run: Run, model: Stage | None) -> Stage:
    """Each dev question's answer, and its best span whatever the threshold. With no model, all are empty.

    The threshold for answering is chosen on other dev questions, about other passages.
    """
    source, settings = run.source("squad"), run.settings.squad

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer, best_threshold
        from clmsm_lib.training.devices import best_device, mixed_precision

        asked = questions(source, "dev", settings.dev_questions)
        if model is None:
            write_json(folder / _ANSWERS, dict.fromkeys(("answers", "spans"), [""] * len(asked)))
            return
        reader = Answerer(model.path, settings).to(best_device()).eval()
        scored = {each.context for each in asked}
        held_out = [each for each in questions(source, "dev", 0) if each.context not in scored]
        held_out = held_out[: settings.threshold_questions]
        with mixed_precision(run.settings.speed, reader):
            threshold = best_threshold(held_out, [*map(reader.best, held_out)])
            replies = [reader.best(each) for each in bar(asked, "SQuAD")]
        answers = [span if lead > threshold else "" for lead, span in replies]
        write_json(folder / MANIFEST, {"threshold": max(threshold, -1e9), "questions": len(held_out)})
        write_json(folder / _ANSWERS, {"answers": answers, "spans": [span for _, span in replies]})

    return Stage("squad-answers", build, {"squad": settings}, (source, model) if model else (source,), _CODE)


@dataclass(frozen=True)
class SquadData:
    """`count` dev questions, as a `Benchmark`."""

    source: Source
    count: int
    task = "squad"
    splits = MappingProxyType({"dev": "dev"})

    @property
    def name(self) -> str:
        is_whole = self.source.is_sample or squad_file(self.source.path, "dev").name == "dev-v2.0.json"
        return self.source.label if is_whole else f"an excerpt of {self.source.label}"

    @property
    def label(self) -> str:
        return f"{self.name}, {len(self.gold):,} questions"

    @property
    def gold(self) -> list[Question]:
        return questions(self.source, "dev", self.count)

    def file(self, split: str) -> str:
        return _ANSWERS

    def read(self, split: str, file: Path) -> list[str]:
        return _replies(file)["answers"]

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        """`span_F1` scores the best span of each answerable question, even where the model abstains."""
        right = [question.answers for question in self.gold]
        every, answerable = np.ones(len(right)), np.array([*map(bool, right)])
        parts = {  # the replies that are scored, by exact match or by F1, and the questions that count
            "exact_match": ("answers", 0, every),
            "answer_F1": ("answers", 1, every),
            "answerable_F1": ("answers", 1, answerable),
            "span_F1": ("spans", 1, answerable),
        }
        seeds, scores = [*map(_replies, files)], {}
        for name, (kind, column, counted) in parts.items():
            if kind in seeds[0]:
                points = (np.array([*map(exact_match_and_f1, own[kind], right)]) for own in seeds)
                scores[name] = Measurement([np.c_[own[:, column] * counted, counted] for own in points])
        return scores


def _replies(file: Path) -> dict[str, list[str]]:
    """The first format is a list of the answers alone."""
    content = read_json(file)
    return content if isinstance(content, dict) else {"answers": content}
