"""Pre-training: the MLM head, MLM adaptation, and each variant."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, count
from typing import Any

import numpy as np
import torch
from accelerate import PartialState

from clmsm_lib.corpus.store import Tokens
from clmsm_lib.corpus.triplets import Triplets, read_triplets
from clmsm_lib.pretraining.batches import Feed, shortest
from clmsm_lib.pretraining.job import Job
from clmsm_lib.pretraining.masking import Vocabulary
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.variants import MLM, VARIANTS
from clmsm_lib.storage import MANIFEST, write_versioned
from clmsm_lib.training.encoders import load_tokenizer, set_dropout, window
from clmsm_lib.training.loop import Task, train

FORMAT, VERSION = "pre-trained encoder", 1
_RECIPES_FOR_FREQUENCIES = 3000


def pretrain(job: Job) -> None:
    """Fill `job.out` with the encoder, and a manifest that holds its training history."""
    torch.manual_seed(job.settings.seed)
    model, has_head = Pretrainer.load(job.encoder, job.settings.margin)
    tokenizer, tokens, triplets = load_tokenizer(job.encoder), Tokens(job.tokens), read_triplets(job.triplets)
    settings = job.settings.model_copy(
        update={"max_tokens": min(job.settings.max_tokens, window(model.encoder.config))}
    )
    feed, updates = _feed(
        job.variant, Feed(tokens, triplets.hard, Vocabulary.of(tokenizer), settings), triplets
    )
    phases, optimiser = VARIANTS[job.variant].phases, settings.optimiser
    if job.variant == "untouched" and not has_head:
        phases, updates = (MLM,), settings.head_updates
        _start_head(model, feed)
    else:
        optimiser = optimiser.model_copy(update={"head_learning_rate": 0})
    if settings.mlm_head == "untied" and any(phase.masking in ("steps", "spans") for phase in phases):
        model.untie()
    set_dropout(model, settings.attention_dropout)
    if job.speed.compile:
        model.compile_layers()

    history: list[dict[str, Any]] = []
    for index, phase in enumerate(phases):
        first, end = (updates * part // len(phases) for part in (index, index + 1))
        update = partial(feed.update, phase, first, job.speed.micro_batch_tokens)
        task = Task(
            f"{job.variant}-{index + 1}",
            model,
            update,
            end - first,
            feed.updates_per_epoch,
            settings.seed + first,
        )
        history += [
            {**row, "update": first + row["update"]} for row in train(task, optimiser, job.speed, job.out)
        ]

    if PartialState(cpu=not torch.cuda.is_available()).is_main_process:
        model.save(tokenizer, job.out)
        rows = np.fromiter(
            (row for update in range(len(history)) for row in feed.rows(update).flat), np.int32
        )
        summary = {
            "variant": job.variant,
            "updates": len(history),
            "tokens": sum(row["tokens"] for row in history),
            "recipes_read": len(rows),
            "recipes_cut": int((tokens.lengths[rows] + 2 > settings.max_tokens).sum()),
            "parameters": sum(weight.numel() for weight in model.parameters()),
            "settings": settings.model_dump(mode="json"),
            "history": history,
        }
        write_versioned(job.out / MANIFEST, FORMAT, VERSION, summary)


def _feed(variant: str, everything: Feed, triplets: Triplets) -> tuple[Feed, int]:
    """What a variant reads, and for how many updates."""
    settings, lengths = everything.settings, everything.tokens.lengths
    if variant in ("untouched", "recipes"):  # MLM needs no triplets, so any three recipes will do
        rows = triplets.training_rows[shortest(lengths[triplets.training_rows], settings.shortest_share)]
        rows = np.random.default_rng([settings.seed, variant == "recipes"]).permutation(rows)
        feed = replace(everything, triplets=rows[: len(rows) // 3 * 3].reshape(-1, 3))
        return feed, settings.mlm_updates or feed.updates_per_epoch
    sizes = np.maximum(lengths[triplets.hard].sum(axis=1), lengths[triplets.easy].sum(axis=1))
    anchors = shortest(sizes, settings.shortest_share)
    hard = replace(everything, triplets=triplets.hard[anchors])
    updates = settings.updates or hard.updates_per_epoch
    if not VARIANTS[variant].easy:
        return hard, updates
    # Easy triplets have other lengths, so the same budget of tokens is another number of updates.
    easy, budget = replace(everything, triplets=triplets.easy[anchors]), sum(map(hard.size, range(updates)))
    spent = enumerate(accumulate(map(easy.size, count())), start=1)
    return easy, next(done for done, total in spent if total + easy.size(done) / 2 >= budget)


def _start_head(model: Pretrainer, feed: Feed) -> None:
    """Freeze the encoder, and start its new head at the tokens' frequencies."""
    model.encoder.requires_grad_(False)
    rows = feed.triplets.flatten()[:_RECIPES_FOR_FREQUENCIES].tolist()
    seen = np.concatenate([step for row in rows for step in feed.tokens[row]])
    counts = np.bincount(seen, minlength=model.encoder.config.vocab_size) + 0.01
    decoder = getattr(model.head, "predictions", model.head).decoder
    with torch.no_grad():
        decoder.bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))
