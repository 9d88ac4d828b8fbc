"""The SQuAD 2.0 stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from types import MappingProxyType

import numpy as np

from clmsm_lib.config import Speed, SquadSettings
from clmsm_lib.data.files import read_json
from clmsm_lib.data.sample import sample_processes
from clmsm_lib.data.squad import Question, questions_from, read_squad, squad_file
from clmsm_lib.metrics.accuracy import exact_match_and_f1
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.progress import bar
from clmsm_lib.storage import MANIFEST, write_json, write_versioned

_ANSWERS = "dev.json"
_ALL_QUESTIONS, _TOKENS_A_QUESTION = 130_319, 170


def questions(source: Source, split: str, count: int) -> list[Question]:
    """So many of `train` or `dev`, drawn with a fixed seed; 0 for all."""
    found = (
        read_squad(squad_file(source.found, split))
        if source.found
        else questions_from(sample_processes(split))
    )
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))[: count or None]]


def training_questions(source: Source, settings: SquadSettings) -> list[Question]:
    """A draw has its share of unanswerable questions, even if some of them must be repeated."""
    every, count = questions(source, "train", 0), settings.questions
    answerable, others = ([each for each in every if bool(each.answers) == kind] for kind in (True, False))
    if not (count and answerable and others):
        return every[: count or None]
    hard = round(min(count, len(every)) * settings.unanswerable_share)
    return [*islice(cycle(others), hard), *answerable[: min(count, len(every)) - hard]]


def trained(source: Source, encoder: Input, settings: SquadSettings, speed: Speed) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer

        model, asked = Answerer(encoder.path, settings), training_questions(source, settings)
        history = model.fit(asked, speed, folder)
        model.save(folder)
        write_versioned(
            folder / MANIFEST, "question answerer", 1, {"questions": len(asked), "history": history}
        )

    used = settings.model_dump(exclude={"dev_questions", "threshold_questions", "max_answer_tokens"})
    tokens = (settings.questions or _ALL_QUESTIONS) * settings.epochs * _TOKENS_A_QUESTION
    return Stage("squad", build, used, (encoder, source), tokens=tokens)


def answers(source: Source, model: Stage | None, settings: SquadSettings) -> Stage:
    """To the dev questions. With no model, every answer is that there is none.

    The threshold for answering is chosen on other dev questions, about other passages.
    """

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.squad import Answerer, best_threshold
        from clmsm_lib.training.devices import best_device

        asked = questions(source, "dev", settings.dev_questions)
        if model is None:
            write_json(folder / _ANSWERS, [""] * len(asked))
            return
        answerer, scored = Answerer(model.path, settings).to(best_device()).eval(), {q.context for q in asked}
        held_out = [each for each in questions(source, "dev", 0) if each.context not in scored]
        held_out = held_out[: settings.threshold_questions]
        threshold = best_threshold(held_out, [*map(answerer.best, held_out)])
        write_json(folder / MANIFEST, {"threshold": max(threshold, -1e9), "questions": len(held_out)})
        write_json(folder / _ANSWERS, [answerer.answer(each, threshold) for each in bar(asked, "SQuAD")])

    return Stage("squad-answers", build, {"squad": settings}, (model or source,))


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
        return "an excerpt of " * (not is_whole) + self.source.label

    @property
    def label(self) -> str:
        return f"{self.name}, {len(self.gold):,} questions"

    @property
    def gold(self) -> list[Question]:
        return questions(self.source, "dev", self.count)

    def file(self, split: str) -> str:
        return _ANSWERS

    def read(self, split: str, file: Path) -> list[str]:
        return read_json(file)

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        """Answerable questions are also scored apart."""
        right = [question.answers for question in self.gold]
        seeds = [np.array([*map(exact_match_and_f1, self.read(split, file), right)]) for file in files]
        every, answerable = np.ones(len(right)), np.array([*map(bool, right)])
        parts = {"exact_match": (0, every), "answer_F1": (1, every), "answerable_F1": (1, answerable)}
        return {
            name: Measurement([np.c_[own[:, column] * counted, counted] for own in seeds])
            for name, (column, counted) in parts.items()
        }
