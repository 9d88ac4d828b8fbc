"""CURD: recipes that people at CMU annotated with commands (Tasse and Smith, 2008), played step by step."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from xml.etree import ElementTree

from clmsm_lib.data.files import known_layout
from clmsm_lib.data.where import Questioned, Scene, Vessel, questioned
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

_SUFFIX = ".rcp_tagged.xml"
_QUANTITY = re.compile(
    r"(?:[\d/.\s]+|\(.*?\)|(?:cup|teaspoon|tablespoon|pound|ounce|can|package|clove|slice|quart|pint|envelope"
    r")s?\b|(?:pinch|dash|bunch|jar|container|bottle|large|medium|small)\b)*"
)


def read_curd(folder: Path) -> list[Questioned]:
    """The recipes that give a question. The entities are the listed ingredients whose names are unique."""
    recipes = []
    for path in sorted(folder.glob(f"[!.]*{_SUFFIX}")):
        with known_layout(path):
            recipes.append(_recipe(path))
    return [recipe for recipe in recipes if recipe.questions]


def _recipe(path: Path) -> Questioned:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not XML ({error}). Get it again.") from None
    lines = [(" ".join(line.findtext("originaltext", "").split()), line[1].text or "") for line in root]
    kitchen, ingredients, steps, scenes = _Kitchen(), [], [], []
    for text, group in groupby(lines, itemgetter(0)):
        commands = [command for _, command in group]
        if all(command.startswith("create_ing") for command in commands):
            ingredients.append(text)
            for command in commands:
                name = _name(text if len(commands) == 1 else _description(command))
                kitchen.holds[_ids(command, "ing")[0]] = [name]
                kitchen.listed.append(name)
        else:
            steps.append(text)
            scenes.append(kitchen.play(commands))
    times = Counter(name.lower() for name in kitchen.listed)
    name = path.name.removesuffix(_SUFFIX)
    procedure = Procedure(tuple(steps), name.replace("-", " "), tuple(ingredients), name, name)
    return questioned(procedure, [own for own in kitchen.listed if own and times[own.lower()] == 1], scenes)


def _name(line: str) -> str:
    """`2 (15 ounce) cans black beans, drained` gives `black beans`."""
    line = _QUANTITY.sub("", line.replace("skinless, ", "skinless "), count=1)
    return " ".join(re.split(r"[,(]| - ", line)[0].split()).removesuffix(" to taste")


def _description(command: str) -> str:
    return command[command.index('"') + 1 : command.rindex('"')]


def _ids(command: str, prefix: str) -> list[str]:
    return re.findall(rf"\b{prefix}\d+", re.sub('"[^"]*"', "", command))


@dataclass
class _Kitchen:
    """By the commands' ids: the listed ingredients that each food holds, and the vessel that it lies in."""

    listed: list[str] = field(default_factory=list)
    tools: dict[str, Vessel] = field(default_factory=dict)
    holds: dict[str, list[str]] = field(default_factory=dict)
    lies_in: dict[str, Vessel] = field(default_factory=dict)

    def play(self, commands: Iterable[str]) -> Scene:
        """One step's commands."""
        filled, appliances = [], dict[str, Vessel]()
        for command in commands:
            verb, foods, tools = command.partition("(")[0], _ids(command, "ing"), _ids(command, "t")
            tool = self.tools.get(tools[0]) if tools else None
            if verb == "create_tool":
                self.tools[tools[0]] = Vessel(tools[0], _description(command))
            elif verb == "put" and tool:
                self.lies_in.update(dict.fromkeys(foods, tool))
                filled.append(tool)
            elif verb == "remove":
                self.lies_in.pop(foods[0], None)
            elif verb == "separate":  # which part has which ingredient is not annotated
                self._make(foods[1:], foods[:1], followed=False)
            elif verb in ("combine", "cut", "mix", "cook", "do") and len(foods) > 1:
                self._make(foods[-1:], foods[:-1])
                if verb == "cook" and tool:
                    appliances.update(dict.fromkeys(self.holds[foods[-1]], tool))
        placed = ((names, self.lies_in[food]) for food, names in self.holds.items() if food in self.lies_in)
        return Scene({name: vessel for names, vessel in placed for name in names}, filled, appliances)

    def _make(self, outputs: list[str], inputs: list[str], followed: bool = True) -> None:
        names = [name for food in inputs for name in self.holds.pop(food, [])]
        vessels = {self.lies_in[food] for food in inputs if food in self.lies_in}
        for output in outputs:
            self.holds[output] = names if followed else []
            if len(vessels) == 1:
                (self.lies_in[output],) = vessels
