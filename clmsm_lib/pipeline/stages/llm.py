"""Few-shot language models on ProPara's test paragraphs, or on the first few of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clmsm_lib.config import TINY
from clmsm_lib.data.propara import Split
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import NamedModel, named_encoder, short_name
from clmsm_lib.pipeline.stages.propara import Benchmark, System, write_predictions
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.storage import cache_folder
from clmsm_lib.tracking.llm import (
    Chat,
    Exchange,
    LlmTracker,
    cached,
    choose_examples,
    read_exchanges,
    unanswered,
    write_exchanges,
)

EXCHANGES = "exchanges.json"


@dataclass(frozen=True)
class Asked(Benchmark):
    """The benchmark with one more split, `name`: the first so many test paragraphs, or with 0 all of them."""

    paragraphs: int

    @property
    def name(self) -> str:
        return f"test-first-{self.paragraphs}" if self.paragraphs else "test"

    @property
    def label(self) -> str:
        count, whole = (len(self.split(name).grids) for name in (self.name, "test"))
        return super().label + f", only {count} of {whole} test paragraphs" * (count < whole)

    def split(self, name: str) -> Split:
        if name != self.name or not self.paragraphs:
            return super().split(name)
        test = super().split("test")
        return test.part(grid.procedure.id for grid in test.grids[: self.paragraphs])


def asked(run: Run) -> Asked:
    return Asked(run.source("propara"), run.settings.llm.paragraphs)


def few_shot(run: Run, shots: int) -> System:
    """Score it on the split `asked(run).name`."""
    settings, data = run.settings.llm, asked(run)
    model = None if settings.endpoint else _model(settings.model)

    def build(folder: Path) -> None:
        chat: Chat
        if model:
            from clmsm_lib.tracking.llm import LocalChat

            chat, identity = LocalChat(model.path), model.key
        else:
            from clmsm_lib.tracking.llm import ask_endpoint

            chat, identity = partial(ask_endpoint, settings), f"{settings.model} at {settings.endpoint}"
        examples = choose_examples(data.split("train").grids, shots)
        chat = cached(chat, cache_folder() / "replies", identity)
        tracker = LlmTracker(chat, examples, settings.tokens_per_entity)
        write_predictions(tracker, data, data.name, folder)
        write_exchanges(folder / EXCHANGES, tracker.exchanges)

    used = settings.model_dump(include={"model", "endpoint", "paragraphs", "tokens_per_entity"})
    stage = Stage("llm", build, {**used, "shots": shots}, (data.source, model) if model else (data.source,))
    return System(f"llm-{shots}-shot", data, {0: stage}, short_name(settings.model), f"{shots}-shot, greedy")


def no_prediction(run: Run) -> System:
    """What a model scores when none of its replies can be read."""
    data = asked(run)

    def silent(procedure: Procedure, entities: Sequence[str]) -> Grid:
        return Grid(procedure, tuple(unanswered(name, procedure) for name in entities))

    build = partial(write_predictions, silent, data, data.name)
    stage = Stage("llm-no-prediction", build, {"paragraphs": data.paragraphs}, (data.source,))
    return System("llm-no-prediction", data, {0: stage}, "none", "no model")


def exchanges(system: System) -> list[Exchange]:
    return read_exchanges(system.stages[0].path / EXCHANGES)


def parsing_counts(system: System) -> dict[str, int]:
    replies = exchanges(system)
    return {
        "replies": len(replies),
        "unparsable replies": sum(not reply.parsed for reply in replies),
        "entities": sum(reply.entities for reply in replies),
        "entities with no prediction": sum(reply.entities - reply.parsed for reply in replies),
    }


def _model(name: str) -> Input:
    if name != TINY:
        return NamedModel(name)
    encoder = named_encoder(TINY)

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.llm import write_tiny_llm

        write_tiny_llm(encoder.path, folder)

    return Stage("tiny-llm", build, inputs=(encoder,))


def plan_llm_baselines(run: Run) -> list[Stage]:
    systems = [no_prediction(run), *(few_shot(run, shots) for shots in run.settings.llm.shots)]
    return [system.stages[0] for system in systems]
