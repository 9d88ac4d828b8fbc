"""Checks the GPU path on a bare host, from random weights: no network, no data, nothing installed.

    python benchmarks/cuda_check.py

It holds the packed pass equal to the plain one (fp32, fp16, bf16, compiled), resumes an interrupted
run, and takes a few updates of each task's model. With no GPU it fails, unless --allow-cpu is given.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from benchmarks import workload
from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.alignment.paper import train_paper
from clmsm_lib.config import Optimiser, Speed, SquadSettings, TrackerSettings
from clmsm_lib.data.sample import sample_pairs, sample_processes
from clmsm_lib.data.squad import questions_from
from clmsm_lib.pretraining.batches import update_of
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import clmsm_loss
from clmsm_lib.tracking.finetune import new_tracker, train_tracker
from clmsm_lib.tracking.squad import Answerer
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.loop import History, Task, Update, train
from clmsm_lib.training.tiny import write_tiny_encoder

ON_GPU = torch.cuda.is_available()
LOSS_SCALE = 128  # small gradients vanish in fp16 without one


def require(condition: object, message: str) -> str:
    if not condition:
        sys.exit(f"FAILED: {message}")
    return message


def flat(tensors: list[Tensor | None]) -> Tensor:
    return torch.cat([each.detach().flatten() for each in tensors if each is not None])


def packed_equals_plain(encoder: str, precision: torch.dtype, compiled: bool) -> str:
    mixed = precision != torch.float32
    model = Pretrainer(workload.random_language_model(encoder)).to(best_device()).eval()
    recipes = workload.masked_recipes(6, model.encoder.config.vocab_size, seed=0)
    if compiled:
        model.packed.compile()

    def outcome(loss: Tensor) -> tuple[float, Tensor]:
        model.zero_grad()
        (loss * LOSS_SCALE).backward()
        return loss.item(), flat([weight.grad for weight in model.parameters()]) / LOSS_SCALE

    plain, plain_gradient = outcome(workload.plain_loss(model.encoder, model.head[0], recipes))
    with torch.autocast(best_device().type, precision, enabled=mixed):
        loss = sum(model(batch)["loss"] for batch in update_of(recipes, clmsm_loss, 1500).passes)
    packed, gradient = outcome(loss)
    gap = float((gradient - plain_gradient).norm() / plain_gradient.norm())
    close = abs(packed / plain - 1) < (0.03 if mixed else 1e-4) and gap < (0.25 if mixed else 1e-3)
    return require(
        close, f"loss {packed:.4f} against {plain:.4f}; gradients differ by {gap:.1e} of their norm"
    )


def resumes(encoder: str, folder: Path) -> str:
    def weights(name: str, stop_at: int = -1, updates: int = 4) -> Tensor:
        model = Pretrainer(workload.random_language_model(encoder))

        def update(number: int, *_: int) -> Update:
            if number == stop_at:
                raise InterruptedError
            recipes = workload.masked_recipes(3, model.encoder.config.vocab_size, number)
            return update_of(recipes, clmsm_loss, 8192)

        train(Task(name, model, update, updates, 4, 0), Optimiser(), Speed(checkpoint_seconds=0), folder)
        return flat(list(model.parameters()))

    start, unbroken = weights("start", updates=0), weights("unbroken")
    try:
        weights("broken", stop_at=2)
    except InterruptedError:
        gap = float((weights("broken", stop_at=0) - unbroken).norm() / (unbroken - start).norm())
        return require(gap < 0.05, f"weights differ by {gap:.1e} of the distance that they moved")
    return require(False, "the run was not interrupted")


def falls(history: History) -> str:
    third = len(history) // 3
    first, last = (sum(row["loss"] for row in rows) / third for rows in (history[:third], history[-third:]))
    return require(last < first, f"loss {first:.2f} to {last:.2f}")


def task_checks(folder: Path) -> dict[str, Callable[[], str]]:
    grids, tiny, optimiser = sample_processes("train")[:2], folder / "tiny", Optimiser(learning_rate=2e-3)
    write_tiny_encoder((step for grid in grids for step in grid.procedure.steps), tiny)

    def squad() -> str:
        model, asked = Answerer(tiny, SquadSettings(epochs=6, optimiser=optimiser)), questions_from(grids)
        return f"{falls(model.fit(asked, Speed(), folder))}; answers {model.answer(asked[0])!r}"

    def tracker(kind: str) -> str:
        model = new_tracker(kind, tiny, sparse=False)
        history = train_tracker(
            model, grids, TrackerSettings(epochs=6, optimiser=optimiser), Speed(), 0, folder, name=kind
        )
        predicted = model.track(grids[0].procedure, grids[0].entities)
        return f"{falls(history)}; tracks {len(predicted.tracks)} entities"

    def aligner() -> str:
        """The paper's. Ours runs on the GPU too, but needs NLTK's stemmer."""
        pairs = list({pair.dish: pair for pair in sample_pairs()}.values())[:3]
        align = train_paper(FrozenEncoder(tiny), pairs, extended=True, epochs=1, seed=0, curve=[])
        aligned = align(pairs[0].source, pairs[0].target)
        return require(aligned, f"aligns {len(aligned)} actions")

    return {
        "SQuAD": squad,
        **{kind: partial(tracker, kind) for kind in ("one-pass", "tslm")},
        "aligner": aligner,
    }


def main() -> None:
    parser = workload.arguments(__doc__, "FacebookAI/roberta-base")
    parser.add_argument("--allow-cpu", action="store_true", help="check what can be checked without a GPU")
    options = parser.parse_args()
    require(ON_GPU or options.allow_cpu, "torch sees no GPU")
    ways = {"fp32": (torch.float32, False), "fp16": (torch.float16, False)}
    if ON_GPU:
        ways["fp16, compiled"] = (torch.float16, True)
    if ON_GPU and torch.cuda.is_bf16_supported(including_emulation=False):  # the paper's V100 has no bf16
        ways |= {"bf16": (torch.bfloat16, False), "bf16, compiled": (torch.bfloat16, True)}
    with tempfile.TemporaryDirectory() as scratch:
        checks = {
            **{
                f"packed, {name}": partial(packed_equals_plain, options.encoder, *way)
                for name, way in ways.items()
            },
            "resume": partial(resumes, options.encoder, Path(scratch)),
            **task_checks(Path(scratch)),
        }
        workload.show(
            {"device": str(best_device()), **{name: check() for name, check in checks.items()}},
            options.format,
        )


if __name__ == "__main__":
    main()
