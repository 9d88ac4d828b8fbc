"""X-WLP: laboratory protocols that people annotated with process graphs (Tamari et al., 2021)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from clmsm_lib.data.files import known_layout, read_json
from clmsm_lib.data.roles import STUFF, Annotated, Kind, Role, holder_kind
from clmsm_lib.data.where import Question, WhereLabels, head_of
from clmsm_lib.procedure import UNKNOWN, Grid, Procedure, Track

_REAGENT, _VESSELS = "rg", ("loc", "d")


def read_xwlp(folder: Path) -> list[WhereLabels]:
    """The protocols that give a question. In the grids, a reagent stays put until it is transferred again."""
    protocols = []
    for path in sorted(folder.glob("*/[!.]*.peg")):
        with known_layout(path):
            protocols.append(_protocol(read_json(path), path.stem))
    return [protocol for protocol in protocols if protocol.questions]


def _protocol(graph: dict[str, Any], name: str) -> WhereLabels:
    title, *steps = sentences = graph["graph"]["sentences"]
    nodes = {node["id"]: node["data"] for node in graph["nodes"]}
    last = {(entity, step): places for entity, step, places in _transfers(nodes, sentences) if step}
    questions = []
    for (entity, step), places in last.items():
        if places:
            is_named = any(head_of(place) in sentences[step].lower() for place in places)
            questions.append(Question(entity, step, places, "named" if is_named else "implied"))
    tracks = []
    for entity in dict.fromkeys(question.entity for question in questions):
        states = [UNKNOWN]
        for step in range(1, len(sentences)):
            states.append(next(iter(last.get((entity, step), states[-1:])), UNKNOWN))
        tracks.append(Track(entity, tuple(states)))
    procedure = Procedure(tuple(steps), title, id=name, topic=name)
    return WhereLabels(Grid(procedure, tuple(tracks)), tuple(questions))


def _transfers(nodes: dict[str, Any], sentences: list[str]) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Each transferred reagent, with the sentence and all the names of its new vessel, if that is known."""
    events = sorted((node for node in nodes.values() if "step" in node), key=lambda node: node["step"])
    types = {key: node["type"] for key, node in nodes.items()}  # some inputs are no node
    names = {key: " ".join(node["display_name"].split()) for key, node in nodes.items()}
    mentions = {key: frozenset([key]) for key in nodes}
    for event in events:
        pair = [event["inputs"].get(slot) for slot in "ab"]
        if event["type"] == "co_ref_of" and len({types.get(key) == _REAGENT for key in pair}) == 1:
            joined = frozenset[str]().union(*(mentions.get(key, ()) for key in pair))
            mentions.update(dict.fromkeys(joined, joined))

    lies_in: dict[frozenset[str] | None, str | None] = {}
    for event in events:
        inputs = event["inputs"]
        if event["type"] == "located_at" and types.get(inputs["b"]) in _VESSELS and inputs["a"] in nodes:
            lies_in[mentions[inputs["a"]]] = inputs["b"]
        if event["type"] != "transfer_op" or not event["word_spans"]:
            continue
        step, site = event["word_spans"][0][0], inputs.get("site")
        if step >= len(sentences) or event["display_name"].lower() not in sentences[step].lower():
            continue  # the span is wrong
        vessel = site if types.get(site) in _VESSELS else lies_in.get(mentions.get(site))
        places = [names[vessel], *sorted(names[key] for key in mentions[vessel])] if vessel else []
        for reagent in (inputs[slot] for slot in "abc" if types.get(inputs.get(slot)) == _REAGENT):
            if vessel:
                lies_in[mentions[reagent]] = vessel
            yield names[reagent], step, tuple(dict.fromkeys(places))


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
