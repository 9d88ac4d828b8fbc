"""From procedures to a scored encoder. The command, the notebooks and the sweeps all call these functions.

Each takes its settings from `run`, by default `Run.open()`. Work that the cache holds is not done again.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from clmsm_lib.config import VARIANTS, TrackerKind
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.corpus.triplets import FEW_TRIPLETS, WAYS_OUT, export_triplets, read_triplets
from clmsm_lib.data import catalog
from clmsm_lib.data.propara import read_rows
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.intervals import Estimate, Measurement
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run, outputs_folder
from clmsm_lib.pipeline.stages import alignment, pretraining, squad, tracking
from clmsm_lib.pipeline.stages import corpus as corpora
from clmsm_lib.pipeline.stages.tracking import TrackingData
from clmsm_lib.pipeline.systems import Encoder, System
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import note
from clmsm_lib.report.results import RESULTS, Result, read_results, scores_table
from clmsm_lib.storage import (
    MANIFEST,
    check_not_input,
    check_replaceable,
    output_folder,
    read_versioned,
)

if TYPE_CHECKING:
    from pandas import DataFrame

    from clmsm_lib.pretraining.masking import Masking
    from clmsm_lib.pretraining.objectives import Loss

PathLike = str | os.PathLike[str]
Method = str | Callable[..., Any]
_TRACKING_TASKS = ("propara", "npn", "r2vq", *tracking.WHERE_READERS)
_WITHOUT_TRIPLETS = ("untouched", "recipes", "recipes-continued", "msm")


def build_corpus(
    sources: PathLike | Iterable[PathLike | Procedure] | None = None,
    *,
    out: PathLike | None = None,
    run: Run | None = None,
) -> Stage | Source:
    """Clean files, folders or procedures into a corpus; by default, the profile's `corpus.sources`.

    `Corpus(corpus.path)` reads its recipes, and `corpus.read()` says what was kept and what was dropped.
    """
    run = run or Run.open()
    if sources is None:
        stage = corpora.profile_corpus(run)
        paths = [Path(name) for name in run.settings.corpus.sources if name not in corpora.CORPORA]
    else:
        given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        paths = [Path(each).expanduser() for each in given if not isinstance(each, Procedure)]
        procedures = [each for each in given if isinstance(each, Procedure)]
        if not given:
            raise InputError("There is nothing to build a corpus from. Name a file, a folder or procedures.")
        stage = corpora.own_corpus(paths, procedures, run.settings.corpus)
    if out is None:
        run.build(stage)
        return stage
    with output_folder(Path(out), "corpus", paths) as folder:
        stage.build(folder)  # a corpus is large, so the cache gets no second copy
    return Source("corpus", Path(out))


def mine_triplets(
    corpus: PathLike | None = None, *, out: PathLike | None = None, easy: bool = False, run: Run | None = None
) -> Stage:
    """Mine hard and easy triplets, and hold out some dishes. `read_triplets(triplets.path)` reads them.

    `out` also gets `triplets.jsonl`, which lists the hard ones by title, or the `easy` ones.
    """
    run = run or Run.open()
    stored = _corpus(corpus, run)
    stage = corpora.triplets_of(stored, run.settings.triplets)
    if out is not None:
        with output_folder(
            Path(out), "triplet set", _paths(corpus, run.settings.triplets.name_encoder)
        ) as folder:
            stage.copy_product(folder)
            mined = read_triplets(folder)
            export_triplets(
                Corpus(stored.path), mined.easy if easy else mined.hard, folder / "triplets.jsonl"
            )
    run.build(stage)
    if run.plan is None and (count := stage.read()["triplets"]) < FEW_TRIPLETS:
        note(f"The corpus gives only {count} triplets, which is too few to learn much from. {WAYS_OUT}")
    return stage


def pretrain(
    corpus: PathLike | None = None,
    triplets: PathLike | None = None,
    *,
    variant: str = "clmsm",
    encoder: PathLike | None = None,
    loss: "Loss | None" = None,
    masking: "Masking | None" = None,
    out: PathLike | None = None,
    run: Run | None = None,
) -> Encoder:
    """Adapt an encoder, by default the profile's, to a corpus: plain MLM first, and then `variant`.

    `loss` and `masking` replace the variant's own. Triplets are mined if the variant needs them, and always
    from the profile's corpus. Where there are none, every procedure is trained on, and none is held out.
    """
    run = run or Run.open()
    if variant not in VARIANTS:
        raise InputError(f"There is no variant {variant!r}. Choose from {', '.join(VARIANTS)}.")
    if out is not None:  # before hours of training, and again after them
        check_replaceable(
            Path(out), "pre-trained encoder", _paths(corpus, triplets, encoder or run.settings.encoder)
        )
    settings, start, stored = run.settings.pretraining, _encoder(encoder, run), _corpus(corpus, run)
    mined: Input | None = None
    if triplets is not None:
        mined = _triplets(triplets, stored, run)
    elif corpus is None or variant not in _WITHOUT_TRIPLETS:
        mined = mine_triplets(corpus, run=run)
    functions: dict[str, Any] = {name: own for name, own in (("loss", loss), ("masking", masking)) if own}

    tokens, stages = corpora.tokens_of(stored, start.weights), list[Stage]()
    for name in dict.fromkeys(("untouched", "recipes", variant) if variant != "untouched" else (variant,)):
        previous, own = stages[-1] if stages else start.weights, functions if name == variant else {}
        stages.append(pretraining.trained(name, previous, tokens, mined, settings, run.settings.speed, **own))
    run.build(stages[-1])
    if out is not None:
        stages[-1].export(Path(out), "pre-trained encoder")

    def sources() -> str:
        return ", ".join(Corpus(stored.path).summary["sources"])

    def budget() -> str:
        spent = [
            f"{'MLM' if name == 'recipes' else name} {each['updates']:,} updates ({each['tokens']:,} tokens)"
            for each in (stage.read() for stage in stages[1:])
            if (name := each["variant"])
        ]
        return ", ".join(spent) + " on the built-in sample" * tokens.uses_sample if spent else start.budget()

    changes = {*start.changes, *run.changes}
    changes |= {f"{name}={getattr(own, '__name__', repr(own))}" for name, own in functions.items()}
    if not (isinstance(stored, Stage) and stored.name == "corpus"):
        changes.add(f"corpus={stored.key[:8]}")
    if triplets is not None and mined and mined.key != corpora.triplets_of(stored, run.settings.triplets).key:
        changes.add(f"triplets={mined.key[:8]}")
    weights = start.weights if variant == "untouched" else stages[-1]
    result = Encoder(weights, start.base, variant, budget, tuple(sorted(changes)))
    if mined is None:
        return result
    scores = pretraining.held_out(stages[-1], tokens, mined, settings)
    data = pretraining.HeldOutDishes(
        lambda: (
            f"{sources()}, {len(read_triplets(mined.path).held_out[: settings.held_out_triplets])} triplets"
        )
    )
    held_out = System(run, variant, data, {settings.seed: scores}, result.name, budget, result.changes)
    counted = pretraining.held_out(start.weights, tokens, mined, settings, counts=True)
    return replace(
        result, held_out=held_out, counts=System(run, "counts", data, {0: counted}, changes=result.changes)
    )


def finetune(
    task: PathLike | TrackingData,
    encoder: PathLike | None = None,
    *,
    method: Method | None = None,
    after_squad: bool = False,
    name: str | None = None,
    seeds: Sequence[int] | None = None,
    out: PathLike | None = None,
    run: Run | None = None,
) -> System:
    """Train on `squad`, `propara`, `npn`, `r2vq`, `curd`, `xwlp`, `ara`, a `TrackingData`, or a grids file.

    `encoder` is a name, a folder, or what `pretrain` gave. By default it is the profile's, untouched, and for
    a file of grids the shipped tracker. `method` is a kind of tracker or aligner, by default the profile's;
    or any function from training examples to a tracker or an aligner. `after_squad` puts the SQuAD stage
    before a tracker whose encoder is not frozen. `name` is the system's name in results. With `out`, only
    the first seed's model is trained, and is copied there.
    """
    from clmsm_lib.app.teaching import own_tracker

    run = run or Run.open()
    if out is not None:
        file = None if task in ("squad", "ara", *_TRACKING_TASKS) else task
        check_not_input(Path(out), _paths(file, encoder or run.settings.encoder))
    start, seeds = _encoder(encoder, run), seeds or run.settings.seeds[: None if out is None else 1]
    if task == "squad":
        system, kind = _answerer(start, method, run), "question answerer"
    elif task == "ara":
        system, kind = _aligner(start, method or run.settings.alignment.aligner, seeds, run), "aligner"
    elif isinstance(task, TrackingData) or task in _TRACKING_TASKS:
        system, kind = _tracker(_tracking_data(task, run), start, method, after_squad, seeds, run), "tracker"
    else:
        system, kind = own_tracker(Path(task), start if encoder else None, run), "tracker"
    if out is None:
        run.build(*system.stages.values())
    elif system.model:
        system.model.export(Path(out), kind)
    else:
        raise InputError(f"{system.name} on {system.data.label} keeps no model. Leave out `out`.")
    return replace(system, name=name or system.name)


def evaluate(
    *systems: System | Encoder | PathLike,
    task: str | None = None,
    split: str | None = None,
    intervals: bool = True,
) -> "DataFrame":
    """Score what `finetune` or `pretrain` gave, record that in the run's results, and return the scores.

    The default split is dev, where there is one. An encoder is scored on its held-out dishes. A path is a
    file of ProPara predictions, which is scored on test by default, and is not recorded. Only its
    `intervals` can be left out.

    With the `task` `curd` or `xwlp`, each system is a trained tracker: "default", "aqa", or a folder. They
    are scored as they are, and then the rule that everything is in the vessel named last. None is recorded.
    """
    from clmsm_lib.app.scoring import where_results

    if task is not None:
        return scores_table(where_results(systems or ["default"], task, split or "dev", intervals))
    found = []
    for each in systems:
        if not isinstance(each, System | Encoder):
            found.append(_scored_file(Path(each), split or "test", intervals))
        elif (system := each.held_out if isinstance(each, Encoder) else each) is None:
            raise InputError(
                "No dish was held out from this encoder. Give `pretrain` triplets, or fine-tune it."
            )
        elif not system.data.splits:
            raise InputError(
                f"{system.data.label} has nothing held out. Try the tracker on other procedures."
            )
        elif system.run.plan is None:
            found.append(system.result(split or next(iter(system.data.splits))))
        else:
            system.run.build(*system.stages.values())
    return scores_table(found)


def results(run: Run | str | None = None) -> "DataFrame":
    """A row for each score under `outputs/`, or only for those of one run or folder, such as "reference".

    `changes` says how a row's settings, corpus, encoder or functions differ from its profile's own.
    """
    name = run.settings.name if isinstance(run, Run) else run
    files = [
        file for file in sorted(outputs_folder().glob(f"*/{RESULTS}")) if name in (None, file.parent.name)
    ]
    return scores_table(
        replace(each, profile=file.parent.name) for file in files for each in read_results(file)
    )


def _paths(*given: object) -> list[str | Path]:
    """The inputs that a user named, and that an output must spare."""
    named = (
        each.path if isinstance(each, Source) else each.base if isinstance(each, Encoder) else each
        for each in given
    )
    return [each for each in named if isinstance(each, str | Path)]


def _corpus(given: PathLike | None, run: Run) -> Input:
    if given is None:
        return corpora.profile_corpus(run)
    return given if isinstance(given, Stage) else Source("corpus", Corpus(Path(given)).folder)


def _triplets(given: PathLike, corpus: Input, run: Run) -> Input:
    if run.plan is None:
        mined_from = read_versioned(Path(given) / MANIFEST, "triplet set", 1).get("corpus")
        if mined_from != Corpus(corpus.path).summary["digest"]:
            raise InputError("These triplets were mined from another corpus. Mine them again, from this one.")
    return given if isinstance(given, Stage) else Source("triplets", Path(given))


def _encoder(given: PathLike | None, run: Run) -> Encoder:
    if isinstance(given, Encoder):
        return given
    name = os.fspath(given or run.settings.encoder)
    changes = () if name == run.settings.encoder else (f'encoder="{name}"',)
    return Encoder(corpora.named_encoder(name), name, changes=changes)


def _named(method: Method, choices: Sequence[str]) -> str:
    if isinstance(method, str) and method not in choices:
        raise InputError(f"There is no method {method!r} for this task. Choose from {', '.join(choices)}.")
    return method if isinstance(method, str) else getattr(method, "__name__", "own").replace("_", "-")


def _answerer(start: Encoder, method: Method | None, run: Run) -> System:
    source, settings = run.source("squad"), run.settings.squad
    data = squad.SquadData(source, settings.dev_questions)
    if method:
        return System(
            run, _named(str(method), ["never-answer"]), data, {0: squad.answers(source, None, settings)}
        )
    model = squad.trained(source, start.weights, settings, run.settings.speed)

    def budget() -> str:
        name = source.label if source.is_sample else "SQuAD"
        return f"{start.budget()}, {name} {model.read()['questions']:,} questions × {settings.epochs}"

    stages = {0: squad.answers(source, model, settings)}
    return System(run, start.variant, data, stages, start.name, budget, start.changes, model)


def _aligner(start: Encoder, method: Method, seeds: Sequence[int], run: Run) -> System:
    source, settings, name = run.source("ara"), run.settings.alignment, _named(method, alignment.ALIGNERS)
    data = alignment.AlignmentData(source)
    if callable(method):
        return System(run, name, data, {0: alignment.cross_validated(source, method, None, 0, 0)})
    epochs = {"cosine": 0, "base": settings.paper_epochs, "extended": settings.paper_epochs}.get(
        name, settings.pairwise_epochs
    )
    seeds = seeds if epochs else [0]
    stages = {seed: alignment.cross_validated(source, name, start.weights, epochs, seed) for seed in seeds}
    from clmsm_lib.app.aligner_training import matcher

    model = matcher(source, start.weights, settings.pairwise_epochs, seeds[0])

    def budget() -> str:
        return start.budget() + f"; frozen, {epochs} epochs" * bool(epochs)

    return System(run, f"{name}-{start.variant}", data, stages, start.name, budget, start.changes, model)


def _tracking_data(task: object, run: Run) -> TrackingData:
    if isinstance(task, TrackingData):
        return task
    if task == "propara":
        return tracking.propara(run.source("propara"))
    if isinstance(task, str) and task in tracking.WHERE_READERS:
        return tracking.where(run.source(task))
    name = "npn-koala" if catalog.find("npn-koala") and not catalog.find("npn") else "npn"
    source = run.source("r2vq") if task == "r2vq" else Source(name, catalog.fetch(name))  # it has no stand-in
    return tracking.cooking(source, run.settings.cooking.folds)


def _tracker(
    data: TrackingData,
    start: Encoder,
    method: Method | None,
    after_squad: bool,
    seeds: Sequence[int],
    run: Run,
) -> System:
    is_cooking = data.source.name in ("npn", "npn-koala", "r2vq", *tracking.WHERE_READERS)
    task = run.settings.cooking if is_cooking else run.settings.propara
    kind: Any = _named(method or task.trackers[0], get_args(TrackerKind))
    if callable(method):
        return System(run, kind, data, {0: tracking.fitted(data, method)})
    settings = task.of(kind)
    is_frozen = settings.trained == "head"
    if after_squad and not is_frozen:
        answerer = _answerer(start, None, run)
        start = replace(start, weights=answerer.model or start.weights, budget=answerer.budget)
    stages = {
        seed: tracking.trained(data, kind, start.weights, settings, run.settings.speed, seed)
        for seed in seeds
    }
    parts = (
        kind,
        start.variant * (start.variant != "clmsm"),
        start.name * (start.base != run.settings.encoder),
    )
    return System(
        run,
        "-".join(filter(None, parts)),
        data,
        stages,
        start.name + ", frozen" * is_frozen,
        lambda: f"{start.budget()}, tracker {settings.epochs} epoch{'s' * (settings.epochs > 1)}",
        (*start.changes, *["after_squad=False"] * (not after_squad and not is_frozen)),
        stages[seeds[0]] if "folds" not in data.splits.get("test", "") else None,
    )


def _scored_file(file: Path, split: str, intervals: bool) -> Result:
    rows, data = read_rows(file), tracking.propara(Source("propara", catalog.fetch("propara")))
    try:
        measured = data.score(split, data.grids(split), [rows])
    except InputError as error:
        raise InputError(f"{file} does not fit the {split} split. {error}") from None
    if split != "test":
        note("Outside the test split, the sentence-level scores are unofficial.")
    return unrecorded(data, file.name, split, measured, intervals)


def unrecorded(
    data: TrackingData, name: str, split: str, measured: dict[str, Measurement], intervals: bool
) -> Result:
    nan = float("nan")
    scores = {
        score: own.estimate() if intervals else Estimate(own.value, nan, nan)
        for score, own in measured.items()
    }
    return Result(data.task, name, split, data.label, "", "", (0,), scores)
