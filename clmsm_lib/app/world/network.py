"""The action heads, which read from a sentence's word vectors what it does with each thing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib.app.world.labels import ENDS, FATES, KINDS, Labels

_WIDTH, _POINTER_WIDTH, _REACH = 192, 64, 12


class Scores(NamedTuple):
    """Log-probabilities, in the shapes of `Labels`, for one sentence or with a first axis for many."""

    kinds: Any
    goes: Any
    ends: Any
    along: Any


class ActionHead(nn.Module):
    """Gives each word a kind, and points from it at its destination."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(torch.zeros(hidden)), nn.Buffer(torch.ones(hidden))
        self.read = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(hidden, _WIDTH), nn.GELU(), nn.Dropout1d(0.05), nn.Dropout(0.2)
        )
        self.forwards, self.backwards = (nn.LSTM(_WIDTH, _WIDTH // 2, batch_first=True) for _ in range(2))
        self.sizes = [len(KINDS), len(FATES), len(ENDS), 2, 1, _POINTER_WIDTH, _POINTER_WIDTH]
        self.out = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, sum(self.sizes))
        )
        self.distance = nn.Parameter(torch.zeros(2 * _REACH + 1))

    def standardise(self, sentences: Sequence[Tensor]) -> None:
        words = torch.cat(list(sentences))
        self.centre.copy_(words.mean(0))
        self.spread.copy_(words.std(0))

    def scores(self, sentences: Sequence[Tensor]) -> Scores:
        lengths = [len(each) for each in sentences]
        words = self.read((torch.cat(list(sentences)) - self.centre) / self.spread).split(lengths)
        ahead = pad_sequence(list(words), batch_first=True)
        behind = pad_sequence([each.flip(0) for each in words], batch_first=True)
        at = torch.arange(ahead.shape[1], device=ahead.device)
        sizes = torch.tensor(lengths, device=ahead.device)
        turned = (sizes[:, None] - 1 - at).clamp(min=0)[..., None]
        context = torch.cat(
            [self.forwards(ahead)[0], self.backwards(behind)[0].take_along_dim(turned, 1)], -1
        )
        kinds, fates, ends, along, holds, queries, keys = (
            self.out(ahead + context).float().split(self.sizes, -1)
        )
        pointers = queries @ keys.mT / _POINTER_WIDTH**0.5 + holds.mT
        pointers = pointers + 3 * self.distance[(at - at[:, None]).clamp(-_REACH, _REACH) + _REACH]
        pointers = pointers.masked_fill(at >= sizes[:, None, None], -1e4)
        return Scores(
            *(each.log_softmax(-1) for each in (kinds, torch.cat([fates, pointers], -1), ends, along))
        )

    def forward(self, batch: Sequence[tuple[Tensor, Labels]]) -> dict[str, Tensor]:
        """Each loss is the negative log of the chance of any right answer, for each sentence on average."""
        scores, losses = self.scores([vectors for vectors, _ in batch]), {}
        for name, own in scores._asdict().items():
            right = np.ones(own.shape, bool)
            for row, (_, labels) in zip(right, batch, strict=True):
                given = getattr(labels, name)
                row[: len(given)] = False
                row[: len(given), : given.shape[1]] = given
            wrong = torch.from_numpy(~right).to(own.device)
            losses[name] = -own.masked_fill(wrong, -1e4).logsumexp(-1).sum() / len(batch)
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}


class Ensemble(nn.Module):
    """Heads that were trained apart. Their mean makes fewer stray errors than any one of them."""

    def __init__(self, hidden: int, members: int) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(ActionHead(hidden) for _ in range(members))
        self.commands = nn.Buffer(torch.zeros(2 * hidden + 1))
        """The weights on `Reading.style` that tell commands from a description."""

    @torch.no_grad()
    def chances(self, sentences: Sequence[Tensor]) -> list[Scores]:
        """For each sentence, as arrays of probabilities."""
        found = []
        for start in range(0, len(sentences), 32):
            part = sentences[start : start + 32]
            by_output = zip(*(head.scores(part) for head in self.members), strict=True)
            arrays = [torch.stack(each).exp().mean(0).cpu().numpy() for each in by_output]
            found += [Scores(*(each[row, : len(own)] for each in arrays)) for row, own in enumerate(part)]
        return found
