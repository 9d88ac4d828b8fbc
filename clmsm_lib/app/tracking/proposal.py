"""Proposing the entities of a procedure: the phrases that name something which moves, appears or ends."""

from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn

from clmsm_lib.app.lowest_layers import lowest_layers
from clmsm_lib.app.stored import HEAD, read_manifest
from clmsm_lib.procedure import Procedure
from clmsm_lib.tracking.reading import LONGEST_PLACE, Layout
from clmsm_lib.tracking.text import keys_of, uncapitalised
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_weights

FORMAT = "entity proposer"
_WIDTH = 128
_LISTED_BONUS = 1.5  # to the log-odds of a phrase that the ingredient list also has

Keys = tuple[str, ...]


class ProposerConfig(BaseModel):
    """The encoder and how many of its layers are read. A phrase needs log-odds above `threshold`."""

    base: str
    layers: PositiveInt
    threshold: float = -1


class _Manifest(BaseModel):
    settings: ProposerConfig


class PhraseHead(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Dropout(0.2), nn.Linear(hidden, _WIDTH))
        self.through_tokens = nn.LSTM(_WIDTH, _WIDTH // 2, bidirectional=True)
        self.ends = nn.Sequential(nn.Dropout(0.2), nn.Linear(_WIDTH, 2 * _WIDTH))
        self.length = nn.Embedding(LONGEST_PLACE, _WIDTH)
        self.score = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, 1))

    def scores(self, layout: Layout, vectors: Tensor) -> Tensor:
        """Each phrase's log-odds, to which all its occurrences add."""
        tokens = self.read(vectors)
        as_first, as_last = self.ends(tokens + self.through_tokens(tokens)[0]).chunk(2, -1)
        words, (step, first, last) = layout.words.to(tokens.device), layout.spans.to(tokens.device).T
        spans = as_first.index_select(0, words[step, first]) + as_last.index_select(0, words[step, last])
        odds = self.score(spans + self.length(last - first))[:, 0].float().clamp(-30, 30).exp()
        return (
            odds.new_zeros(len(layout.phrases)).index_add(0, layout.span_phrases.to(odds.device), odds).log()
        )

    def forward(self, example: tuple[Layout, Tensor, Tensor]) -> dict[str, Tensor]:
        layout, vectors, wanted = example
        scores = self.scores(layout, vectors)
        return {
            "loss": nn.functional.binary_cross_entropy_with_logits(scores, wanted.to(scores), reduction="sum")
        }


class Proposer:
    """A small head over the lowest layers of a frozen encoder."""

    def __init__(self, config: ProposerConfig) -> None:
        self.config, self._encoder = config, lowest_layers(config.base, config.layers)
        self.head = PhraseHead(self._encoder.table.shape[1]).to(best_device()).eval()

    @torch.no_grad()
    def __call__(self, procedure: Procedure) -> tuple[str, ...]:
        """In the order of their first mention. The likeliest phrase is proposed, however unlikely."""
        layout, vectors = self.read(procedure)
        lines = [keys_of(line) for line in procedure.ingredients]
        listed = {
            line[at : at + size]
            for line in lines
            for size in range(LONGEST_PLACE + 1)
            for at in range(len(line))
        }
        scores = zip(layout.phrases, self.head.scores(layout, vectors).tolist(), strict=True)
        odds = {keys: score + _LISTED_BONUS if keys in listed else score for keys, score in scores}
        ranked = sorted(odds, key=odds.__getitem__, reverse=True)
        likely = [keys for keys in ranked if odds[keys] > self.config.threshold] or ranked[:1]
        spans = sorted(layout.phrases[keys] for keys in _distinct(layout, likely))
        return tuple(uncapitalised(layout.text.phrase(span)) for span in spans)

    @torch.no_grad()
    def read(self, procedure: Procedure) -> tuple[Layout, Tensor]:
        tokenizer = self._encoder.tokenizer
        layout = Layout.of(procedure.steps, tokenizer)
        pieces = ([tokenizer.cls_token_id, *piece] for piece in layout.pieces(self._encoder.window))
        return layout, torch.cat([self._encoder(ids, {})[-1, 1:] for ids in pieces])


def _distinct(layout: Layout, ranked: Sequence[Keys]) -> list[Keys]:
    """Leave out a phrase that ends as a better one does, or that occurs only where better ones do."""
    kept: list[Keys] = []
    covered: set[int] = set()
    for keys in ranked:
        places = [range(first, last + 1) for first, last in layout.text.occurrences(keys)]
        is_variant = any(end_alike(keys, other) for other in kept)
        if not is_variant and any(covered.isdisjoint(words) for words in places):
            kept.append(keys)
            covered.update(*places)
    return kept


def end_alike(one: Keys, other: Keys) -> bool:
    return one[-len(other) :] == other[-len(one) :]


def load_proposer(folder: Path) -> Proposer:
    proposer = Proposer(read_manifest(folder, FORMAT, _Manifest).settings)
    load_weights(proposer.head, folder / HEAD, FORMAT)
    return proposer
