"""The linker: a small network that scores each option of a decision."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib.app.world.decisions import FEATURES, Decision
from clmsm_lib.app.world.mentions import Mention

_WIDTH, _MEANING = 96, 32


class Batch(NamedTuple):
    """D decisions with R options in all, over M mentions."""

    vectors: Tensor  # [M, 2H]
    features: Tensor  # [R, FEATURES + 1]
    pairs: Tensor  # [R, 2]: the mention that is asked about, and the one that stands for the option
    sizes: list[int]  # [D]


def batch_of(features: Sequence[Tensor], mentions: Sequence[Sequence[Mention]], centre: Tensor) -> Batch:
    """From each decision's features and mentions. It adds a feature: how alike two heads' vectors are."""
    numbers: dict[Mention, int] = {}
    rows = [[numbers.setdefault(each, len(numbers)) for each in own] for own in mentions]
    pairs = torch.tensor([(own[0], each) for own in rows for each in own], device=centre.device)
    vectors = torch.stack([each.vector for each in numbers]) - centre
    heads = vectors.chunk(2, -1)[0]
    alike = cosine_similarity(heads[pairs[:, 0]], heads[pairs[:, 1]])
    table = torch.cat([torch.cat(list(features)).to(centre.device), alike[:, None]], 1)
    return Batch(vectors, table, pairs, [len(own) for own in rows])


class Linker(nn.Module):
    """Reads what is known of an option, beside the vectors of the mention and of the thing's last mention."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(2 * hidden))
        self.meaning = nn.Sequential(
            nn.LayerNorm(2 * hidden, elementwise_affine=False),
            nn.Dropout(0.3),
            nn.Linear(2 * hidden, 2 * _MEANING),
            nn.Tanh(),
            nn.Dropout(0.2),
        )
        self.score = nn.Sequential(
            nn.Linear(FEATURES + 1 + 3 * _MEANING, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH // 2),
            nn.ReLU(),
            nn.Linear(_WIDTH // 2, 1),
        )

    def scores(self, batch: Batch) -> Tensor:
        """[D, most options]: log-probabilities."""
        queries, keys = self.meaning(batch.vectors).chunk(2, -1)
        query, key = queries.index_select(0, batch.pairs[:, 0]), keys.index_select(0, batch.pairs[:, 1])
        scores = self.score(torch.cat([batch.features, query, key, query * key], 1))[:, 0].float()
        return pad_sequence(list(scores.split(batch.sizes)), True, -1e4).log_softmax(1)

    def forward(self, example: tuple[Batch, Tensor]) -> dict[str, Tensor]:
        """The loss is the negative log of the chance of any right option."""
        batch, right = example
        scores = self.scores(batch)
        return {"loss": -scores.masked_fill(~right.to(scores.device), -1e4).logsumexp(1).mean()}

    @torch.no_grad()
    def decide(self, decision: Decision) -> list[float]:
        batch = batch_of([torch.from_numpy(decision.features)], [decision.mentions], self.centre)
        return self.scores(batch)[0].exp().tolist()
