"""Training the model behind `align`: the aligner on ARA, and the action finder on marked texts too."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.alignment.pairwise import fit_pairwise
from clmsm_lib.app.aligning.actions import BEGINS, INSIDE, OUTSIDE, ActionFinder, finder_inputs
from clmsm_lib.app.aligning.matcher import Matcher, save_matcher
from clmsm_lib.app.aligning.words import split_steps
from clmsm_lib.app.labelled import MARKED_ACTIONS
from clmsm_lib.data.ara import Action, ActionGraph, RecipePair
from clmsm_lib.data.files import read_text
from clmsm_lib.pipeline.cache import Input, NamedModel, Source, Stage
from clmsm_lib.pipeline.stages.alignment import frozen_encoder, recipe_pairs

_EPOCHS, _TEXTS_PER_UPDATE = 8, 4
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_MARKED_REPEATS = 2  # ARA has four times the words of the marked examples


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
