"""Proposing the entities of a procedure: the phrases that name something which moves, appears or ends."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from clmsm_lib import shipped
from clmsm_lib.app.lowest_layers import lowest_layers
from clmsm_lib.app.settings import ProposalSettings
from clmsm_lib.config import Speed
from clmsm_lib.procedure import Grid, Procedure, aliases
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.tracking.reading import LONGEST_PLACE, Layout
from clmsm_lib.tracking.text import keys_of, uncapitalised
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_weights

FORMAT, VERSION = "entity proposer", 1
_HEAD, _WIDTH = "head.safetensors", 128
_LISTED_BONUS = 1.5  # to the log-odds of a phrase that the ingredient list also has

Keys = tuple[str, ...]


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

    def __init__(self, settings: ProposalSettings) -> None:
        self.settings, self._encoder = settings, lowest_layers(settings.base, settings.layers)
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
        odds = {keys: score + _LISTED_BONUS * (keys in listed) for keys, score in scores}
        ranked = sorted(odds, key=odds.__getitem__, reverse=True)
        likely = [keys for keys in ranked if odds[keys] > self.settings.threshold] or ranked[:1]
        spans = sorted(layout.phrases[keys] for keys in _distinct(layout, likely))
        return tuple(uncapitalised(layout.text.phrase(span)) for span in spans)

    @torch.no_grad()
    def read(self, procedure: Procedure) -> tuple[Layout, Tensor]:
        tokenizer = self._encoder.tokenizer
        layout = Layout.of(procedure.steps, tokenizer)
        pieces = ([tokenizer.cls_token_id, *piece] for piece in layout.pieces(self._encoder.window))
        return layout, torch.cat([self._encoder(ids)[-1, 1:] for ids in pieces])


def _distinct(layout: Layout, ranked: Sequence[Keys]) -> list[Keys]:
    """Leave out a phrase that ends as a better one does, or that occurs only where better ones do."""
    kept: list[Keys] = []
    covered: set[int] = set()
    for keys in ranked:
        places = [range(first, last + 1) for first, last in layout.text.occurrences(keys)]
        is_variant = any(_end_alike(keys, other) for other in kept)
        if not is_variant and any(covered.isdisjoint(words) for words in places):
            kept.append(keys)
            covered.update(*places)
    return kept


def train_proposer(grids: Sequence[Grid], settings: ProposalSettings, speed: Speed, folder: Path) -> Proposer:
    from clmsm_lib.training.loop import Task, Update, train
    from clmsm_lib.training.schedule import examples_of

    torch.manual_seed(0)
    proposer, examples = Proposer(settings), []
    for grid in grids:
        layout, vectors = proposer.read(grid.procedure)
        names = {keys_of(name) for track in grid.tracks if track.events for name in aliases(track.name)}
        examples.append((layout, vectors, torch.tensor([keys in names for keys in layout.phrases])))

    def update(number: int, *_: int) -> Update:
        example = examples[examples_of(number, len(examples), 1, 0)[0]]
        return Update([example], len(example[1]))

    task = Task("proposer", proposer.head, update, settings.epochs * len(examples), len(examples), seed=0)
    train(task, settings.optimiser, speed, folder)
    return proposer


def save_proposer(proposer: Proposer, folder: Path, summary: dict[str, Any]) -> None:
    write_versioned(
        folder / MANIFEST, FORMAT, VERSION, {"settings": proposer.settings.model_dump(), **summary}
    )
    save_file({name: value.half() for name, value in proposer.head.state_dict().items()}, folder / _HEAD)


@cache
def load_proposer(folder: Path) -> Proposer:
    proposer = Proposer(ProposalSettings(**read_versioned(folder / MANIFEST, FORMAT, VERSION)["settings"]))
    load_weights(proposer.head, folder / _HEAD, FORMAT)
    return proposer


def propose_entities(procedure: Procedure) -> tuple[str, ...]:
    return load_proposer(shipped.folder("entities"))(procedure)


def proposal_scores(propose: Callable[[Procedure], Sequence[str]], grids: Sequence[Grid]) -> dict[str, float]:
    """Precision and recall in percent, against the entities that have an event."""

    def names(phrase: str, entity: str) -> bool:
        return any(_end_alike(keys_of(phrase), keys_of(alias)) for alias in aliases(entity))

    right, recalled = [], []
    for grid in grids:
        wanted, proposed = [track.name for track in grid.tracks if track.events], propose(grid.procedure)
        right += [any(names(name, entity) for entity in wanted) for name in proposed]
        recalled += [any(names(name, entity) for name in proposed) for entity in wanted]
    return {
        name: round(100 * sum(own) / len(own), 1)
        for name, own in (("precision", right), ("recall", recalled))
    }


def _end_alike(one: Keys, other: Keys) -> bool:
    return one[-len(other) :] == other[-len(one) :]
