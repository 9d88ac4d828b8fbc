"""Predicting only a corpus's commonest tokens. Most of a small encoder's cost is its vocabulary."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from clmsm_lib.corpus.store import Tokens

_RECIPES_COUNTED = 10_000
_RARE_BIAS = -10.0


def sample_of(rows: np.ndarray) -> list[int]:
    """Enough recipes to count tokens in, evenly spread."""
    return rows[:: -(-len(rows) // _RECIPES_COUNTED)].tolist()


def token_counts(tokens: Tokens, rows: np.ndarray, size: int) -> np.ndarray:
    """How often each of `size` tokens occurs, in a sample of the recipes at `rows`."""
    return np.bincount(np.concatenate([step for row in sample_of(rows) for step in tokens[row]]), None, size)


def columns_of(counts: np.ndarray, most: int, special: list[int]) -> np.ndarray:
    """Each token's rank among the `most` commonest, or −1. The `special` ones always have a rank."""
    counts = np.where(np.isin(np.arange(len(counts)), special), counts.max() + 1, counts)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(ranks < most, ranks, -1)


class _PartlyTrained(nn.Module):
    """Word embeddings whose common rows are `weight`. The others stay as they are."""

    def __init__(self, table: Tensor, weight: Tensor, columns: Tensor) -> None:
        super().__init__()
        self.weight = weight
        self.table, self.columns = (nn.Buffer(each, persistent=False) for each in (table, columns))

    def forward(self, ids: Tensor) -> Tensor:
        columns = self.columns[ids]
        common = embedding(columns.clamp(min=0), self.weight)
        return torch.where(columns[..., None] >= 0, common, embedding(ids, self.table))


class Narrowing:
    """Makes a masked language model predict only the tokens that have a column. It still reads them all."""

    def __init__(self, whole: Any, columns: np.ndarray) -> None:
        self._whole, self._common = whole, torch.from_numpy(np.argsort(columns)[(columns < 0).sum() :])
        self._wide = table, decoder = whole.get_input_embeddings(), whole.get_output_embeddings()
        small = nn.Linear(decoder.in_features, len(self._common), bias=decoder.bias is not None)
        small.load_state_dict({name: value[self._common] for name, value in decoder.state_dict().items()})
        is_tied = decoder.weight is table.weight
        rows = small.weight if is_tied else nn.Parameter(table.weight.detach()[self._common])
        self._narrow = _PartlyTrained(table.weight.detach(), rows, torch.from_numpy(columns)), small

    def narrow(self) -> None:
        self._use(*self._narrow)

    @torch.no_grad()
    def widen(self) -> None:
        """Give the model its own shape again, with what it has learnt. It finds other tokens unlikely."""
        (table, decoder), (rows, small) = self._wide, self._narrow
        table.weight[self._common], decoder.weight[self._common] = rows.weight.cpu(), small.weight.cpu()
        if decoder.bias is not None:
            decoder.bias.fill_(_RARE_BIAS)[self._common] = small.bias.cpu()
        self._use(table, decoder)

    def _use(self, table: nn.Module, decoder: nn.Module) -> None:
        self._whole.set_input_embeddings(table)
        self._whole.set_output_embeddings(decoder)
