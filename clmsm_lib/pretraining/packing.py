"""The fast path: recipes laid end to end with no padding, and attention that stays within each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from clmsm_lib.pretraining.masking import Masked
from clmsm_lib.training.dropout import dropout
from clmsm_lib.training.encoders import first_position

ARCHITECTURES = ("bert", "roberta", "xlm-roberta")
"""Those whose layers `PackedLayers` knows."""
_BUCKET = 64  # tokens; padded attention then meets a few widths, and not a new one in every pass


@dataclass(frozen=True)
class Packed:
    """T tokens of R recipes, M of them masked. The loss reads only the K `needed` tokens."""

    ids: Tensor  # [T]
    positions: Tensor  # [T], from 0 in each recipe
    lengths: tuple[int, ...]  # [R]
    needed: Tensor  # [K], indices into T: each recipe's first token and its masked ones, or else all
    needed_lengths: tuple[int, ...]  # [R]
    firsts: Tensor  # [R], indices into K
    masked: Tensor  # [M], indices into K
    targets: Tensor  # [M]
    owners: Tensor  # [M], the recipe of each masked token

    def to(self, device: torch.device) -> "Packed":
        if device.type == "cpu":
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        return replace(self, **{name: to_device(value, device) for name, value in tensors.items()})  # type: ignore[arg-type]


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy without making the host wait for the device."""
    return values.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else values


def pack(recipes: Sequence[Masked], every_token: bool = False) -> Packed:
    lengths = np.array([len(recipe.ids) for recipe in recipes])
    kept = [np.arange(len(each.ids)) if every_token else np.r_[0, each.positions] for each in recipes]
    starts = np.cumsum(lengths) - lengths
    needed = np.concatenate([start + own for start, own in zip(starts, kept, strict=True)])
    masked = np.concatenate([start + each.positions for start, each in zip(starts, recipes, strict=True)])
    return Packed(
        ids=torch.from_numpy(np.concatenate([recipe.ids for recipe in recipes])),
        positions=torch.from_numpy(np.arange(lengths.sum()) - np.repeat(starts, lengths)),
        lengths=tuple(lengths.tolist()),
        needed=torch.from_numpy(needed),
        needed_lengths=tuple(map(len, kept)),
        firsts=torch.from_numpy(np.searchsorted(needed, starts)),
        masked=torch.from_numpy(np.searchsorted(needed, masked)),
        targets=torch.from_numpy(np.concatenate([recipe.targets for recipe in recipes])),
        owners=torch.from_numpy(np.repeat(np.arange(len(recipes)), [len(each.targets) for each in recipes])),
    )


# Attention that stays within each recipe of a packed batch.
#
# Queries are [Q, heads, size], keys and values [T, heads, size], and the result is [Q, heads, size].


@dataclass(frozen=True)
class Layout:
    """How many consecutive rows belong to each recipe."""

    lengths: Sequence[int]
    device: torch.device

    @cached_property
    def bounds(self) -> Tensor:
        return to_device(torch.tensor([0, *accumulate(self.lengths)], dtype=torch.int32), self.device)

    @cached_property
    def padding(self) -> tuple[Tensor, Tensor]:
        """Which cells of a [recipes, width] table are real, and their flat indices."""
        width = math.ceil(max(self.lengths) / _BUCKET) * _BUCKET
        real = torch.arange(width) < torch.tensor(self.lengths)[:, None]
        return to_device(real, self.device), to_device(real.flatten().nonzero()[:, 0], self.device)

    def pad(self, rows: Tensor) -> Tensor:
        real, cells = self.padding
        table = rows.new_zeros(real.numel(), *rows.shape[1:]).index_copy(0, cells, rows)
        return table.unflatten(0, real.shape)


def attend(query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, rate: float) -> Tensor:
    """The quickest way that the device has. `rate` is the dropout over attention weights."""
    if not query.is_cuda:
        return one_by_one(query, key, value, asking, asked, rate)
    suits_flash = not rate and query.dtype != torch.float32 and query.shape[-1] % 8 == 0
    if not suits_flash or torch.cuda.get_device_capability(query.device) < (8, 0):
        return padded(query, key, value, asking, asked, rate)
    from torch.nn.attention.varlen import varlen_attn

    longest = max(asking.lengths), max(asked.lengths)
    return varlen_attn(query, key, value, asking.bounds, asked.bounds, *longest)  # type: ignore[return-value]


def one_by_one(
    query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, rate: float
) -> Tensor:
    parts = (query.split(asking.lengths), key.split(asked.lengths), value.split(asked.lengths))
    results = []
    for recipe in zip(*parts, strict=True):
        q, k, v = (rows.transpose(0, 1)[None] for rows in recipe)
        if rate or q.dtype == torch.bfloat16:  # in which a CPU's fused kernel is the slower
            result = dropout((q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1), rate) @ v
        else:
            result = scaled_dot_product_attention(q, k, v)
        results.append(result[0].transpose(0, 1))
    return torch.cat(results)


def padded(query: Tensor, key: Tensor, value: Tensor, asking: Layout, asked: Layout, rate: float) -> Tensor:
    q, k, v = (table.transpose(1, 2) for table in (asking.pad(query), asked.pad(key), asked.pad(value)))
    result = scaled_dot_product_attention(q, k, v, asked.padding[0][:, None, None], dropout_p=rate)
    return result.transpose(1, 2).flatten(0, 1)[asking.padding[1]]


class PackedLayers:
    """A BERT encoder's own layers, run over a packed batch."""

    def __init__(self) -> None:
        self._parts: tuple[Callable[..., Any], Callable[..., Tensor]] = (_project, _feed_forward)

    def compile(self) -> None:
        """Compile all of a layer but attention, once for all layers and any number of tokens."""
        from torch._dynamo import config

        # With several processes, torch would cut each graph at DDP's buckets, which fails on dynamic shapes.
        config.optimize_ddp = False
        self._parts = torch.compile(_project, dynamic=True), torch.compile(_feed_forward, dynamic=True)

    def __call__(self, encoder: Any, packed: Packed) -> Tensor:
        """The last layer's vectors at the needed tokens, [K, H]."""
        ids, positions = packed.ids[None], packed.positions[None] + first_position(encoder)
        hidden = encoder.embeddings(ids, position_ids=positions, token_type_ids=torch.zeros_like(ids))[0]
        everything, layers = Layout(packed.lengths, hidden.device), encoder.encoder.layer
        project, feed_forward = self._parts
        for layer in layers:
            attention = layer.attention.self
            asking, layout = hidden, everything
            if layer is layers[-1]:  # no loss reads the other tokens' last layer
                asking, layout = hidden[packed.needed], Layout(packed.needed_lengths, hidden.device)
            rate = attention.dropout.p if encoder.training else 0.0
            query, key, value = project(attention, asking, hidden)
            context = attend(query, key, value, layout, everything, rate)
            hidden = feed_forward(layer, context.flatten(1), asking)
        return hidden


def _project(attention: Any, asking: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
    projected = attention.query(asking), attention.key(hidden), attention.value(hidden)
    return tuple(rows.unflatten(-1, (attention.num_attention_heads, -1)) for rows in projected)


def _feed_forward(layer: Any, context: Tensor, residual: Tensor) -> Tensor:
    attended = layer.attention.output(context, residual)
    return layer.output(layer.intermediate(attended), attended)
