"""The encoders that a run starts from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clmsm_lib.config import TINY
from clmsm_lib.data.sample import sample_processes, sample_recipes
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.storage import digest_of_path


@dataclass(frozen=True)
class NamedModel:
    """A model on the Hugging Face Hub, keyed by its name, or in a folder, keyed by its content."""

    name: str

    @cached_property
    def key(self) -> str:
        folder = Path(self.name).expanduser()
        return digest_of_path(folder) if folder.is_dir() else self.name

    @cached_property
    def path(self) -> Path:
        from clmsm_lib.training.encoders import locate_model

        return locate_model(self.name)


def named_encoder(name: str) -> Input:
    return (
        Stage("tiny-encoder", _build_tiny, inputs=(Source("sample", None),))
        if name == TINY
        else NamedModel(name)
    )


def short_name(name: str) -> str:
    """A model's name for a table, without its owner or its path."""
    return Path(name).name


def _build_tiny(folder: Path) -> None:
    from clmsm_lib.training.encoders import write_tiny_encoder

    procedures = [*(grid.procedure for grid in sample_processes("train")), *sample_recipes(300)]
    write_tiny_encoder((text for p in procedures for text in (p.title, *p.ingredients, *p.steps)), folder)
