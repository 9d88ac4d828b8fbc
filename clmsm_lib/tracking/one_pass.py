"""Our tracker. It reads a procedure once, where TSLM reads it for each entity and each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.procedure import ABSENT, UNLABELLED, Grid, Procedure, Track
from clmsm_lib.tracking.crf import Crf
from clmsm_lib.tracking.decoding import MOVES, TAGS, Stay, places_of, stays_of, tags_of
from clmsm_lib.tracking.heads import Encoded, EventHead, PlaceHead
from clmsm_lib.tracking.reading import Reading
from clmsm_lib.training.encoders import window


@dataclass(frozen=True)
class Example:
    reading: Reading
    tags: Tensor | None  # [E, N]; none under sparse labels
    stays: Tensor  # [Q, 5], as `PlaceHead` takes them
    right: Tensor  # [Q, P], the places that count as each stay's gold location

    @property
    def tokens(self) -> int:
        return len(self.reading.tokens) + sum(map(len, self.reading.names)) + 2


class OnePass(nn.Module):
    """With `sparse` labels it learns only locations, and predicts one for every state."""

    def __init__(self, encoder: Any, tokenizer: Any, sparse: bool) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.sparse = encoder, tokenizer, sparse
        hidden = encoder.config.hidden_size
        self.norm = nn.LayerNorm(hidden)
        self.events, self.places, self.crf = EventHead(hidden), PlaceHead(hidden), Crf()
        self.memory: dict[tuple[int, ...], Tensor] | None = None
        """Set for a frozen encoder, whose vectors need computing only once."""

    def examples(self, grid: Grid) -> list[Example]:
        reading = Reading.of(grid.procedure.steps, grid.entities, self.tokenizer)
        tags = None if self.sparse else [tags_of(track.states) for track in grid.tracks]
        stays, right = [], []
        for entity, track in enumerate(grid.tracks):
            own = tags[entity] if tags else None
            for stay in _stays(own, len(track.states)):
                location = track.states[stay.first]
                if location not in (ABSENT, UNLABELLED) and (places := reading.places_for(location)):
                    stays.append(_describe(entity, stay, own))
                    right.append(np.isin(np.arange(len(reading.places)), places))
        if not (tags or stays):
            return []
        table = torch.from_numpy(np.reshape(right, (-1, len(reading.places))).astype(bool))
        return [Example(reading, torch.tensor(tags) if tags else None, _table(stays), table)]

    def forward(self, example: Example) -> dict[str, Tensor]:
        reading = example.reading
        encoded = self._encode(reading)
        vectors, scores = self.events(encoded, reading)
        places = self.places(encoded, reading, vectors, example.stays)
        where = -places.masked_fill(~example.right.to(places.device), -torch.inf).logsumexp(1).sum()
        what = (
            0 * where if example.tags is None else self.crf.loss(scores, example.tags.to(scores.device)).sum()
        )
        entities = len(reading.names)
        return {"loss": (what + where) / entities, "events": what / entities, "places": where / entities}

    @torch.no_grad()
    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        if not entities:
            return Grid(procedure, ())
        reading = Reading.of(procedure.steps, entities, self.tokenizer)
        encoded = self._encode(reading)
        vectors, scores = self.events(encoded, reading)
        tags = [None] * len(entities) if self.sparse else self.crf.decode(scores)
        stays = [_stays(own, len(procedure.steps) + 1) for own in tags]
        described = [
            _describe(entity, stay, tags[entity]) for entity, own in enumerate(stays) for stay in own
        ]
        table = self.places(encoded, reading, vectors, _table(described)).cpu().numpy()
        tracks = []
        for name, own, rows in zip(
            entities, stays, np.split(table, np.cumsum([len(s) for s in stays])[:-1]), strict=True
        ):
            if self.sparse:
                rows[:, 0] = -np.inf  # such labels never say "unknown"
            states = [ABSENT] * (len(procedure.steps) + 1)
            for stay, place in zip(own, rows.argmax(1) if self.sparse else places_of(own, rows), strict=True):
                states[stay.first : stay.last + 1] = [reading.places[place]] * (stay.last + 1 - stay.first)
            tracks.append(Track(name, tuple(states)))
        return Grid(procedure, tuple(tracks))

    def prompt(self, reading: Reading, order: Sequence[int]) -> list[int]:
        """The tokens in front of the steps."""
        names = (token for entity in order for token in reading.names[entity])
        return [self.tokenizer.cls_token_id, *names, self.tokenizer.sep_token_id]

    def _encode(self, reading: Reading) -> Encoded:
        count, shuffled = len(reading.names), self.training and self.memory is None
        order = torch.randperm(count) if shuffled else torch.arange(count)
        prompt = self.prompt(reading, order.tolist())
        windows = reading.windows(window(self.encoder.config), len(prompt))
        outputs = [self.norm(self._read((*prompt, *tokens))) for tokens in windows]
        listed = torch.stack([output[1 : len(prompt) - 1] for output in outputs]).mean(0)
        names = listed.split([len(reading.names[entity]) for entity in order.tolist()])
        entities = torch.stack([names[position].mean(0) for position in order.argsort().tolist()])
        tokens = torch.cat([output[len(prompt) :] for output in outputs])
        return Encoded(entities, tokens[reading.words], tokens[reading.separators])

    def _read(self, ids: tuple[int, ...]) -> Tensor:
        if self.memory is not None and ids in self.memory:
            return self.memory[ids]
        self.encoder.train(self.training and self.memory is None)
        vectors = self.encoder(input_ids=torch.tensor([ids], device=self.encoder.device)).last_hidden_state[0]
        return vectors if self.memory is None else self.memory.setdefault(ids, vectors)


def _stays(tags: Sequence[int] | None, states: int) -> list[Stay]:
    return stays_of(tags) if tags else [Stay(state, state) for state in range(states)]


def _describe(entity: int, stay: Stay, tags: Sequence[int] | None) -> tuple[int, ...]:
    if not tags:
        return entity, stay.first, stay.last + 1, MOVES, len(TAGS)
    edged = [len(TAGS), *tags, len(TAGS)]
    return entity, stay.first, stay.last + 1, edged[stay.first], edged[stay.last + 1]


def _table(stays: Sequence[tuple[int, ...]]) -> Tensor:
    return torch.tensor(stays, dtype=torch.long).view(-1, 5)
