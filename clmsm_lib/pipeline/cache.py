"""Stages: pieces of work whose folder is keyed by everything that decides its content."""

import json
import os
import platform
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.fingerprint import Fingerprint, fingerprint
from clmsm_lib.progress import note
from clmsm_lib.storage import (
    MANIFEST,
    RESUMABLE,
    building,
    cache_folder,
    check_replaceable,
    digest_of,
    digest_of_path,
    locked,
    output_folder,
    read_versioned,
    visible_files,
    write_versioned,
)

PROVENANCE, _RECORD, _LOGS = "provenance.json", ("stage record", 1), "tensorboard"
_LIBRARIES = ("clmsm", "torch", "transformers", "accelerate", "datasets", "sentence-transformers", "spacy")


class Input(Protocol):
    """What a stage reads: data, a published model or another stage. Asking for `path` makes it ready."""

    @property
    def name(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def path(self) -> Path: ...


class _Folder:
    """What a `Source` and a `Stage` share."""

    @property
    def path(self) -> Path:
        raise NotImplementedError

    def __fspath__(self) -> str:
        return str(self.path)

    def read(self, name: str = MANIFEST) -> Any:
        """One of its JSON files; by default its summary."""
        return json.loads((self.path / name).read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Source(_Folder):
    """A data set or a user's file. With no `found` path, the built-in sample stands in for it.

    With a `pattern`, only the files that match it are part of the key.
    """

    name: str
    found: Path | None
    pattern: str = ""

    @property
    def is_sample(self) -> bool:
        return self.found is None

    @property
    def path(self) -> Path:
        return self.found or Path(__file__).parents[1] / "data" / "sample"

    @cached_property
    def key(self) -> str:
        if pattern := "*.toml" if self.is_sample else self.pattern:
            return digest_of([digest_of_path(file) for file in sorted(self.path.glob(pattern))])
        return digest_of_path(self.path) if self.path.exists() else self.name  # a plan may name missing data

    @property
    def label(self) -> str:
        """What to call the data in a table or a figure."""
        if self.is_sample:
            return "built-in sample"
        return CATALOG[self.name].label if self.name in CATALOG else self.name


SAMPLE = Source("sample", None)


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
        from clmsm_lib.training.hub import locate_model

        return locate_model(self.name)


@dataclass(frozen=True, repr=False, eq=False)
class Stage(_Folder):
    """Describing a stage costs little; asking for its `path` builds it, unless the cache has it whole.

    `build` fills the folder that it is given. The key holds `settings` (JSON values or settings sections),
    `inputs`, and all the code that `build` and the functions in `code` can reach.
    `tokens` estimates how many tokens it trains on, for `--dry-run`.
    """

    name: str
    build: Callable[[Path], object]
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[Input, ...] = ()
    code: object = None
    tokens: int = 0

    def __repr__(self) -> str:
        return f"Stage({self.name})"

    @cached_property
    def code_digest(self) -> Fingerprint:
        return fingerprint((self.build, self.code))

    @cached_property
    def key(self) -> str:
        return digest_of(
            [self.name, self.code_digest, self.plain_settings, [each.key for each in self.inputs]]
        )

    @property
    def plain_settings(self) -> dict[str, Any]:
        return to_jsonable_python(self.settings)

    @property
    def is_finished(self) -> bool:
        """False too when one of its files has gone missing or has been cut."""
        try:
            sizes = read_versioned(self._folder / PROVENANCE, *_RECORD)["sizes"]
            return all((self._folder / name).stat().st_size == size for name, size in sizes.items())
        except (InputError, OSError, KeyError):
            return False

    @property
    def path(self) -> Path:
        if not self.is_finished:
            with locked(self._folder):
                if not self.is_finished:
                    self._build()
        return self._folder

    @property
    def seconds(self) -> float:
        """How long building took, since the last interruption if there was one."""
        return self.read(PROVENANCE)["seconds"]

    @property
    def uses_sample(self) -> bool:
        return any(isinstance(each, Source) and each.is_sample for each in self.lineage())

    def copy_product(self, folder: Path) -> None:
        """What the stage made, without the records of its making."""
        records = shutil.ignore_patterns(PROVENANCE, _LOGS)
        shutil.copytree(self.path, folder, ignore=records, dirs_exist_ok=True)

    def export(self, out: Path, kind: str) -> None:
        """Copy all of it into a folder that a user named."""
        check_replaceable(out, kind)  # before hours of training, and again after them
        finished = self.path
        with output_folder(out, kind) as folder:
            shutil.copytree(finished, folder, dirs_exist_ok=True)

    def lineage(self) -> Iterator[Input]:
        """All that this stage depends on, inputs first, and then itself. Shared inputs repeat."""
        for each in self.inputs:
            yield from each.lineage() if isinstance(each, Stage) else (each,)
        yield self

    @property
    def _folder(self) -> Path:
        return cache_folder() / "stages" / f"{self.name}-{self.key[:16]}"

    def _build(self) -> None:
        for each in self.inputs:
            each.path  # noqa: B018 (built first, so that their time is not counted here)
        if self.code_digest.library != fingerprint((self.build, self.code), as_imported=True).library:
            raise InputError(
                f"The code behind {self.name} has been edited since this process loaded it. "
                "Restart the kernel or the command, or the old code's result would pass for the new one's."
            )
        note(f"Building {self.name}")
        started = time.monotonic()
        with building(self._folder) as folder:
            self.build(folder)
            files = (file.relative_to(folder) for file in visible_files(folder))
            record = {
                "stage": self.name,
                "code": self.code_digest,
                "settings": self.plain_settings,
                "inputs": [{"name": each.name, "key": each.key} for each in self.inputs],
                "sizes": {
                    file.as_posix(): (folder / file).stat().st_size
                    for file in files
                    if file.parts[0] not in (RESUMABLE, _LOGS)
                },
                "seconds": round(time.monotonic() - started, 1),
                **circumstances(),
            }
            write_versioned(folder / PROVENANCE, *_RECORD, record)


def circumstances() -> dict[str, Any]:
    """When, with which code and on what hardware something was computed."""
    libraries = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "libraries": {"python": platform.python_version(), **libraries},
        "hardware": {
            "machine": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
            "gpus": _output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines(),
        },
    }


def _commit() -> str:
    """Nothing for an installed package, which may lie inside a user's own repository."""
    checkout = Path(__file__).parents[2]
    is_checkout = (checkout / ".git").exists()
    return _output("git", "-C", str(checkout), "describe", "--always", "--dirty") if is_checkout else ""


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
