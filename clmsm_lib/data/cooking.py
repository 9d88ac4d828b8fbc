"""Recipes with labelled locations: NPN-Cooking, and R2VQ, which stands in for it."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from clmsm_lib.data.files import known_layout, read_json, read_json_lines
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, Procedure, Track

# NPN-Cooking: the original files, TSLM's list of them, and the KOALA split.
#
# The layouts are taken from code that reads them. No real record has been through these readers.


@dataclass(frozen=True)
class Npn:
    """Sparse grids for `train`, `dev` and `test`, and how many records could not be read, by reason."""

    splits: dict[str, list[Grid]]
    skipped: dict[str, int]


def read_npn(folder: Path) -> Npn:
    """Read every JSON file under `folder`: each holds one recipe or a list of them."""
    splits: dict[str, list[Grid]] = {"train": [], "dev": [], "test": []}
    skipped: Counter[str] = Counter()
    for record in _records(folder, skipped):
        try:
            splits[record["split"]].append(_sparse_grid(record))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            skipped[f"missing {error}" if isinstance(error, KeyError) else "malformed"] += 1
    if skipped.total() >= sum(map(len, splits.values())):
        raise InputError(
            f"Most records in {folder} are not NPN-Cooking's ({dict(skipped)}). Check the folder."
        )
    return Npn(splits, dict(skipped))


def _records(folder: Path, skipped: Counter[str]) -> Iterator[Any]:
    for path in sorted(folder.rglob("[!.]*.json")):
        try:
            content = read_json(path)
        except InputError:
            skipped["not JSON"] += 1
        else:
            yield from content if isinstance(content, list) else [content]


def _sparse_grid(record: dict[str, Any]) -> Grid:
    keys = sorted(record["text"], key=int)
    steps = tuple(" ".join(record["text"][key]) for key in keys)
    names = [name.replace("_", " ") for name in record["ingredient_list"]]
    says_fridge = any("fridge" in step.lower() for step in steps)
    states: dict[str, list[str]] = {}
    for step, key in enumerate(keys, start=1):
        if locations := record["events"].get(key, {}).get("location"):
            # TSLM reads a fridge that the text never names in this way.
            place = "refrigerate" if locations[0] == "fridge" and not says_fridge else locations[0]
            for index in record["ingredients"].get(key, []):
                states.setdefault(names[index], [UNLABELLED] * (len(steps) + 1))[step] = place
    procedure = Procedure(steps, ingredients=tuple(names), id=str(record["id"]))
    return Grid(procedure, tuple(Track(name, tuple(own)) for name, own in states.items()))


def read_koala(folder: Path, split: str) -> list[Grid]:
    """Dense grids. An ingredient is absent after a step whose state is `O`."""
    path = folder / f"{split}.json"
    steps: dict[str, tuple[str, ...]] = {}
    tracks: dict[str, list[Track]] = {}
    with known_layout(path):
        for record in read_json(path):
            name = str(record["id"])
            sentences = steps.setdefault(name, tuple(each["sentence"] for each in record["sentence_list"]))
            first, *places = record["gold_loc_seq"]
            after = zip(places, record["gold_state_seq"], sentences, strict=True)
            states = (first, *(ABSENT if tag == "O" else place or UNKNOWN for place, tag, _ in after))
            tracks.setdefault(name, []).append(Track(record["entity"].replace("_", " "), states))
        return [Grid(Procedure(steps[name], id=name), tuple(own)) for name, own in tracks.items()]


# The R2VQ pilot's recipes, as sparse grids: where each ingredient of an event with a habitat is.


def read_r2vq(folder: Path) -> list[Grid]:
    """A step is a sentence. Where two events of one sentence place an ingredient, the later one stands."""
    return [grid for grid, _ in read_r2vq_questions(folder)]


def read_r2vq_questions(folder: Path) -> list[tuple[Grid, list[tuple[str, int, str]]]]:
    """Each grid, with an (ingredient, step, location) for each ingredient of an event with a habitat."""
    path, recipes = folder / "r2vq.jsonl", []
    for number, record in enumerate(read_json_lines(path), start=1):
        with known_layout(f"{path}, record {number}"):
            recipes.append(_recipe(record, f"r2vq-{number}"))
    return recipes


def _recipe(record: dict[str, Any], name: str) -> tuple[Grid, list[tuple[str, int, str]]]:
    origin, content = record["steps_offset"][0], record["content"]
    bounds = [*(offset - origin for offset in record["sents_offset"]), len(content)]
    sentences = {
        start: text
        for start, end in pairwise(bounds)
        if (text := re.sub(r"^\d+\.(\s+|$)", "", " ".join(content[start:end].split())))
    }
    questions = []
    for event in sorted(record["events"], key=lambda event: event["offset"][0][0]):
        props = [*event["props"], *event["verb"]["implicit_props"]]
        if habitats := [prop["name"] for prop in props if prop.get("usage") == "habitat"]:
            step = max(1, bisect_right(list(sentences), event["offset"][0][0] - origin))
            questions += [(ingredient["name"], step, habitats[0]) for ingredient in event["ingredients"]]
    states = {entity: [UNLABELLED] * (len(sentences) + 1) for entity, _, _ in questions}
    for entity, step, location in questions:
        states[entity][step] = location
    ingredients = tuple(line.lstrip("* ") for line in record["ingredients_list"])
    procedure = Procedure(tuple(sentences.values()), record["title"], ingredients, id=name, topic=name)
    return Grid(procedure, tuple(Track(entity, tuple(own)) for entity, own in states.items())), questions


def arrivals(grid: Grid) -> Grid:
    """Keep only the labels that NPN-Cooking would have: where something arrives."""
    tracks = []
    for track in grid.tracks:
        states = [UNLABELLED] * len(track.states)
        for event in track.events:
            if event.after not in (ABSENT, UNKNOWN):
                states[event.step] = event.after
        tracks.append(Track(track.name, tuple(states)))
    return Grid(grid.procedure, tuple(tracks))
