"""`clmsm retrain`: making a shipped model again, or the best system, with its scores and its model card."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clmsm_lib import shipped
from clmsm_lib.app import aligner_training
from clmsm_lib.app.adapter_training import Answers, train_on_answers
from clmsm_lib.app.consensus import consensus
from clmsm_lib.app.proposal import proposal_scores, save_proposer, train_proposer
from clmsm_lib.app.scoring import labelled
from clmsm_lib.app.settings import Course, Member, best_settings
from clmsm_lib.app.world import training as world
from clmsm_lib.app.world.tracker import load_world
from clmsm_lib.config import Settings
from clmsm_lib.data.propara import rows_of, worker_grid, write_actions
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.calibration import calibration, fit_calibration
from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.metrics.where import MEAN
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import analogy
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.tracking import (
    WHERE_READERS,
    TrackingData,
    cooking,
    fitted,
    one_by_one,
    propara,
    propara_split,
    where,
)
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import Grid, Query, Track
from clmsm_lib.progress import bar
from clmsm_lib.report.results import Result
from clmsm_lib.report.tables import markdown, score_label
from clmsm_lib.storage import WORLD, check_replaceable, locked, output_folder, write_json, write_text
from clmsm_lib.tracking.baselines import last_named_vessel
from clmsm_lib.tracking.stored import adapted_tracker, load_one_pass, save_tracker

_CALIBRATION = "calibration.json"
_ALIGNERS_BASE = "sentence-transformers/all-MiniLM-L6-v2"  # unless `encoder` is set


def retrain(run: Run, name: str, out: Path | None, publishing: bool) -> dict[str, Any]:
    """Scores and predictions go among the run's outputs. Publishing updates the checkout with everything."""
    if name == "best" and out:
        raise InputError("The best system is several models, which stay in the cache. Leave out --out.")
    if publishing:
        publish.check(run.source("propara").is_sample)
    place, kind, fill = _MODELS[name]
    if out:
        check_replaceable(out, kind)  # before the training, and again after it
    with locked(run.outputs), TemporaryDirectory() as made:
        summary = fill(run, Path(made))
        for target in filter(None, (out, shipped.folder(place) if publishing and place else None)):
            with output_folder(target, kind) as folder:
                # Files are copied without their modes, which are private.
                shutil.copytree(made, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
                folder.chmod(0o755)
        if publishing:
            publish.publish_results(run.recorded, run.outputs)
    return summary


def _card(folder: Path, name: str, **values: Any) -> None:
    template = Path(__file__).parent / "cards" / f"{name}.md"
    write_text(folder / "MODEL_CARD.md", template.read_text(encoding="utf-8").format(**values))


def _summary(results: Sequence[Result]) -> dict[str, Any]:
    return {
        f"{each.data}, {each.split}": {name: round(score.value, 2) for name, score in each.scores.items()}
        for each in results
    }


def adapted(run: Run, course: Course, seed: int, start: Stage | None = None) -> Stage:
    """Adapters that learn ProPara, with its workers' answers, and the plain model-labelled procedures.

    From `start`, they go on with the idiomatic procedures instead. ProPara stays mixed in against forgetting.
    """
    data, commands = propara(run.source("propara")), labelled("idiomatic" if start else "procedures")
    adapters = course.adapters if isinstance(course, Member) else best_settings(run.settings).default.adapters

    def build(folder: Path) -> None:
        labels = propara_split(data.source, "train").labels
        described = [
            Answers(gold, [worker_grid(gold, each) for each in labels[gold.procedure.id]])
            for gold in data.grids("train")
        ]
        answered = (
            described * course.propara_passes
            + [*map(Answers, commands.grids("train"))] * course.labelled_passes
        )
        model = load_one_pass(start.path) if start else adapted_tracker(adapters, seed)
        scores = train_on_answers(model, answered, course, run.settings.speed, seed, folder, data.validate)
        save_tracker(model, folder, {"seed": seed, "dev_f1_by_epoch": scores})

    return data.stage(
        "adapters",
        build,
        start or named_encoder(adapters.base),
        commands.source,
        code=("app",),
        course=course,
        seed=seed,
    )


def default_tracker(run: Run, seed: int) -> Stage:
    """The trained tracker, with its decoding settings, and confidences fitted on its data's dev splits."""
    settings, start = best_settings(run.settings), adapted(run, best_settings(run.settings).default, seed)
    data_sets = list(
        compress(_dense_data(run), (1, settings.default.labelled_passes, settings.idiomatic.labelled_passes))
    )
    if settings.idiomatic.labelled_passes:
        start = adapted(run, settings.idiomatic, seed, start)

    def build(folder: Path) -> None:
        golds, model = [gold for data in data_sets for gold in data.grids("dev")], load_one_pass(start.path)
        model.decoding = settings.decoding
        slope, intercept = fit_calibration(golds, model.track_all([gold.query for gold in golds]))
        model.decoding = settings.decoding.model_copy(update={"slope": slope, "intercept": intercept})
        save_tracker(model, folder, {"seed": seed})

    return Stage(
        "default-tracker",
        build,
        {"decoding": settings.decoding, "data": [data.digest for data in data_sets]},
        (start,),
        ("app",),
    )


def _dense_data(run: Run) -> list[TrackingData]:
    return [propara(run.source("propara")), labelled("procedures"), labelled("idiomatic")]


def _predictions(model: Stage, data: TrackingData) -> Stage:
    def build(folder: Path) -> None:
        track_all, calibrations = load_one_pass(model.path).track_all, {}
        for split in data.splits:
            grids = track_all([gold.query for gold in data.grids(split)])
            write_actions(folder / data.file(split), grids)
            if not data.sparse:  # whose labels are no events
                calibrations[split] = calibration(data.grids(split), grids)
        write_json(folder / _CALIBRATION, calibrations)

    return data.stage("default", build, model, code=("app",))


def _budget(course: Course) -> str:
    described, commands = course.epochs * course.propara_passes, course.epochs * course.labelled_passes
    passes = f"{described} pass{'es' * (described != 1)} over ProPara with its workers' answers"
    return passes + f", {commands} over model-labelled procedures" * bool(commands)


def _tracker(run: Run, folder: Path) -> dict[str, Any]:
    """Scored on ProPara, on the model-labelled procedures, and on R2VQ, which it never trains on."""
    settings, models = (
        best_settings(run.settings),
        {seed: default_tracker(run, seed) for seed in run.settings.seeds},
    )
    encoder = f"{Path(settings.default.adapters.base).name}, adapters"
    budget = _budget(settings.default)
    budget += f"; then {_budget(settings.idiomatic)} (the idiomatic set)" * bool(
        settings.idiomatic.labelled_passes
    )
    data_sets = [*_dense_data(run), cooking(run.source("r2vq"), run.settings.cooking.folds)]
    systems = []
    for data in data_sets:
        stages = {seed: _predictions(model, data) for seed, model in models.items()}
        systems.append(System(run, "default", data, stages, encoder, budget))
    results = [system.result(split) for system in systems for split in system.data.splits]
    calibrations = {
        f"{system.data.label}, {split}": figures
        for system in systems
        for split, figures in system.first.read(_CALIBRATION).items()
    }
    first_seed = {data_sets[0].label: _test_f1(data_sets[0], systems[0])}
    for domain in sorted({grid.procedure.topic for grid in data_sets[1].grids("test")}):
        first_seed[f"model-labelled {domain}"] = _test_f1(data_sets[1], systems[1], domain)

    models[run.settings.seeds[0]].copy_product(folder)
    _world(run, folder / WORLD, folder)
    shown = ("f1", "macro", "location_accuracy")
    _card(
        folder,
        "tracker",
        adapters=settings.default.adapters,
        budget=budget,
        seeds=f"{len(models)} seed{'s' * (len(models) > 1)}",
        scores=markdown(
            {"Data": f"{each.data}, {each.split}"}
            | {score_label(name): format(each.scores[name]) for name in shown if name in each.scores}
            for each in results
        ),
        own=", ".join(f"{name} {score:.1f}" for name, score in first_seed.items()),
        calibrations=_calibrations(calibrations),
    )
    return {**_summary(results), "calibration": calibrations}


def _test_f1(data: TrackingData, system: System, topic: str | None = None) -> float:
    """Of the first seed, on one topic's procedures or on all."""
    both = data.grids("test"), system.predictions()[0]
    gold, found = ([grid for grid in own if topic in (None, grid.procedure.topic)] for own in both)
    return data.score("test", gold, [rows_of(found)])["f1"].value


def _consensus(run: Run, seed: int) -> Stage:
    """No two seeds' ensembles share a member."""
    data, settings = propara(run.source("propara")), best_settings(run.settings).ensemble
    seeds = range(seed * settings.default_seeds, (seed + 1) * settings.default_seeds)
    members = (
        *(adapted(run, best_settings(run.settings).default, each) for each in seeds),
        adapted(run, settings.large, seed),
    )

    def build(folder: Path) -> None:
        models = [load_one_pass(member.path) for member in members]

        def track_all(queries: Sequence[Query]) -> list[Grid]:
            scores = zip(*(model.scores(queries) for model in models), strict=True)
            both = zip(scores, bar(queries, "Consensus"), strict=True)
            return [
                consensus(own, procedure, entities, settings.draws) for own, (procedure, entities) in both
            ]

        data.predict(lambda _: track_all, folder)

    return data.stage("best", build, *members, code=("app",), draws=settings.draws)


def _best(run: Run, _: Path) -> dict[str, Any]:
    """The consensus of RoBERTa-large and of several seeds of the default's network."""
    base, ensemble = best_settings(run.settings).default, best_settings(run.settings).ensemble
    small, large = (Path(member.adapters.base).name for member in (base, ensemble.large))
    system = System(
        run,
        "best",
        propara(run.source("propara")),
        {seed: _consensus(run, seed) for seed in run.settings.seeds},
        f"{large} and {ensemble.default_seeds} × {small}, adapters",
        f"large: {_budget(ensemble.large)}; the others: {_budget(base)}",
    )
    return _summary([system.result(split) for split in system.data.splits])


def proposer(run: Run) -> Stage:
    """The entity proposer, and how many of the labelled entities it finds."""
    (data, *commands), settings = _dense_data(run), best_settings(run.settings).entities

    def build(folder: Path) -> None:
        grids = [grid for each in (data, *commands) for grid in each.grids("train")]
        model = train_proposer(grids, settings, run.settings.speed, folder)
        scored = [(data, "dev"), *((each, split) for each in commands for split in each.splits)]
        scores = {
            f"{each.label}, {split}": proposal_scores(model, each.grids(split)) for each, split in scored
        }
        save_proposer(model, folder, {"scores": scores})

    encoder, others = named_encoder(settings.base), [each.digest for each in commands]
    return data.stage("entity-proposer", build, encoder, code=("app",), proposal=settings, others=others)


def _entities(run: Run, folder: Path) -> dict[str, Any]:
    stage = proposer(run)
    stage.copy_product(folder)
    scores = stage.read()["scores"]
    rows = "".join(f"| {name} | {own['precision']} | {own['recall']} |\n" for name, own in scores.items())
    _card(
        folder,
        "entities",
        settings=best_settings(run.settings).entities,
        data=run.source("propara").label,
        rows=rows,
    )
    return scores


def _world(run: Run, folder: Path, beside: Path | None = None) -> dict[str, Any]:
    """Scored on the test parts, beside the rule that everything is in the vessel named last.

    It is scored on ProPara too, `beside` a grid tracker, which by default is the shipped one.
    """
    stage, results, calibrations = world.trained(run), [], {}
    stage.copy_product(folder)
    model = load_world(folder)
    settings = model.settings
    encoder = f"{Path(settings.base).name}, {settings.layers} layers, frozen"
    budget = f"{settings.epochs} epochs over CURD and X-WLP without their test parts"
    budget += ", and over model-labelled procedures" * settings.model_labelled

    def scored(data: TrackingData, answer: Callable[[Grid], Grid] = lambda grid: grid) -> Result:
        def build(out: Path) -> None:
            track = load_world(stage.path).track
            data.predict(lambda _: one_by_one(lambda *query: answer(track(*query))), out)

        return System(
            run, "world", data, {0: data.stage("world", build, stage, code=("app",))}, encoder, budget
        ).result("test")

    for source in map(run.source, WHERE_READERS):
        data = where(source, parts=["test"])
        results += [scored(data), fitted(run, data, last_named_vessel).result("test")]
        calibrations[f"{source.label}, test"] = world.calibration(model, source, "test")
    unseen = scored(cooking(run.source("r2vq"), run.settings.cooking.folds), _last_words)
    described = propara(run.source("propara"))
    golds = described.grids("test")
    alone = load_one_pass(beside or shipped.folder("tracker")).track_all([gold.query for gold in golds])
    taken = [model.suits(gold.procedure) for gold in golds]
    both = [model.track(*grid.query) if own else grid for grid, own in zip(alone, taken, strict=True)]
    f1 = [described.score("test", golds, [rows_of(grids)])["f1"].value for grids in (alone, both)]
    _card(
        folder,
        "world",
        encoder=encoder,
        budget=budget,
        scores=markdown(
            {"Data": f"{each.data}, test", "System": f"`{each.system}`"}
            | {score_label(name): format(own) for name, own in each.scores.items()}
            for each in results
        ),
        folds=settings.folds,
        unseen=f"{unseen.data}, its location accuracy is {unseen.scores['location_accuracy']}",
        validated="; ".join(f"{name} {own[MEAN]}" for name, own in stage.read()["cross_validation"].items()),
        calibrations=_calibrations(calibrations),
        described=described.label,
        taken=f"{sum(taken)} of {len(taken)}",
        f1=f1,
    )
    return {**_summary([*results[::2], unseen]), "calibration": calibrations}


def _last_words(grid: Grid) -> Grid:
    """R2VQ's scorer counts `large pot` as wrong where the label is `pot`."""
    tracks = (Track(own.name, tuple(state.split()[-1] for state in own.states)) for own in grid.tracks)
    return Grid(grid.procedure, tuple(tracks))


def _calibrations(figures: Mapping[str, Mapping[str, float]]) -> str:
    titles = {
        "events": "Events",
        "accuracy": "Share right",
        "confidence": "Mean confidence",
        "error": "Error",
    }
    return markdown(
        {"Data": name} | {title: str(own[key]) for key, title in titles.items()}
        for name, own in figures.items()
    )


def _cases(run: Run, folder: Path) -> dict[str, Any]:
    summary = analogy.write_case_base(run, folder)
    _card(folder, "aqa", **summary)
    return summary


def _aligner(run: Run, folder: Path) -> dict[str, Any]:
    source, epochs = run.source("ara"), run.settings.alignment.pairwise_epochs
    base = _ALIGNERS_BASE if run.settings.encoder == Settings().encoder else run.settings.encoder
    encoder, about = named_encoder(base), {"base": base, "data": source.label}
    scores = aligner_training.matcher_scores(source, encoder, epochs).read(aligner_training.SCORES)
    aligner_training.matcher(source, encoder, epochs, run.settings.seeds[0]).copy_product(folder)
    band = "| {low:g} to {high:g} | {rows} | {confidence:.0%} | {right:.0%} |"
    accuracy = {name: Estimate(**estimate) for name, estimate in scores["accuracy"].items()}
    _card(
        folder,
        "aligner",
        bands="\n".join(band.format(**each) for each in scores["confidence"]),
        **about,
        **accuracy,
    )
    row = "| {} | {actions} | {precision:.1f} | {recall:.1f} | {f1:.1f} | {} |"
    alone = {kind: f"{each['f1']:.1f}" for kind, each in scores["finder_without_marked"].items()}
    rows = "\n".join(row.format(kind, alone.get(kind, ""), **each) for kind, each in scores["finder"].items())
    _card(folder / "actions", "actions", rows=rows, **about)
    return {f"accuracy_with_{name}_actions": each.value for name, each in accuracy.items()}


_MODELS: Mapping[str, tuple[str, str, Callable[[Run, Path], dict[str, Any]]]] = {
    "default": ("tracker", "tracker", _tracker),
    "world": (f"tracker/{WORLD}", "world model", _world),
    "best": ("", "", _best),
    "entities": ("entities", "entity proposer", _entities),
    "aqa": ("aqa", "case base", _cases),
    "aligner": ("aligner", "aligner", _aligner),
}
"""Each one's folder under `shipped/`, its format, and what fills the folder."""
