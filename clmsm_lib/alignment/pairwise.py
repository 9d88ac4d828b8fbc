"""Our aligner: it scores every pair of actions, then scores each again in the light of the others' scores.

It does not use the graph's edges, which did not help on inner folds, so it needs only tagged actions.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad, unfold

from clmsm_lib.alignment.features import LAYERS, Encoded, FrozenEncoder
from clmsm_lib.alignment.training import train_epoch
from clmsm_lib.data.ara import UNLABELLED, ActionGraph, Aligner, RecipePair, links_of
from clmsm_lib.metrics.accuracy import stem

_ACTION, _CLAUSE, _SENTENCE = range(3)
_OVERLAPS = (
    ("stem", _ACTION),
    ("stem", _CLAUSE),
    ("stem", _SENTENCE),
    ("vector", _CLAUSE),
    ("vector", _SENTENCE),
)
_TRAITS = 8
_LONGEST = 40  # counts of actions stop here, so that a long procedure looks like a long recipe
_SIMILARITIES = 3 * LAYERS + 2 * len(_OVERLAPS) + 1
FEATURES = 3 * _SIMILARITIES + 3 + 2 * _TRAITS

_HIDDEN, _RANK = 32, 16
_CONTEXT = 9 + 4
_CONTEXT_GAIN = 3  # brings probabilities near the scale of the standardised features
_PAIRS_PER_UPDATE = 6
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 1e-2, 1.0, 0.3
_IMPOSSIBLE = -1e4


class Comparison(NamedTuple):
    """S source actions against T target actions. A batch has one more axis in front, and is padded with 0."""

    cells: Tensor  # [S, T, FEATURES]
    real: Tensor  # [S, T], false in padding
    source_vectors: Tensor  # [S, width]
    target_vectors: Tensor  # [T, width]

    def to(self, device: torch.device) -> "Comparison":
        return Comparison(*(part.to(device) for part in self))


def compare(source: Encoded, target: Encoded) -> Comparison:
    """How alike each source action is to each target action, measured in several ways.

    Each similarity comes three times: as it is, less its row's maximum, and less its column's.
    """
    ours, theirs = _spans(source.graph), _spans(target.graph)
    source_vectors = normalize(ours[:, None] @ source.words, dim=-1)  # [3, LAYERS, S, width]
    target_vectors = normalize(theirs[:, None] @ target.words, dim=-1)
    cosines = (source_vectors @ target_vectors.mT).flatten(0, 1)
    overlaps = _overlaps(source, target, ours, theirs)
    places = _places(source.graph)[:, None] - _places(target.graph)
    alike = torch.cat([cosines, overlaps, -places.abs()[None]])

    rows, columns = places.shape
    order = torch.arange(rows)[:, None] - torch.arange(columns)
    apart = torch.stack([order, order - rows + columns]).abs().clamp(max=_LONGEST).log1p()
    planes = (
        alike,
        alike - alike.amax(2, keepdim=True),
        alike - alike.amax(1, keepdim=True),
        places[None],
        apart,
        _traits(source.graph)[:, :, None].expand(-1, -1, columns),
        _traits(target.graph)[:, None].expand(-1, rows, -1),
    )
    return Comparison(
        torch.cat(planes).permute(1, 2, 0),
        torch.ones(rows, columns, dtype=torch.bool),
        source_vectors[_ACTION].mean(0),
        target_vectors[_ACTION].mean(0),
    )


def _spans(graph: ActionGraph) -> Tensor:
    """[3, actions, words]: 1 on the words of each action, of its clause and of its sentence."""
    sentences = graph.sentences
    bounds = torch.tensor(
        [
            [(action.start, action.end) for action in graph.actions],
            graph.clauses,
            [next(span for span in sentences if action.start < span[1]) for action in graph.actions],
        ]
    )
    words = torch.arange(len(graph.words))
    return ((bounds[..., :1] <= words) & (words < bounds[..., 1:])).float()


def _overlaps(source: Encoded, target: Encoded, ours: Tensor, theirs: Tensor) -> Tensor:
    """The share of one span's words that the other has, both ways; by stem, and by the nearest word vector.

    A word counts for less the more often the two recipes use it.
    """
    numbers: dict[str, int] = {}
    source_stems, target_stems = (
        torch.tensor([numbers.setdefault(stem(word), len(numbers)) for word in each.graph.words])
        for each in (source, target)
    )
    uses = torch.bincount(torch.cat([source_stems, target_stems]))
    weights = torch.tensor([word[:1].isalnum() for word in numbers]) / uses
    same = source_stems[:, None] == target_stems
    near = (normalize(source.words[1]) @ normalize(target.words[1]).T).clamp_(min=0)
    planes = []
    for by, span in _OVERLAPS:
        match = same if by == "stem" else near
        planes.append(_covered(match, ours[span] * weights[source_stems], theirs[span]))
        planes.append(_covered(match.T, theirs[span] * weights[target_stems], ours[span]).T)
    return torch.stack(planes)


def _covered(match: Tensor, weights: Tensor, others: Tensor) -> Tensor:
    """The weighted mean, over a span's words, of each word's best match in each of the other spans."""
    best = torch.stack([match[:, span.bool()].amax(1) for span in others], dim=1)
    return normalize(weights, p=1) @ best.float()


def _places(graph: ActionGraph) -> Tensor:
    return (torch.arange(len(graph.actions)) + 0.5) / len(graph.actions)


def _traits(graph: ActionGraph) -> Tensor:
    """[_TRAITS, actions]: hints of whether an action is a main one or an aside."""
    openings = {start for start, _ in graph.sentences}
    rows: list[Sequence[float]] = [
        (
            start in openings,
            graph.words[action.start][:1].isupper(),
            graph.words[action.start].endswith("ed"),
            graph.words[action.start].endswith("ing"),
            action.end - action.start > 1,
            min(end - action.end, 12),
            min(len(graph.actions), _LONGEST) ** 0.5,
        )
        for action, (start, end) in zip(graph.actions, graph.clauses, strict=True)
    ]
    return torch.cat([torch.tensor(rows).T, _places(graph)[None]])


_compared = lru_cache(maxsize=256)(compare)  # every fold and seed trains on the same pairs


class PairwiseModel(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.cell = nn.Linear(FEATURES, _HIDDEN)
        self.verb = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(width, _RANK))
        self.verbs = nn.Linear(_RANK, _HIDDEN, bias=False)
        self.source = nn.Linear(_RANK, _HIDDEN, bias=False)
        self.target = nn.Linear(_RANK, _HIDDEN, bias=False)
        self.first = nn.Linear(_HIDDEN, 1)
        self.context = nn.Linear(_CONTEXT, _HIDDEN)
        self.second = nn.Linear(_HIDDEN, 1)

    def forward(self, batch: Comparison) -> tuple[Tensor, Tensor]:
        """The first and the second scores, each [B, S, 1 + T]. None comes first, and always scores 0."""
        ours, theirs = self.verb(batch.source_vectors), self.verb(batch.target_vectors)
        hidden = (
            self.cell((batch.cells - self.mean).div_(self.spread))
            + self.verbs(ours[:, :, None] * theirs[:, None])
            + self.source(ours)[:, :, None]
            + self.target(theirs)[:, None]
        )
        first = self.first(hidden.relu()).squeeze(-1).masked_fill(~batch.real, _IMPOSSIBLE)
        hidden = hidden + self.context(context_of(first.detach()))
        second = self.second(hidden.relu()).squeeze(-1).masked_fill(~batch.real, _IMPOSSIBLE)
        return pad(first, (1, 0)), pad(second, (1, 0))

    def losses(self, labelled: tuple[Comparison, Tensor]) -> Tensor:
        """The cross-entropy of the first scores, and of the second."""
        batch, labels = labelled
        return torch.stack(
            [
                cross_entropy(scores.mT, labels, ignore_index=UNLABELLED, reduction="sum")
                for scores in self(batch)
            ]
        )

    @torch.no_grad()
    def scores(self, source: Encoded, target: Encoded) -> Tensor:
        """[S, 1 + T], on the CPU."""
        return self(stack([compare(source, target)]).to(self.mean.device))[1][0].cpu()


def context_of(scores: Tensor) -> Tensor:
    """[B, S, T, _CONTEXT]: what the other likely links say about each link.

    That is the 3 × 3 links around it, the same link as chosen from the target's side, the rival links to
    its target, and the shares of all links that it would cross and keep in order with.
    """
    links = pad(scores, (1, 0)).softmax(2)[:, :, 1:]
    backward = pad(scores, (0, 0, 1, 0)).softmax(1)[:, 1:]
    beside = unfold(links[:, None], 3, padding=1).unflatten(2, links.shape[1:])
    rows, columns = (links.new_ones(size, size).tril(-1) for size in links.shape[1:])
    total = links.sum((1, 2), keepdim=True) + 1
    crossed = (rows @ links @ columns + rows.T @ links @ columns.T) / total
    kept = (rows @ links @ columns.T + rows.T @ links @ columns) / total
    rivals = links.sum(1, keepdim=True) - links
    planes = torch.stack([backward, rivals, crossed, kept], dim=1)
    return _CONTEXT_GAIN * torch.cat([beside, planes], dim=1).permute(0, 2, 3, 1)


def stack(comparisons: Sequence[Comparison]) -> Comparison:
    return Comparison(*map(_padded, zip(*comparisons, strict=True)))


def _padded(tensors: Sequence[Tensor], value: int = 0) -> Tensor:
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    batch = tensors[0].new_full((len(tensors), *shape), value)
    for row, tensor in zip(batch, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return batch


def fit_pairwise(
    encoder: FrozenEncoder, training: Sequence[RecipePair], epochs: int, seed: int
) -> PairwiseModel:
    """Train for a fixed number of epochs. Pairs of like size share an update, which keeps padding small."""
    torch.manual_seed(seed)
    pairs = sorted(training, key=lambda pair: len(pair.source.actions) + len(pair.target.actions))
    batches = []
    for start in range(0, len(pairs), _PAIRS_PER_UPDATE):
        group = pairs[start : start + _PAIRS_PER_UPDATE]
        compared = stack([_compared(encoder(pair.source), encoder(pair.target)) for pair in group])
        labels = _padded([torch.tensor(pair.labels) for pair in group], UNLABELLED)
        batches.append((compared.to(encoder.device), labels.to(encoder.device)))
    model = PairwiseModel(encoder.width).to(encoder.device)
    cells = torch.cat([batch.cells[batch.real] for batch, _ in batches])
    model.mean, model.spread = cells.mean(0), cells.std(0, correction=0) + 0.01

    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * len(batches))
    for _ in range(epochs):
        train_epoch(batches, model.losses, optimiser, schedule)
    return model.eval()


def train_pairwise(encoder: FrozenEncoder, training: Sequence[RecipePair], epochs: int, seed: int) -> Aligner:
    model = fit_pairwise(encoder, training, epochs, seed)

    def align(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
        return links_of(source, target, model.scores(encoder(source), encoder(target)).argmax(1).tolist())

    return align
