"""What a frozen encoder makes of a recipe. Each recipe is read once, however many folds use it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from clmsm_lib.data.ara import ActionGraph
from clmsm_lib.training.encoders import best_device, load_model, load_tokenizer, window

LAYERS = 4


@dataclass(frozen=True, eq=False)
class Encoded:
    """`words` is [LAYERS, words, width], from layers evenly spaced between the embeddings and the last.

    `pieces` has one [subwords, width] for each action: the sum of the last two layers, as in Donatelli et al.
    """

    graph: ActionGraph
    words: Tensor
    pieces: list[Tensor]


class FrozenEncoder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = load_tokenizer(folder)
        self._model = load_model(folder).to(best_device()).eval()
        self._known: dict[ActionGraph, Encoded] = {}
        self.width: int = self._model.config.hidden_size

    def __call__(self, graph: ActionGraph) -> Encoded:
        if graph not in self._known:
            self._known[graph] = self._encode(graph)
        return self._known[graph]

    @torch.no_grad()
    def _encode(self, graph: ActionGraph) -> Encoded:
        split = self._tokenizer([f" {word}" for word in graph.words], add_special_tokens=False)["input_ids"]
        split = [ids or [self._tokenizer.unk_token_id] for ids in split]
        ids = torch.tensor([piece for word in split for piece in word])
        windows = -(-len(ids) // (window(self._model.config) - 2))
        states = torch.cat([self._states(part) for part in ids.tensor_split(windows)], dim=1)

        lengths = torch.tensor([len(word) for word in split])
        layers = states[torch.linspace(0, len(states) - 1, LAYERS).round().long()]
        sums = torch.zeros(LAYERS, len(split), self.width).index_add_(
            1, torch.repeat_interleave(lengths), layers
        )
        starts = [0, *lengths.cumsum(0).tolist()]
        pieces = [states[-2:, starts[action.start] : starts[action.end]].sum(0) for action in graph.actions]
        return Encoded(graph, sums / lengths[:, None], pieces)

    def _states(self, ids: Tensor) -> Tensor:
        """[layers + 1, tokens, width]"""
        framed = [self._tokenizer.cls_token_id, *ids.tolist(), self._tokenizer.sep_token_id]
        output = self._model(torch.tensor([framed], device=self._model.device), output_hidden_states=True)
        return torch.cat(output.hidden_states)[:, 1:-1].cpu()
