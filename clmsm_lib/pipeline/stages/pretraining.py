"""Pre-training an encoder, and probing it on held-out dishes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from clmsm_lib.config import VARIANTS
from clmsm_lib.corpus.store import Corpus, Tokens
from clmsm_lib.corpus.triplets import dishes_in, read_triplets
from clmsm_lib.data.files import read_json
from clmsm_lib.errors import InputError
from clmsm_lib.guest import keeping_random_states
from clmsm_lib.metrics.intervals import Measurement, percentage, ratio
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.corpus import corpus_of, mine_triplets, tokens_of, triplets_of
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.systems import Encoder, PathLike, System, change_by, named_paths
from clmsm_lib.storage import OBJECTIVE_WEIGHTS, SNAPSHOTS, check_replaceable, write_json

if TYPE_CHECKING:
    from clmsm_lib.pretraining.masking import Arranging, Masking
    from clmsm_lib.pretraining.objectives import Loss

PROBES = {
    "masked": "masked_step_loss",
    "step": "true_step",
    "triplet": "triplet_accuracy",
    "dish": "same_dish",
}
_FORMAT, _SCORES = "pre-trained encoder", "predictions.json"
_WITHOUT_TRIPLETS = ("untouched", "recipes", "recipes-continued", "msm")
_OF_VARIANTS = {"updates", "alpha", "margin", "mlm_head"}
_UNUSED = {
    "untouched": {*_OF_VARIANTS, "mlm_updates", "predicted_tokens", "snapshots"},
    "recipes": {*_OF_VARIANTS, "head_updates"},
}
"""The settings that an early stage does not read, so that a sweep over them shares it."""


@keeping_random_states()
def pretrain(
    corpus: PathLike | None = None,
    triplets: PathLike | None = None,
    *,
    variant: str = "clmsm",
    encoder: PathLike | None = None,
    loss: "Loss | None" = None,
    masking: "Masking | None" = None,
    arrange: "Arranging | None" = None,
    name: str | None = None,
    out: PathLike | None = None,
    run: Run | None = None,
) -> Encoder:
    """Adapt an encoder, by default the profile's, to a corpus: plain MLM first, and then `variant`.

    `loss` and `masking` replace the variant's own, and `arrange` chooses a recipe's steps and their order.
    A loss may bring the other two as its attributes. If it is a `torch.nn.Module`, it is trained in place.
    `name` is the encoder's name in results. Triplets are mined if the variant needs them, and always from
    the profile's corpus. Where there are none, every procedure is trained on, and none is held out.
    """
    run = run or Run.open()
    if variant not in VARIANTS:
        raise InputError(f"There is no variant {variant!r}. Choose from {', '.join(VARIANTS)}.")
    given = {"loss": loss, "masking": masking, "arrange": arrange}
    functions: dict[str, Any] = {role: function for role, function in given.items() if function is not None}
    if functions and variant == "untouched":
        raise InputError("The untouched encoder is not trained, so it takes no objective. Choose a variant.")
    start = encoder_of(encoder, run)
    if out is not None:  # before hours of training, and again after them
        check_replaceable(Path(out), _FORMAT, named_paths(corpus, triplets, start))
    stored = corpus_of(corpus, run)
    mined: Input | None = None
    if triplets is not None:
        mined = triplets_of(triplets, stored)
    elif corpus is None or variant not in _WITHOUT_TRIPLETS:
        mined = mine_triplets(corpus, run=run)

    changes = {*start.changes, *run.changes, *(change_by(*each) for each in functions.items())}
    if not (isinstance(stored, Stage) and stored.name == "corpus"):
        changes.add(f"corpus={stored.digest[:8]}")
    if triplets is not None and mined and not _were_mined_by(run, mined):
        changes.add(f"triplets={mined.digest[:8]}")

    tokens = tokens_of(stored, start.weights)
    stages = [_trained(run, "untouched", start.weights, tokens, mined)]
    if variant not in ("untouched", "recipes"):
        stages.append(_trained(run, "recipes", stages[-1], tokens, mined))
    if variant != "untouched":
        stages.append(_trained(run, variant, stages[-1], tokens, mined, **functions))
    last = stages[-1].finish()
    if (last.path / OBJECTIVE_WEIGHTS).exists():  # the cache or other processes may have done the training
        from safetensors.torch import load_model

        load_model(functions["loss"], last.path / OBJECTIVE_WEIGHTS)
    if out is not None:
        last.export(Path(out), _FORMAT)

    result = replace(start, variant=name or variant, changes=tuple(sorted(changes)))
    if variant != "untouched":
        result = replace(result, weights=last, budget=_budget(stages[1:], name))
    return _with_probes(run, result, start.weights, last, (stored, tokens, mined)) if mined else result


def _were_mined_by(run: Run, triplets: Input) -> bool:
    if not (isinstance(triplets, Stage) and triplets.name == "triplets"):
        return False
    return triplets.digest == mine_triplets(triplets.inputs[0], run=run).digest


def _trained(
    run: Run, variant: str, start: Input, tokens: Input, triplets: Input | None, **functions: Any
) -> Stage:
    """`functions` are a caller's `loss`, `masking` and `arrange`. `untouched` adds a missing MLM head."""
    settings, speed = run.settings.pretraining, run.settings.speed

    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.processes import launch
        from clmsm_lib.pretraining.train import Job

        job = Job(
            variant=variant,
            encoder=start.path,
            tokens=tokens.path,
            triplets=triplets.path if triplets else None,
            out=folder,
            settings=settings,
            speed=speed,
            **functions,
        )
        launch(job)

    unused = _UNUSED.get(variant, {"head_updates", "mlm_updates"})
    used = settings.model_dump(exclude={*unused, "held_out_triplets", "rate_factors"})
    used["rate_factor"] = settings.rate_factor(variant)
    if "loss" in functions:  # which may compare the triplets of one pass with each other
        used |= speed.model_dump(include={"micro_batch_tokens", "processes"})
    name = "mlm-head" if variant == "untouched" else f"pretrain-{variant}"
    inputs = (start, tokens, triplets) if triplets else (start, tokens)
    return Stage(name, build, used, inputs, ("pretraining.processes", "pretraining.train"), functions)


