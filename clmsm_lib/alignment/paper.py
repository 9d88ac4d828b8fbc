"""The aligners of Donatelli et al. (2021), which the CLMSM paper fine-tunes (its appendix E)."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, pad
from torch.nn.utils.rnn import pack_sequence

from clmsm_lib.alignment.features import Encoded, FrozenEncoder
from clmsm_lib.alignment.training import train_epoch
from clmsm_lib.data.ara import UNLABELLED, ActionGraph, Aligner, RecipePair, dishes_of, hold_out, links_of
from clmsm_lib.errors import InputError

_PAIRS_PER_UPDATE = 5


def last_cells(lstm: nn.LSTM, vectors: Tensor, sequences: Sequence[Sequence[int]]) -> Tensor:
    """The last cell state after each sequence of rows of `vectors`, and zeros after an empty one.

    Most actions have one subword, one parent and one child. One item needs only the input gate and the new
    content, which is a quarter of the work.
    """
    weights, _, bias, recurrent_bias = lstm.parameters()
    used = slice(None, None, 2)  # torch's order is input gate, forget gate, new content, output gate
    gates = [each.unflatten(0, (4, -1))[used].flatten(0, 1) for each in (weights, bias + recurrent_bias)]
    gate, content = linear(vectors, *gates).chunk(2, dim=1)
    after_one = pad(gate.sigmoid() * content.tanh(), (0, 0, 0, 1))
    cells = after_one[[rows[0] if rows else -1 for rows in sequences]]
    if longer := [index for index, rows in enumerate(sequences) if len(rows) > 1]:
        rows = pack_sequence([torch.tensor(sequences[index]) for index in longer], enforce_sorted=False)
        rows = rows.to(device=vectors.device)  # type: ignore[call-arg]
        _, (_, last) = lstm(rows._replace(data=vectors[rows.data]))
        cells[longer] = last[0]
    return cells


class PaperModel(nn.Module):
    """The extended model joins an action's vector with its parents' and its children's."""

    def __init__(self, width: int, extended: bool) -> None:
        super().__init__()
        self.none = nn.Parameter(torch.randn(1, width))
        self.subwords = nn.LSTM(width, width)
        self.neighbours = nn.ModuleList([nn.LSTM(width, width), nn.LSTM(width, width)] if extended else [])
        sizes = ((1 + len(self.neighbours)) * width, 128), (128, 32), (32, 1)
        self.scorer = nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.Sigmoid())))
        self._start_near_a_dot_product(width)

    @torch.no_grad()
    def _start_near_a_dot_product(self, width: int) -> None:
        """Tilt the random weights so that each LSTM passes its input on, and like vectors score higher.

        From random weights alone the model learns its training dishes, and little that carries to another.
        """
        for lstm in (self.subwords, *self.neighbours):
            new_content = lstm.get_parameter("weight_ih_l0")[2 * width : 3 * width]
            new_content += torch.eye(width) * (1 if lstm is self.subwords else 3)
        first, second, last = (layer for layer in self.scorer if isinstance(layer, nn.Linear))
        first.weight[:, :width] += 38.4 / width
        first.weight[:, width:] += 11.5 / width
        second.weight += 0.03
        first.bias.sub_(2)
        second.bias.sub_(2)
        last.weight.abs_()

    def forward(self, recipes: Sequence[Encoded]) -> list[Tensor]:
        """For each recipe, the vector of none and then its actions': [1 + actions, width or 3 × width]."""
        pieces = [action for recipe in recipes for action in recipe.pieces]
        ends = accumulate(map(len, pieces))
        rows = [range(end - len(action), end) for end, action in zip(ends, pieces, strict=True)]
        parts = [last_cells(self.subwords, torch.cat(pieces).to(self.none.device), rows)]
        for lstm, sequences in zip(self.neighbours, _neighbours(recipes), strict=False):
            assert isinstance(lstm, nn.LSTM)
            parts.append(last_cells(lstm, parts[0], sequences))
        none = pad(self.none, (0, len(self.neighbours) * self.none.shape[1]))
        vectors = torch.cat(parts, dim=1).split([len(recipe.pieces) for recipe in recipes])
        return [torch.cat([none, actions]) for actions in vectors]

    def score(self, sources: Tensor, choices: Tensor) -> Tensor:
        """[sources, choices], each between 0 and 1."""
        return self.scorer(sources[:, None] * choices).squeeze(-1)


def _neighbours(recipes: Sequence[Encoded]) -> tuple[list[list[int]], list[list[int]]]:
    """The actions after each action and those before it, numbered through all the recipes."""
    starts = [0, *accumulate(len(recipe.pieces) for recipe in recipes)]
    after: list[list[int]] = [[] for _ in range(starts[-1])]
    before: list[list[int]] = [[] for _ in range(starts[-1])]
    for start, recipe in zip(starts, recipes, strict=False):
        for earlier, following in recipe.graph.edges:
            after[start + earlier].append(start + following)
            before[start + following].append(start + earlier)
    return after, before


def mistakes(model: PaperModel, encoder: FrozenEncoder, pairs: Sequence[RecipePair]) -> Tensor:
    """The cross-entropy of each labelled action that the model aligns wrongly. Only these update it."""
    graphs = list(dict.fromkeys(graph for pair in pairs for graph in (pair.source, pair.target)))
    vectors = dict(zip(graphs, model([encoder(graph) for graph in graphs]), strict=True))
    losses = []
    for pair in pairs:
        sources, choices = vectors[pair.source][1:], vectors[pair.target]
        labels = torch.tensor(pair.labels, device=sources.device)
        with torch.no_grad():
            wrong = (model.score(sources, choices).argmax(1) != labels) & (labels != UNLABELLED)
        losses.append(cross_entropy(model.score(sources[wrong], choices), labels[wrong], reduction="none"))
    return torch.cat(losses)


def train_paper(
    encoder: FrozenEncoder,
    training: Sequence[RecipePair],
    extended: bool,
    epochs: int,
    seed: int,
    curve: list[tuple[float, float]],
    rate: float = 1e-4,
) -> Aligner:
    """Train on all dishes but the last, and keep the epoch that does best on that one.

    Each epoch adds to `curve` its accuracy on the training dishes, and on the selection dish.
    """
    if len(dishes_of(training)) < 2:
        raise InputError("The paper's aligners need a dish each to train, select and test on. Add dishes.")
    torch.manual_seed(seed)
    pairs, selection = hold_out(training, dishes_of(training)[-1])
    batches = [pairs[start : start + _PAIRS_PER_UPDATE] for start in range(0, len(pairs), _PAIRS_PER_UPDATE)]
    model = PaperModel(encoder.width, extended).to(encoder.device)
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    best, fewest = model, float("inf")
    for _ in range(epochs):
        wrong = train_epoch(batches, partial(mistakes, model, encoder), optimiser)
        with torch.no_grad():
            if (count := len(mistakes(model, encoder, selection))) < fewest:
                best, fewest = deepcopy(model), count
        curve.append((_accuracy(wrong, pairs), _accuracy(count, selection)))

    @torch.no_grad()
    def align(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
        sources, choices = best([encoder(source), encoder(target)])
        return links_of(source, target, best.score(sources[1:], choices).argmax(1).tolist())

    return align


def _accuracy(wrong: int, pairs: Sequence[RecipePair]) -> float:
    return 100 - 100 * wrong / sum(len(pair.links) for pair in pairs)
