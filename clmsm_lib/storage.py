"""Writing things so that a crash leaves nothing that looks finished, and a later release can read them."""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from clmsm_lib.errors import InputError

MANIFEST = "clmsm.json"
"""Says what a folder holds, and in which format version."""
RESUMABLE = "resumable"
"""The one subfolder of an unfinished folder that the next attempt finds as it was left."""
_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))


def cache_folder() -> Path:
    if chosen := os.environ.get("CLMSM_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clmsm"


def digest_of(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, in a fixed order, but for hidden ones and those in hidden folders."""
    found = (file for file in folder.rglob("*") if file.is_file())
    return sorted(
        file for file in found if not any(p.startswith(".") for p in file.relative_to(folder).parts)
    )


def digest_of_path(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's visible files."""
    if path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in visible_files(path))
        return digest_of([(name, digest_of_path(path / name)) for name in names])
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` in one step, and only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as unfinished:
        unfinished.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_versioned(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    write_json(path, {"format": kind, "format_version": version, **content})


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read what `write_versioned` wrote, in format `version` or an earlier one."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        found, found_version = content["format"], int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is missing or unreadable. Name a {kind} that clmsm made.") from None
    if found != kind:
        raise InputError(f"{path} describes a {found}. Name a {kind} instead.")
    if found_version > version:
        raise InputError(f"{path} has format version {found_version}, newer than {version}. Upgrade clmsm.")
    return content


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process is working on `folder`."""
    locks = cache_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / digest_of(str(folder.resolve()))[:32]):
        yield


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `folder` only if the block ends well. Hold `locked(folder)`."""
    unfinished, replaced = (folder.with_name(f".{folder.name}.{age}") for age in ("unfinished", "replaced"))
    shutil.rmtree(replaced, ignore_errors=True)
    _keep_only_resumable(unfinished)
    unfinished.mkdir(parents=True, exist_ok=True)
    try:
        yield unfinished
    except BaseException as error:
        _keep_only_resumable(unfinished)
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            # safetensors and tokenizers report this in errors of their own
            raise OSError(f"Cannot write {folder}: {cause}. Free some space, and run again.") from None
        raise
    if folder.exists():
        folder.rename(replaced)  # deleting takes many steps, and half a folder must not bear its name
    unfinished.rename(folder)
    for needless in (replaced, folder / RESUMABLE):
        shutil.rmtree(needless, ignore_errors=True)


def _keep_only_resumable(unfinished: Path) -> None:
    for leftover in list(unfinished.glob("*")):
        if not leftover.is_dir():
            leftover.unlink()
        elif leftover.name != RESUMABLE:
            shutil.rmtree(leftover)
    with suppress(OSError):
        unfinished.rmdir()


def check_replaceable(folder: Path, kind: str) -> None:
    """A command replaces only an empty folder, or the same kind of thing that it made before."""
    if folder.exists() and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        try:
            read_versioned(folder / MANIFEST, kind, sys.maxsize)
        except InputError:
            raise InputError(
                f"{folder} exists and is not a {kind} that clmsm made. Choose another --out."
            ) from None


@contextmanager
def output_folder(folder: Path, kind: str) -> Iterator[Path]:
    """`building`, for a folder that a user named."""
    folder = folder.resolve()
    with locked(folder):
        check_replaceable(folder, kind)
        with building(folder) as unfinished:
            yield unfinished