def _budget(stages: Sequence[Stage], name: str | None) -> str:
    spent = []
    for summary in (stage.read() for stage in stages):
        label = "MLM" if summary["variant"] == "recipes" else name or summary["variant"]
        spent.append(f"{label} {summary['updates']:,} updates ({summary['tokens']:,} tokens)")
    return f"{', '.join(spent)} on the built-in sample" if stages[0].inputs[1].is_sample else ", ".join(spent)


def _with_probes(
    run: Run, encoder: Encoder, start: Input, with_head: Input, data: tuple[Input, ...]
) -> Encoder:
    """`data` is the corpus, its tokens and its triplets. The probes run when they are first asked for."""
    settings, (corpus, _, triplets) = run.settings.pretraining, data
    count = len(read_triplets(triplets.path).held_out[: settings.held_out_triplets])
    dishes = HeldOutDishes(f"{', '.join(corpus.read()['sources'])}, {count} triplets")
    probed = {settings.seed: _probed(run, with_head, data)}
    counted = {0: _probed(run, start, data, counts=True)}
    return replace(
        encoder,
        held_out=System(run, encoder.variant, dishes, probed, encoder.name, encoder.budget, encoder.changes),
        counts=System(run, "counts", dishes, counted, changes=encoder.changes),
    )


def _probed(run: Run, encoder: Input, data: tuple[Input, ...], counts: bool = False) -> Stage:
    """The probes of an encoder, or with `counts` their baselines."""
    (corpus, tokens, triplets), settings = data, run.settings.pretraining

    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.masking import Vocabulary
        from clmsm_lib.pretraining.probes import HeldOut, probe_counts, probe_encoder
        from clmsm_lib.training.encoders import load_model, load_tokenizer, window

        mined, model = read_triplets(triplets.path), encoder.path
        if not len(rows := mined.held_out[: settings.held_out_triplets]):
            raise InputError("No held-out dish has a triplet. Raise triplets.held_out_share.")
        dishes = dishes_in(Corpus(corpus.path)).of_row.copy()
        dishes[rows[:, 1]] = dishes[rows[:, 0]]  # where near-equal titles count as one dish
        most = min(settings.max_tokens, window(load_model(model)))
        vocabulary = Vocabulary.of(load_tokenizer(model))
        held = HeldOut(Tokens(tokens.path), rows, dishes, mined.training_rows, most, vocabulary)
        probed = probe_counts(held) if counts else probe_encoder(model, held, run.settings.speed)
        write_json(folder / _SCORES, {**probed, "dishes": dishes[rows[:, 0]].tolist()})

    used = settings.model_dump(include={"max_tokens", "held_out_triplets"})
    name = "held-out-counts" if counts else "held-out"
    return Stage(name, build, used, (encoder, *data), ("pretraining.probes", "corpus.triplets"))


def snapshots(encoder: Encoder) -> dict[int, Encoder]:
    """A pre-trained encoder's earlier states, each with its probes, by the number of updates behind it."""
    assert encoder.held_out
    found, probes = {}, encoder.held_out
    for updates in sorted(int(folder.name) for folder in encoder.path.glob(f"{SNAPSHOTS}/*")):
        weights = Source("snapshot", encoder.path / SNAPSHOTS / str(updates))
        stage = _probed(probes.run, weights, probes.first.inputs[1:])
        found[updates] = replace(encoder, weights=weights, held_out=replace(probes, stages={0: stage}))
    return found


@dataclass(frozen=True)
class HeldOutDishes:
    """The probes as a `Benchmark`."""

    label: str
    task = "pretraining"
    splits = MappingProxyType({"test": "held-out"})

    def file(self, split: str) -> str:
        return _SCORES

    def read(self, split: str, file: Path) -> Mapping[str, list[list[float]]]:
        return read_json(file)

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        seeds = [self.read(split, file) for file in files]
        return {
            name: Measurement([np.array(own[key]) for own in seeds], ratio if key == "masked" else percentage)
            for key, name in PROBES.items()
            if key in seeds[0]
        }
