"""CURD: recipes that people at CMU annotated with commands (Tasse and Smith, 2008), played step by step."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar
from xml.etree import ElementTree

from clmsm_lib.data.files import known_layout
from clmsm_lib.data.where import Scene, Vessel, WhereLabels, where_labels
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

T = TypeVar("T")
TRANSFORMING = ("combine", "cut", "mix", "cook", "do")
"""The commands that make their last food from the others."""
_SUFFIX = ".rcp_tagged.xml"
_QUANTITY = re.compile(
    r"(?:[\d/.\s]+|\(.*?\)|(?:cup|teaspoon|tablespoon|pound|ounce|can|package|clove|slice|quart|pint|envelope"
    r")s?\b|(?:pinch|dash|bunch|jar|container|bottle|large|medium|small)\b)*"
)


class Command(NamedTuple):
    """One annotation, such as `put(ing3, t0)`, with the ids of its foods and its tools."""

    text: str
    verb: str
    foods: list[str]
    tools: list[str]

    @property
    def description(self) -> str:
        return self.text[self.text.index('"') + 1 : self.text.rindex('"')]


class Line(NamedTuple):
    """A sentence, or a line of the ingredient list, with its commands."""

    text: str
    commands: list[Command]

    @property
    def is_ingredient(self) -> bool:
        return all(command.verb == "create_ing" for command in self.commands)


def read_curd(folder: Path) -> list[WhereLabels]:
    """The recipes that give a question. The entities are the listed ingredients whose names are unique."""
    return [recipe for recipe in read_each_recipe(folder, _where_labels) if recipe.questions]


def read_each_recipe(folder: Path, label: Callable[[Procedure, list[Line]], T]) -> list[T]:
    """What `label` makes of each file's procedure and annotated lines."""
    recipes = []
    for path in sorted(folder.glob(f"[!.]*{_SUFFIX}")):
        try:
            root = ElementTree.parse(path).getroot()
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not XML ({error}). Get it again.") from None
        with known_layout(path):
            by_text = groupby(root, lambda element: " ".join(element.findtext("originaltext", "").split()))
            lines = [Line(text, [_command(each[1].text or "") for each in own]) for text, own in by_text]
            steps = tuple(line.text for line in lines if not line.is_ingredient)
            ingredients = tuple(line.text for line in lines if line.is_ingredient)
            name = path.name.removesuffix(_SUFFIX)
            recipes.append(label(Procedure(steps, name.replace("-", " "), ingredients, name, name), lines))
    return recipes


def _command(text: str) -> Command:
    unquoted = re.sub('"[^"]*"', "", text)
    foods, tools = re.findall(r"\bing\d+", unquoted), re.findall(r"\bt\d+", unquoted)
    return Command(text, text.partition("(")[0], foods, tools)


def _where_labels(procedure: Procedure, lines: list[Line]) -> WhereLabels:
    kitchen, listed, scenes = Kitchen(), [], []
    for line in lines:
        if line.is_ingredient:
            for command in line.commands:
                listed.append(food_name(line.text if len(line.commands) == 1 else command.description))
                kitchen.holds[command.foods[0]] = [listed[-1]]
        else:
            scenes.append(kitchen.play(line.commands))
    times = Counter(name.lower() for name in listed)
    return where_labels(procedure, [name for name in listed if name and times[name.lower()] == 1], scenes)


def food_name(line: str) -> str:
    """The benchmark's name for an entity: `2 (15 ounce) cans black beans, drained` gives `black beans`."""
    line = _QUANTITY.sub("", line.replace("skinless, ", "skinless "), count=1)
    return " ".join(re.split(r"[,(]| - ", line)[0].split()).removesuffix(" to taste")


@dataclass
class Kitchen:
    """By the commands' ids: the listed ingredients that each food holds, and the vessel that it lies in."""

    tools: dict[str, Vessel] = field(default_factory=dict)
    holds: dict[str, list[str]] = field(default_factory=dict)
    lies_in: dict[str, Vessel] = field(default_factory=dict)

    def play(self, commands: Iterable[Command]) -> Scene:
        """Carry out one step's commands."""
        filled, appliances = [], dict[str, Vessel]()
        for command in commands:
            _, verb, foods, tools = command
            tool = self.tools.get(tools[0]) if tools else None
            if verb == "create_tool":
                self.tools[tools[0]] = Vessel(tools[0], command.description)
            elif verb == "put" and tool:
                self.lies_in.update(dict.fromkeys(foods, tool))
                filled.append(tool)
            elif verb == "remove":
                self.lies_in.pop(foods[0], None)
            elif verb == "separate":  # which part has which ingredient is not annotated
                self._make(foods[1:], foods[:1], followed=False)
            elif verb in TRANSFORMING and len(foods) > 1:
                self._make(foods[-1:], foods[:-1])
                if verb == "cook" and tool:
                    appliances.update(dict.fromkeys(self.holds[foods[-1]], tool))
        placed = [food for food in self.holds if food in self.lies_in]
        return Scene({name: self.lies_in[f] for f in placed for name in self.holds[f]}, filled, appliances)

    def _make(self, outputs: list[str], inputs: list[str], followed: bool = True) -> None:
        names = [name for food in inputs for name in self.holds.pop(food, [])]
        vessels = {self.lies_in[food] for food in inputs if food in self.lies_in}
        for output in outputs:
            self.holds[output] = names if followed else []
            if len(vessels) == 1:
                (self.lies_in[output],) = vessels
