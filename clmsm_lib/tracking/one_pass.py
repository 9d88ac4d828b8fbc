"""Our tracker. It reads a procedure once, where TSLM reads it for each entity and each state."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.config.tracking import Adapters, Decoding
from clmsm_lib.procedure import Grid, Procedure, Query, Track
from clmsm_lib.tracking.crf import Crf
from clmsm_lib.tracking.encoding import Ids, gathered, passes_of, read
from clmsm_lib.tracking.examples import Example, every_state, full_example, sparse_example
from clmsm_lib.tracking.heads import Encoded, EventHead, PlaceHead
from clmsm_lib.tracking.opinion import Opinion, decode
from clmsm_lib.tracking.reading import Reading
from clmsm_lib.training.encoders import window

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
        encoded = self._encode([example.reading for example in examples])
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
        opinions = self.opinions([query for query in queries if query[1]])
        return [
            self._grid(next(opinions), procedure, entities) if entities else Grid(procedure, ())
            for procedure, entities in queries
        ]

    def _grid(self, opinion: Opinion, procedure: Procedure, entities: Sequence[str]) -> Grid:
        if not self.sparse:
            return decode(opinion, procedure, entities, self.decoding)
        scores = opinion.where(every_state(len(entities), len(procedure.steps)))
        scores[:, 0] = -np.inf  # such labels never say "unknown"
        states = np.take(opinion.places, scores.argmax(1)).reshape(len(entities), -1).tolist()
        return Grid(procedure, tuple(map(Track, entities, map(tuple, states))))

    @torch.no_grad()
    def opinions(self, queries: Sequence[Query]) -> Iterator[Opinion]:
        for start in range(0, len(queries), _PROCEDURES_AT_ONCE):
            part = queries[start : start + _PROCEDURES_AT_ONCE]
            readings = [Reading.of(procedure.steps, entities, self.tokenizer) for procedure, entities in part]
            yield from map(self._opinion, readings, self._encode(readings))

    @torch.inference_mode()
    def _opinion(self, reading: Reading, encoded: Encoded) -> Opinion:
        vectors, scores = self.events(encoded, reading)

        @torch.inference_mode()
        def where(stays: np.ndarray) -> np.ndarray:
            alone, among_others = self.places(encoded, reading, vectors, torch.from_numpy(stays))
            return (alone if self.sparse else among_others).cpu().numpy()

        return Opinion(*self.crf.tables(scores), reading.places, where)

    def _encode(self, readings: Sequence[Reading]) -> list[Encoded]:
        size, shuffled = window(self.encoder.config), self.training and self.memory is None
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
