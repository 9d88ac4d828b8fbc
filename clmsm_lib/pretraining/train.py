"""Pre-training, in one process or several."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from itertools import accumulate, count
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from pydantic import ImportString, ValidationError

from clmsm_lib.config import PretrainingSettings, Section, Speed
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.corpus.triplets import read_triplets
from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.batches import TripletLoader, shortest
from clmsm_lib.pretraining.masking import Vocabulary, token_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import MLM, OBJECTIVES, Objective
from clmsm_lib.pretraining.vocabulary import columns_of, token_counts
from clmsm_lib.storage import MANIFEST, RESUMABLE, SNAPSHOTS, write_text, write_versioned
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import load_tokenizer, window
from clmsm_lib.training.loop import History, Task, train

FORMAT, VERSION = "pre-trained encoder", 1
_TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


class Job(Section):
    """One run, described so that other processes can take part in it.

    `variant` is a key of `OBJECTIVES`; for `untouched`, only a missing MLM head is trained. `loss` and
    `masking` replace the variant's own. Without `triplets`, every recipe is read, in random threes.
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

    def run(self) -> None:
        """Train in this process, or in as many as `speed` asks for."""
        if self.speed.processes == 1 and not self.speed.launcher:
            pretrain(self)
            return
        file = self.out / "job.json"
        write_text(file, self.model_dump_json())
        launcher = shlex.split(self.speed.launcher) or _TORCHRUN
        command = [*launcher, f"--nproc-per-node={self.speed.processes}", "-m", __name__, str(file)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) as launched:
            status = launched.wait()
        if status:
            raise InputError(
                f"The pre-training processes ended with status {status}. Their messages are above."
            )
        file.unlink()


def pretrain(job: Job) -> None:
    """Fill `job.out` with the encoder, and a manifest that holds its training history."""
    torch.manual_seed(job.settings.seed)
    model, has_head = Pretrainer.load(job.encoder, job.settings.alpha, job.settings.margin)
    tokenizer, tokens = load_tokenizer(job.encoder), Tokens(job.tokens)
    parameters = sum(weight.numel() for weight in model.parameters())
    most = min(job.settings.max_tokens, window(model.encoder))
    settings = job.settings.model_copy(update={"max_tokens": most})
    loader, updates = _loader(
        job, TripletLoader(tokens, np.empty((0, 3)), Vocabulary.of(tokenizer), settings)
    )
    objectives = [
        Objective(job.masking or own.masking, job.loss or own.loss) for own in OBJECTIVES[job.variant]
    ]
    optimiser, size = settings.optimiser, model.encoder.config.vocab_size
    if job.variant == "untouched" and not has_head:
        objectives, updates = [MLM], settings.head_updates
        model.start_head(token_counts(tokens, _training_rows(job, tokens), size))
    else:
        optimiser = optimiser.model_copy(update={"head_learning_rate": 0})
    if settings.mlm_head == "untied" and any(each.masking not in (None, token_mask) for each in objectives):
        model.untie()
    elif job.variant != "untouched" and 0 < settings.predicted_tokens < size:
        counts = token_counts(tokens, _training_rows(job, tokens), size)
        columns = columns_of(counts, settings.predicted_tokens, tokenizer.all_special_ids)
        loader = replace(loader, vocabulary=replace(loader.vocabulary, columns=columns))
        model.predict_only(columns)
    set_dropout(model, settings.attention_dropout, anywhere=settings.dropout)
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
        history += [
            {**row, "update": first + row["update"]} for row in train(task, optimiser, job.speed, job.out)
        ]

    if PartialState(cpu=not torch.cuda.is_available()).is_main_process:
        model.save(tokenizer, job.out)
        if kept.exists():
            shutil.copytree(kept, job.out / SNAPSHOTS)
        rows = np.fromiter(
            (row for update in range(len(history)) for row in loader.rows(update).flat), np.int32
        )
        summary = {
            "variant": job.variant,
            "updates": len(history),
            "tokens": sum(row["tokens"] for row in history),
            "recipes_read": len(rows),
            "recipes_cut": int((tokens.lengths[rows] + 2 > settings.max_tokens).sum()),
            "parameters": parameters,
            "settings": settings.model_dump(mode="json"),
            "history": history,
        }
        write_versioned(job.out / MANIFEST, FORMAT, VERSION, summary)


def _loader(job: Job, empty: TripletLoader) -> tuple[TripletLoader, int]:
    """What a variant reads, and for how many updates."""
    settings, lengths = empty.settings, empty.tokens.lengths
    triplets, is_mlm = job.triplets and read_triplets(job.triplets), job.variant in ("untouched", "recipes")
    if is_mlm or not triplets:  # any three recipes will do
        rows = _training_rows(job, empty.tokens)
        rows = rows[shortest(lengths[rows], settings.shortest_share)]
        rows = np.random.default_rng([settings.seed, job.variant == "recipes"]).permutation(rows)
        loader = replace(empty, triplets=np.resize(rows, (max(1, len(rows) // 3), 3)))
        return loader, (settings.mlm_updates if is_mlm else settings.updates) or loader.updates_per_epoch
    sizes = np.maximum(lengths[triplets.hard].sum(axis=1), lengths[triplets.easy].sum(axis=1))
    anchors = shortest(sizes, settings.shortest_share)
    hard = replace(empty, triplets=triplets.hard[anchors])
    updates = settings.updates or hard.updates_per_epoch
    if job.variant != "easy":
        return hard, updates
    # Easy triplets have other lengths, so the same budget of tokens is another number of updates.
    easy, budget = replace(empty, triplets=triplets.easy[anchors]), sum(map(hard.size, range(updates)))
    spent = enumerate(accumulate(map(easy.size, count())), start=1)
    return easy, next(done for done, total in spent if total + easy.size(done) / 2 >= budget)


def _training_rows(job: Job, tokens: Tokens) -> np.ndarray:
    return read_triplets(job.triplets).training_rows if job.triplets else np.arange(len(tokens))


def _end_with_the_run() -> None:
    """Standard input closes when the run dies. Going on would mean writing into the next run's folder."""
    while os.read(0, 1024):
        pass
    os._exit(1)


def _take_part(file: Path) -> None:
    """What each launched process does."""
    try:
        job = Job.model_validate_json(file.read_text(encoding="utf-8"))
    except ValidationError:
        sys.exit("clmsm: with several processes, a loss or a masking rule must be in a module on PYTHONPATH.")
    if not job.speed.launcher:  # another launcher need not pass standard input on, and ends its own processes
        threading.Thread(target=_end_with_the_run, daemon=True).start()
    try:
        pretrain(job)
    except InputError as error:
        sys.exit(f"clmsm: {error}")
    PartialState().destroy_process_group()


if __name__ == "__main__":
    _take_part(Path(sys.argv[1]))
