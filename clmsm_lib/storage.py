"""Writing things so that a crash leaves nothing that looks finished, and a later release can read them."""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from clmsm_lib.errors import InputError

MANIFEST = "clmsm.json"
"""Says what a folder holds, and in which format version."""
RESUMABLE = "resumable"
"""The one subfolder of an unfinished folder that the next attempt finds as it was left."""
WORLD = "world"  # the folder of a tracker's world model, if it has one
PRECISIONS = f"{RESUMABLE}/precisions.txt"
"""The file of an unfinished folder in which each attempt notes the precision that it computes in."""
SNAPSHOTS = "snapshots"
"""The subfolder of a pre-trained encoder that holds its earlier states."""
OBJECTIVE_WEIGHTS = "objective.safetensors"
"""The file of a pre-trained encoder that holds what a caller's objective learnt."""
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
        raise InputError(
            f"{path} is missing, damaged or unreadable. Name a {kind} that clmsm made."
        ) from None
    if content.get("is_half_replaced"):
        raise InputError(f"{path.parent} is damaged: replacing it was interrupted. Run that command again.")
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


def _replace_whole(unfinished: Path, folder: Path) -> None:
    replaced = folder.with_name(f".{folder.name}.replaced")
    shutil.rmtree(replaced, ignore_errors=True)
    if folder.exists():
        folder.rename(replaced)  # deleting takes many steps, and half a folder must not bear its name
    unfinished.rename(folder)
    for needless in (replaced, folder / RESUMABLE):
        shutil.rmtree(needless, ignore_errors=True)


@contextmanager
def building(folder: Path, finish: Callable[[Path, Path], None] = _replace_whole) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `folder` only if the block ends well. Hold `locked(folder)`."""
    unfinished = folder.with_name(f".{folder.name}.unfinished")
    _keep_only_resumable(unfinished)
    unfinished.mkdir(parents=True, exist_ok=True)
    try:
        yield unfinished
        finish(unfinished, folder)
    except BaseException as error:
        _keep_only_resumable(unfinished)
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            # safetensors and tokenizers report this in errors of their own
            raise OSError(f"Cannot write {folder}: {cause}. Free some space, and run again.") from None
        raise


def _keep_only_resumable(unfinished: Path) -> None:
    for leftover in list(unfinished.glob("*")):
        if not leftover.is_dir():
            leftover.unlink()
        elif leftover.name != RESUMABLE:
            shutil.rmtree(leftover)
    with suppress(OSError):
        unfinished.rmdir()


def check_not_input(out: Path, inputs: Iterable[Path | str]) -> None:
    """Refuse an output that is an input or holds one, under any name. An input of `-` is standard input."""
    if not (out.is_file() or out.is_dir()):
        return
    for each in inputs:
        found = []
        with suppress(OSError, ValueError):  # a model's name is no path, and standard input may be no file
            if str(each) == "-":
                found = [os.fstat(sys.stdin.fileno())]
            else:
                path = Path(each).expanduser().resolve()
                found = [place.stat() for place in (path, *path.parents)]
        if any(matches := [os.path.samestat(out.stat(), one) for one in found]):
            problem = "is also the input" if matches[0] else f"holds the input {each}"
            raise InputError(f"{out} {problem}. Choose another --out.")


def check_replaceable(folder: Path, kind: str, inputs: Iterable[Path | str] = ()) -> None:
    """A command writes only to an empty folder, or to the same kind of thing that it made before."""
    check_not_input(folder, inputs)
    nearest = next(parent for parent in (*folder.resolve().parents, folder) if parent.exists())
    try:
        TemporaryDirectory(prefix=".", dir=nearest).cleanup()  # the result is made beside its place
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another --out.") from None
    is_empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_empty and manifest_of(folder).get("format") != kind:
        raise InputError(f"{folder} exists and is not a {kind} that clmsm made. Choose another --out.")


@contextmanager
def output_folder(folder: Path, kind: str, inputs: Iterable[Path | str] = ()) -> Iterator[Path]:
    """`building`, for a folder that a user named. Only the files that clmsm wrote there are replaced."""
    with locked(folder):
        check_replaceable(folder, kind, inputs)
        with building(folder.resolve(), _replace_own_files) as unfinished:
            yield unfinished


def lacks_weights(folder: Path) -> bool:
    """Whether a file of weights that a command wrote there has gone."""
    names = map(str, manifest_of(folder).get("files", ()))
    return any(name.endswith(".safetensors") and not (folder / name).is_file() for name in names)


def manifest_of(folder: Path) -> dict[str, Any]:
    """What a folder says of itself, or nothing."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads((folder / MANIFEST).read_text(encoding="utf-8")))
    return {}


def _names_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def _replace_own_files(unfinished: Path, folder: Path) -> None:
    """A manifest lists what was written. For an older one, the names of the new files stand in."""
    shutil.rmtree(unfinished / RESUMABLE, ignore_errors=True)
    new, present, old = _names_in(unfinished), _names_in(folder), manifest_of(folder)
    ours = present.intersection(old.get("files", new))
    write_json(unfinished / MANIFEST, {**manifest_of(unfinished), "files": sorted(new)})
    if ours == present:
        _replace_whole(unfinished, folder)
        return
    for name in sorted((present - ours) & new):
        if not ((folder / name).is_dir() and (unfinished / name).is_dir()):
            raise InputError(f"{folder / name} would be replaced, but clmsm did not write it. Move it away.")
    write_json(folder / MANIFEST, {**old, "files": sorted(ours | new), "is_half_replaced": True})
    for name in sorted(ours - {MANIFEST}, reverse=True):
        with suppress(OSError):  # a subfolder stays for the user's files in it
            (folder / name).rmdir() if (folder / name).is_dir() else (folder / name).unlink()
    for name in (*sorted(new - {MANIFEST}), MANIFEST):
        if (unfinished / name).is_dir():
            (folder / name).mkdir(exist_ok=True)
        else:
            (unfinished / name).replace(folder / name)
    shutil.rmtree(unfinished)
