"""The encoder's passes over the one-pass tracker's readings. Short passes are made together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from clmsm_lib.tracking.heads import Encoded
from clmsm_lib.tracking.reading import Reading
from clmsm_lib.training.encoders import last_hidden
from clmsm_lib.training.schedule import split_by_tokens

_TOKENS_AT_ONCE = 512  # enough to keep a CPU's matrix products near their peak, with little padding

Ids = tuple[int, ...]


class Pass(NamedTuple):
    """One of a reading's windows, by number, behind some of its entities."""

    window: int
    entities: list[int]
    ids: Ids


def prompt(reading: Reading, entities: Sequence[int], tokenizer: Any) -> list[int]:
    """The tokens in front of the steps."""
    names = (token for entity in entities for token in reading.names[entity])
    return [tokenizer.cls_token_id, *names, tokenizer.sep_token_id]


def passes_of(reading: Reading, tokenizer: Any, size: int, shuffled: bool) -> Iterator[Pass]:
    """A window whose entities do not all fit in front of it is read once for each group of them."""
    for number, (tokens, listed) in enumerate(reading.windows(size)):
        if shuffled:
            listed = [listed[index] for index in torch.randperm(len(listed))]
        lengths = [len(reading.names[entity]) for entity in listed]
        for group in split_by_tokens(listed, lengths, size - len(tokens) - 2) or [[]]:
            yield Pass(number, group, (*prompt(reading, group, tokenizer), *tokens))


def read(encoder: Any, sequences: Iterable[Ids]) -> Iterator[tuple[Ids, Tensor]]:
    """Each distinct sequence with its vectors [T, H], shortest first."""
    ordered = sorted(dict.fromkeys(sequences), key=len)
    for group in split_by_tokens(ordered, list(map(len, ordered)), _TOKENS_AT_ONCE):
        vectors, _ = last_hidden(encoder, group)
        yield from ((own, rows[: len(own)]) for own, rows in zip(group, vectors.unbind(), strict=True))


def gathered(reading: Reading, passes: Sequence[Pass], outputs: Sequence[Tensor]) -> Encoded:
    """An entity's vector is the mean of its name's tokens in all passes, and a token's of its window's."""
    named: list[list[Tensor]] = [[] for _ in reading.names]
    windows: dict[int, list[Tensor]] = {}
    for (window, entities, _), output in zip(passes, outputs, strict=True):
        lengths = [len(reading.names[entity]) for entity in entities]
        _, *names, _, text = output.split([1, *lengths, 1, len(output) - sum(lengths) - 2])
        for entity, name in zip(entities, names, strict=True):
            named[entity].append(name)
        windows.setdefault(window, []).append(text)
    return Encoded(
        torch.stack([torch.cat(own).mean(0) for own in named]),
        torch.cat([torch.stack(own).mean(0) for own in windows.values()]),
    )
