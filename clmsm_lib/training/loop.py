"""The one training loop: devices, precision, several processes, checkpoints and progress."""

import importlib.util
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from clmsm_lib.config import Optimiser, Rates, Speed
from clmsm_lib.errors import InputError
from clmsm_lib.progress import bar
from clmsm_lib.storage import RESUMABLE
from clmsm_lib.training.checkpoints import load_checkpoint, save_checkpoint, trained_weights
from clmsm_lib.training.devices import (
    mixed_precision,
    note_precision,
    precision_of,
    process_and_count,
    training_device,
)
from clmsm_lib.training.schedule import rate_factor

_UPDATES_BETWEEN_GPU_READS = 20  # reading a loss makes the host wait for the device
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for each shape, since nearly every pass here has a shape of its own."""
_DIVERGED = "Lower the learning rate, or set speed.precision=fp32."

History = list[dict[str, float]]
"""A row for each update: its number, its losses, its real tokens, and any validation score."""


@dataclass(frozen=True)
class Update:
    """One process's passes for one update, and the real tokens that all processes read in it."""

    passes: Sequence[Any]
    tokens: int


@dataclass(frozen=True)
class Task:
    """What to train.

    `model(batch)` returns named scalars, among them `loss`, each scaled so that its sum over all passes
    of an update, in all processes, is the update's value. `update(number, process, processes)` must
    depend on nothing else, so that a resumed run repeats an unbroken one. Weights under `model.encoder`
    get the learning rate and all others the head's. `validate` runs after each epoch, and
    `after_update` gets the number of updates done, in the main process.
    """

    name: str
    model: nn.Module
    update: Callable[[int, int, int], Update]
    updates: int
    updates_per_epoch: int
    seed: int
    validate: Callable[[], float] | None = None
    keep_best: bool = False
    after_update: Callable[[int], None] | None = None


class Stepper:
    """A model and its optimiser on their device."""

    def __init__(self, model: nn.Module, rates: Rates, speed: Speed) -> None:
        self.device, self.settings = training_device(), Optimiser(**dict(rates))
        self.optimiser = _optimiser(model.to(self.device), self.settings)
        self.precision, self._autocast = precision_of(speed, model), mixed_precision(speed, model)
        self._processes = process_and_count()[1]
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self._model: Any = model
        if self._processes > 1:
            self._model = DistributedDataParallel(model, find_unused_parameters=True)

    def step(self, passes: Sequence[Any], rate: float = 1.0) -> dict[str, Tensor]:
        """One update at `rate` times the peak learning rate. Returns this process's share of the losses."""
        totals: dict[str, Tensor] = {}
        self._model.train()
        for index, batch in enumerate(passes, start=1):
            waits_for_more = self._processes > 1 and index < len(passes)
            with self._model.no_sync() if waits_for_more else nullcontext():
                with self._autocast, sdpa_kernel(_ATTENTION):
                    losses = self._model(batch)
                self.scaler.scale(losses["loss"].float() * self._processes).backward()  # DDP averages
            totals = {name: value.detach().float() + totals.get(name, 0) for name, value in losses.items()}
        if self.settings.clip:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self._model.parameters(), self.settings.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["peak"]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return totals


