"""One stage of pre-training: from an encoder, tokens and triplets to a trained encoder's folder."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import accumulate, count
from pathlib import Path

import numpy as np
import torch
from pydantic import ImportString
from torch import nn

from clmsm_lib.config import PretrainingSettings, Section, Speed
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.corpus.triplets import read_triplets
from clmsm_lib.pretraining.batches import TripletLoader
from clmsm_lib.pretraining.masking import Vocabulary, no_mask, token_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import MLM, OBJECTIVES, Objective
from clmsm_lib.pretraining.vocabulary import columns_of, token_counts
from clmsm_lib.storage import MANIFEST, RESUMABLE, SNAPSHOTS, write_versioned
from clmsm_lib.training.devices import process_and_count
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import load_tokenizer, window
from clmsm_lib.training.loop import History, Task, train

FORMAT, VERSION = "pre-trained encoder", 1
_TINY_RATE, _TINY_WIDTH = 3e-4, 128


class Job(Section):
    """One stage, described so that other processes can take part in it.

    `variant` is a key of `OBJECTIVES`; for `untouched`, only a missing MLM head is trained. `loss`, `masking`
    and `arrange` replace the variant's own. Without `triplets`, every recipe is read, in random threes.
    """

    variant: str
    encoder: Path
    tokens: Path
    triplets: Path | None
    out: Path
    settings: PretrainingSettings
    speed: Speed
    loss: ImportString | None = None
    masking: ImportString | None = None
    arrange: ImportString | None = None

    @property
    def objectives(self) -> list[Objective]:
        """A caller's loss may bring its own `masking` and `arrange`, as attributes."""
        masking = self.masking or getattr(self.loss, "masking", None)
        arrange = self.arrange or getattr(self.loss, "arrange", None)
        return [
            Objective(masking or own.masking, self.loss or own.loss, arrange, self.loss is not None)
            for own in OBJECTIVES[self.variant]
        ]


def default_rate(width: int) -> float:
    """In inverse proportion to the encoder's width, which gives the paper's 5e-5 at base size.

    Adam moves every weight by about the rate, so a wider layer's output moves further in one update.
    """
    return _TINY_RATE * _TINY_WIDTH / max(width, _TINY_WIDTH)


def pretrain(job: Job) -> None:
    """Fill `job.out` with the encoder, and a manifest that holds its training history."""
    torch.manual_seed(job.settings.seed)
    model, has_head = Pretrainer.load(job.encoder, job.settings.alpha, job.settings.margin)
    tokenizer, tokens, config = load_tokenizer(job.encoder), Tokens(job.tokens), model.encoder.config
    parameters = sum(weight.numel() for weight in model.parameters())
    optimiser = job.settings.optimiser
    rate = (optimiser.learning_rate or default_rate(config.hidden_size)) * job.settings.rate_factor(
        job.variant
    )
    settings = job.settings.changed(
        max_tokens=min(job.settings.max_tokens, window(model.encoder)),
        optimiser=optimiser.changed(learning_rate=rate),
        rate_factors={},
    )
    loader = TripletLoader(tokens, np.empty((0, 3)), Vocabulary.of(tokenizer), settings)
    (loader, updates), objectives = _what_is_read(job, loader), job.objectives

    optimiser = settings.optimiser.changed(head_learning_rate=0)
    if job.variant == "untouched" and not has_head:
        objectives, updates, optimiser = [MLM], settings.head_updates, settings.optimiser
        model.start_head(token_counts(tokens, _training_rows(job, tokens), config.vocab_size))
    if settings.mlm_head == "untied" and any(own.masking not in (no_mask, token_mask) for own in objectives):
        model.untie()
    elif job.variant != "untouched" and 0 < settings.predicted_tokens < config.vocab_size:
        counts = token_counts(tokens, _training_rows(job, tokens), config.vocab_size)
        columns = columns_of(counts, settings.predicted_tokens, tokenizer.all_special_ids)
        loader = replace(loader, vocabulary=replace(loader.vocabulary, columns=columns))
        model.predict_only(columns)
    set_dropout(model, settings.attention_dropout, anywhere=settings.dropout)
    if isinstance(job.loss, nn.Module):
        model.objective = job.loss
    if job.speed.compile and model.packed:
        model.packed.compile()

    history: History = []
    kept = job.out / RESUMABLE / SNAPSHOTS

    def keep_snapshot(first: int, done: int) -> None:
        if first + done in (updates // 3**back for back in range(1, settings.snapshots + 1)):
            model.save(tokenizer, kept / str(first + done))

    for index, objective in enumerate(objectives):
        first, end = (updates * part // len(objectives) for part in (index, index + 1))
        update = partial(loader.update, objective, first, job.speed.micro_batch_tokens)
        name, seed = f"{job.variant}-{index + 1}", settings.seed + first
        after = partial(keep_snapshot, first)
        task = Task(name, model, update, end - first, loader.updates_per_epoch, seed, after_update=after)
        for row in train(task, optimiser, job.speed, job.out):
            history.append({**row, "update": first + row["update"]})

    if process_and_count()[0] == 0:
        model.save(tokenizer, job.out)
        if kept.exists():
            shutil.copytree(kept, job.out / SNAPSHOTS)
        summary = {"variant": job.variant, "parameters": parameters, **_summary(loader, history)}
        write_versioned(job.out / MANIFEST, FORMAT, VERSION, summary)


def _summary(loader: TripletLoader, history: History) -> dict[str, object]:
    rows = np.fromiter((row for update in range(len(history)) for row in loader.rows(update).flat), np.int32)
    return {
        "updates": len(history),
        "tokens": sum(row["tokens"] for row in history),
        "recipes_read": len(rows),
        "recipes_cut": int((loader.tokens.lengths[rows] + 2 > loader.settings.max_tokens).sum()),
        "settings": loader.settings.model_dump(mode="json"),
        "history": history,
    }


def _what_is_read(job: Job, empty: TripletLoader) -> tuple[TripletLoader, int]:
    """A variant's triplets, and its number of updates."""
    settings, is_mlm = empty.settings, job.variant in ("untouched", "recipes")
    if job.triplets and not is_mlm:
        mined = read_triplets(job.triplets)
        usual = replace(empty, triplets=mined.hard)
        loader = replace(empty, triplets=mined.easy) if job.variant == "easy" else usual
    else:  # any three recipes will do
        rng = np.random.default_rng([settings.seed, job.variant == "recipes"])
        rows = rng.permutation(_training_rows(job, empty.tokens))
        loader = usual = replace(empty, triplets=np.resize(rows, (max(1, len(rows) // 3), 3)))
    updates = (settings.mlm_updates if is_mlm else settings.updates) or usual.updates_per_epoch
    arrange = next((objective.arrange for objective in job.objectives), None)
    if loader is usual and arrange is None:
        return loader, updates
    # Other triplets, or other steps, have other lengths, so the same tokens take another number of updates.
    budget, size = sum(map(usual.size, range(updates))), partial(loader.size, arrange=arrange)
    spent = enumerate(accumulate(map(size, count())), start=1)
    return loader, next(done for done, total in spent if total + size(done) / 2 >= budget)


def _training_rows(job: Job, tokens: Tokens) -> np.ndarray:
    return read_triplets(job.triplets).training_rows if job.triplets else np.arange(len(tokens))
