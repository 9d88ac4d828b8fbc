"""From CURD, X-WLP, OpenPI and RecipeRef to the roles that the world model learns from."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from clmsm_lib.app.world.roles import STUFF, UNJOINED, Annotated, Fate, Kind, Role, holder_kind
from clmsm_lib.app.world.sentences import content_of
from clmsm_lib.data.curd import TRANSFORMING, Command, Kitchen, Line, food_name, read_each_recipe
from clmsm_lib.data.files import known_layout, read_json_lines
from clmsm_lib.data.openpi import Change, place_in, read_articles
from clmsm_lib.data.where import head_of
from clmsm_lib.data.xwlp import DEVICE, LOCATION, REAGENT, Nodes, coreferent, read_each_protocol
from clmsm_lib.procedure import Procedure
from clmsm_lib.tracking.text import keys_of

_UTENSIL = re.compile(
    "knife|fork|spoon|whisk|mixer|beater|pin$|cutter|pick|peeler|masher|thermometer|mallet|spatula"
)
_OUT = re.compile(r"(now )?(out|outside|off|removed|detached)\b")
_SPACE_AT_A_MARK = re.compile(r" (?=[.,;:!?)])|(?<=\() ")
_RELATIONS = (
    "Coreference",
    "Transformed",
    "Ingredient_without-state-change_associated",
    "Ingredient_with-state-change_associated",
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
    return Annotated(replace(procedure, ingredients=tuple(interpreter.listed)), steps, interpreter.members)


@dataclass
class _RoleReader:
    """Follows the commands. By id, it keeps each food's names and members, and if it is mixed or used."""

    kitchen: Kitchen = field(default_factory=Kitchen)
    names: dict[str, dict[str, tuple[Kind, ...]]] = field(default_factory=dict)
    members: dict[str, set[str]] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)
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
                self.listed += self.names[foods[0]]
                self.members[foods[0]] = set(self.names[foods[0]])
            elif verb == "separate":
                for food in foods[1:]:
                    self.members[food] = self.members.get(foods[0], {food})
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
        self.members[output] = {each for food in inputs for each in self.members.get(food, ())}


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
    in_order = sorted((key for key in nodes if "step" in nodes[key]), key=lambda key: nodes[key]["step"])
    events = [(key, nodes[key]["type"], nodes[key]["inputs"]) for key in in_order]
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

    ids = {key: min(own) for key, own in coreferent(nodes).items()}
    lies_in: dict[str | None, str] = {}  # each reagent's vessel
    for key, kind, inputs in events:
        first, second, site = (inputs.get(slot) for slot in ("a", "b", "site"))
        site = second if kind == "located_at" else site
        vessel = site if site in nodes and nodes[site]["type"] != REAGENT else lies_in.get(ids.get(site))
        if (at := sentence_of.get(key, sentence_of.get(first))) is None:
            continue
        changes: dict[str, Any]
        moved = [first]
        if kind == "transfer_op" or site:
            moved = [inputs.get(slot) for slot in ("abc" if kind == "transfer_op" else "a")]
            changes = {
                "into": [*filter(None, (site, vessel))],
                "fates": ["joins"] if kind == "transfer_op" else ["stays"],
            }
            lies_in |= {ids[each]: vessel for each in moved if vessel and each in ids}
        elif kind == "wash_op":
            moved, changes = [second], {"into": [first], "fates": ["joins"]}
        elif kind == "mix_op" and second:
            moved, changes = [first, second], {"into": [first, second], "fates": ["joins", "starts"]}
        elif kind == "destroy_op":
            changes = {"fates": ["ends"]}
        elif kind == "remove_op":
            moved, changes = [second or first], {"fates": ["leaves", "ends"], "source": second and first}
        else:
            continue
        for thing in filter(None, moved):
            role = steps[at].get(thing, Role({}))
            if not role.into or (kind == "transfer_op" and role.fates == ["stays"]):
                steps[at][thing] = replace(role, **changes)
    return Annotated(procedure, steps[1:], {key: [own] for key, own in ids.items()})


def annotated_openpi(folder: Path) -> list[Annotated]:
    """Every article. Several workers named each thing, so it goes by the last word of their names."""
    articles = []
    for procedure, changes in read_articles(folder):
        named: set[str] = set()
        steps = []
        for text, own in zip(procedure.steps, changes, strict=True):
            named.update(keys_of(text))
            steps.append(_openpi_roles(own, named))
        articles.append(Annotated(procedure, steps, tells_apart=False))
    return articles


def _openpi_roles(changes: list[Change], named: set[str]) -> dict[str, Role]:
    """A place counts once it is `named`. The workers miss many moves, so nothing is known to stay."""

    def key(name: str) -> str:
        return "".join(content_of(name)[-1:])

    roles = {}
    moves = [each for each in changes if each.is_move]
    for place in (place_in(state) for each in moves for state in (each.before, each.after)):
        if key(place) in named:
            roles[key(place)] = Role({place: (*holder_kind(place), "ingredient", "mixture")}, fates=())
    for thing in dict.fromkeys(key(each.entity) for each in changes):
        if thing not in named:
            continue
        own = [each for each in moves if key(each.entity) == thing]
        others = named - {thing}
        into = [place for each in own if (place := key(place_in(each.after))) in others]
        source = next((place for each in own if (place := key(place_in(each.before))) in others), None)
        names = {each.entity: (*STUFF, "vessel") for each in changes if key(each.entity) == thing}
        if into:
            roles[thing] = Role(names, into, ["joins"], source)
        elif any(_OUT.match(each.after) for each in own):
            roles[thing] = Role(names, fates=["leaves"], source=source)
        else:
            roles[thing] = Role(roles.get(thing, Role(names)).names, fates=UNJOINED)
    return roles


def annotated_reciperef(folder: Path) -> list[Annotated]:
    """Every recipe, with the phrases that are linked to others. It does not say where anything goes."""
    recipes: list[Annotated] = []
    for path in sorted(folder.glob("[!.]*.jsonlines")):
        with known_layout(path):
            recipes += map(_linked_recipe, read_json_lines(path))
    return recipes


def _linked_recipe(record: dict[str, Any]) -> Annotated:
    """A phrase is a list of spans of words, which count through the whole recipe."""
    words = [(at, word) for at, sentence in enumerate(record["sentences"]) for word in sentence]
    texts = (_SPACE_AT_A_MARK.sub("", " ".join(own)).capitalize() for own in record["sentences"])
    procedure = Procedure(tuple(texts), id=record["doc_key"])
    steps: list[dict[str, Role]] = [{} for _ in procedure.steps]
    members = defaultdict[str, set[str]](set)
    links = (link for relation in _RELATIONS for link in record[relation])
    for later, earlier in sorted(filter(all, links)):  # a few lack one of their phrases
        members[str(later)] |= members.get(str(earlier), {str(earlier)})
        for phrase in (later, earlier):
            own = [each for first, last in phrase for each in words[first : last + 1]]
            name = " ".join(word for _, word in own)
            steps[own[0][0]][str(phrase)] = Role({name: get_args(Kind)}, fates=())
    return Annotated(procedure, steps, dict(members))


ANNOTATED = {
    "curd": annotated_curd,
    "xwlp": annotated_xwlp,
    "openpi": annotated_openpi,
    "reciperef": annotated_reciperef,
}
