"""Updates of the SQuAD stage and of TSLM, with the `cpu` profile's encoder and data, timed several ways.

    python benchmarks/finetune_speed.py --updates 6

plain       random examples padded to the longest, with transformers' own dropout and attention, in fp32
plain_bf16  the same under bf16, where the device has it
ours_fp32   the product's training step, on examples of like length
ours        the same at the default precision

Padding does not count as tokens. The last two read the same examples, so their losses compare.
Each way runs in a process of its own.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare checkout is enough

from benchmarks import workload
from clmsm_lib.config import Speed
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.squad import questions
from clmsm_lib.pipeline.stages.tracking import named_data
from clmsm_lib.tracking.finetune import new_tracker
from clmsm_lib.tracking.squad import Answerer
from clmsm_lib.tracking.tslm import Example
from clmsm_lib.training.devices import best_device, cpu_has_bf16
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.loop import Stepper
from clmsm_lib.training.memory import keep_freed_memory
from clmsm_lib.training.schedule import of_like_length

SIZE, WARM_UP = 8, 2  # examples an update, and updates that are not timed
WAYS = ("plain", "plain_bf16", "ours_fp32", "ours")


def squad(run, encoder):
    """The model, its optimiser's settings, each example's length, and how examples become a batch."""
    model = Answerer(encoder, run.settings.squad)
    asked = questions(run.source("squad"), "train", run.settings.squad.questions)
    windows = [window for question in asked for window in model.windows(question)]
    lengths = [len(window.ids) for window in windows]
    return model, run.settings.squad.optimiser, lengths, lambda group: ([windows[at] for at in group], SIZE)


def tslm(run, encoder):
    model, settings = new_tracker("tslm", encoder, sparse=False), run.settings.propara.tslm
    model.start_time_embedding(settings.time_scale)
    model.encoder.get_input_embeddings().requires_grad_(False)
    examples = [each for grid in named_data(run, "propara").grids("train") for each in model.examples(grid)]
    asked = [question for example in examples for question in example.questions]
    answers = torch.cat([example.answers for example in examples])
    lengths = [len(question.ids) for question in asked]
    return (
        model,
        settings.optimiser,
        lengths,
        lambda group: Example([asked[at] for at in group], answers[group]),
    )


def plain_step(model, rates, in_bf16):
    device = best_device()
    optimiser = torch.optim.AdamW(model.to(device).train().parameters(), rates.learning_rate)

    def step(batch):
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
            loss = model(batch)["loss"]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        return loss

    return step


def our_step(model, rates, precision):
    set_dropout(model, in_attention=False)
    stepper = Stepper(model, rates, Speed(precision=precision))
    return lambda batch: stepper.step([batch])["loss"]


def measure(task, way, encoder, updates):
    keep_freed_memory()  # as the command does
    model, rates, lengths, batch_of = task(Run.open("cpu"), named_encoder(encoder).path)
    rng = np.random.default_rng(0)
    if way.startswith("plain"):
        step = plain_step(model, rates, way == "plain_bf16")
        groups = rng.choice(len(lengths), (WARM_UP + updates, SIZE), replace=False).tolist()
    else:
        step = our_step(model, rates, "fp32" if way == "ours_fp32" else "auto")
        alike = of_like_length(lengths, SIZE, seed=0)
        groups = [alike[at] for at in rng.choice(len(alike), WARM_UP + updates, replace=False)]
    losses = [step(batch_of(group)).item() for group in groups[:WARM_UP]]
    started = time.perf_counter()
    losses += [step(batch_of(group)).item() for group in groups[WARM_UP:]]
    tokens = sum(lengths[at] for group in groups[WARM_UP:] for at in group)
    speed = round(tokens / (time.perf_counter() - started))
    return {"tokens_per_second": speed, "losses": [round(loss, 3) for loss in losses]}


def main():
    parser = workload.arguments(__doc__, Run.open("cpu").settings.encoder)
    parser.add_argument("--updates", type=int, default=6)
    options = parser.parse_args()
    result = {
        f"{task.__name__} {way}": workload.in_own_process(
            measure, task, way, options.encoder, options.updates
        )
        for task in (squad, tslm)
        for way in WAYS
        if way != "plain_bf16" or torch.cuda.is_available() or cpu_has_bf16()
    }
    workload.show(result, options.format)


if __name__ == "__main__":
    main()
