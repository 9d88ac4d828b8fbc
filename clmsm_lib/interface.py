"""The public calls that serve both wings. Each chooses between the papers' tasks and the application.

The application is imported only when it is asked for.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from clmsm_lib.errors import InputError
from clmsm_lib.guest import keeping_random_states
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import alignment, squad, tracking
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.stages.tracking import TrackingData
from clmsm_lib.pipeline.systems import Encoder, Method, PathLike, System, named_paths
from clmsm_lib.report.results import Result, scores_table
from clmsm_lib.storage import check_replaceable

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMATS = {"squad": "question answerer", "ara": "aligner"}


@keeping_random_states()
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
    """Train on `squad`, `propara`, `npn`, `r2vq`, `curd`, `xwlp`, `openpi`, `ara`, a `TrackingData` or grids.

    `encoder` is a name, a folder, or what `pretrain` gave. By default it is the profile's, untouched, and for
    a file of grids the shipped tracker. `method` is a kind of tracker or aligner, by default the profile's;
    or any function from training examples to a tracker or an aligner. `after_squad` puts the SQuAD stage
    before a tracker whose encoder is not frozen. `name` is the system's name in results. With `out`, only
    the first seed's model is trained, and is copied there.
    """
    run = run or Run.open()
    start, seeds = encoder_of(encoder, run), seeds or run.settings.seeds
    kind = _FORMATS.get(str(task), "tracker")
    if task in tracking.TASKS:
        task = tracking.named_data(run, str(task))
    if out is not None:  # before the training, and again after it
        check_replaceable(Path(out), kind, named_paths(task if kind == "tracker" else None, start))
        seeds = seeds[:1]

    if isinstance(task, TrackingData):
        system = tracking.tracker(run, task, start, method, seeds, after_squad)
    elif task == "squad":
        system = squad.answerer(run, start, method)
    elif task == "ara":
        system = alignment.aligner(run, start, method, seeds)
        if not callable(method):
            system = replace(system, describe_model=partial(_model_for_align, run, start, seeds[0]))
    else:
        from clmsm_lib.app.tracking.teaching import own_tracker

        system = own_tracker(Path(task), start if encoder else None, run)

    if out is None:
        for stage in system.stages.values():
            stage.finish()
    else:
        system.model.export(Path(out), kind)
    return replace(system, name=name or system.name)


def _model_for_align(run: Run, encoder: Encoder, seed: int) -> Stage:
    """Cross-validation keeps no model, so this one is trained on all of ARA."""
    from clmsm_lib.app.retraining.aligner import matcher

    return matcher(run.source("ara"), encoder.weights, run.settings.alignment.pairwise_epochs, seed)


@keeping_random_states()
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

    With the `task` `curd`, `xwlp` or `openpi`, each system is a trained tracker: "default", "aqa", or a
    folder. They are scored as they are, and then the rule that everything is in the vessel named last. None
    is recorded.
    """
    if task is None:
        return scores_table(_result(each, split, intervals) for each in systems)
    from clmsm_lib.app.tracking.scoring import where_results

    return scores_table(where_results(systems or ["default"], task, split or "dev", intervals))


def _result(given: System | Encoder | PathLike, split: str | None, intervals: bool) -> Result:
    if not isinstance(given, System | Encoder):
        return tracking.scored_file(Path(given), split or "test", intervals)
    system = given.held_out if isinstance(given, Encoder) else given
    if system is None:
        raise InputError("No dish was held out from this encoder. Give `pretrain` triplets, or fine-tune it.")
    if not system.data.splits:
        raise InputError(f"{system.data.label} has nothing held out. Try the tracker on other procedures.")
    return system.result(split or next(iter(system.data.splits)))
