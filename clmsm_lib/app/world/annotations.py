"""From CURD's commands and X-WLP's graphs to the roles that the world model learns from."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clmsm_lib.app.world.roles import STUFF, Annotated, Fate, Kind, Role, holder_kind
from clmsm_lib.data.curd import TRANSFORMING, Command, Kitchen, Line, food_name, read_each_recipe
from clmsm_lib.data.where import head_of
from clmsm_lib.data.xwlp import DEVICE, LOCATION, REAGENT, Nodes, read_each_protocol
from clmsm_lib.procedure import Procedure

_UTENSIL = re.compile(
    "knife|fork|spoon|whisk|mixer|beater|pin$|cutter|pick|peeler|masher|thermometer|mallet|spatula"
)


def annotated_curd(folder: Path) -> list[Annotated]:
    """Every recipe, with what its commands do to each food."""
    return read_each_recipe(folder, _annotated_recipe)


def _annotated_recipe(procedure: Procedure, lines: list[Line]) -> Annotated:
    interpreter, steps = _RoleReader(), []
    for line in lines:
        if line.is_ingredient:
            interpreter.name_foods(line.commands)
        else:
            steps.append(interpreter.roles(line.commands))
    return Annotated(procedure, steps)


@dataclass
class _RoleReader:
    """Follows the commands. By id, it keeps the foods' names, and which are `mixed` or were `used`."""

    kitchen: Kitchen = field(default_factory=Kitchen)
    names: dict[str, dict[str, tuple[Kind, ...]]] = field(default_factory=dict)
    mixed: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)

    def roles(self, commands: list[Command]) -> dict[str, Role]:
        """The roles in one step."""
        before = dict(self.kitchen.lies_in)
        self.kitchen.play(commands)
        becomes = self.name_foods(commands)

        def final(food: str) -> str:
            return final(becomes[food]) if food in becomes else food

        touched = dict.fromkeys(food for command in commands for food in command.foods)
        inputs = [food for food in touched if food in self.names and food not in becomes.values()]
        tools = {key: Role(own) for key, tool in self.kitchen.tools.items() if (own := _tool(tool.name))}
        used_tools = [tool for command in commands for tool in command.tools if tool in tools]
        worked_in, removed_from = {}, {}
        for food, last in {each.foods[0]: each for each in commands if each.foods and each.tools}.items():
            if last.verb in ("cook", "mix") and last.tools[0] in tools:
                worked_in[final(food)] = last.tools[0]
            elif last.verb == "remove":
                removed_from[final(food)] = last.tools[0]
        roles = {}
        for food in inputs:
            peers = [other for other in inputs if other != food and final(other) == final(food)]
            vessel, tool = self.kitchen.lies_in.get(final(food)), worked_in.get(final(food))
            into = [other for other in peers if vessel and before.get(other) == vessel]
            fates: list[Fate] = ["stays"]
            if vessel and vessel != before.get(food):
                into, fates = [vessel.id, *into], ["joins"]
            elif tool and (not vessel or tool != vessel.id):
                into, fates = [tool, *into], ["stays", "joins"] if food in self.used else ["joins"]
            elif final(food) in removed_from:
                fates = ["leaves", "stays"]
            elif peers and not vessel:
                into = [*used_tools, *peers]  # a vessel is often made, and never filled
                is_new = self.used.isdisjoint((food, *peers))
                fates = ["starts"] if is_new else ["joins", "stays"] if food in self.used else ["joins"]
            source = removed_from.get(final(food))
            roles[food] = Role(self.names[food], into, fates, source, food in self.mixed, peers)
        self.used.update(touched)
        made = {food: Role(self.names[food], fates=()) for food in touched if food in becomes.values()}
        return roles | made | {key: tools[key] for key in (*used_tools, *reversed(tools))}

    def name_foods(self, commands: list[Command]) -> dict[str, str]:
        """Give names to the foods that the commands make, and return what each input becomes."""
        becomes: dict[str, str] = {}
        for command in commands:
            text, verb, foods, _ = command
            described = dict(re.findall(r'(ing\d+),\s*"([^"]*)"', text))
            if verb == "create_ing":
                self.names[foods[0]] = {food_name(command.description): ("ingredient",)}
            elif verb == "separate":
                for food in foods[1:]:
                    self.names[food] = {food_name(described.get(food, "")): STUFF}
            elif verb in TRANSFORMING and len(foods) > 1 and foods[-1] not in self.names:
                *inputs, output = foods
                self._name_output(output, inputs, described.get(output, ""))
                becomes.update(dict.fromkeys(inputs, output))
        return becomes

    def _name_output(self, output: str, inputs: list[str], description: str) -> None:
        """It keeps its inputs' names, and gains the last word of its description."""
        names = {name: kinds for food in inputs for name, kinds in self.names.get(food, {}).items()}
        new_names = re.findall("[a-z]+", description.lower())[-1:]
        if len(inputs) > 1 or self.mixed.intersection(inputs):
            self.mixed.add(output)
            new_names += ["mixture", "ingredients"]
        for name in new_names:
            if not name.endswith("ed") and not any(name in known.split() for known in names):
                names[name] = ("mixture",)
        self.names[output] = names


