"""The parts of a stage's key that stand for code: the library's source, and a caller's own functions."""

import dis
import inspect
import io
import pickle
import re
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import clmsm_lib
from clmsm_lib.errors import InputError
from clmsm_lib.progress import note
from clmsm_lib.storage import digest_of, digest_of_path, visible_files

_PACKAGE = Path(clmsm_lib.__file__).parent
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
_IMPORT = re.compile(r"^ *from clmsm_lib\.([\w.]+) import ", re.MULTILINE)
_BYSTANDERS = ("config", "errors", "guest", "progress", "storage")
"""Modules that nearly all others import, and whose code decides nothing that a stage holds."""


def source_digest(names: Iterable[str]) -> str:
    digests = {}
    for file in source_files(names):
        place = file.relative_to(_PACKAGE).as_posix()
        digests[place] = digest_of_path(file)
        if file.suffix == ".py" and clmsm_lib._IMPORTED_AT < file.stat().st_mtime <= time.time():
            raise InputError(
                f"clmsm_lib/{place} has been edited since this process loaded the library. "
                "Restart the kernel or the command, or the old code's result would pass for the new one's."
            )
    return digest_of(digests)


def source_files(names: Iterable[str]) -> set[Path]:
    """Of the library's folders or modules with these dotted names, and of all that they import from it.

    The imports of `pipeline/` are not followed, since one file there serves every stage of a task.
    """
    waiting, found = [file for name in names for file in _files_of(name)], set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            if file.suffix == ".py" and not file.is_relative_to(_PACKAGE / "pipeline"):
                waiting += _imported_by(file)
    return found


def _files_of(name: str) -> list[Path]:
    """A folder's files, or a module's own file with any data that is named after it."""
    path = _PACKAGE.joinpath(*name.split("."))
    if path.is_dir():
        return [file for file in visible_files(path) if "__pycache__" not in file.parts]
    if not path.with_suffix(".py").is_file():
        raise ValueError(f"The library has no folder or module {name!r}.")
    return list(path.parent.glob(f"{path.name}.*"))


def _imported_by(file: Path) -> Iterator[Path]:
    for name in _IMPORT.findall(file.read_text(encoding="utf-8")):
        if name not in _BYSTANDERS:
            yield from _files_of(name)


def object_digest(value: Any) -> str:
    """Of a function, a class or an instance: its code, its state, and all that its code names.

    What cannot be described gets a digest that nothing else has, and so is never taken from the cache.
    """
    described = io.BytesIO()
    try:
        _Describer(described).dump(value)
    except Exception as error:  # each kind of object refuses in its own way
        note(f"Your function holds something that cannot be keyed ({error}), so it is trained again.")
        return uuid.uuid4().hex
    return sha256(described.getvalue()).hexdigest()


class _Describer(pickle.Pickler):
    """Writes code out in full, where a pickle has only its name. What it writes is digested, never loaded."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.fast = True  # equal values are written alike, whether or not they are one object
        self._seen: list[Any] = []

    def persistent_id(self, value: Any) -> Any:
        """What to write in place of `value`, or None to write it as pickle does."""
        if isinstance(value, set | frozenset):
            return sorted(map(object_digest, value))
        if isinstance(value, Path) and value.is_file():
            return digest_of_path(value)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            content = sha256(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
            return str(value.dtype), value.requires_grad, tuple(value.shape), content.digest()
        if isinstance(value, CodeType):
            imported = [each.argval for each in dis.get_instructions(value) if each.opname == "IMPORT_NAME"]
            return value.co_code, value.co_names, value.co_consts, list(map(import_module, imported))
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if not (isinstance(value, ModuleType | type) or inspect.isfunction(value) or _is_wrapper(value)):
            return None
        for number, seen in enumerate(self._seen):
            if seen is value:
                return number
        self._seen.append(value)
        return _parts_of(value)


def _is_wrapper(value: Any) -> bool:
    """Such as what `functools.cache` makes of a function."""
    return callable(value) and "__wrapped__" in getattr(value, "__dict__", ())


def _parts_of(value: Any) -> list[Any]:
    """Of a module, a class or a function. The library's are known by the source that they can reach."""
    is_module = isinstance(value, ModuleType)
    home = value.__name__ if is_module else value.__module__ or "__main__"
    parts: list[Any] = [home, getattr(value, "__qualname__", "")]
    if inspect.isfunction(value):
        parts += [[cell.cell_contents for cell in value.__closure__ or ()], value.__defaults__]
    if _is_wrapper(value):
        parts.append(value.__wrapped__)
    if home.startswith("clmsm_lib."):
        return [*parts, source_digest([home.removeprefix("clmsm_lib.")])]
    if (installed := _as_installed(home)) is not None:
        return [*parts, installed]
    if inspect.isfunction(value):
        named = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
        return [*parts, value.__code__, value.__kwdefaults__, named]
    members = {name: each for name, each in vars(value).items() if callable(each) or not _is_special(name)}
    return [*parts, getattr(value, "__bases__", ()), members]


def _as_installed(name: str) -> list[Any] | None:
    """What stands for a module of Python or of an installed package: its version and its file."""
    if name == "__main__" or name not in sys.modules:
        return None
    module = sys.modules[name]
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    if Path(place).is_absolute() and not place.startswith(_INSTALLED) and name != "clmsm_lib":
        return None
    version = getattr(sys.modules[name.partition(".")[0]], "__version__", "")
    return [str(version), Path(place) if place.endswith(".py") else ""]


def _is_special(name: str) -> bool:
    return name.startswith(("__", "_abc_"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
