"""The library's files that a stage's `build` names, so that tests can hold its key to them."""

import dis
import inspect
import sys
from importlib import import_module
from pathlib import Path
from types import CodeType

from clmsm_lib.pipeline import keys

# The sample's code is in the digest of the source that it stands in for.
EXEMPT = tuple(f"clmsm_lib.{name}" for name in ("pipeline", "data.sample", *keys._BYSTANDERS))


def unkeyed_files(stage):
    """The methods' files that `build` names, itself or through its own module, and that the key lacks."""
    if not stage.build.__module__.startswith("clmsm_lib."):
        return set()
    modules = {getattr(inspect.getmodule(each), "__name__", "") for each in _named_by(stage.build, set())}
    ours = (name for name in modules if name.startswith("clmsm_lib.") and not name.startswith(EXEMPT))
    return {Path(sys.modules[name].__file__) for name in ours} - keys.source_files(stage.keyed_code)


def _named_by(function, seen):
    seen.add(function)
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    for value in (*filter(inspect.isfunction, closure), *_loaded(function.__code__, function.__globals__)):
        value = inspect.unwrap(value) if inspect.isroutine(value) else value
        if not inspect.isfunction(value) or value.__module__ != function.__module__:
            if not any(value is each for each in closure):  # a caller's function has a digest of its own
                yield value
        elif value not in seen:
            yield from _named_by(value, seen)


def _loaded(code, names):
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield names.get(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            module = instruction.argval
        elif instruction.opname == "IMPORT_FROM" and module.startswith("clmsm_lib"):
            __import__(module, fromlist=[instruction.argval])
            yield getattr(import_module(module), instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            yield from _loaded(instruction.argval, names)
