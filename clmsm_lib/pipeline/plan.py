"""What a run would do: its stages, the data that it lacks, and about how much it would compute."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from clmsm_lib.config import assignments
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import (
    ablations,
    alignment,
    analogy,
    attention,
    case_study,
    cooking,
    corpus,
    llm,
    pretraining,
    report,
    squad,
    tracking,
)
from clmsm_lib.pipeline.stages.encoders import NamedModel

PLANS: dict[str, Callable[[Run], list[Stage]]] = {
    "01_corpus": corpus.plan_corpus,
    "02_triplets": corpus.plan_triplets,
    "03_pretrain": pretraining.plan_pretrain,
    "04_squad": squad.plan_squad,
    "05_propara": tracking.plan_propara,
    "06_npn_cooking": cooking.plan_npn_cooking,
    "07_ara": alignment.plan_ara,
    "08_ablations": ablations.plan_ablations,
    "09_case_study": case_study.plan_case_study,
    "10_attention": attention.plan_attention,
    "11_llm_baselines": llm.plan_llm_baselines,
    "12_analogical_qa": analogy.plan_analogical_qa,
    "13_report": report.plan_report,
}

_LAYER_WEIGHTS = {"minilm-l6": 10.6e6, "minilm": 21.3e6, "large": 302e6, "": 85e6}  # by a part of the name
_ASSUMED_FLOPS = {"two CPU cores": 80e9, "one V100": 10e12, "one H100": 150e12}


def stages_of(run: Run, notebooks: Sequence[Path]) -> dict[str, list[Stage]]:
    """Each notebook's stages, inputs first, without those of an earlier notebook."""
    seen: dict[str, tuple[str, Stage]] = {}
    for notebook in notebooks:
        for final in PLANS[notebook.stem](run):
            for stage in final.lineage():
                if isinstance(stage, Stage):
                    seen.setdefault(stage.key, (notebook.stem, stage))
    return {path.stem: [stage for name, stage in seen.values() if name == path.stem] for path in notebooks}


def describe(run: Run, notebooks: Sequence[Path]) -> Iterator[str]:
    """The lines of `--dry-run`."""
    yield str(run)
    tokens, flops = 0, 0.0
    for notebook, stages in stages_of(run, notebooks).items():
        yield f"\n{notebook}" + ": no stage of its own" * (not stages)
        for stage in stages:
            earlier = list(stage.lineage())[:-1]
            model = next((each.name for each in earlier if isinstance(each, NamedModel)), "")
            inputs = ", ".join(each.name for each in stage.inputs) + f" ({model})" * bool(
                model and stage.tokens
            )
            cost = f", about {stage.tokens:.2g} training tokens" * bool(stage.tokens)
            state = "cached" if stage.is_finished else f"to build{cost}"
            yield f"  {stage.name} [{state}] from {inputs or 'nothing'}"
            if stage.settings:
                yield f"      {', '.join(assignments(stage.plain_settings))}"
            if not stage.is_finished:
                weights = next(count for part, count in _LAYER_WEIGHTS.items() if part in model.lower())
                tokens, flops = tokens + stage.tokens, flops + 6 * weights * stage.tokens * bool(model)
    yield "\nMissing data:" + " none" * (not run.missing)
    yield from (
        f"  {name}: {origin}; it belongs in {run.source(name).path}" for name, origin in run.missing.items()
    )
    if "npn" not in (each.source.name for each in cooking.data_sets(run)) and run.settings.data != "sample":
        yield "  (optional) npn: without it, R2VQ stands in for NPN-Cooking. See `clmsm data status`."
    yield f"\nEncoder training, estimated and not measured: {tokens:.2g} tokens, {flops:.2g} FLOP."
    for hardware, rate in _ASSUMED_FLOPS.items():
        yield f"  {hardware}, assuming {rate / 1e12:g} TFLOP/s: {flops / rate / 3600:,.1f} hours"