def _tool(description: str) -> dict[str, tuple[Kind, ...]]:
    """A tool's name and kinds. `pan with a lid` is a pan, and spoons and knives hold nothing."""
    name = re.split(r"[,(]| (?:with|of|over|for) ", description)[0]
    return {} if _UTENSIL.search(name) else {name: holder_kind(name)}


def annotated_xwlp(folder: Path) -> list[Annotated]:
    """Every protocol, with what its operations do to each reagent and vessel."""
    return read_each_protocol(folder, _annotated_protocol)


def _annotated_protocol(procedure: Procedure, nodes: Nodes) -> Annotated:
    """The title is sentence 0. An operation's arguments may be mentions in other sentences."""
    steps: list[dict[str, Role]] = [{} for _ in range(len(procedure.steps) + 1)]
    first_spans = {key: node["word_spans"][0] for key, node in nodes.items() if node["word_spans"]}
    sentence_of = {key: span[0] for key, span in first_spans.items() if span[0] < len(steps)}
    events = [(key, node["type"], node["inputs"]) for key, node in nodes.items() if "step" in node]
    parts = {inputs.get(slot) for _, kind, inputs in events if kind == "spin_op" for slot in "bc"}
    sites = {inputs.get("site") for _, _, inputs in events}
    added = {inputs.get(slot) for _, kind, inputs in events if kind == "transfer_op" for slot in "abc"}
    pairs = ([inputs.get(slot) for slot in "ab"] for _, kind, inputs in events if kind == "co_ref_of")
    ordered = (sorted(pair, key=sentence_of.__getitem__) for pair in pairs if sentence_of.keys() >= set(pair))
    earlier = {later: nodes[first]["display_name"] for first, later in ordered}
    for key, at in sentence_of.items():
        name, kind = nodes[key]["display_name"], nodes[key]["type"]
        kinds: tuple[Kind, ...] = ("ingredient", "mixture")
        if key in parts:
            kinds = ("part",) if key not in earlier or head_of(name) != head_of(earlier[key]) else STUFF
        elif key in earlier and head_of(name) != head_of(earlier[key]):
            kinds = ("mixture",)
        elif key in added and key not in earlier:
            kinds = ("ingredient",)
        if kind == REAGENT:
            steps[at][key] = Role({name: kinds})
        elif kind == LOCATION or (kind == DEVICE and (key in sites or "place" in holder_kind(name))):
            steps[at][key] = Role({name: holder_kind(name)})

    for key, kind, inputs in events:
        first, second, site = (inputs.get(slot) for slot in ("a", "b", "site"))
        if (at := sentence_of.get(key, sentence_of.get(first))) is None:
            continue
        changes: dict[str, Any]
        moved = [first]
        if kind == "transfer_op" or site:
            moved = [inputs.get(slot) for slot in ("abc" if kind == "transfer_op" else "a")]
            changes = {"into": [site], "fates": ["joins"] if kind == "transfer_op" else ["stays"]}
        elif kind == "wash_op":
            moved, changes = [second], {"into": [first], "fates": ["joins"]}
        elif kind == "mix_op" and second:
            moved, changes = [first, second], {"into": [first, second], "fates": ["joins", "starts"]}
        elif kind == "destroy_op":
            changes = {"fates": ["ends"]}
        elif kind == "remove_op":
            moved, changes = [second or first], {"fates": ["leaves", "ends"], "source": second and first}
        elif kind == "located_at":
            changes = {"fates": []}
        else:
            continue
        for thing in filter(None, moved):
            role = steps[at].get(thing, Role({}))
            if not role.into:
                steps[at][thing] = replace(role, **changes)
    return Annotated(procedure, steps[1:])
