"""Training either neural tracker."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor

from clmsm_lib.config import OnePassSettings, Speed, TrackerKind, TrackerSettings, TslmSettings
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNLABELLED, BatchTracker, Grid
from clmsm_lib.tracking.one_pass import OnePass
from clmsm_lib.tracking.stored import NeuralTracker
from clmsm_lib.tracking.tslm import Tslm, mixed
from clmsm_lib.training.devices import mixed_precision, training_device
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import load_answerer, load_model, load_tokenizer
from clmsm_lib.training.loop import History, Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length


def new_tracker(kind: TrackerKind, encoder: Path, sparse: bool, seed: int = 0) -> NeuralTracker:
    """TSLM takes over the encoder's question-answering head, if that is one linear layer."""
    torch.manual_seed(seed)
    if kind == "one-pass":
        return OnePass(load_model(encoder), load_tokenizer(encoder), sparse)
    answering = load_answerer(encoder)
    model = Tslm(answering.base_model, load_tokenizer(encoder), sparse)
    model.span = getattr(answering, "qa_outputs", model.span)
    return model


def train_tracker(
    model: NeuralTracker,
    grids: Sequence[Grid],
    settings: TrackerSettings,
    speed: Speed,
    seed: int,
    folder: Path,
    *,
    name: str = "tracker",
    dev: Sequence[Grid] = (),
    metric: Callable[[BatchTracker, Sequence[Grid]], float] | None = None,
    memory: dict[tuple[int, ...], Tensor] | None = None,
) -> History:
    """Train in place. `metric` scores each epoch on `dev`, unless TSLM is validated by its accuracy.

    Runs over the same frozen encoder can share its vectors through `memory`.
    """
    if settings.max_labels:
        labels = (sum(cell != UNLABELLED for track in grid.tracks for cell in track.states) for grid in grids)
        grids = grids[: 1 + sum(total < settings.max_labels for total in accumulate(labels))]
    updates = _updates(model, [grid for grid in grids if grid.tracks], settings, seed)
    if not updates:
        raise InputError("No training procedure has a label to learn from. Check the labelled data.")
    score = partial(metric, model.track_all, dev) if metric and dev else None
    attention_dropout = keep_best = False
    if isinstance(model, Tslm) and isinstance(settings, TslmSettings):
        attention_dropout, keep_best = settings.attention_dropout, settings.keep_best
        model.start_time_embedding(settings.time_scale)
        if dev and settings.validation == "accuracy":
            score = partial(model.accuracy, dev)
    if settings.trained != "all":
        frozen = model.encoder if settings.trained == "head" else model.encoder.get_input_embeddings()
        frozen.requires_grad_(False)
    if settings.trained == "head" and isinstance(model, OnePass):
        model.memory = {} if memory is None else memory
    set_dropout(model, attention_dropout)
    if score:
        score = mixed_precision(speed, model.to(training_device()))(score)

    def update(number: int, *_: int) -> Update:
        return updates[examples_of(number, len(updates), 1, seed)[0]]

    task = Task(name, model, update, settings.epochs * len(updates), len(updates), seed, score, keep_best)
    return train(task, settings.optimiser, speed, folder)


def _updates(
    model: NeuralTracker, grids: Sequence[Grid], settings: TrackerSettings, seed: int
) -> list[Update]:
    """One epoch's, to be shuffled."""
    if isinstance(model, Tslm):
        own = settings if isinstance(settings, TslmSettings) else TslmSettings(mixed_questions=0)
        return _tslm_updates(model, grids, own, seed)
    examples = [example for grid in grids for example in model.examples(grid)]
    size = settings.procedures_per_update if isinstance(settings, OnePassSettings) else 1
    lengths = [example.tokens for example in examples]
    groups = of_like_length(lengths, size, seed) if size > 1 else [[at] for at in range(len(examples))]
    return [Update([[examples[at] for at in group]], sum(lengths[at] for at in group)) for group in groups]


def _tslm_updates(model: Tslm, grids: Sequence[Grid], settings: TslmSettings, seed: int) -> list[Update]:
    """A paragraph's update takes a pass for each entity, and the mean of their losses."""
    paragraphs = [own for grid in grids if (own := model.examples(grid, by_step=settings.update == "step"))]
    examples = [example for own in paragraphs for example in own]
    if settings.mixed_questions and examples:
        groups = [[example] for example in mixed(examples, settings.mixed_questions, seed)]
    elif settings.update == "paragraph":
        groups = [[replace(example, share=1 / len(own)) for example in own] for own in paragraphs]
    else:
        groups = [[example] for example in examples]
    return [Update(group, sum(example.tokens for example in group)) for group in groups]
