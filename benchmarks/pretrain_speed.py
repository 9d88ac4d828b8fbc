"""Whole pre-training updates, timed several ways on the same recipes.

    python benchmarks/pretrain_speed.py --encoder FacebookAI/roberta-base --recipes 12 --format json

authors       three passes padded to 512 tokens, a new linear head, logits at every position, fp32
authors_bf16  the same under bf16, on a GPU only
dynamic       `authors`, padded only to each pass's longest recipe, and at the same precision as ours
ours          the product's training step, with its defaults, which predict only the commonest tokens
ours_whole    the same, predicting the whole vocabulary
ours_exact    that with the paper's mathematics: attention dropout and the new linear head

Weights are random, and recipes are generated from those commonest tokens.
Each way runs in a process of its own.
"""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from benchmarks import workload
from clmsm_lib.config import Optimiser, PretrainingSettings, Speed
from clmsm_lib.pipeline.provenance import circumstances
from clmsm_lib.pretraining.batches import update_of
from clmsm_lib.pretraining.masking import Masked
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import clmsm_loss
from clmsm_lib.training.devices import best_device, mixed_precision, precision_of
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.loop import Stepper
from clmsm_lib.training.memory import keep_freed_memory

Step = Callable[[Sequence[Masked]], object]
ON_GPU = torch.cuda.is_available()
COMMON = PretrainingSettings().predicted_tokens


def plain_step(language_model: Any, way: str, speed: Speed) -> Step:
    config, device = language_model.config, best_device()
    encoder = language_model.base_model.to(device).train()
    head = torch.nn.Linear(config.hidden_size, config.vocab_size, device=device)
    weights = [*encoder.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(weights, lr=5e-5)
    speed = {"authors": Speed(precision="fp32"), "authors_bf16": Speed(precision="bf16")}.get(way, speed)

    def step(recipes: Sequence[Masked]) -> None:
        with mixed_precision(speed, encoder):
            loss = workload.plain_loss(encoder, head, recipes, None if way == "dynamic" else workload.WINDOW)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return step


def our_step(language_model: Any, way: str, speed: Speed) -> Step:
    model, settings, exact = Pretrainer(language_model), PretrainingSettings(), way == "ours_exact"
    if exact:
        model.untie()
    if way == "ours":
        ranks = np.arange(language_model.config.vocab_size)
        model.predict_only(np.where(ranks < COMMON, ranks, -1))
    set_dropout(model, exact or settings.attention_dropout)
    if speed.compile:
        model.packed.compile()
    keep_freed_memory()  # as the command does
    stepper = Stepper(model, Optimiser(learning_rate=5e-5), speed)
    return lambda recipes: stepper.step(update_of(recipes, clmsm_loss, speed.micro_batch_tokens).passes)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def matrix_product_rate(precision: str) -> float:
    """FLOP/s of a large product."""
    size = 8192 if ON_GPU else 2048
    kind = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    matrix = torch.randn(size, size, dtype=kind, device=best_device())
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix) for _ in range(6))


def measure(way: str, encoder: str, recipes: int, updates: int, speed: Speed) -> dict[str, Any]:
    language_model = workload.random_language_model(encoder)
    config = language_model.config
    precision = precision_of(speed, language_model)
    step = (our_step if way.startswith("ours") else plain_step)(language_model, way, speed)
    batches = [workload.masked_recipes(recipes, COMMON, seed) for seed in range(updates)]
    # Warming up makes the optimiser's state, compiles, and fills the memory that `ours` goes on to reuse.
    for batch in batches[:3] if ON_GPU or way != "authors" else [batches[0][:3]]:
        seconds(lambda: step(batch))  # noqa: B023
    elapsed = seconds(lambda: [step(batch) for batch in batches])

    timed = [recipe for batch in batches for recipe in batch]
    tokens, masked = sum(len(each.ids) for each in timed), sum(len(each.targets) for each in timed)
    layer_weights = sum(weight.numel() for weight in language_model.base_model.encoder.parameters())
    attention = 2 * config.num_hidden_layers * config.hidden_size * sum(len(each.ids) ** 2 for each in timed)
    predicted = COMMON if way == "ours" else config.vocab_size
    useful = 6 * (layer_weights * tokens + config.hidden_size * predicted * masked + attention)
    peak = torch.cuda.max_memory_allocated() if ON_GPU else workload.peak_resident_bytes()
    return {
        "precision": precision,
        "tokens": tokens,
        "masked": masked,
        "rate": tokens / elapsed,
        "flops": useful / elapsed,
        "peak": peak,
    }


def main() -> None:
    parser = workload.arguments(__doc__, "FacebookAI/roberta-base")
    parser.add_argument(
        "--recipes", type=int, default=96 if ON_GPU else 12, help="in an update; a multiple of 3"
    )
    parser.add_argument("--updates", type=int, default=20 if ON_GPU else 1)
    parser.add_argument("--micro-batch-tokens", type=int, default=Speed().micro_batch_tokens)
    options = parser.parse_args()
    if options.recipes < 3 or options.recipes % 3:
        parser.error("--recipes must be a positive multiple of 3")
    speed = Speed(compile=ON_GPU, micro_batch_tokens=options.micro_batch_tokens)
    found = {}
    authors = ("authors", "authors_bf16") if ON_GPU else ("authors",)
    for way in (*authors, "dynamic", "ours", "ours_whole", "ours_exact"):
        found[way] = workload.in_own_process(
            measure, way, options.encoder, options.recipes, options.updates, speed
        )
    ours = found["ours"]
    product = matrix_product_rate(ours["precision"])
    result = {
        "encoder": options.encoder,
        "precision": ours["precision"],
        "tokens_a_recipe": round(ours["tokens"] / options.recipes / options.updates),
        "masked_share": round(ours["masked"] / ours["tokens"], 2),
        "real_tokens_per_s": {way: round(each["rate"], 1) for way, each in found.items()},
        "peak_memory_gb": {way: round(each["peak"] / 1e9, 1) for way, each in found.items()},
        "matrix_product_gflops": round(product / 1e9),
        "share_of_matrix_product_rate": {
            way: round(each["flops"] / product, 2) for way, each in found.items()
        },
        "hardware": circumstances()["hardware"],
    }
    workload.show(result, options.format)


if __name__ == "__main__":
    main()
