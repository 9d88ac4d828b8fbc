"""ARA: recipes as graphs of actions, and crowd workers' alignments between recipes for the same dish."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from clmsm_lib.data.files import numbered_lines, read_table
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

NONE = 0
"""In place of a target action's id: the source action has no counterpart."""
COLUMNS = ("file1", "token1", "file2", "token2")
MAX_ACTIONS = 1000
_ROWS_NAMED = 10


@dataclass(frozen=True)
class Action:
    """The words `start:end` of a recipe, and the ids of the actions that follow from them."""

    start: int
    end: int
    children: tuple[int, ...] = ()

    @property
    def id(self) -> int:
        """The first word's number, counted from 1."""
        return self.start + 1


@dataclass(frozen=True)
class ActionGraph:
    """A recipe's words, and its actions in reading order."""

    name: str
    words: tuple[str, ...]
    actions: tuple[Action, ...]

    def text(self, start: int, end: int) -> str:
        return re.sub(r" (?=[.,;:!?)])|(?<=\() ", "", " ".join(self.words[start:end]))

    @property
    def sentences(self) -> list[tuple[int, int]]:
        """Each sentence's start and end, in words."""
        ends = [end for end, word in enumerate(self.words[:-1], start=1) if word in (".", "!", "?")]
        return list(pairwise([0, *ends, len(self.words)]))


@dataclass(frozen=True)
class RecipePair:
    """`gold` maps the ids of the labelled source actions to a target action's id, or to `NONE`."""

    dish: str
    source: ActionGraph
    target: ActionGraph
    gold: Mapping[int, int]


def read_graph(path: Path) -> ActionGraph:
    """Read CoNLL-U. The tags are a parser's, so an `I-A` with no `B-A`, or an edge to no action, is ignored."""
    words: list[str] = []
    spans: list[list[int]] = []
    heads: dict[int, list[int]] = {}
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) < 7 or cells[4] not in ("B-A", "I-A", "O") or not cells[6].isdecimal():
            raise InputError(
                f"{path}, line {number}: not a tagged word. Give columns parted by tabs, with the word in "
                "the 2nd, B-A, I-A or O in the 5th, and the next action's id or 0 in the 7th."
            )
        if cells[0] != str(len(words) + 1):
            raise InputError(
                f"{path}, line {number}: the id is {cells[0]!r}, not {len(words) + 1}. "
                "Number the words from 1 through the whole recipe."
            )
        if cells[4] == "B-A":
            spans.append([len(words), len(words) + 1])
            further = re.findall(r"\d+", cells[8]) if len(cells) > 8 else []
            heads[len(words) + 1] = [int(head) for head in (cells[6], *further)]
        elif cells[4] == "I-A" and spans and spans[-1][1] == len(words):
            spans[-1][1] += 1
        words.append(cells[1])
    if not 0 < len(spans) <= MAX_ACTIONS:
        raise InputError(f"{path} has {len(spans)} actions. Tag from 1 to {MAX_ACTIONS} words as B-A.")
    actions = (
        Action(start, end, tuple(head for head in dict.fromkeys(heads[start + 1]) if head in heads))
        for start, end in spans
    )
    return ActionGraph(path.stem, tuple(words), tuple(actions))


def read_alignments(path: Path, graphs: Mapping[str, ActionGraph]) -> dict[tuple[str, str], dict[int, int]]:
    """(source's name, target's name) → source action → target action. Rows that point at no action are named."""
    ids = {name: {str(action.id) for action in graph.actions} for name, graph in graphs.items()}
    found: dict[tuple[str, str], dict[int, int]] = {}
    problems = []
    for number, row in read_table(path, lambda names: set(COLUMNS) <= set(names), ", ".join(COLUMNS)):
        source, token, target, counterpart = (row.get(column, "").strip() for column in COLUMNS)
        if source not in ids or target not in ids:
            problems.append(f"line {number}: there is no recipe {target if source in ids else source!r}")
        elif token not in ids[source]:
            problems.append(f"line {number}: no action starts at word {token!r} of {source}")
        elif counterpart != str(NONE) and counterpart not in ids[target]:
            problems.append(f"line {number}: no action starts at word {counterpart!r} of {target}")
        elif found.setdefault((source, target), {}).setdefault(int(token), int(counterpart)) != int(
            counterpart
        ):
            problems.append(f"line {number}: action {token} of {source} already has another counterpart")
    if problems:
        more = f"; and {len(problems) - _ROWS_NAMED} more rows" * (len(problems) > _ROWS_NAMED)
        raise InputError(
            f"{path}, {'; '.join(problems[:_ROWS_NAMED])}{more}. Correct or remove those rows. "
            "The benchmark is ARA 1.0; version 1.1 has such rows."
        )
    if not found:
        raise InputError(f"{path} has no rows. Check that it was saved whole.")
    return found


def read_ara(folder: Path) -> list[RecipePair]:
    """Every aligned pair, dish by dish."""
    pairs = []
    for dish, graphs in _dishes(folder).items():
        rows = read_alignments(folder / dish / "alignments.tsv", graphs)
        pairs += [RecipePair(dish, graphs[a], graphs[b], gold) for (a, b), gold in sorted(rows.items())]
    return pairs


def ara_procedures(folder: Path) -> list[Procedure]:
    """Every recipe as plain sentences, titled with its dish."""
    return [
        Procedure(
            tuple(graph.text(*span) for span in graph.sentences), dish.replace("_", " "), (), name, dish
        )
        for dish, graphs in _dishes(folder).items()
        for name, graph in graphs.items()
    ]


def _dishes(folder: Path) -> dict[str, dict[str, ActionGraph]]:
    dishes = {
        file.parent.name: {
            path.stem: read_graph(path) for path in sorted(file.parent.glob("recipes/[!.]*.conllu"))
        }
        for file in sorted(folder.glob("*/alignments.tsv"))
    }
    if not dishes:
        raise InputError(f"{folder} has no <dish>/alignments.tsv. Name ARA's data folder.")
    return dishes
