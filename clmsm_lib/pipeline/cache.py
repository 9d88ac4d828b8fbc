"""Stages: pieces of work whose folder is keyed by everything that decides its content."""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.errors import InputError
from clmsm_lib.guest import keeping_random_states
from clmsm_lib.pipeline.keys import object_digest, source_digest
from clmsm_lib.pipeline.provenance import circumstances
from clmsm_lib.progress import note
from clmsm_lib.storage import (
    MANIFEST,
    PRECISIONS,
    RESUMABLE,
    building,
    cache_folder,
    digest_of,
    digest_of_path,
    locked,
    output_folder,
    read_versioned,
    visible_files,
    write_versioned,
)

PROVENANCE, _RECORD, _LOGS = "provenance.json", ("stage record", 1), "tensorboard"
_KEYED_LIBRARIES = ("torch", "transformers")


class Input:
    """What a stage reads: data, a published model or another stage. Asking for `path` makes it ready."""

    name: str

    @property
    def path(self) -> Path:
        raise NotImplementedError

    @cached_property
    def digest(self) -> str:
        """Of its content."""
        return digest_of_path(self.path)

    @property
    def is_sample(self) -> bool:
        """Whether it is the built-in sample, or is made from it."""
        return False

    @property
    def precisions(self) -> set[str]:
        """Those in which it, and all that it was made from, were trained here."""
        return set()

    def __fspath__(self) -> str:
        return str(self.path)

    def read(self, name: str = MANIFEST) -> Any:
        """One of its JSON files; by default its summary."""
        return json.loads((self.path / name).read_text(encoding="utf-8"))


@dataclass(frozen=True, eq=False)
class Source(Input):
    """A data set or a user's file. With no `found` path, the built-in sample stands in for it."""

    name: str
    found: Path | None

    @property
    def is_sample(self) -> bool:
        return self.found is None

    @property
    def path(self) -> Path:
        return self.found or Path(__file__).parents[1] / "data" / "sample"

    @cached_property
    def digest(self) -> str:
        return digest_of_path(self.found) if self.found else source_digest(["data.sample"])

    @property
    def label(self) -> str:
        """What to call the data in a table or a figure."""
        if self.is_sample:
            return "built-in sample"
        return CATALOG[self.name].label if self.name in CATALOG else self.name


SAMPLE = Source("sample", None)


@dataclass(frozen=True, eq=False)
class NamedModel(Input):
    """A model in a folder, or on the Hugging Face Hub, where its revision stands for its content."""

    name: str

    @cached_property
    def path(self) -> Path:
        from clmsm_lib.training.hub import locate_model

        return locate_model(self.name)

    @cached_property
    def digest(self) -> str:
        if Path(self.name).expanduser().is_dir():
            return digest_of_path(self.path)
        return digest_of([self.name, self.path.name])  # the Hub's cache names the folder after the revision


@dataclass(frozen=True, repr=False, eq=False)
class Stage(Input):
    """Asking for its `path` builds it, unless the cache has it whole. `build` fills the folder it is given.

    The key holds `settings`, the content of `inputs`, the versions of torch and transformers, the file that
    defines `build`, the library's folders or modules that `code` names, and the caller's `functions`.
    """

    name: str
    build: Callable[[Path], object]
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[Input, ...] = ()
    code: tuple[str, ...] = ()
    functions: object = None

    def __repr__(self) -> str:
        return f"Stage({self.name})"

    @cached_property
    def key(self) -> str:
        return digest_of(self._keyed)

    @property
    def keyed_code(self) -> tuple[str, ...]:
        package, _, home = self.build.__module__.partition(".")
        return (home, *self.code) if package == "clmsm_lib" else self.code

    @cached_property
    def _keyed(self) -> dict[str, Any]:
        is_ours = self.build.__module__.startswith("clmsm_lib.")
        return {
            "stage": self.name,
            "settings": to_jsonable_python(self.settings),
            "inputs": [each.digest for each in self.inputs],
            "code": source_digest(self.keyed_code),
            "functions": object_digest([self.functions, None if is_ours else self.build]),
            "versions": {name: version(name) for name in _KEYED_LIBRARIES},
        }

    @property
    def is_finished(self) -> bool:
        """False too when one of its files has gone missing or has been cut."""
        try:
            sizes = read_versioned(self._folder / PROVENANCE, *_RECORD)["sizes"]
            return all((self._folder / name).stat().st_size == size for name, size in sizes.items())
        except (InputError, OSError, KeyError):
            return False

    def finish(self) -> "Stage":
        """Build it if the cache lacks it. Two processes that want one stage take turns."""
        if not self.is_finished:
            with locked(self._folder):
                if not self.is_finished:
                    self._build()
        return self

    @property
    def path(self) -> Path:
        return self.finish()._folder

    @cached_property
    def digest(self) -> str:
        return self.read(PROVENANCE)["digest"]

    @property
    def is_sample(self) -> bool:
        return any(each.is_sample for each in self.inputs)

    @property
    def precisions(self) -> set[str]:
        return set(self.read(PROVENANCE).get("precisions", ())).union(
            *(each.precisions for each in self.inputs)
        )

    @property
    def seconds(self) -> float:
        """How long building took, since the last interruption if there was one."""
        return self.read(PROVENANCE)["seconds"]

    def copy_product(self, folder: Path) -> None:
        """What the stage made, without the records of its making."""
        records = shutil.ignore_patterns(PROVENANCE, _LOGS)
        shutil.copytree(self.path, folder, ignore=records, dirs_exist_ok=True)

    def export(self, out: Path, kind: str) -> None:
        """Copy all of it into a folder that a user named."""
        finished = self.path
        with output_folder(out, kind) as folder:
            shutil.copytree(finished, folder, dirs_exist_ok=True)

    @property
    def _folder(self) -> Path:
        return cache_folder() / "stages" / f"{self.name}-{self.key[:16]}"

    def _build(self) -> None:
        for each in self.inputs:
            each.path  # noqa: B018 (made ready first, so that their time is not counted here)
        note(f"Building {self.name}")
        started = time.monotonic()
        with keeping_random_states(), building(self._folder) as folder:
            self.build(folder)
            made = {file.relative_to(folder).as_posix(): file for file in visible_files(folder)}
            kept = {name: made[name] for name in made if not name.startswith((f"{RESUMABLE}/", f"{_LOGS}/"))}
            noted = made[PRECISIONS].read_text(encoding="utf-8").split() if PRECISIONS in made else []
            record = {
                **self._keyed,
                "digest": digest_of({name: digest_of_path(file) for name, file in kept.items()}),
                "sizes": {name: file.stat().st_size for name, file in kept.items()},
                "seconds": round(time.monotonic() - started, 1),
                "precisions": sorted(set(noted)),
                **circumstances(),
            }
            write_versioned(folder / PROVENANCE, *_RECORD, record)
