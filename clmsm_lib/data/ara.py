"""ARA: recipes as graphs of actions, and crowd workers' alignments between recipes for the same dish."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from clmsm_lib.data.files import numbered_lines, read_table
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.storage import write_text

NONE = 0
"""In place of a target action's id: the source action has no counterpart."""
UNLABELLED = -1
COLUMNS = ("file1", "token1", "file2", "token2")
MAX_ACTIONS = 1000
_ROWS_NAMED = 10


@dataclass(frozen=True)
class Action:
    """The words `start:end` of a recipe, and the ids of the actions that follow from them."""

    start: int
    end: int
    following: tuple[int, ...] = ()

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

    def phrase(self, action: Action) -> str:
        return self.text(action.start, action.end)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """(earlier, following), as positions in `actions`."""
        position = {action.id: index for index, action in enumerate(self.actions)}
        return [(position[a.id], position[following]) for a in self.actions for following in a.following]

    @property
    def clauses(self) -> list[tuple[int, int]]:
        """Each action's words, up to the next action. A sentence's first action also takes its opening."""
        clauses: list[tuple[int, int]] = []
        for start, end in self.sentences:
            starts = [action.start for action in self.actions if start <= action.start < end]
            if starts:
                clauses += pairwise([start, *starts[1:], end])
        return clauses

    @property
    def sentences(self) -> list[tuple[int, int]]:
        """Each sentence's start and end, in words."""
        ends = [end for end, word in enumerate(self.words[:-1], start=1) if word in (".", "!", "?")]
        return list(pairwise([0, *ends, len(self.words)]))


@dataclass(frozen=True)
class RecipePair:
    """A gold or a predicted alignment. `links` maps source actions' ids to a target's, or to `NONE`."""

    dish: str
    source: ActionGraph
    target: ActionGraph
    links: Mapping[int, int]

    @property
    def labels(self) -> list[int]:
        """For each source action: 0 for none, the target's position from 1, or `UNLABELLED`."""
        position = {NONE: 0, **{action.id: index for index, action in enumerate(self.target.actions, 1)}}
        return [position[self.links[a.id]] if a.id in self.links else UNLABELLED for a in self.source.actions]


def read_graph(path: Path) -> ActionGraph:
    """Read CoNLL-U. A parser made the tags, so an `I-A` with no `B-A` or an edge to no action is ignored."""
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
    """(source, target) → source action → target action. Rows that point at no action are refused, by line."""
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
        else:
            links = found.setdefault((source, target), {})
            if links.setdefault(int(token), int(counterpart)) != int(counterpart):
                problems.append(f"line {number}: action {token} of {source} already has another counterpart")
    if len(problems) > _ROWS_NAMED:
        problems[_ROWS_NAMED:] = [f"and {len(problems) - _ROWS_NAMED} more rows"]
    if problems:
        raise InputError(
            f"{path}, {'; '.join(problems)}. Correct or remove those rows. "
            "The benchmark is ARA 1.0; version 1.1 has such rows."
        )
    if not found:
        raise InputError(f"{path} has no rows. Check that it was saved whole.")
    return found


def write_predictions(path: Path, pairs: Iterable[RecipePair]) -> None:
    """Write links in the layout of `alignments.tsv`."""
    rows = ((p.source.name, a, p.target.name, b) for p in pairs for a, b in p.links.items())
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in (COLUMNS, *rows)))


def read_predictions(path: Path, gold: Sequence[RecipePair]) -> list[RecipePair]:
    """The gold pairs with the file's links. A file that leaves out a labelled action is refused."""
    graphs = {graph.name: graph for pair in gold for graph in (pair.source, pair.target)}
    found = read_alignments(path, graphs)
    pairs = [replace(pair, links=found.get((pair.source.name, pair.target.name), {})) for pair in gold]
    for expected, pair in zip(gold, pairs, strict=True):
        if missing := [action for action in expected.links if action not in pair.links]:
            raise InputError(
                f"{path} has no row for action {missing[0]} of {pair.source.name} against "
                f"{pair.target.name}. Give every action a counterpart, or 0."
            )
    return pairs


def read_ara(folder: Path) -> list[RecipePair]:
    """Every aligned pair, dish by dish."""
    pairs = []
    for dish, graphs in _dishes(folder).items():
        rows = read_alignments(folder / dish / "alignments.tsv", graphs)
        pairs += [RecipePair(dish, graphs[a], graphs[b], links) for (a, b), links in sorted(rows.items())]
    return pairs


def ara_procedures(folder: Path) -> list[Procedure]:
    """Every recipe as plain sentences, titled with its dish."""
    procedures = []
    for dish, graphs in _dishes(folder).items():
        for name, graph in graphs.items():
            steps = tuple(graph.text(*span) for span in graph.sentences)
            procedures.append(Procedure(steps, dish.replace("_", " "), id=name, topic=dish))
    return procedures


def _dishes(folder: Path) -> dict[str, dict[str, ActionGraph]]:
    dishes = {}
    for file in sorted(folder.glob("*/alignments.tsv")):
        recipes = sorted(file.parent.glob("recipes/[!.]*.conllu"))
        dishes[file.parent.name] = {path.stem: read_graph(path) for path in recipes}
    if not dishes:
        raise InputError(f"{folder} has no <dish>/alignments.tsv. Name ARA's data folder.")
    return dishes


# What an aligner is, and how one is tested on dishes that it never saw.

Aligner = Callable[[ActionGraph, ActionGraph], dict[int, int]]
"""Maps each source action's id to a target action's id, or to `NONE`."""
Trainer = Callable[[Sequence[RecipePair]], Aligner]


def dishes_of(pairs: Sequence[RecipePair]) -> list[str]:
    return sorted({pair.dish for pair in pairs})


def hold_out(pairs: Sequence[RecipePair], dish: str) -> tuple[list[RecipePair], list[RecipePair]]:
    """The other dishes' pairs, and this dish's."""
    return [pair for pair in pairs if pair.dish != dish], [pair for pair in pairs if pair.dish == dish]


def predict_fold(trainer: Trainer, pairs: Sequence[RecipePair], dish: str) -> list[RecipePair]:
    """Train a new aligner without `dish`, and return that dish's pairs as it aligns them."""
    training, test = hold_out(pairs, dish)
    align = trainer(training)
    return [RecipePair(dish, pair.source, pair.target, align(pair.source, pair.target)) for pair in test]


def links_of(source: ActionGraph, target: ActionGraph, choices: Sequence[int]) -> dict[int, int]:
    """Turn each source action's choice (0 for none, or the target's position from 1) into ids."""
    ids = [NONE, *(action.id for action in target.actions)]
    return {action.id: ids[choice] for action, choice in zip(source.actions, choices, strict=True)}
