"""From CURD's commands and X-WLP's graphs to the roles that the world model learns from."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clmsm_lib.app.world.roles import STUFF, Annotated, Fate, Kind, Role, holder_kind
from clmsm_lib.data.curd import _UTENSIL, Lines, _description, _each_file, _ids, _Kitchen, _name, _recipe
from clmsm_lib.data.files import known_layout, read_json
from clmsm_lib.data.where import head_of
from clmsm_lib.data.xwlp import _REAGENT, _protocol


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


def annotated_xwlp(folder: Path) -> list[Annotated]:
    """Every protocol, with what its operations do to each reagent and vessel."""
    protocols = []
    for path in sorted(folder.glob("*/[!.]*.peg")):
        with known_layout(path):
            graph = read_json(path)
            protocols.append(Annotated(_protocol(graph, path.stem).grid.procedure, _roles(graph)[1:]))
    return protocols


def _roles(graph: dict[str, Any]) -> list[dict[str, Role]]:
    """For each sentence. An operation's arguments may be mentions in other sentences."""
    nodes = {node["id"]: node["data"] for node in graph["nodes"]}
    steps: list[dict[str, Role]] = [{} for _ in graph["graph"]["sentences"]]
    where = {key: at for key, node in nodes.items() for at, *_ in node["word_spans"][:1] if at < len(steps)}
    events = [(key, node["type"], node["inputs"]) for key, node in nodes.items() if "step" in node]
    parts = {inputs.get(slot) for _, kind, inputs in events if kind == "spin_op" for slot in "bc"}
    sites = {inputs.get("site") for _, _, inputs in events}
    added = {inputs.get(slot) for _, kind, inputs in events if kind == "transfer_op" for slot in "abc"}
    pairs = ([inputs.get(slot) for slot in "ab"] for _, kind, inputs in events if kind == "co_ref_of")
    ordered = (sorted(pair, key=where.__getitem__) for pair in pairs if where.keys() >= set(pair))
    earlier = {later: nodes[first]["display_name"] for first, later in ordered}
    for key, at in where.items():
        name, kind = nodes[key]["display_name"], nodes[key]["type"]
        kinds: tuple[Kind, ...] = ("ingredient", "mixture")
        if key in parts:
            kinds = ("part",) if key not in earlier or head_of(name) != head_of(earlier[key]) else STUFF
        elif key in earlier and head_of(name) != head_of(earlier[key]):
            kinds = ("mixture",)
        elif key in added and key not in earlier:
            kinds = ("ingredient",)
        if kind == _REAGENT:
            steps[at][key] = Role({name: kinds})
        elif (
            kind == "loc" or (kind == "d" and key in sites) or (kind == "d" and "place" in holder_kind(name))
        ):
            steps[at][key] = Role({name: holder_kind(name)})

    for key, kind, inputs in events:
        first, second, site = (inputs.get(slot) for slot in ("a", "b", "site"))
        if (at := where.get(key, where.get(first))) is None:
            continue
        changes: dict[str, Any] = {}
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
        for thing in filter(None, moved) if changes else ():
            role = steps[at].get(thing, Role({}))
            if not role.into:
                steps[at][thing] = replace(role, **changes)
    return steps
