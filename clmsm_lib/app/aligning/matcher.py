"""The model behind `align`, and its folder: a frozen encoder, with an action finder and an aligner on it."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from clmsm_lib.alignment.features import Encoded, FrozenEncoder
from clmsm_lib.alignment.pairwise import PairwiseModel
from clmsm_lib.app.aligning.actions import ActionFinder
from clmsm_lib.app.stored import HEAD, VERSION
from clmsm_lib.data.ara import ActionGraph
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.training.encoders import load_weights
from clmsm_lib.training.hub import locate_model

FORMAT, FINDER_FORMAT = "aligner", "action finder"
ACTIONS, _ENCODER = "actions", "encoder"


@dataclass(frozen=True)
class Matcher:
    encoder: FrozenEncoder
    finder: ActionFinder
    aligner: PairwiseModel

    def chances(self, source: Encoded, target: Encoded) -> Tensor:
        """[S, 1 + T]: each source action's chance of having no counterpart, and of having each.

        Two versions of one text share whole sentences, which ARA's recipes hardly do. The actions of such
        a sentence match their copies for certain, and nothing else.
        """
        rows, columns = len(source.graph.actions), len(target.graph.actions)
        scores = self.aligner.scores(source, target) if rows and columns else torch.zeros(rows, 1 + columns)
        for ours, theirs in copies(source.graph, target.graph).items():
            scores[ours] = scores[:, 1 + theirs] = -torch.inf
            scores[ours, 1 + theirs] = 0
        return scores.softmax(1)


def copies(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
    """Source action → target action, by position, in sentences that both have word for word."""
    ours, theirs = _sentences(source), _sentences(target)
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    twins = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    taken, moved = set(twins.values()), dict[tuple[str, ...], list[int]]()
    for index, sentence in enumerate(theirs):
        if index not in taken:
            moved.setdefault(sentence, []).append(index)
    for index, sentence in enumerate(ours):
        if index not in twins and moved.get(sentence):
            twins[index] = moved[sentence].pop(0)

    spans, others = source.sentences, target.sentences
    same_word = {
        word: word - spans[index][0] + others[twin][0]
        for index, twin in twins.items()
        for word in range(*spans[index])
    }
    positions = {action.start: position for position, action in enumerate(target.actions)}
    return {
        position: positions[same_word[action.start]]
        for position, action in enumerate(source.actions)
        if same_word.get(action.start) in positions
    }


def _sentences(graph: ActionGraph) -> list[tuple[str, ...]]:
    return [tuple(word.lower() for word in graph.words[start:end]) for start, end in graph.sentences]


def save_matcher(matcher: Matcher, folder: Path, base: str | None, data: str) -> None:
    """The aligner's head, its action finder, and `base`, the encoder's name, or else the encoder itself."""
    for head, place, kind in (
        (matcher.aligner, folder, FORMAT),
        (matcher.finder, folder / ACTIONS, FINDER_FORMAT),
    ):
        write_versioned(place / MANIFEST, kind, VERSION, {"base": base, "data": data})
        save_file(head.state_dict(), place / HEAD)
    if base is None:
        matcher.encoder.save(folder / _ENCODER)


def load_matcher(folder: Path) -> Matcher:
    base = read_versioned(folder / MANIFEST, FORMAT, VERSION).get("base")
    if not (folder / ACTIONS).is_dir() or not (base or (folder / _ENCODER).is_dir()):
        raise InputError(f"{folder} is damaged: it lacks its action finder or its encoder. Copy it again.")
    read_versioned(folder / ACTIONS / MANIFEST, FINDER_FORMAT, VERSION)
    encoder = FrozenEncoder(locate_model(str(base or folder / _ENCODER)), by_sentence=True)
    finder, aligner = ActionFinder(encoder.width), PairwiseModel(encoder.width)
    load_weights(finder, folder / ACTIONS / HEAD, FORMAT)
    load_weights(aligner, folder / HEAD, FORMAT)
    return Matcher(encoder, finder.to(encoder.device), aligner.to(encoder.device))
