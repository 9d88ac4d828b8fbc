"""Pre-training, in one process or several, and its two objectives on dishes that it never saw."""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, count
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from pydantic import ImportString, ValidationError
from torch import Tensor

from clmsm_lib.config import PretrainingSettings, Section, Speed
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.corpus.triplets import read_triplets
from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.batches import TripletLoader, shortest
from clmsm_lib.pretraining.masking import Masked, Vocabulary, step_mask, token_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import MLM, OBJECTIVES, Objective
from clmsm_lib.pretraining.packing import Packed, pack
from clmsm_lib.storage import MANIFEST, write_text, write_versioned
from clmsm_lib.training.encoders import best_device, load_tokenizer, set_dropout, window
from clmsm_lib.training.loop import History, Task, train
from clmsm_lib.training.schedule import split_by_tokens

FORMAT, VERSION = "pre-trained encoder", 1
_RECIPES_FOR_FREQUENCIES, _TOKENS_A_SCORING_PASS = 3000, 2048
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
    most = min(job.settings.max_tokens, window(model.encoder))
    settings = job.settings.model_copy(update={"max_tokens": most})
    loader, updates = _loader(
        job, TripletLoader(tokens, np.empty((0, 3)), Vocabulary.of(tokenizer), settings)
    )
    objectives = [
        Objective(job.masking or own.masking, job.loss or own.loss) for own in OBJECTIVES[job.variant]
    ]
    optimiser = settings.optimiser
    if job.variant == "untouched" and not has_head:
        objectives, updates = [MLM], settings.head_updates
        model.start_head(_token_counts(loader, model.encoder.config.vocab_size))
    else:
        optimiser = optimiser.model_copy(update={"head_learning_rate": 0})
    if settings.mlm_head == "untied" and any(each.masking not in (None, token_mask) for each in objectives):
        model.untie()
    set_dropout(model, settings.attention_dropout)
    if job.speed.compile and model.packed:
        model.packed.compile()

    history: History = []
    for index, objective in enumerate(objectives):
        first, end = (updates * part // len(objectives) for part in (index, index + 1))
        update = partial(loader.update, objective, first, job.speed.micro_batch_tokens)
        name, seed = f"{job.variant}-{index + 1}", settings.seed + first
        task = Task(name, model, update, end - first, loader.updates_per_epoch, seed)
        history += [
            {**row, "update": first + row["update"]} for row in train(task, optimiser, job.speed, job.out)
        ]

    if PartialState(cpu=not torch.cuda.is_available()).is_main_process:
        model.save(tokenizer, job.out)
        rows = np.fromiter(
            (row for update in range(len(history)) for row in loader.rows(update).flat), np.int32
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


def _loader(job: Job, empty: TripletLoader) -> tuple[TripletLoader, int]:
    """What a variant reads, and for how many updates."""
    settings, lengths = empty.settings, empty.tokens.lengths
    triplets, is_mlm = job.triplets and read_triplets(job.triplets), job.variant in ("untouched", "recipes")
    if is_mlm or not triplets:  # any three recipes will do
        rows = triplets.training_rows if triplets else np.arange(len(lengths))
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


def _token_counts(loader: TripletLoader, vocabulary_size: int) -> Tensor:
    rows = loader.triplets.flatten()[:_RECIPES_FOR_FREQUENCIES].tolist()
    seen = np.concatenate([step for row in rows for step in loader.tokens[row]])
    return torch.from_numpy(np.bincount(seen, minlength=vocabulary_size) + 0.01)


def score_held_out(
    encoder: Path, tokens: Tokens, triplets: np.ndarray, settings: PretrainingSettings
) -> dict[str, list[list[float]]]:
    """A row for each of `held_out_triplets` triplets, from the shortest share if that has enough.

    `masked` holds the anchor's summed masked-step loss and its masked tokens; the masks are the same for
    every encoder. `triplet` holds whether the unmasked anchor is nearer its positive, and 1.
    """
    if not len(triplets):
        raise InputError("No held-out dish has a triplet. Raise triplets.held_out_share.")
    model, vocabulary = Pretrainer.load(encoder)[0].to(best_device()), Vocabulary.of(load_tokenizer(encoder))
    share = max(settings.shortest_share, settings.held_out_triplets / len(triplets))
    triplets = triplets[shortest(tokens.lengths[triplets].sum(axis=1), share)][: settings.held_out_triplets]
    fixed = PretrainingSettings(max_tokens=min(settings.max_tokens, window(model.encoder)), seed=0)
    loader = TripletLoader(tokens, triplets, vocabulary, fixed)

    rows, where = np.unique(triplets.flatten(), return_inverse=True)
    vectors = torch.cat(
        [own for _, own, _ in _read(model, [loader.masked(row, None) for row in rows.tolist()])]
    )
    anchor, positive, negative = vectors[where].unflatten(0, (-1, 3)).unbind(1)
    is_nearer = (anchor - positive).norm(dim=1) < (anchor - negative).norm(dim=1)

    anchors, losses = [loader.masked(row, step_mask, row) for row in triplets[:, 0].tolist()], []
    for packed, _, logits in _read(model, anchors):
        token_losses = torch.nn.functional.cross_entropy(logits, packed.targets, reduction="none")
        losses += logits.new_zeros(len(packed.lengths)).index_add(0, packed.owners, token_losses).tolist()
    return {
        "masked": [[loss, len(each.targets)] for loss, each in zip(losses, anchors, strict=True)],
        "triplet": [[int(nearer), 1] for nearer in is_nearer.tolist()],
    }


@torch.inference_mode()
def _read(model: Pretrainer, recipes: Sequence[Masked]) -> Iterator[tuple[Packed, Tensor, Tensor]]:
    for group in split_by_tokens(recipes, [len(recipe.ids) for recipe in recipes], _TOKENS_A_SCORING_PASS):
        packed = pack(group).to(model.encoder.device)
        yield packed, *model.read(packed)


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
