"""Training either neural tracker."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from clmsm_lib.config.tracking import OnePassSettings, TrackerKind, TrackerSettings, TslmSettings
from clmsm_lib.config.training import Speed
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNLABELLED, BatchTracker, Grid
from clmsm_lib.tracking.one_pass import OnePass
from clmsm_lib.tracking.stored import NeuralTracker
from clmsm_lib.tracking.tslm import Tslm, mixed
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import load_model, load_tokenizer
from clmsm_lib.training.loop import History, Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length


def new_tracker(kind: TrackerKind, encoder: Path, sparse: bool, seed: int = 0) -> NeuralTracker:
    """TSLM takes over the encoder's question-answering head, if it has one."""
    torch.manual_seed(seed)
    if kind == "one-pass":
        return OnePass(load_model(encoder), load_tokenizer(encoder), sparse)
    answering = load_model(encoder, AutoModelForQuestionAnswering)
    model = Tslm(answering.base_model, load_tokenizer(encoder), sparse)
    model.span = answering.qa_outputs
    return model


def finetune(
    model: NeuralTracker,
    grids: Sequence[Grid],
    settings: TrackerSettings,
    speed: Speed,
    seed: int,
    folder: Path,
    *,
    name: str = "tracker",
    validate: Callable[[BatchTracker], float] | None = None,
    memory: dict[tuple[int, ...], Tensor] | None = None,
) -> History:
    """Train in place: some procedures an update for the one-pass tracker, an entity or a mix for TSLM.

    Runs over the same frozen encoder can share its vectors through `memory`.
    """
    if settings.max_labels:
        labels = (sum(cell != UNLABELLED for track in grid.tracks for cell in track.states) for grid in grids)
        grids = grids[: 1 + sum(total < settings.max_labels for total in accumulate(labels))]
    examples: Sequence[Any] = [example for grid in grids if grid.tracks for example in model.examples(grid)]
    if not examples:
        raise InputError("No training procedure has a label to learn from. Check the labelled data.")
    if isinstance(model, Tslm) and isinstance(settings, TslmSettings):
        model.start_time_embedding(settings.time_scale)
    updates = _updates(model, examples, settings, seed)
    if settings.trained != "all":
        frozen = model.encoder if settings.trained == "head" else model.encoder.get_input_embeddings()
        frozen.requires_grad_(False)
    if settings.trained == "head" and isinstance(model, OnePass):
        model.memory = {} if memory is None else memory
    set_dropout(model, settings.attention_dropout)

    def update(number: int, *_: int) -> Update:
        return updates[examples_of(number, len(updates), 1, seed)[0]]

    score = (lambda: validate(model.track_all)) if validate else None
    task = Task(
        name, model, update, settings.epochs * len(updates), len(updates), seed, score, settings.keep_best
    )
    return train(task, settings.optimiser, speed, folder)


def _updates(
    model: NeuralTracker, examples: Sequence[Any], settings: TrackerSettings, seed: int
) -> list[Update]:
    """One epoch's, to be shuffled."""
    if isinstance(model, Tslm):
        size = settings.mixed_questions if isinstance(settings, TslmSettings) else 0
        dealt = mixed(examples, size, seed) if size else examples
        return [Update([example], example.tokens) for example in dealt]
    size = settings.procedures_per_update if isinstance(settings, OnePassSettings) else 1
    lengths = [example.tokens for example in examples]
    groups = of_like_length(lengths, size, seed) if size > 1 else [[at] for at in range(len(examples))]
    return [Update([[examples[at] for at in group]], sum(lengths[at] for at in group)) for group in groups]