def train(task: Task, rates: Rates, speed: Speed, folder: Path) -> History:
    """Train `task.model` in place, going on from a checkpoint in `folder` if there is one."""
    stepper, (process, processes) = Stepper(task.model, rates, speed), process_and_count()
    note_precision(folder, stepper.precision)
    checkpoint = folder / RESUMABLE / f"{task.name}.safetensors"
    best: dict[str, Tensor] = {}
    history: History = []
    if checkpoint.exists():
        best, state = load_checkpoint(checkpoint, task.model, stepper.optimiser)
        history = state["history"]
        if state["scaler"]:
            stepper.scaler.load_state_dict(state["scaler"])
    log = _Log(task, history, folder)
    read_every = _UPDATES_BETWEEN_GPU_READS if stepper.device.type == "cuda" else 1
    saved = time.monotonic()

    for number in range(len(history), task.updates):
        torch.manual_seed(int(np.random.SeedSequence([task.seed, number, process]).generate_state(1)[0]))
        asked = time.monotonic()
        update = task.update(number, process, processes)
        log.seconds_on_data += time.monotonic() - asked
        rate = rate_factor(number, task.updates, number // task.updates_per_epoch, stepper.settings)
        log.add(stepper.step(update.passes, rate), update.tokens)

        done = number + 1
        if task.after_update and process == 0:
            task.after_update(done)
        epoch_ended = done % task.updates_per_epoch == 0 or done == task.updates
        if done % read_every and not epoch_ended:
            continue
        log.flush()
        if task.validate and epoch_ended:
            task.model.eval()
            record = max((row["validation"] for row in history if "validation" in row), default=-math.inf)
            score = task.validate()
            log.add_validation(score)
            if task.keep_best and score > record:
                best = {name: weight.cpu().clone() for name, weight in trained_weights(task.model).items()}
        if process == 0 and time.monotonic() - saved >= speed.checkpoint_seconds:
            _check_weights(task, done)
            state = {"history": history, "scaler": stepper.scaler.state_dict()}
            save_checkpoint(checkpoint, task.model, stepper.optimiser, best, state)
            saved = time.monotonic()

    log.close()
    _check_weights(task, task.updates)
    task.model.load_state_dict(best, strict=False)
    task.model.eval()
    return history


def _check_weights(task: Task, done: int) -> None:
    """A gradient can overflow while its loss does not, and such weights must never be stored."""
    if not all(weight.sum().isfinite() for weight in trained_weights(task.model).values()):
        raise InputError(f"The weights of {task.name} are not finite after update {done}. {_DIVERGED}")


class _Log:
    """Takes losses from the device into the history, the progress bar and TensorBoard."""

    def __init__(self, task: Task, history: History, folder: Path) -> None:
        self._name, self._history, self._folder = task.name, history, folder
        self._waiting: list[tuple[Mapping[str, Tensor], int]] = []
        self._started, self._tokens, self.seconds_on_data = time.monotonic(), 0, 0.0
        process, self._processes = process_and_count()
        self._bar = bar(None, task.name, total=task.updates, initial=len(history), disable=process > 0)
        self._board: Any = None
        if process == 0 and importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            events = folder / RESUMABLE / "tensorboard" / task.name
            self._board = SummaryWriter(events, purge_step=len(history) + 1)

    def add(self, losses: Mapping[str, Tensor], tokens: int) -> None:
        self._waiting.append((losses, tokens))
        self._tokens += tokens

    def flush(self) -> None:
        for losses, tokens in self._waiting:
            values = torch.stack(list(losses.values()))
            if self._processes > 1:
                torch.distributed.all_reduce(values)
            row = dict(zip(losses, values.tolist(), strict=True))
            self._history.append({"update": len(self._history) + 1, "tokens": tokens, **row})
            if not math.isfinite(row["loss"]):
                raise InputError(
                    f"The loss of {self._name} is {row['loss']} at update {len(self._history)}. {_DIVERGED}"
                )
            seconds = time.monotonic() - self._started
            speed, waiting = self._tokens / seconds, self.seconds_on_data / seconds
            self._write({**row, "tokens_per_second": speed, "share_waiting_for_data": waiting})
            status = f"loss {row['loss']:.3f}, {speed:,.0f} tokens/s, {waiting:.0%} waiting for data"
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update()
        self._waiting.clear()

    def add_validation(self, score: float) -> None:
        self._history[-1]["validation"] = score
        self._write({"validation": score})

    def _write(self, values: Mapping[str, float]) -> None:
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(name, value, len(self._history))

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()
            kept = self._folder / "tensorboard" / self._name
            shutil.copytree(self._board.log_dir, kept, dirs_exist_ok=True)


def _optimiser(model: nn.Module, settings: Optimiser) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            groups.setdefault((name.startswith("encoder."), weight.ndim > 1), []).append(weight)
    head_rate = settings.head_learning_rate or settings.learning_rate
    described = [
        {
            "params": weights,
            "peak": settings.learning_rate if in_encoder else head_rate,
            "weight_decay": settings.weight_decay if is_matrix else 0.0,
        }
        for (in_encoder, is_matrix), weights in groups.items()
    ]
    kind = torch.optim.SGD if settings.kind == "sgd" else torch.optim.AdamW
    return kind(described, lr=settings.learning_rate, fused=True)
