"""The built-in sample: model-written and model-labelled for this project. It is never a benchmark."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any

from clmsm_lib.data.ara import Action, ActionGraph, RecipePair
from clmsm_lib.data.where import Scene, Vessel, WhereLabels, where_labels
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNKNOWN, Grid, Procedure, Track


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


# Processes from science, cooking, the laboratory and repair, with model-labelled grids.


def sample_processes(split: str) -> list[Grid]:
    """The grids of `train`, `dev` or `test`. No topic is in two splits."""
    grids = [
        Grid(
            Procedure(tuple(record["steps"]), record["title"], id=record["id"], topic=record["topic"]),
            tuple(Track(name, tuple(states)) for name, states in record["states"].items()),
        )
        for record in _read("processes")["processes"]
        if record["split"] == split
    ]
    if not grids:
        raise InputError(f"The sample has no split {split!r}. Choose train, dev or test.")
    return grids


# Generated recipes, whose ingredients' locations and whose actions' counterparts are known.

_VERSIONS_IN_A_ROW = 4
_AMOUNTS = ("1 cup", "2 cups", "100 g", "250 g", "2 tablespoons", "1 teaspoon", "a handful of", "some")


@dataclass(frozen=True)
class _Clause:
    """One action, worded. `action` is its number in the method, the same in every version of a dish."""

    action: int
    text: str
    ingredients: tuple[str, ...]
    place: str


@dataclass(frozen=True)
class _Recipe:
    procedure: Procedure
    steps: list[list[_Clause]]
    ingredients: list[str]

    @property
    def clauses(self) -> list[_Clause]:
        return [clause for step in self.steps for clause in step]


def sample_recipes(count: int, seed: int = 0) -> list[Procedure]:
    """Four or more versions of each dish. A shorter list is the start of a longer one."""
    return [recipe.procedure for recipe in _recipes(count, seed)]


def sample_cooking_grids(count: int, seed: int = 0) -> list[Grid]:
    """The same recipes, with each ingredient's location after every step."""
    return [
        Grid(recipe.procedure, tuple(_track(recipe, name) for name in recipe.ingredients))
        for recipe in _recipes(count, seed)
    ]


def sample_questions(count: int) -> list[WhereLabels]:
    """The same recipes, with where-questions."""
    found = []
    for grid in sample_cooking_grids(count):
        scenes = [Scene({}, ())]
        for step in range(1, len(grid.procedure.steps) + 1):
            places = {track.name: track.states[step] for track in grid.tracks}
            vessels = {name: Vessel(place, place) for name, place in places.items() if place != UNKNOWN}
            filled = [own for name, own in vessels.items() if own != scenes[-1].vessels.get(name)]
            scenes.append(Scene(vessels, filled))
        found.append(where_labels(grid.procedure, grid.entities, scenes[1:]))
    return found


def sample_pairs(dishes: int = 10, versions: int = 4, seed: int = 0) -> list[RecipePair]:
    """Each version of a dish, aligned to the next one."""
    pairs = []
    for method, main in _dishes()[:dishes]:
        names = [f"{main}_{method}_{version}" for version in range(versions)]
        recipes = [_recipe(method, main, name, seed) for name in names]
        for source, target in pairwise(recipes):
            ours, theirs = _graph(source), _graph(target)
            ids = {c.action: action.id for c, action in zip(target.clauses, theirs.actions, strict=True)}
            gold = {a.id: ids.get(c.action, 0) for c, a in zip(source.clauses, ours.actions, strict=True)}
            pairs.append(RecipePair(f"{main}_{method}", ours, theirs, gold))
    return pairs


@cache
def _dishes() -> list[tuple[str, str]]:
    """(method, main ingredient), one of each method in turn."""
    methods = _read("recipes")["methods"]
    columns = [[(name, main) for main in method["main"]] for name, method in methods.items()]
    return [dish for row in zip(*columns, strict=True) for dish in row]


def _recipes(count: int, seed: int) -> list[_Recipe]:
    dishes = _dishes()
    return [
        _recipe(*dishes[number // _VERSIONS_IN_A_ROW % len(dishes)], f"sample-{seed}-{number}", seed)
        for number in range(count)
    ]


def _recipe(method_name: str, main: str, name: str, seed: int) -> _Recipe:
    random, method = Random(f"{seed} {name}"), _read("recipes")["methods"][method_name]
    places = {slot: random.choice(words) for slot, words in _read("recipes")["places"].items()}
    foods = {"main": main, **{slot: random.choice(words) for slot, words in method["others"].items()}}
    mixture = random.choice(method["mixture"])
    used: dict[str, None] = {}
    clauses = []
    for number, action in enumerate(method["actions"]):
        if action.startswith("?") and random.random() < 0.4:
            continue
        wording = random.choice(action.removeprefix("?").split("|")).strip()
        slots = re.findall(r"{(\w+)}", wording)
        named = dict.fromkeys(foods[slot] for slot in slots if slot in foods)
        used.update(named)
        text = wording.format(**places, **foods, mixture=mixture, n=random.randrange(5, 45, 5))
        place = next((places[slot] for slot in reversed(slots) if slot in places), "")
        clauses.append(_Clause(number, text, tuple(used if "mixture" in slots else named), place))
    steps = _group(clauses, random)
    texts = tuple(_sentence(step, random.choice((" and ", ", then "))) for step in steps)
    listed = tuple(f"{random.choice(_AMOUNTS)} {food}" for food in used)
    title = f"{main} {method_name}"
    return _Recipe(Procedure(texts, title.capitalize(), listed, name, title), steps, list(used))


def _group(clauses: list[_Clause], random: Random) -> list[list[_Clause]]:
    """Put some neighbouring clauses in one step, leaving at least four steps."""
    steps: list[list[_Clause]] = []
    spare = len(clauses) - 4
    for clause in clauses:
        if steps and len(steps[-1]) == 1 and spare > 0 and random.random() < 0.25:
            steps[-1].append(clause)
            spare -= 1
        else:
            steps.append([clause])
    return steps


def _sentence(step: list[_Clause], joiner: str) -> str:
    return joiner.join(clause.text for clause in step).capitalize() + "."


def _track(recipe: _Recipe, name: str) -> Track:
    states = [UNKNOWN]
    for step in recipe.steps:
        places = [clause.place for clause in step if clause.place and name in clause.ingredients]
        states.append(places[-1] if places else states[-1])
    return Track(name, tuple(states))


def _graph(recipe: _Recipe) -> ActionGraph:
    """An action leads to the next one that shares an ingredient or a place with it."""
    words: list[str] = []
    starts = []
    for step in recipe.steps:
        for clause in step:
            text = clause.text
            if clause is not step[0]:
                words.append("and")
                text = text.lower()
            starts.append(len(words))
            words += text.split()
        words.append(".")
    things = [{*clause.ingredients, clause.place} - {""} for clause in recipe.clauses]
    actions = []
    for index, start in enumerate(starts):
        later = [starts[at] + 1 for at in range(index + 1, len(starts)) if things[index] & things[at]]
        actions.append(Action(start, start + 1, tuple(later[:1])))
    return ActionGraph(recipe.procedure.id, tuple(words), tuple(actions))
