"""What the world model learns from, and the stage that trains its reader."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from clmsm_lib.app.labelled import FOLDER, MARKED_COMMANDS, labelled_grids
from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.stored import HEAD
from clmsm_lib.app.world.annotations import ANNOTATED
from clmsm_lib.app.world.labels import labels_of
from clmsm_lib.app.world.marked import read_marked
from clmsm_lib.app.world.reader import Reader, ReaderConfig
from clmsm_lib.app.world.roles import Annotated, annotated_grid
from clmsm_lib.app.world.training import Labelled, Trainer, train_adapters, train_heads
from clmsm_lib.data.where import part_of
from clmsm_lib.pipeline.cache import NamedModel, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import WHERE_READERS, where_questions
from clmsm_lib.procedure import Grid
from clmsm_lib.training.encoders import count_layers

MODEL_LABELLED = Source("model-labelled", FOLDER)
_LAYERS, _ADAPTED = 5, 2
CURD_TIMES, _MARKED_TIMES = 2, 5  # in an epoch; they are the smallest sets, and the only ones with mixtures


def training_part(source: Source) -> list[Annotated]:
    """RecipeRef gives no questions, so all of it is for training. The sample has no links to stand in."""
    if source is MODEL_LABELLED:
        return [annotated_grid(each, True) for each in written() if each.procedure.topic != "science"]
    if source.name not in WHERE_READERS:
        return ANNOTATED[source.name](source.found) if source.found else []
    if source.found:
        return [each for each in ANNOTATED[source.name](source.found) if part_of(each.procedure) == "train"]
    return [annotated_grid(each.grid) for each in where_questions(source).values() if each.split == "train"]


def written() -> list[Grid]:
    return labelled_grids("train", "procedures") + labelled_grids("train", "idiomatic")


def sources_without(run: Run, left_out: str) -> list[Source]:
    """The reader's. The linker also learns from RecipeRef."""
    sources = [run.source(name) for name in WHERE_READERS if name != left_out]
    return [*sources, MODEL_LABELLED] if best_settings(run.settings).world.model_labelled else sources


def reader_config(run: Run, base: NamedModel, left_out: str) -> ReaderConfig:
    """A model that leaves a source out is only scored, so it makes do with one head."""
    settings, layers = best_settings(run.settings).world, min(_LAYERS, count_layers(base.path))
    adapted = min(_ADAPTED, layers) if settings.adapter_epochs else 0
    return ReaderConfig(
        base=base.name, layers=layers, adapted=adapted, heads=1 if left_out else settings.heads
    )


def trained_reader(run: Run, base: NamedModel, left_out: str, memory: Memory) -> Stage:
    """It holds the reader's weights."""
    settings = best_settings(run.settings).world
    config, sources = reader_config(run, base, left_out), sources_without(run, left_out)

    def build(folder: Path) -> None:
        torch.manual_seed(0)
        reader, trainer = Reader(config), Trainer(run.settings.speed, folder)
        data: list[Labelled] = []
        for source in sources:
            annotated = training_part(source)
            own = [*zip((each.procedure for each in annotated), labels_of(annotated), strict=True)]
            data += own * (CURD_TIMES if source.name == "curd" else 1)
        if MODEL_LABELLED in sources:
            data += read_marked(MARKED_COMMANDS) * _MARKED_TIMES
        train_heads(reader, data, settings.epochs, memory, trainer)
        if config.adapted:
            train_adapters(reader, data, settings.adapter_epochs, memory, trainer)
        save_file(reader.state_dict(), folder / HEAD)

    epochs = settings.epochs, settings.adapter_epochs
    return Stage(
        "reader", build, {"config": config, "epochs": epochs}, (base, *sources), ("pipeline.stages.tracking",)
    )
