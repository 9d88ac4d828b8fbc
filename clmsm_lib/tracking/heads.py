"""The one-pass tracker's heads: what happens in each step, where each stay is, and the CRF."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu

from clmsm_lib.tracking.decoding import CREATED, DESTROYED, MAY_FOLLOW, MAY_START, TAGS
from clmsm_lib.tracking.reading import LONGEST_PLACE, OFFSETS, Reading

# The one-pass tracker's two heads: what happens in each step, and where each stay is.

WIDTH = 128
_DROPOUT = 0.2
_STEPS_AWAY = 4  # steps further apart than this are all equally far
_STEPS_SEARCHED = 10  # a place is sought this near to a stay's two ends, so that cost grows with the steps
_STAYS_AT_ONCE = 32
_RELATIONS = 6


@dataclass(frozen=True)
class Encoded:
    """The encoder's vectors for a `Reading`."""

    entities: Tensor  # [E, H]
    tokens: Tensor  # [T, H]


class EventHead(nn.Module):
    """Follows each entity through the steps, and scores the six tags."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.entity, self.step = nn.Linear(hidden, WIDTH), nn.Linear(hidden, WIDTH)
        self.word = nn.Linear(hidden, 3 * WIDTH)
        self.nearness = _embedding(OFFSETS, 1)
        self.facts = nn.Linear(7, WIDTH)
        self.join = nn.Linear(6 * WIDTH, 2 * WIDTH)
        self.through_steps = nn.LSTM(2 * WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.with_others = nn.Linear(4 * WIDTH, 2 * WIDTH)
        self.tags = nn.Linear(2 * WIDTH, len(TAGS))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, encoded: Encoded, reading: Reading) -> tuple[Tensor, Tensor]:
        """Each entity's vector in each step [E, N, 2 × WIDTH], and its tags' scores [E, N, 6]."""
        device, layout = encoded.tokens.device, reading.layout
        as_mention, keys, values = embedding(layout.words.to(device), self.word(encoded.tokens)).chunk(3, -1)
        strengths = reading.mentions.to(device)
        strongest = strengths.amax(-1)
        weights = ((strengths == strongest[..., None]) & (strengths > 0)).float()
        mention = _pool(weights / weights.sum(-1, keepdim=True).clamp(min=1), as_mention)
        entity = self.entity(encoded.entities)[:, None].expand_as(mention)

        attention = torch.einsum("enw,nlw->enl", entity + mention, keys) / WIDTH**0.5
        attention = attention + self.nearness(reading.offsets.to(device).int())[..., 0]
        context = _pool(attention.masked_fill(~layout.real.to(device), -1e4).softmax(-1), values)

        step = self.step(embedding(layout.separators.to(device), encoded.tokens)).expand_as(mention)
        parts = [entity, mention, context, step, entity * context, self.facts(_facts(strongest))]
        local = gelu(self.join(self.dropout(torch.cat(parts, -1))))
        own = local + self.through_steps(self.dropout(local))[0]
        # One entity's end is often another's start, so each sees the strongest signs from the rest.
        best, second = torch.cat([own, own.new_full((1, *own.shape[1:]), -1.0)]).topk(2, dim=0).values
        others = torch.where(own == best, second, best)
        vectors = own + gelu(self.with_others(self.dropout(torch.cat([own, others], -1))))
        return vectors, self.tags(self.dropout(vectors))


class PlaceHead(nn.Module):
    """Points at a span, or at "unknown", for each stay; and again, knowing where the other stays point."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(hidden, WIDTH), nn.Linear(hidden, WIDTH)
        self.length, self.other_name = _embedding(LONGEST_PLACE, WIDTH), _embedding(3, WIDTH)
        self.offset, self.own_name = _embedding(OFFSETS, WIDTH), _embedding(3, WIDTH)
        self.in_its_step = nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.role = nn.Linear(WIDTH, WIDTH)
        self.arrival, self.departure = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.arrival_tag, self.departure_tag = (_embedding(len(TAGS) + 1, WIDTH) for _ in range(2))
        self.after_arrival, self.after_departure = (_embedding(2 * _STEPS_AWAY + 1, WIDTH) for _ in range(2))
        self.query, self.score, self.unknown = (nn.Linear(WIDTH, width) for width in (WIDTH, 1, 1))
        self.trust = nn.Linear(WIDTH, 2 * _RELATIONS)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(
        self, encoded: Encoded, reading: Reading, vectors: Tensor, stays: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log-probabilities [Q, P] of the places: for each stay alone, and among the others.

        `stays` is [Q, 5]: the entity, the step of its arrival (0 if it was there at first), the step of its
        departure (N + 1 if it remains), and those two steps' tags (6 for none).
        """
        device, layout = vectors.device, reading.layout
        stays, words, (step, first, last) = (
            stays.to(device),
            layout.words.to(device),
            layout.spans.to(device).T,
        )
        mentions = reading.mentions.to(device)[:, step, last].int()
        offsets = reading.offsets.to(device)[:, step, first].int()
        tokens = self.dropout(encoded.tokens)
        spans = embedding(words[step, first], self.first(tokens)) + embedding(
            words[step, last], self.last(tokens)
        )
        spans = spans + self.length(last - first) + self.other_name(mentions.amax(0))
        in_step = self.in_its_step(self.dropout(vectors)).flatten(0, 1)

        entity, arrival, departure, arrival_tag, departure_tag = stays.T
        edged = self.dropout(torch.cat([vectors[:, :1], vectors, vectors[:, -1:]], dim=1))
        stay = self.arrival(edged[entity, arrival]) + self.departure(edged[entity, departure])
        stay = stay + self.arrival_tag(arrival_tag) + self.departure_tag(departure_tag)
        summary = gelu(stay)

        # Each pair of small tables is looked up as one, since a look-up's backward pass is slow.
        cues = (self.offset.weight[:, None] + self.own_name.weight).flatten(0, 1)
        timings = (self.after_arrival.weight[:, None] + self.after_departure.weight).flatten(0, 1)

        def shares(block: Tensor) -> Tensor:
            """A place that occurs several times adds up its spans."""
            since, until = step + 1 - arrival[block, None], step + 1 - departure[block, None]
            row, span = (torch.minimum(since.abs(), until.abs()) <= _STEPS_SEARCHED).nonzero().T
            who = entity[block][row]
            # What a span is to an entity in the span's own step: its source, its destination, or neither.
            shift, gate = embedding(who * vectors.shape[1] + step[span], in_step).chunk(2, -1)
            cue = embedding(3 * offsets[who, span] + mentions[who, span], cues)
            role = self.role(gelu(embedding(span, spans) * (1 + gate) + shift + cue))
            when = embedding((_away(since) * (2 * _STEPS_AWAY + 1) + _away(until))[row, span], timings)
            found = self.score(gelu(role * (1 + when) + when + embedding(block[row], stay)))[:, 0].float()
            scores = found.new_full(since.shape, -torch.inf).index_put((row, span), found)
            scores = scores + self.query(summary[block]) @ spans.T / WIDTH**0.5
            odds = torch.cat([self.unknown(summary[block]).float(), scores], dim=1).softmax(1)
            places = nn.functional.pad(layout.span_phrases.to(device) + 1, (1, 0))
            return odds.new_zeros(len(block), len(reading.places)).index_add(1, places, odds)

        alone = torch.cat(
            [shares(block) for block in torch.arange(len(stays), device=device).split(_STAYS_AT_ONCE)]
        )
        # A product appears where its inputs were, and what is added goes where the rest already is.
        in_places, in_unknown = (4 * self.trust(summary).float()).chunk(2, -1)
        relations, others = _relations(stays), alone.detach()
        unknown = torch.einsum("qr,qor->qo", in_unknown, relations) @ others[:, :1]
        known = torch.einsum("qr,qor->qo", in_places, relations) @ others[:, 1:]
        alone = alone.clamp(min=1e-20).log()
        return alone, (alone + torch.cat([unknown, known], dim=1)).log_softmax(1)


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.3)
    return table


def _pool(weights: Tensor, words: Tensor) -> Tensor:
    return torch.einsum("enl,nlw->enw", weights, words)


def _away(steps: Tensor) -> Tensor:
    return steps.clamp(-_STEPS_AWAY, _STEPS_AWAY) + _STEPS_AWAY


def _facts(strongest: Tensor) -> Tensor:
    """Where each step lies among an entity's mentions and in the procedure: [E, N, 7]."""
    named = (strongest == strongest.amax(1, keepdim=True)) & (strongest > 0)
    before, after = named.cumsum(1) - named.long(), named.sum(1, keepdim=True) - named.cumsum(1)
    position = torch.linspace(0, 1, named.shape[1], device=named.device).expand_as(named)
    facts = [strongest == 2, strongest == 1, before == 0, after == 0, position == 0, position == 1, position]
    return torch.stack([fact.float() for fact in facts], dim=-1)


def _relations(stays: Tensor) -> Tensor:
    """[Q, Q, 6]: for each stay, weights that average over the stays which stand in each relation to it."""
    entity, arrival, departure, arrival_tag, departure_tag = stays.T
    comes, goes, same = arrival[:, None], departure[:, None], entity[:, None] == entity
    between_entities = [
        (arrival < comes) & (comes < departure),
        arrival == comes,
        departure == goes,
        (departure == comes) & (departure_tag == DESTROYED),
        (arrival == goes) & (arrival_tag == CREATED),
    ]
    own_neighbour = same & ((departure == comes) | (arrival == goes))
    related = torch.stack([*(each & ~same for each in between_entities), own_neighbour], dim=-1).float()
    return related / related.sum(1, keepdim=True).clamp(min=1)


# A linear-chain CRF over the six tags, which gives impossible sequences no weight.

_FORBIDDEN = -1e4  # −inf would give undefined gradients


class Crf(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.transitions = nn.Parameter(
            torch.zeros(len(TAGS) + 1, len(TAGS))
        )  # the last row starts a sequence
        forbidden = torch.from_numpy(~np.vstack([MAY_FOLLOW, MAY_START]))
        self.penalties = nn.Buffer(forbidden * _FORBIDDEN, persistent=False)

    def loss(self, scores: Tensor, tags: Tensor) -> Tensor:
        """Negative log-likelihoods [A, E], from `scores` [E, N, 6] and A answers' `tags` [A, E, N]."""
        scores, table = scores.float(), self.transitions + self.penalties
        previous = nn.functional.pad(tags[..., :-1], (1, 0), value=len(TAGS))
        gold = (scores[None].take_along_dim(tags[..., None], -1)[..., 0] + table[previous, tags]).sum(-1)
        total = table[-1] + scores[:, 0]
        for row in scores.unbind(1)[1:]:
            total = (total[:, :, None] + table[:-1]).logsumexp(1) + row
        return total.logsumexp(1) - gold

    def tables(self, scores: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """For decoding: the scores, with the first step's transitions added in, and the other transitions."""
        table = (self.transitions + self.penalties).detach().cpu().numpy()
        rows = scores.detach().cpu().double().numpy().copy()
        rows[:, 0] += table[-1]
        return rows, table[:-1]
