"""Our best ProPara system: the consensus of RoBERTa-large and of several seeds of the default's network."""

from pathlib import Path

from clmsm_lib.data.propara import write_actions
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import default
from clmsm_lib.pipeline.stages.encoders import short_name
from clmsm_lib.pipeline.stages.propara import System, benchmark
from clmsm_lib.progress import bar


def predictions(run: Run, seed: int) -> Stage:
    """No two seeds' ensembles share a member."""
    data, settings = benchmark(run), run.settings.best.ensemble
    seeds = range(seed * settings.default_seeds, (seed + 1) * settings.default_seeds)
    members = (
        *(default.trained(run, run.settings.best.default, each) for each in seeds),
        default.trained(run, settings.large, seed),
    )

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.decoding import consensus
        from clmsm_lib.tracking.stored import load_one_pass

        models = [load_one_pass(member.path) for member in members]
        for split in ("dev", "test"):
            queries = [gold.query for gold in data.grids(split)]
            opinions = zip(*(model.opinions(queries) for model in models), strict=True)
            grids = [
                consensus(own, procedure, entities, settings.draws)
                for (procedure, entities), own in zip(bar(queries, "Consensus"), opinions, strict=True)
            ]
            write_actions(folder / f"{split}.tsv", grids)

    return Stage("propara-best", build, {"draws": settings.draws}, members)


def system(run: Run) -> System:
    base, ensemble = run.settings.best.default, run.settings.best.ensemble
    small, large = (short_name(member.adapters.base) for member in (base, ensemble.large))
    encoder = f"{large} and {ensemble.default_seeds} × {small}, adapters"
    budget = f"large: {default.budget(ensemble.large)}; the others: {default.budget(base)}"
    stages = {seed: predictions(run, seed) for seed in run.settings.seeds}
    return System("best", benchmark(run), stages, encoder, budget)
