"""From an encoder's name to the weights that every task starts from."""

import os
from pathlib import Path

from clmsm_lib.config import TINY
from clmsm_lib.data.sample import sample_processes, sample_recipes
from clmsm_lib.pipeline.cache import SAMPLE, Input, NamedModel, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.systems import Encoder, PathLike


def encoder_of(given: PathLike | None, run: Run) -> Encoder:
    """What `pretrain` gave, or a model's name or folder as it is; by default the profile's."""
    if isinstance(given, Encoder):
        return given
    name = os.fspath(given or run.settings.encoder)
    changes = () if name == run.settings.encoder else (f'encoder="{name}"',)
    return Encoder(named_encoder(name), name, changes=changes)


def named_encoder(name: str) -> Input:
    if name == TINY:
        return Stage("tiny-encoder", _write_tiny, inputs=(SAMPLE,), code=("training.tiny",))
    return NamedModel(name)


def _write_tiny(folder: Path) -> None:
    from clmsm_lib.training.tiny import write_tiny_encoder

    procedures = [*(grid.procedure for grid in sample_processes("train")), *sample_recipes(300)]
    write_tiny_encoder((text for p in procedures for text in (p.title, *p.ingredients, *p.steps)), folder)
