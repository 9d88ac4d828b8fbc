"""Sentences whose things are marked in brackets, which fixes the one right answer for each word."""

import re
from pathlib import Path

import numpy as np

from clmsm_lib.app.world.labels import ENDS, FATES, KINDS, Labels
from clmsm_lib.procedure import Procedure
from clmsm_lib.tracking.text import key_of, keys_of

_MARK = re.compile(r"\[(?P<name>[^]>]+?)(?: (?P<kind>[mpvl]))?(?:>(?P<goes>[\w]+))?(?P<flag>[-+!&]?)\]")
_KINDS = dict(zip((None, *"mpvl"), KINDS[1:], strict=True))


def read_marked(path: Path) -> list[tuple[Procedure, list[Labels]]]:
    """The file's opening comment explains the marks."""
    _, *paragraphs = (own.splitlines() for own in path.read_text(encoding="utf-8").split("\n\n"))
    return [(Procedure(tuple(map(_plain, lines))), [*map(_labels, lines)]) for lines in paragraphs]


def _plain(marked: str) -> str:
    return _MARK.sub(r"\g<name>", marked)


def _labels(line: str) -> Labels:
    keys = keys_of(_plain(line))
    labels = Labels.unknown(len(keys))
    labels.kinds[:, 1:] = False
    marks = {
        mark: np.arange(*(len(keys_of(_plain(line[:edge]))) for edge in mark.span()))
        for mark in _MARK.finditer(line)
    }
    for mark, words in marks.items():
        goes, flag = mark["goes"] or "stays", mark["flag"]
        labels.kinds[words] = [kind == _KINDS[mark["kind"]] for kind in KINDS]
        labels.ends[words] = [end == {"+": "receives", "-": "gives"}.get(flag) for end in ENDS]
        labels.along[words] = [flag != "&", flag != "!"]
        targets = [
            at
            for other, own in marks.items()
            if other != mark and keys[own[-1]] == key_of(goes)
            for at in own
        ]
        labels.goes[words] = [*(fate == goes for fate in FATES), *(at in targets for at in range(len(keys)))]
    return labels
