"""A run as tasks for the pool: their order, how many go at once, and with what share of the machine."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from clmsm_lib.config import Settings, Speed
from clmsm_lib.pipeline import plan
from clmsm_lib.pipeline.cache import Stage, circumstances
from clmsm_lib.pipeline.pool import Task, chains
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import NamedModel

_TOKENS_A_TASK = 20_000  # what a task costs besides training an encoder: half a minute, on average
_SMALL_MODELS = {Settings().encoder, Settings().llm.model, "sentence-transformers/all-mpnet-base-v2"}
_BYTES_A_JOB = 3.5e9  # with the small models
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def tasks_of(run: Run, notebooks: Sequence[Path]) -> list[Task]:
    """The stages, and then the notebooks, each of which waits for all the stages of its plan."""
    tasks = []
    for stage in plan.stages(run, notebooks):
        earlier = [each for each in stage.inputs if isinstance(each, Stage)]
        name = f"{stage.name} (from {earlier[0].name})" if earlier else stage.name
        needs = frozenset(each.key for each in earlier)
        tasks.append(Task(stage.key, name, needs, _TOKENS_A_TASK + stage.tokens))
    for notebook in notebooks:
        needs = frozenset(stage.key for stage in plan.stages(run, [notebook]))
        tasks.append(Task(str(notebook), notebook.name, needs, _TOKENS_A_TASK))
    return tasks


def job_count(speed: Speed, stages: Sequence[Stage], tasks: Sequence[Task]) -> int:
    """Small models gain more from a second process than from a second thread, if there is work for both.

    What is cached plays no part, so a resumed run has the threads, and the rounding, of an unbroken one.
    """
    if speed.jobs:
        return speed.jobs
    models = {each.name for stage in stages for each in stage.inputs if isinstance(each, NamedModel)}
    if models - _SMALL_MODELS or speed.processes > 1 or speed.launcher or circumstances()["hardware"]["gpus"]:
        return 1
    side_by_side = round(sum(task.cost for task in tasks) / max(chains(tasks).values()))
    return max(1, min(side_by_side, _cores(), int(_memory() / _BYTES_A_JOB)))


def job_variables(jobs: int) -> dict[str, str]:
    """The environment that gives each job an equal share of the cores."""
    return dict.fromkeys(_THREAD_VARIABLES, str(max(1, _cores() // jobs))) if jobs > 1 else {}


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container may have a quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        usable = min(usable, max(1, quota // period))
    return usable


def _memory() -> int:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
