"""Word vectors from the lowest layers of a frozen encoder, the upper of which have low-rank adapters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.app.lowest_layers import Memory, lowest_layers
from clmsm_lib.app.world.sentences import Sentence
from clmsm_lib.training.schedule import split_by_tokens

_WINDOW = 200  # tokens
_RANK = 16


class Window(NamedTuple):
    """Neighbouring sentences, which are read together. `edges` has each word's first and last token."""

    ids: list[int]
    edges: list[np.ndarray]


class WordVectors(nn.Module):
    """A word's vector is the mean of its first and its last token's, over the embeddings and the layers."""

    def __init__(self, base: str, layers: int, adapted: int) -> None:
        super().__init__()
        self.encoder = lowest_layers(base, layers)
        self.tokenizer: Any = self.encoder.tokenizer
        self.width = self.encoder.table.shape[1]
        self._by_map: dict[str, nn.Module] = {}
        for name, (outputs, inputs) in sorted(self.encoder.maps.items()):
            if int(name.split(".")[0]) >= layers - adapted:
                down, up = nn.Linear(inputs, _RANK, bias=False), nn.Linear(_RANK, outputs, bias=False)
                nn.init.zeros_(up.weight)
                self._by_map[name] = nn.Sequential(down, up)
        self.adapters = nn.ModuleList(self._by_map.values())

    def windows(self, text: Sequence[Sentence]) -> list[Window]:
        spaced, windows = [f" {sentence.text}" for sentence in text], []
        options = {"return_offsets_mapping": True, "split_special_tokens": True, "truncation": True}
        encoded = self.tokenizer(spaced, add_special_tokens=False, max_length=2 * _WINDOW, **options)
        sizes = [len(own) + 1 for own in encoded["input_ids"]]
        for group in split_by_tokens(range(len(text)), sizes, _WINDOW):
            ids, edges = [self.tokenizer.cls_token_id], []
            for at in group:
                ends = np.array([end - 1 for _, end in encoded["offset_mapping"][at]])
                own = np.searchsorted(ends, np.array(text[at].ranges) + np.array([1, 0]))
                edges.append(len(ids) + own.clip(max=len(ends) - 1))
                ids += encoded["input_ids"][at]
            windows.append(Window([*ids, self.tokenizer.sep_token_id], edges))
        return windows

    def forward(self, windows: Sequence[Window], memory: Memory | None = None) -> list[Tensor]:
        """[L, H] for each sentence."""
        found = []
        for window in windows:
            vectors = self.encoder(window.ids, self._by_map, memory).mean(0)
            words = vectors[torch.from_numpy(np.concatenate(window.edges))].mean(1)
            found += words.split([len(own) for own in window.edges])
        return found

    @torch.no_grad()
    def read(self, text: Sequence[Sentence], memory: Memory | None = None) -> list[Tensor]:
        return self(self.windows(text), memory) if text else []
