"""Our tracker. It reads a procedure once, where TSLM reads it for each entity and each state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu

from clmsm_lib.procedure import Grid, Procedure, Query, Track
from clmsm_lib.tracking.adapters import Adapters
from clmsm_lib.tracking.decoding import (
    CREATED,
    DESTROYED,
    MAY_FOLLOW,
    MAY_START,
    TAGS,
    Decoding,
    GridScores,
    decode,
)
from clmsm_lib.tracking.reading import (
    LONGEST_PLACE,
    OFFSETS,
    Example,
    Reading,
    every_state,
    full_example,
    sparse_example,
)
from clmsm_lib.training.encoders import last_hidden, window
from clmsm_lib.training.schedule import split_by_tokens

WIDTH = 128
_DROPOUT = 0.2
_STEPS_AWAY = 4  # steps further apart than this are all equally far
_STEPS_SEARCHED = 10  # a place is sought this near to a stay's two ends, so that cost grows with the steps
_STAYS_AT_ONCE = 32
_RELATIONS = 6
_FORBIDDEN = -1e4  # −inf would give undefined gradients
_PROCEDURES_AT_ONCE = 64
_TOKENS_AT_ONCE = 512  # enough to keep a CPU's matrix products near their peak, with little padding

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Encoded:
    """The encoder's vectors for a `Reading`."""

    entities: Tensor  # [E, H]
    tokens: Tensor  # [T, H]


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
        self.readings: dict[tuple[tuple[str, ...], ...], Reading] | None = None
        """Set in cross-validation, where every fold reads the same procedures."""

    def _reading(self, procedure: Procedure, entities: Sequence[str]) -> Reading:
        known = {} if self.readings is None else self.readings
        if (key := (tuple(procedure.steps), tuple(entities))) not in known:
            known[key] = Reading.of(procedure.steps, entities, self.tokenizer)
        return known[key]

    def examples(self, grid: Grid, others: Sequence[Grid] = ()) -> list[Example]:
        """`others` are further answers for the same procedure and entities."""
        reading = self._reading(grid.procedure, grid.entities)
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
        voted = rounds.index_select(1, example.voted.to(device))
        voted = voted.masked_fill(~example.right.to(device), -torch.inf)
        where = -(voted.logsumexp(2).mean(0) * example.vote_weights.to(device)).sum()
        what = 0 * where
        if example.tags is not None:
            by_answer = self.crf.loss(scores, example.tags.to(device)).sum(1)
            what = (by_answer * example.tag_weights.to(device)).sum()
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
            readings = [self._reading(*query) for query in part]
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
        unread = [each.ids for own in passes for each in own if each.ids not in known]
        known.update(read(self.encoder, unread))
        return [
            gathered(reading, own, [self.norm(known[each.ids]) for each in own])
            for reading, own in zip(readings, passes, strict=True)
        ]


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
        stays, words = stays.to(device), layout.words.to(device)
        step, first, last = layout.spans.to(device).T
        mentions = reading.mentions.to(device)[:, step, last].int()
        offsets = reading.offsets.to(device)[:, step, first].int()
        tokens = self.dropout(encoded.tokens)
        spans = embedding(words[step, first], self.first(tokens))
        spans = spans + embedding(words[step, last], self.last(tokens))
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

        blocks = torch.arange(len(stays), device=device).split(_STAYS_AT_ONCE)
        alone = torch.cat([shares(block) for block in blocks])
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


class Crf(nn.Module):
    """A linear-chain CRF over the six tags, which gives impossible sequences no weight."""

    def __init__(self) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(len(TAGS) + 1, len(TAGS)))  # last row: the first tag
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
