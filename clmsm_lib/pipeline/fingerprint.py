"""A digest of the code that a function can reach, so that the cache notices an edit.

The library's own code is read from its files, one top-level definition at a time, without comments and
docstrings, and without being imported. A user's function may live in a notebook, so it is read from memory.
"""

import ast
import inspect
import pickle
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import clmsm_lib
from clmsm_lib.storage import digest_of

_PACKAGE = Path(clmsm_lib.__file__).parent
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BYSTANDERS = {f"clmsm_lib.{name}" for name in ("errors", "progress", "pipeline.cache", "pipeline.run")}
"""Modules that are named in many stages, and decide nothing that a stage holds."""

Name = tuple[str, str]
"""A module, and one of its top-level names. The empty name stands for its statements that define nothing."""


@dataclass(frozen=True)
class _Module:
    texts: Mapping[str, list[str]]
    uses: Mapping[str, set[Name]]


class Fingerprint(NamedTuple):
    own: str
    """Of a user's code, and of the values that it holds."""
    library: str


def fingerprint(value: Any, as_imported: bool = False) -> Fingerprint:
    """With the library as it is on the disk now, or else as it was when this process imported it."""
    roots: set[Name] = set()
    own = _described(value, roots, {})
    reached: dict[Name, list[str]] = {}
    modules = cache(lambda name: _parsed(name, (_IMPORTED.get(name) if as_imported else _source(name)) or ""))
    while roots:
        module, name = found = roots.pop()
        if found not in reached and module not in _BYSTANDERS:
            reached[found] = modules(module).texts.get(name, [])
            roots |= {(module, ""), *modules(module).uses.get(name, ())}
    return Fingerprint(digest_of(own), digest_of(sorted(reached.items())))


def _source(module: str) -> str:
    path = _PACKAGE.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8") if file.is_file() else ""


def _is_edited(file: Path) -> bool:
    """Since the package was imported, so that it is not known which text this process is running."""
    return clmsm_lib._IMPORTED_AT < file.stat().st_mtime <= time.time()


_FILES = {
    ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in _PACKAGE.rglob("*.py")
}
_IMPORTED = {name: _source(name) for name, file in _FILES.items() if not _is_edited(file)}


@cache
def _parsed(module: str, source: str) -> _Module:
    tree, imported = ast.parse(source), defaultdict[str, set[Name]](set)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [each for each in body if not _is_docstring(each)]
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                imported[alias.asname or alias.name].add((node.module or "", alias.name))
        elif isinstance(node, ast.Import):
            for alias in node.names:
                imported[alias.asname or alias.name].add(("", alias.name))
    texts, uses = defaultdict[str, list[str]](list), defaultdict[str, set[Name]](set)
    for name, origins in imported.items():
        texts[name] += sorted(map(".".join, origins))
        uses[name] |= {origin for origin in origins if origin[0] in _FILES}
    for statement in tree.body:
        if not (isinstance(statement, ast.Import | ast.ImportFrom) or _is_for_types(statement)):
            for name in _defined(statement) or [""]:
                texts[name].append(ast.unparse(statement))
                uses[name].update(_used(statement, module, imported))
    return _Module(texts, uses)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_for_types(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    parts = ast.walk(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ()
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _used(statement: ast.stmt, module: str, imported: Mapping[str, set[Name]]) -> Iterator[Name]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield module, node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):  # a module's, perhaps
            origins = map(".".join, imported.get(node.value.id, ()))
            yield from ((origin, node.attr) for origin in origins if origin in _FILES)


def _described(value: Any, roots: set[Name], seen: dict[int, Any]) -> Any:
    """`value` in terms that JSON can hold. What belongs to the library is added to `roots` instead."""
    inner = partial(_described, roots=roots, seen=seen)
    if isinstance(value, str | int | float | bytes | Path | None):
        return repr(value)
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return list(map(inner, sorted(value, key=repr)))
    if isinstance(value, dict):
        return inner(list(value.items()))
    if id(value) in seen:
        return "seen"
    seen[id(value)] = value
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if isinstance(value, CodeType):
        return inner([value.co_code, value.co_names, value.co_consts])
    if isinstance(value, ModuleType):
        return value.__name__
    if not hasattr(value, "__qualname__"):
        return inner([type(value), _state(value)])
    if (module := getattr(value, "__module__", None) or "") in _FILES:
        roots.add((module, value.__qualname__.partition(".")[0]))
    elif not _is_installed(value):
        return inner(_parts(value))
    return f"{module}.{value.__qualname__}"


def _state(value: Any) -> Any:
    if hasattr(value, "tolist"):  # an array or a tensor
        return value.tolist()
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if hasattr(value, "__dict__") and not _is_installed(type(value)):
        return vars(value)
    try:
        return pickle.dumps(value)  # only to be digested
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(value)


def _is_installed(value: Any) -> bool:
    module = inspect.getmodule(value)
    is_notebook = module is None or module.__name__ == "__main__"
    return not is_notebook and (getattr(module, "__file__", None) or _INSTALLED[0]).startswith(_INSTALLED)


def _parts(value: Any) -> list[Any]:
    """Of a user's class or function: its code, and all that the code names."""
    if isinstance(value, type):
        own = (getattr(each, "fget", getattr(each, "__func__", each)) for each in vars(value).values())
        return [value.__bases__, *(each for each in own if each is not value.__doc__ and not _is_slot(each))]
    if not inspect.isfunction(value):
        return [getattr(value, "__wrapped__", None)]
    code, names = value.__code__, list(_names(value.__code__))
    named = [value.__globals__[name] for name in names if name in value.__globals__]
    named += [cell.cell_contents for cell in value.__closure__ or ()]
    modules = [each for each in named if isinstance(each, ModuleType)]
    members = [vars(module)[name] for module in modules for name in names if name in vars(module)]
    constants = [None if each is value.__doc__ else each for each in code.co_consts]
    return [code.co_code, names, constants, value.__defaults__, value.__kwdefaults__, named, members]


def _is_slot(value: Any) -> bool:
    return inspect.isgetsetdescriptor(value) or inspect.ismemberdescriptor(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
