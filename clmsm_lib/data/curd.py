"""CURD: recipes that people at CMU annotated with commands (Tasse and Smith, 2008), played step by step."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

from clmsm_lib.data.files import known_layout
from clmsm_lib.data.roles import Annotated, Fate, Kind, Role, holder_kind
from clmsm_lib.data.where import Scene, Vessel, WhereLabels, where_labels
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

T = TypeVar("T")
Lines = list[tuple[str, list[str]]]
"""Each sentence, or line of the ingredient list, with its commands."""

_SUFFIX = ".rcp_tagged.xml"
_QUANTITY = re.compile(
    r"(?:[\d/.\s]+|\(.*?\)|(?:cup|teaspoon|tablespoon|pound|ounce|can|package|clove|slice|quart|pint|envelope"
    r")s?\b|(?:pinch|dash|bunch|jar|container|bottle|large|medium|small)\b)*"
)
_UTENSIL = re.compile(
    "knife|fork|spoon|whisk|mixer|beater|pin$|cutter|pick|peeler|masher|thermometer|mallet|spatula"
)


def read_curd(folder: Path) -> list[WhereLabels]:
    """The recipes that give a question. The entities are the listed ingredients whose names are unique."""
    return [recipe for recipe in _each_file(folder, _recipe) if recipe.questions]


def _each_file(folder: Path, read: Callable[[str, Lines], T]) -> Iterator[T]:
    for path in sorted(folder.glob(f"[!.]*{_SUFFIX}")):
        with known_layout(path):
            try:
                root = ElementTree.parse(path).getroot()
            except ElementTree.ParseError as error:
                raise InputError(f"{path} is not XML ({error}). Get it again.") from None
            texts = groupby(root, lambda line: " ".join(line.findtext("originaltext", "").split()))
            yield read(
                path.name.removesuffix(_SUFFIX),
                [(text, [line[1].text or "" for line in own]) for text, own in texts],
            )


def _recipe(name: str, lines: Lines) -> WhereLabels:
    kitchen, ingredients, steps, scenes = _Kitchen(), [], [], []
    for text, commands in lines:
        if all(command.startswith("create_ing") for command in commands):
            ingredients.append(text)
            for command in commands:
                listed = _name(text if len(commands) == 1 else _description(command))
                kitchen.holds[_ids(command, "ing")[0]] = [listed]
                kitchen.listed.append(listed)
        else:
            steps.append(text)
            scenes.append(kitchen.play(commands))
    times = Counter(own.lower() for own in kitchen.listed)
    procedure = Procedure(tuple(steps), name.replace("-", " "), tuple(ingredients), name, name)
    return where_labels(procedure, [own for own in kitchen.listed if own and times[own.lower()] == 1], scenes)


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


def annotated_curd(folder: Path) -> list[Annotated]:
    """Every recipe, with what its commands do to each food."""
    return list(_each_file(folder, _annotated))


def _annotated(name: str, lines: Lines) -> Annotated:
    steps = map(_Cook().roles, (commands for _, commands in lines))
    return Annotated(_recipe(name, lines).grid.procedure, [roles for roles in steps if roles is not None])


@dataclass
class _Cook:
    """Follows the commands as `_Kitchen` does, and keeps each food's names."""

    kitchen: _Kitchen = field(default_factory=_Kitchen)
    names: dict[str, dict[str, tuple[Kind, ...]]] = field(default_factory=dict)
    mixed: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)

    def roles(self, commands: list[str]) -> dict[str, Role] | None:
        """Of one step; none for a line of the ingredient list."""
        before, becomes, outside = dict(self.kitchen.lies_in), dict[str, str](), dict[str, tuple[str, str]]()
        self.kitchen.play(commands)
        for command in commands:
            self._name_outputs(command, becomes)
            if (foods := _ids(command, "ing")) and (named := _ids(command, "t")):
                outside[foods[0]] = command.partition("(")[0], named[0]
        if all(command.startswith("create_ing") for command in commands):
            return None

        def final(food: str) -> str:
            return final(becomes[food]) if food in becomes else food

        touched = dict.fromkeys(food for command in commands for food in _ids(command, "ing"))
        inputs = [food for food in touched if food in self.names and food not in becomes.values()]
        tools = {key: Role(own) for key, tool in self.kitchen.tools.items() if (own := _tool(tool.name))}
        used = [tool for command in commands for tool in _ids(command, "t") if tool in tools]
        tools_of = {
            final(food): tool
            for food, (verb, tool) in outside.items()
            if verb in ("cook", "mix") and tool in tools
        }
        removed = {final(food): tool for food, (verb, tool) in outside.items() if verb == "remove"}
        roles = {}
        for food in inputs:
            peers = [other for other in inputs if other != food and final(other) == final(food)]
            vessel = self.kitchen.lies_in.get(final(food))
            target = vessel.id if vessel and vessel != before.get(food) else None
            hosts = [other for other in peers if vessel and before.get(other) == vessel]
            fates: list[Fate] = ["stays"]
            if not target and (tool := tools_of.get(final(food))) and (not vessel or tool != vessel.id):
                target, fates = tool, ["stays", "joins"] if food in self.used else ["joins"]
            elif target:
                fates = ["joins"]
            elif final(food) in removed:
                fates = ["leaves", "stays"]
            elif peers and not vessel:
                hosts = [*used, *peers]  # a vessel is often made, and never filled
                is_new = self.used.isdisjoint((food, *peers))
                fates = ["starts"] if is_new else ["joins", "stays"] if food in self.used else ["joins"]
            into = [*filter(None, [target]), *hosts]
            roles[food] = Role(
                self.names[food], into, fates, removed.get(final(food)), food in self.mixed, peers
            )
        self.used.update(touched)
        made = {food: Role(self.names[food], fates=()) for food in touched if food in becomes.values()}
        return roles | made | {key: tools[key] for key in (*used, *reversed(tools))}

    def _name_outputs(self, command: str, becomes: dict[str, str]) -> None:
        verb, foods = command.partition("(")[0], _ids(command, "ing")
        described = dict(re.findall(r'(ing\d+),\s*"([^"]*)"', command))
        if verb == "create_ing":
            self.names[foods[0]] = {_name(_description(command)): ("ingredient",)}
        elif verb == "separate":
            for food in foods[1:]:
                self.names[food] = {_name(described.get(food, "")): ("ingredient", "mixture", "part")}
        elif verb in ("combine", "cut", "mix", "cook", "do") and foods[1:] and foods[-1] not in self.names:
            *inputs, output = foods
            own = re.findall("[a-z]+", described.get(output, "").lower())[-1:]
            if len(inputs) > 1 or self.mixed.intersection(inputs):
                self.mixed.add(output)
                own += ["mixture", "ingredients"]
            self.names[output] = {
                name: kinds for food in inputs for name, kinds in self.names.get(food, {}).items()
            }
            for name in own:
                if not name.endswith("ed") and not any(name in known.split() for known in self.names[output]):
                    self.names[output].setdefault(name, ("mixture",))
            becomes.update(dict.fromkeys(inputs, output))


def _tool(description: str) -> dict[str, tuple[Kind, ...]]:
    """`pan with a lid` is a pan. Spoons and knives hold nothing."""
    name = re.split(r"[,(]| (?:with|of|over|for) ", description)[0]
    return {} if _UTENSIL.search(name) else {name: holder_kind(name)}
