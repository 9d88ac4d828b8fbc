"""`clmsm retrain aligner`: training the aligner and the action finder, and scoring them together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.alignment.pairwise import fit_pairwise
from clmsm_lib.app.aligning.actions import (
    BEGINS,
    INSIDE,
    OUTSIDE,
    ActionFinder,
    as_readers_count,
    finder_inputs,
)
from clmsm_lib.app.aligning.matcher import ACTIONS, Matcher, save_matcher
from clmsm_lib.app.aligning.words import split_steps
from clmsm_lib.app.labelled import MARKED_ACTIONS
from clmsm_lib.app.retraining.shared import write_card
from clmsm_lib.config import Settings
from clmsm_lib.data.ara import NONE, Action, ActionGraph, RecipePair, dishes_of, hold_out
from clmsm_lib.data.files import read_text
from clmsm_lib.metrics.intervals import Estimate, Measurement, summed_by
from clmsm_lib.pipeline.cache import Input, NamedModel, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.alignment import frozen_encoder, recipe_pairs
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.progress import bar

_BASE = "sentence-transformers/all-MiniLM-L6-v2"  # unless `encoder` is set
_BANDS = ((0.0, 0.5), (0.5, 0.8), (0.8, 1.0))
_EPOCHS, _TEXTS_PER_UPDATE = 8, 4
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_MARKED_REPEATS = 2  # ARA has four times the words of the marked examples


def make(run: Run, folder: Path) -> dict[str, Any]:
    source, epochs = run.source("ara"), run.settings.alignment.pairwise_epochs
    base = _BASE if run.settings.encoder == Settings().encoder else run.settings.encoder
    encoder = named_encoder(base)
    matcher(source, encoder, epochs, run.settings.seeds[0]).copy_product(folder)
    scores = cross_validate(frozen_encoder(encoder.path, True), recipe_pairs(source), epochs)
    write_card(folder, "aligner", base=base, data=source.label, **scores)
    write_card(folder / ACTIONS, "actions", base=base, data=source.label, **scores)
    return {f"accuracy_with_{name}_actions": each.value for name, each in scores["accuracy"].items()}


def matcher(source: Source, encoder: Input, epochs: int, seed: int) -> Stage:
    """An aligner and its action finder, trained on all of ARA and stored for `align`."""
    is_published = isinstance(encoder, NamedModel) and not Path(encoder.name).expanduser().is_dir()

    def build(folder: Path) -> None:
        marked = [graph for graphs in marked_examples().values() for graph in graphs]
        model = train_matcher(frozen_encoder(encoder.path, True), recipe_pairs(source), marked, epochs, seed)
        save_matcher(model, folder, encoder.name if is_published else None, source.label)

    return Stage("aligner", build, {"epochs": epochs, "seed": seed}, (source, encoder))


def recipes_of(pairs: Sequence[RecipePair]) -> list[ActionGraph]:
    return list(dict.fromkeys(graph for pair in pairs for graph in (pair.source, pair.target)))


def train_matcher(
    encoder: FrozenEncoder, pairs: Sequence[RecipePair], marked: Sequence[ActionGraph], epochs: int, seed: int
) -> Matcher:
    """The aligner learns from `pairs`, and the finder from their recipes and from `marked`."""
    finder = train_finder(encoder, [*recipes_of(pairs), *list(marked) * _MARKED_REPEATS], seed)
    return Matcher(encoder, finder, fit_pairwise(encoder, pairs, epochs, seed))


def train_finder(encoder: FrozenEncoder, graphs: Sequence[ActionGraph], seed: int) -> ActionFinder:
    examples = [(*finder_inputs(encoder(graph)), _tags(graph)) for graph in graphs]
    torch.manual_seed(seed)
    model = ActionFinder(encoder.width).to(encoder.device)
    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    batches = [each for _ in range(_EPOCHS) for each in torch.randperm(len(graphs)).split(_TEXTS_PER_UPDATE)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    for batch in batches:
        chosen = [examples[index] for index in batch.tolist()]
        vectors, within, tags = (torch.cat(parts).to(encoder.device) for parts in zip(*chosen, strict=True))
        optimiser.zero_grad()
        cross_entropy(model(vectors, within), tags).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def _tags(graph: ActionGraph) -> Tensor:
    tags = torch.full((len(graph.words),), OUTSIDE)
    for action in graph.actions:
        tags[action.start : action.end] = INSIDE
        tags[action.start] = BEGINS
    return tags


def marked_examples() -> dict[str, list[ActionGraph]]:
    """Procedures with model-labelled actions, for each kind of text that ARA lacks."""
    _, *parts = re.split(r"^= (.+)\n", read_text(MARKED_ACTIONS), flags=re.MULTILINE)
    return {
        kind: [unmarked(" ".join(paragraph.split())) for paragraph in text.strip().split("\n\n")]
        for kind, text in zip(parts[::2], parts[1::2], strict=True)
    }


def unmarked(text: str) -> ActionGraph:
    """The words and actions of `[Stir in] the milk.`"""
    graph, places = split_steps([re.sub(r"[\[\]]", "", text)])
    actions = []
    for before, mark in enumerate(re.finditer(r"\[(.+?)\]", text)):
        start = mark.start() - 2 * before
        inside = [word for word, place in enumerate(places) if start < place.end <= start + len(mark[1])]
        actions.append(Action(inside[0], inside[-1] + 1))
    return replace(graph, actions=tuple(actions))


def cross_validate(encoder: FrozenEncoder, pairs: Sequence[RecipePair], epochs: int) -> dict[str, Any]:
    """Score the finder and the aligner together, on dishes and texts that neither was trained on.

    Each fold leaves out one dish, and its share of the marked examples. All use seed 0.
    """
    marked = [(kind, graph) for kind, graphs in marked_examples().items() for graph in graphs]
    dishes = dishes_of(pairs)
    given, found, counted, of_actions, tagged = [], [], [], [], []
    for fold, dish in enumerate(bar(dishes, "finder and aligner")):
        training, test = hold_out(pairs, dish)
        kept = [graph for index, (_, graph) in enumerate(marked) if index % len(dishes) != fold]
        model = train_matcher(encoder, training, kept, epochs, seed=0)
        for kind, graph in (*(("recipes", each) for each in recipes_of(test)), *marked[fold :: len(dishes)]):
            tagged.append((kind, finding_counts(graph, model.finder.find(encoder(graph)).graph)))
        for pair in test:
            a, b = encoder(pair.source), encoder(pair.target)
            given.append(list(judged(pair, a.graph, b.graph, model.chances(a, b))))
            a, b = model.finder.find(a), model.finder.find(b)
            found.append(list(judged(pair, a.graph, b.graph, model.chances(a, b))))
            a, b = (replace(each, graph=as_readers_count(each.graph)) for each in (a, b))
            counted.append(list(judged(pair, a.graph, b.graph, model.chances(a, b))))
            of_actions.append(list(judged(between_actions(pair), a.graph, b.graph, model.chances(a, b))))
    plain = train_finder(encoder, recipes_of(pairs), seed=0)
    unaided = [(kind, finding_counts(graph, plain.find(encoder(graph)).graph)) for kind, graph in marked]
    tested = [pair.dish for dish in dishes for pair in hold_out(pairs, dish)[1]]
    by_actions = {"given": given, "found": found, "counted": counted, "only": of_actions}
    return {
        "accuracy": {name: _accuracy(tested, rows) for name, rows in by_actions.items()},
        "confidence": list(_bands([row for rows in found for row in rows])),
        "finder": _finding_scores(tagged),
        "finder_without_marked": _finding_scores(unaided),
    }


def between_actions(pair: RecipePair) -> RecipePair:
    """Without the rows that have at either end what a reader would not count as an action."""
    ours, theirs = ({each.id for each in as_readers_count(own).actions} for own in (pair.source, pair.target))
    links = {one: other for one, other in pair.links.items() if one in ours and other in (NONE, *theirs)}
    return replace(pair, links=links)


def finding_counts(gold: ActionGraph, found: ActionGraph) -> tuple[int, int, int]:
    """How many actions are right, found and labelled. One is right if it starts at the right word."""
    right = {action.start for action in gold.actions} & {action.start for action in found.actions}
    return len(right), len(found.actions), len(gold.actions)


def judged(
    pair: RecipePair, source: ActionGraph, target: ActionGraph, chances: Tensor
) -> Iterator[tuple[bool, float]]:
    """Whether each labelled row is right, and with what confidence. An action that was not found is wrong."""
    rows = {action.id: row for action, row in zip(source.actions, chances, strict=True)}
    ids = [NONE, *(action.id for action in target.actions)]
    for action, answer in pair.links.items():
        if action in rows:
            yield ids[int(rows[action].argmax())] == answer, float(rows[action].max())
        else:
            yield False, 0.0


def _accuracy(dishes: Sequence[str], pairs: Sequence[Sequence[tuple[bool, float]]]) -> Estimate:
    """The pairs of a dish share recipes, so the interval resamples dishes."""
    table = np.array([(sum(right for right, _ in rows), len(rows)) for rows in pairs])
    return Measurement([summed_by(dishes, table)]).estimate()


def _bands(rows: Sequence[tuple[bool, float]]) -> Iterator[dict[str, float]]:
    for low, high in _BANDS:
        if inside := [row for row in rows if low < row[1] <= high]:
            right, confidence = np.mean(inside, axis=0).tolist()
            yield {"low": low, "high": high, "rows": len(inside), "confidence": confidence, "right": right}


def _finding_scores(counts: Sequence[tuple[str, tuple[int, int, int]]]) -> dict[str, dict[str, float]]:
    scores = {}
    for kind in dict.fromkeys(kind for kind, _ in counts):
        right, found, labelled = np.sum([each for own, each in counts if own == kind], axis=0).tolist()
        scores[kind] = {
            "actions": labelled,
            "precision": 100 * right / max(found, 1),
            "recall": 100 * right / labelled,
            "f1": 200 * right / (found + labelled),
        }
    return scores
