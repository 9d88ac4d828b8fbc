"""Our tracker. It reads a procedure once, where TSLM reads it for each entity and each state."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.config import Adapters, Decoding
from clmsm_lib.procedure import Grid, Procedure, Query, Track
from clmsm_lib.tracking.decoding import GridScores, decode
from clmsm_lib.tracking.heads import Crf, Encoded, EventHead, PlaceHead
from clmsm_lib.tracking.reading import Example, Reading, every_state, full_example, sparse_example
from clmsm_lib.training.encoders import last_hidden, window
from clmsm_lib.training.schedule import split_by_tokens

# The encoder's passes over the one-pass tracker's readings. Short passes are made together.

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
    for (number, entities, _), output in zip(passes, outputs, strict=True):
        lengths = [len(reading.names[entity]) for entity in entities]
        _, *names, _, text = output.split([1, *lengths, 1, len(output) - sum(lengths) - 2])
        for entity, name in zip(entities, names, strict=True):
            named[entity].append(name)
        windows.setdefault(number, []).append(text)
    return Encoded(
        torch.stack([torch.cat(own).mean(0) for own in named]),
        torch.cat([torch.stack(own).mean(0) for own in windows.values()]),
    )


# Our tracker. It reads a procedure once, where TSLM reads it for each entity and each state.

_PROCEDURES_AT_ONCE = 64


class OnePass(nn.Module):
    """With `sparse` labels it learns only locations, and predicts one for every state."""

    def __init__(self, encoder: Any, tokenizer: Any, sparse: bool) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.sparse = encoder, tokenizer, sparse
        hidden = encoder.config.hidden_size
        self.norm = nn.LayerNorm(hidden)
        self.events, self.places, self.crf = EventHead(hidden), PlaceHead(hidden), Crf()
        self.decoding = Decoding()
        self.adapters: Adapters | None = None
        self.memory: dict[Ids, Tensor] | None = None
        """Set for a frozen encoder, whose vectors need computing only once."""

    def examples(self, grid: Grid, others: Sequence[Grid] = ()) -> list[Example]:
        """`others` are further answers for the same procedure and entities."""
        reading = Reading.of(grid.procedure.steps, grid.entities, self.tokenizer)
        if not self.sparse:
            return [full_example(reading, grid, others)]
        example = sparse_example(reading, grid)
        return [example] if len(example.stays) else []

    def forward(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """The mean losses of some procedures."""
        encoded = self.encode([example.reading for example in examples])
        what, where = torch.stack(list(map(self._losses, examples, encoded))).mean(0)
        return {"loss": what + where, "events": what, "places": where}

    def _losses(self, example: Example, encoded: Encoded) -> Tensor:
        """Of the events and of the places, for each entity on average."""
        reading, device = example.reading, self.encoder.device
        vectors, scores = self.events(encoded, reading)
        rounds = torch.stack(self.places(encoded, reading, vectors, example.stays)[: 1 if self.sparse else 2])
        voted = rounds.index_select(1, example.voted.to(device)).masked_fill(
            ~example.right.to(device), -torch.inf
        )
        where = -(voted.logsumexp(2).mean(0) * example.vote_weights.to(device)).sum()
        what = 0 * where
        if example.tags is not None:
            what = (
                self.crf.loss(scores, example.tags.to(device)).sum(1) * example.tag_weights.to(device)
            ).sum()
        return torch.stack([what, where]) / len(reading.names)

    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return self.track_all([(procedure, entities)])[0]

    def track_all(self, queries: Sequence[Query]) -> list[Grid]:
        """As `track` for each, but faster, since short procedures share the encoder's passes."""
        scored = self.scores([query for query in queries if query[1]])
        return [
            self._grid(next(scored), procedure, entities) if entities else Grid(procedure, ())
            for procedure, entities in queries
        ]

    def _grid(self, scored: GridScores, procedure: Procedure, entities: Sequence[str]) -> Grid:
        if not self.sparse:
            return decode(scored, procedure, entities, self.decoding)
        scores = scored.where(every_state(len(entities), len(procedure.steps)))
        scores[:, 0] = -np.inf  # such labels never say "unknown"
        states = np.take(scored.places, scores.argmax(1)).reshape(len(entities), -1).tolist()
        return Grid(procedure, tuple(map(Track, entities, map(tuple, states))))

    @torch.no_grad()
    def scores(self, queries: Sequence[Query]) -> Iterator[GridScores]:
        for start in range(0, len(queries), _PROCEDURES_AT_ONCE):
            part = queries[start : start + _PROCEDURES_AT_ONCE]
            readings = [Reading.of(procedure.steps, entities, self.tokenizer) for procedure, entities in part]
            yield from map(self._scores, readings, self.encode(readings))

    @torch.inference_mode()
    def _scores(self, reading: Reading, encoded: Encoded) -> GridScores:
        vectors, scores = self.events(encoded, reading)

        @torch.inference_mode()
        def where(stays: np.ndarray) -> np.ndarray:
            alone, among_others = self.places(encoded, reading, vectors, torch.from_numpy(stays))
            return (alone if self.sparse else among_others).cpu().numpy()

        return GridScores(*self.crf.tables(scores), reading.places, where)

    def encode(self, readings: Sequence[Reading]) -> list[Encoded]:
        size, shuffled = window(self.encoder), self.training and self.memory is None
        passes = [list(passes_of(reading, self.tokenizer, size, shuffled)) for reading in readings]
        known = {} if self.memory is None else self.memory
        if self.memory is not None:
            self.encoder.eval()
        known.update(
            read(self.encoder, [each.ids for own in passes for each in own if each.ids not in known])
        )
        return [
            gathered(reading, own, [self.norm(known[each.ids]) for each in own])
            for reading, own in zip(readings, passes, strict=True)
        ]
