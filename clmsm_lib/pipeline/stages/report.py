"""Everything that a run found, and a verdict on each of the paper's claims."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clmsm_lib.config import TINY
from clmsm_lib.metrics.accuracy import FAR, by_distance
from clmsm_lib.metrics.intervals import Difference
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import REFERENCE, RESULTS, Run, uses_sample
from clmsm_lib.pipeline.stages import (
    ablations,
    alignment,
    analogy,
    case_study,
    cooking,
    llm,
    pretraining,
    squad,
    tracking,
)
from clmsm_lib.report.results import CLAIMS, Claim, Result, read_results, verdict


def _results(run: Run) -> Iterator[Result]:
    yield from (pretraining.held_out_result(run, variant) for variant in ("recipes", "clmsm"))
    yield from squad.results(run)
    for system in (*map(tracking.system, tracking.headline(run)), analogy.aqa(run)):
        yield from (system.result(run, split) for split in ("dev", "test"))
    yield from (llm.few_shot(run, shots).result(run, llm.asked(run).name) for shots in run.settings.llm.shots)
    yield from (
        system.result(run, "test") for data in cooking.data_sets(run) for system in cooking.systems(run, data)
    )
    yield from (system.result(run) for system in alignment.systems(run))


def results(run: Run) -> dict[str, list[Result]]:
    """Record every result of the run, and return those outside the ablations by task."""
    ablations.results(run)
    by_task: dict[str, list[Result]] = {}
    for result in _results(run):
        by_task.setdefault(result.task, []).append(result)
    return by_task


def retrained(run: Run) -> list[Result]:
    """The test scores of the trackers that `clmsm retrain` makes, each named with where it was read."""
    folders = {"reference results": run.outputs.with_name(REFERENCE), "retrained here": run.outputs}
    found = {
        result.key: replace(result, system=f"{result.system} ({origin}, not this run)")
        for origin, folder in folders.items()
        if (folder / RESULTS).exists()
        for result in read_results(folder / RESULTS)
    }
    return [found[key] for name in ("default", "best") if (key := ("propara", name, "test")) in found]


@dataclass(frozen=True)
class Finding:
    claim: Claim
    evidence: dict[tuple[str, str], Difference]
    verdict: str


def findings(run: Run) -> list[Finding]:
    measures = ablations.measures(run)
    clmsm, recipes = (
        case_study.breakdown(system, by_distance)[FAR] for system in case_study.pair(run).values()
    )
    measures["far"] = {"clmsm": clmsm, "recipes": recipes}
    meaningless = run.settings.encoder == TINY or uses_sample(ablations.plan_ablations(run))
    found = []
    for claim in CLAIMS:
        asked = [(rival, name) for rival in claim.rivals for name in claim.measures]
        evidence = {
            (r, name): measures[name]["clmsm"].minus(measures[name][r])
            for r, name in asked
            if r in measures[name]
        }
        if meaningless:
            outcome = "no verdict on the built-in sample or a random encoder"
        else:
            outcome = (
                verdict(evidence) if len(evidence) == len(asked) else "no verdict: a variant was not run"
            )
        found.append(Finding(claim, evidence, outcome))
    return found


def plan_report(run: Run) -> list[Stage]:
    plans = (
        pretraining.plan_pretrain,
        squad.plan_squad,
        tracking.plan_propara,
        cooking.plan_npn_cooking,
        alignment.plan_ara,
        ablations.plan_ablations,
        case_study.plan_case_study,
        llm.plan_llm_baselines,
        analogy.plan_analogical_qa,
    )
    return [stage for plan in plans for stage in plan(run)]
