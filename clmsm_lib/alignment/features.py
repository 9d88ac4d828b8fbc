"""What a frozen encoder makes of a recipe. Each recipe is read once, however many folds use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from clmsm_lib.data.ara import ActionGraph
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_model, load_tokenizer, save_encoder, window

LAYERS = 4
_PARTS_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class Encoded:
    """`words` is [LAYERS, words, width], from layers evenly spaced between the embeddings and the last.

    `subwords` has one [subwords, width] for each word: the sum of the last two layers, as in Donatelli et al.
    """

    graph: ActionGraph
    words: Tensor
    subwords: Sequence[Tensor]

    @cached_property
    def pieces(self) -> list[Tensor]:
        """The subwords of each action."""
        return [torch.cat(list(self.subwords[action.start : action.end])) for action in self.graph.actions]


class FrozenEncoder:
    """With `by_sentence`, a sentence is read alone, so it gets the same vectors wherever it stands.

    It runs on `device`, and so do the heads over it. The vectors that it gives are kept on the CPU.
    """

    def __init__(self, folder: Path, by_sentence: bool = False) -> None:
        self.device = best_device()
        self._tokenizer = load_tokenizer(folder)
        self._model = load_model(folder).to(self.device).eval()
        self._known: dict[ActionGraph, Encoded] = {}
        self._by_sentence = by_sentence
        self.width: int = self._model.config.hidden_size

    def __call__(self, graph: ActionGraph) -> Encoded:
        if graph not in self._known:
            self._known[graph] = self.encode(graph)
        return self._known[graph]

    def save(self, folder: Path) -> None:
        save_encoder(self._model, self._tokenizer, folder)

    @torch.no_grad()
    def encode(self, graph: ActionGraph) -> Encoded:
        """Read a recipe without remembering it."""
        split = self._tokenizer([f" {word}" for word in graph.words], add_special_tokens=False)["input_ids"]
        split = [ids or [self._tokenizer.unk_token_id] for ids in split]
        parts: list[Tensor] = []
        for start, end in graph.sentences if self._by_sentence else [(0, len(split))]:
            ids = torch.tensor([piece for word in split[start:end] for piece in word])
            parts += ids.tensor_split(-(-len(ids) // (window(self._model) - 2)))
        states = torch.cat(self._states(parts), dim=1)

        lengths = torch.tensor([len(word) for word in split])
        sums = torch.zeros(LAYERS, len(split), self.width).index_add_(
            1, torch.repeat_interleave(lengths), states[:LAYERS]
        )
        return Encoded(graph, sums / lengths[:, None], states[LAYERS].clone().split(lengths.tolist()))

    def _states(self, parts: Sequence[Tensor]) -> list[Tensor]:
        """For each part, [LAYERS + 1, tokens, width]: the chosen layers, and the sum of the last two."""
        first, last = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        order = sorted(range(len(parts)), key=lambda index: len(parts[index]))
        found: dict[int, Tensor] = {}
        for start in range(0, len(order), _PARTS_AT_ONCE):
            group = order[start : start + _PARTS_AT_ONCE]
            framed = [[first, *parts[index].tolist(), last] for index in group]
            batch = self._tokenizer.pad({"input_ids": framed}, padding_side="right", return_tensors="pt")
            layers = self._model(**batch.to(self.device), output_hidden_states=True).hidden_states
            chosen = torch.linspace(0, len(layers) - 1, LAYERS).round().long().tolist()
            kept = torch.stack([*(layers[layer] for layer in chosen), layers[-2] + layers[-1]]).cpu()
            found |= {index: kept[:, row, 1 : len(parts[index]) + 1] for row, index in enumerate(group)}
        return [found[index] for index in range(len(parts))]
