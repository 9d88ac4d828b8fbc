"""The one-pass tracker's two heads: what happens in each step, and where each stay is."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from clmsm_lib.tracking.decoding import TAGS
from clmsm_lib.tracking.reading import LONGEST_PLACE, OFFSETS, Reading

WIDTH = 128
_DROPOUT = 0.2
_STEPS_AWAY = 4  # steps further apart than this are all equally far


@dataclass(frozen=True)
class Encoded:
    """The encoder's vectors for a `Reading`."""

    entities: Tensor  # [E, H]
    words: Tensor  # [N, L, H]
    steps: Tensor  # [N, H]


class EventHead(nn.Module):
    """Follows each entity through the steps, and scores the six tags."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.word, self.entity, self.step = (nn.Linear(hidden, WIDTH) for _ in range(3))
        self.mention, self.key = nn.Linear(hidden, WIDTH), nn.Linear(hidden, WIDTH)
        self.nearness = _embedding(OFFSETS, 1)
        self.facts = nn.Linear(7, WIDTH)
        self.join = nn.Linear(6 * WIDTH, 2 * WIDTH)
        self.through_steps = nn.LSTM(2 * WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.with_others = nn.Linear(4 * WIDTH, 2 * WIDTH)
        self.tags = nn.Linear(2 * WIDTH, len(TAGS))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, encoded: Encoded, reading: Reading) -> tuple[Tensor, Tensor]:
        """Each entity's vector in each step [E, N, 2 × WIDTH], and its tags' scores [E, N, 6]."""
        device = encoded.words.device
        strengths, real = reading.mentions.to(device), reading.real.to(device)
        strongest = strengths.amax(-1)
        weights = ((strengths == strongest[..., None]) & (strengths > 0)).float()
        mention = _pool(weights / weights.sum(-1, keepdim=True).clamp(min=1), self.mention(encoded.words))
        entity = self.entity(encoded.entities)[:, None].expand_as(mention)

        attention = torch.einsum("enw,nlw->enl", entity + mention, self.key(encoded.words)) / WIDTH**0.5
        attention = (attention + self.nearness(reading.offsets.to(device))[..., 0]).masked_fill(~real, -1e4)
        context = _pool(attention.softmax(-1), self.word(encoded.words))

        step = self.step(encoded.steps).expand_as(mention)
        parts = [entity, mention, context, step, entity * context, self.facts(_facts(strongest))]
        local = nn.functional.gelu(self.join(self.dropout(torch.cat(parts, -1))))
        own = local + self.through_steps(self.dropout(local))[0]
        # One entity's end is often another's start, so each sees the strongest signs from the rest.
        best, second = torch.cat([own, own.new_full((1, *own.shape[1:]), -1.0)]).topk(2, dim=0).values
        others = torch.where(own == best, second, best)
        vectors = own + nn.functional.gelu(self.with_others(self.dropout(torch.cat([own, others], -1))))
        return vectors, self.tags(self.dropout(vectors))


class PlaceHead(nn.Module):
    """Points at a span, or at "unknown", for each stay."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(hidden, WIDTH), nn.Linear(hidden, WIDTH)
        self.length = _embedding(LONGEST_PLACE, WIDTH)
        self.offset, self.own_name = _embedding(OFFSETS, WIDTH), _embedding(3, WIDTH)
        self.other_name = _embedding(3, WIDTH)
        self.in_its_step = nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.role = nn.Linear(WIDTH, WIDTH)
        self.arrival, self.departure = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.arrival_tag, self.departure_tag = (_embedding(len(TAGS) + 1, WIDTH) for _ in range(2))
        self.after_arrival, self.after_departure = (_embedding(2 * _STEPS_AWAY + 1, WIDTH) for _ in range(2))
        self.query, self.score, self.unknown = (
            nn.Linear(WIDTH, WIDTH),
            nn.Linear(WIDTH, 1),
            nn.Linear(WIDTH, 1),
        )
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, encoded: Encoded, reading: Reading, vectors: Tensor, stays: Tensor) -> Tensor:
        """Log-probabilities [Q, P] of the places. A place that occurs several times adds up its spans.

        `stays` is [Q, 5]: the entity, the step of its arrival (0 if it was there at first), the step of its
        departure (N + 1 if it remains), and those two steps' tags (6 for none).
        """
        device = vectors.device
        step, first, last = reading.spans.to(device).unbind(1)
        mentions, offsets = (
            reading.mentions.to(device)[:, step, last],
            reading.offsets.to(device)[:, step, first],
        )
        words = self.dropout(encoded.words)
        span = self.first(words)[step, first] + self.last(words)[step, last] + self.length(last - first)
        span = span + self.other_name(mentions.amax(0))

        # What a span is to an entity in the span's own step: its source, its destination, or neither.
        shift, gate = self.in_its_step(self.dropout(vectors))[:, step].chunk(2, -1)
        role = self.role(
            nn.functional.gelu(span * (1 + gate) + shift + self.offset(offsets) + self.own_name(mentions))
        )

        entity, arrival, departure, arrival_tag, departure_tag = stays.to(device).unbind(1)
        edged = self.dropout(torch.cat([vectors[:, :1], vectors, vectors[:, -1:]], dim=1))
        stay = self.arrival(edged[entity, arrival]) + self.departure(edged[entity, departure])
        stay = stay + self.arrival_tag(arrival_tag) + self.departure_tag(departure_tag)
        when = self.after_arrival(_away(step + 1, arrival)) + self.after_departure(_away(step + 1, departure))
        scores = self.score(nn.functional.gelu(role[entity] * (1 + when) + when + stay[:, None]))[..., 0]
        scores = scores + self.query(nn.functional.gelu(stay)) @ span.T / WIDTH**0.5

        shares = torch.cat([self.unknown(nn.functional.gelu(stay)), scores], dim=1).float().softmax(1)
        places = nn.functional.pad(reading.span_places.to(device), (1, 0))
        return (
            shares.new_zeros(len(stays), len(reading.places))
            .index_add(1, places, shares)
            .clamp(min=1e-20)
            .log()
        )


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.3)
    return table


def _pool(weights: Tensor, words: Tensor) -> Tensor:
    return torch.einsum("enl,nlw->enw", weights, words)


def _away(steps: Tensor, origins: Tensor) -> Tensor:
    return (steps - origins[:, None]).clamp(-_STEPS_AWAY, _STEPS_AWAY) + _STEPS_AWAY


def _facts(strongest: Tensor) -> Tensor:
    """Where each step lies among an entity's mentions and in the procedure: [E, N, 7]."""
    named = (strongest == strongest.amax(1, keepdim=True)) & (strongest > 0)
    before, after = named.cumsum(1) - named.long(), named.sum(1, keepdim=True) - named.cumsum(1)
    position = torch.linspace(0, 1, named.shape[1], device=named.device).expand_as(named)
    facts = [strongest == 2, strongest == 1, before == 0, after == 0, position == 0, position == 1, position]
    return torch.stack([fact.float() for fact in facts], dim=-1)
