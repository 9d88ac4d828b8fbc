"""The one training loop: devices, precision, several processes, checkpoints and progress."""

import ctypes
import gc
import importlib.util
import json
import math
import os
import platform
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from clmsm_lib.config import Optimiser, Speed
from clmsm_lib.errors import InputError
from clmsm_lib.progress import bar
from clmsm_lib.storage import RESUMABLE, replacing
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.schedule import rate_factor

_UPDATES_BETWEEN_GPU_READS = 20  # reading a loss makes the host wait for the device
_DIVERGED = "Lower the learning rate, or set speed.precision=fp32."
_CHECKPOINT_VERSION = 1
_STATE = "state"  # JSON as a tensor of bytes, since a long history would outgrow the file's header
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_GLIBC = platform.libc_ver()[0] == "glibc"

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

    def __init__(self, model: nn.Module, settings: Optimiser, speed: Speed) -> None:
        self.accelerator = Accelerator(
            cpu=best_device().type == "cpu",
            mixed_precision=_precision(speed),
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        # cuDNN's attention plans anew for each shape, and nearly every pass here has a shape of its own.
        torch.backends.cuda.enable_cudnn_sdp(False)
        keep_freed_memory()
        self.settings = settings
        self.optimiser = _optimiser(model.to(self.accelerator.device), settings)
        self._model, self._stepping = self.accelerator.prepare(model, self.optimiser)

    def step(self, passes: Sequence[Any], rate: float = 1.0) -> dict[str, Tensor]:
        """One update at `rate` times the peak learning rate. Returns this process's share of the losses."""
        accelerator, totals = self.accelerator, dict[str, Tensor]()
        self._model.train()
        for index, batch in enumerate(passes, start=1):
            with nullcontext() if index == len(passes) else accelerator.no_sync(self._model):
                losses = self._model(batch)
                accelerator.backward(losses["loss"] * accelerator.num_processes)  # DDP averages
            totals = {name: value.detach() + totals.get(name, 0) for name, value in losses.items()}
        if self.settings.clip:
            accelerator.clip_grad_norm_(self._model.parameters(), self.settings.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["peak"]
        self._stepping.step()
        self._stepping.zero_grad()
        return totals


def train(task: Task, settings: Optimiser, speed: Speed, folder: Path) -> History:
    """Train `task.model` in place, going on from a checkpoint in `folder` if there is one."""
    stepper = Stepper(task.model, settings, speed)
    accelerator, scaler = stepper.accelerator, stepper.accelerator.scaler
    checkpoint = folder / RESUMABLE / f"{task.name}.safetensors"
    best: dict[str, Tensor] = {}
    history: History = []
    if checkpoint.exists():
        best, state = load_checkpoint(checkpoint, task.model, stepper.optimiser)
        history = state["history"]
        if scaler and state["scaler"]:
            scaler.load_state_dict(state["scaler"])
    log = _Log(task, history, accelerator, folder)
    read_every = _UPDATES_BETWEEN_GPU_READS if accelerator.device.type == "cuda" else 1
    saved = time.monotonic()

    for number in range(len(history), task.updates):
        process = accelerator.process_index
        torch.manual_seed(int(np.random.SeedSequence([task.seed, number, process]).generate_state(1)[0]))
        asked = time.monotonic()
        update = task.update(number, process, accelerator.num_processes)
        log.seconds_on_data += time.monotonic() - asked
        rate = rate_factor(number, task.updates, number // task.updates_per_epoch, settings)
        log.add(stepper.step(update.passes, rate), update.tokens)

        done = number + 1
        if task.after_update and accelerator.is_main_process:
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
        if accelerator.is_main_process and time.monotonic() - saved >= speed.checkpoint_seconds:
            _check_weights(task, done)
            state = {"history": history, "scaler": scaler.state_dict() if scaler else None}
            save_checkpoint(checkpoint, task.model, stepper.optimiser, best, state)
            saved = time.monotonic()

    log.close()
    _check_weights(task, task.updates)
    accelerator.unwrap_model(task.model, keep_fp32_wrapper=False)
    task.model.load_state_dict(best, strict=False)
    task.model.eval()
    return history


def _check_weights(task: Task, done: int) -> None:
    """A gradient can overflow while its loss does not, and such weights must never be stored."""
    if not all(weight.sum().isfinite() for weight in trained_weights(task.model).values()):
        raise InputError(f"The weights of {task.name} are not finite after update {done}. {_DIVERGED}")


class _Log:
    """Takes losses from the device into the history, the progress bar and TensorBoard."""

    def __init__(self, task: Task, history: History, accelerator: Any, folder: Path) -> None:
        self._name, self._history, self._accelerator, self._folder = task.name, history, accelerator, folder
        self._waiting: list[tuple[Mapping[str, Tensor], int]] = []
        self._started, self._tokens, self.seconds_on_data = time.monotonic(), 0, 0.0
        hidden = None if accelerator.is_main_process else True
        self._bar = bar(None, task.name, total=task.updates, initial=len(history), disable=hidden)
        self._board: Any = None
        if accelerator.is_main_process and importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            events = folder / RESUMABLE / "tensorboard" / task.name
            self._board = SummaryWriter(events, purge_step=len(history) + 1)

    def add(self, losses: Mapping[str, Tensor], tokens: int) -> None:
        self._waiting.append((losses, tokens))
        self._tokens += tokens

    def flush(self) -> None:
        for losses, tokens in self._waiting:
            values = self._accelerator.reduce(torch.stack(list(losses.values())), "sum").tolist()
            row = dict(zip(losses, values, strict=True))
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
        for name, value in values.items() if self._board else ():
            self._board.add_scalar(name, value, len(self._history))

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()
            shutil.copytree(
                self._board.log_dir, self._folder / "tensorboard" / self._name, dirs_exist_ok=True
            )


def _precision(speed: Speed) -> str:
    if speed.precision != "auto":
        return "no" if speed.precision == "fp32" else speed.precision
    if not torch.cuda.is_available():
        return "no"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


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


def trained_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def save_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, best: dict[str, Tensor], state: Any
) -> None:
    """`best` holds the best weights so far, if they are kept; `state` is anything that JSON can hold."""
    tensors = {f"model/{name}": weight for name, weight in trained_weights(model).items()}
    tensors |= {f"best/{name}": weight for name, weight in best.items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
    text = json.dumps({"format_version": _CHECKPOINT_VERSION, "state": state})
    tensors[_STATE] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    with replacing(path) as unfinished:
        save_file({name: value.contiguous() for name, value in tensors.items()}, unfinished)
        with unfinished.open("rb+") as stream:
            os.fsync(stream.fileno())


def load_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], Any]:
    """Restore the model and the optimiser, and return `best` and `state`."""
    try:
        tensors = load_file(path)
        stored = json.loads(tensors.pop(_STATE).numpy().tobytes())
    except (SafetensorError, KeyError, ValueError):
        raise InputError(f"The checkpoint {path} is damaged. Delete it to train from the start.") from None
    if stored["format_version"] > _CHECKPOINT_VERSION:
        raise InputError(f"The checkpoint {path} is from a later release. Upgrade clmsm, or delete it.")
    parts: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimiser": {}}
    for key, value in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = value.clone()
    model.load_state_dict(parts["model"], strict=False)
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in parts["optimiser"].items():
        index, _, name = key.partition("/")
        moments.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return parts["best"], stored["state"]


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the system, and every update faults it in again."""
    if _GLIBC:
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, -1)


def release_freed_memory() -> None:
    gc.collect()
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
