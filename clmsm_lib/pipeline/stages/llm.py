"""Language models that are shown a few solved paragraphs, as trackers on ProPara."""

from pathlib import Path

from clmsm_lib.config import TINY
from clmsm_lib.pipeline.cache import Input, NamedModel, Stage
from clmsm_lib.pipeline.keys import source_digest
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.tracking import TrackingData, one_by_one
from clmsm_lib.pipeline.systems import System
from clmsm_lib.storage import cache_folder, digest_of

EXCHANGES = "exchanges.json"


def few_shot(run: Run, data: TrackingData, shots: int) -> System:
    """The stage's folder holds the predictions, and the model's replies."""
    settings = run.settings.llm
    local = [] if settings.endpoint else [_language_model(settings.model)]

    def build(folder: Path) -> None:
        from clmsm_lib.tracking import llm
        from clmsm_lib.tracking.endpoint import Endpoint
        from clmsm_lib.training.devices import note_precision

        chat: llm.Chat
        if local:
            chat = llm.LocalChat(local[0].path)
            note_precision(folder, chat.precision)
            identity = digest_of([local[0].digest, chat.precision, source_digest(["tracking.llm"])])
        else:
            chat = Endpoint(settings)
            identity = f"whole replies of {settings.model} at {settings.endpoint}"
        examples = llm.choose_examples(data.grids("train"), shots)
        chat = llm.cached(chat, cache_folder() / "replies", identity)
        tracker = llm.LlmTracker(chat, examples, settings.tokens_per_entity)
        data.predict(lambda _: one_by_one(tracker), folder)
        llm.write_exchanges(folder / EXCHANGES, tracker.exchanges)

    used = settings.model_dump(include={"model", "endpoint", "tokens_per_entity"})
    stage = data.stage("llm", build, *local, code=("tracking.endpoint",), **used, shots=shots)
    model = settings.model.rpartition("/")[2]
    return System(run, f"llm-{shots}-shot", data, {0: stage}, model, f"{shots}-shot, greedy")


def _language_model(name: str) -> Input:
    if name != TINY:
        return NamedModel(name)
    encoder = named_encoder(TINY)

    def build(folder: Path) -> None:
        from clmsm_lib.training.tiny import write_tiny_llm

        write_tiny_llm(encoder.path, folder)

    return Stage("tiny-llm", build, inputs=(encoder,), code=("training.tiny",))
