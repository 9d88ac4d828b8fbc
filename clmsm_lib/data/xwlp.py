"""X-WLP: laboratory protocols that people annotated with process graphs (Tamari et al., 2021)."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from clmsm_lib.data.files import known_layout, read_json
from clmsm_lib.data.where import Question, WhereLabels, head_of, moves_grid
from clmsm_lib.procedure import Procedure

T = TypeVar("T")
Nodes = dict[str, Any]
"""A graph's mentions, operations and relations, by id."""
REAGENT, LOCATION, DEVICE = "rg", "loc", "d"
_VESSELS = (LOCATION, DEVICE)


def read_xwlp(folder: Path) -> list[WhereLabels]:
    """The protocols that give a question. In the grids, a reagent stays put until it is transferred again."""
    return [protocol for protocol in read_each_protocol(folder, _where_labels) if protocol.questions]


def read_each_protocol(folder: Path, label: Callable[[Procedure, Nodes], T]) -> list[T]:
    """What `label` makes of each file's procedure and graph."""
    protocols = []
    for path in sorted(folder.glob("*/[!.]*.peg")):
        with known_layout(path):
            graph = read_json(path)
            title, *steps = graph["graph"]["sentences"]
            nodes = {node["id"]: node["data"] for node in graph["nodes"]}
            protocols.append(label(Procedure(tuple(steps), title, id=path.stem, topic=path.stem), nodes))
    return protocols


def _where_labels(procedure: Procedure, nodes: Nodes) -> WhereLabels:
    sentences = [procedure.title, *procedure.steps]
    last = {(entity, step): places for entity, step, places in _transfers(nodes, sentences) if step}
    questions = []
    for (entity, step), places in last.items():
        if places:
            is_named = any(head_of(place) in sentences[step].lower() for place in places)
            questions.append(Question(entity, step, places, "named" if is_named else "implied"))
    return WhereLabels(moves_grid(procedure, questions, last), tuple(questions))


def coreferent(nodes: Nodes) -> dict[str, frozenset[str]]:
    """For each node, all the mentions of its thing. A reagent is never joined with a vessel."""
    mentions = {key: frozenset([key]) for key in nodes}
    for node in nodes.values():
        if node["type"] == "co_ref_of" and "step" in node:
            pair = [node["inputs"].get(slot) for slot in "ab"]
            if len({key in nodes and nodes[key]["type"] == REAGENT for key in pair}) == 1:
                joined = frozenset[str]().union(*(mentions.get(key, ()) for key in pair))
                mentions.update(dict.fromkeys(joined, joined))
    return mentions


def _transfers(nodes: Nodes, sentences: list[str]) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Each transferred reagent, with the sentence and all the names of its new vessel, if that is known."""
    events = sorted((node for node in nodes.values() if "step" in node), key=lambda node: node["step"])
    types = {key: node["type"] for key, node in nodes.items()}  # some inputs are no node
    names = {key: " ".join(node["display_name"].split()) for key, node in nodes.items()}
    mentions = coreferent(nodes)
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
        for reagent in (inputs[slot] for slot in "abc" if types.get(inputs.get(slot)) == REAGENT):
            if vessel:
                lies_in[mentions[reagent]] = vessel
            yield names[reagent], step, tuple(dict.fromkeys(places))
