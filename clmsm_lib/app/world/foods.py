"""Which foods a general word covers, as `the pasta` covers spaghetti."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

from clmsm_lib.app.world.sentences import content_of, words

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_MEMBERS = {key: words(members) for names, members in _LISTS["sorts"].items() for key in words(names)}
WET, _PRODUCTS = words(_LISTS["wet"]), words(_LISTS["products"])


def covered_by(general: str, names: Iterable[str]) -> list[str]:
    """`general` is a word's key. Chicken stock is no meat."""
    if not (members := _MEMBERS.get(general)):
        return []
    return [name for name in names if members & (own := set(content_of(name))) and not _PRODUCTS & own]
