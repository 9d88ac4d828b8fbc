"""`clmsm run`: finding what the chosen notebooks train, building that side by side, and executing them.

A notebook describes its experiment once, in cells tagged `experiment`. Running only those cells, with a run
that lists stages instead of building them, gives its plan. A notebook with no such cell needs no plan.
"""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from clmsm_lib.config import Settings, Speed, assignments
from clmsm_lib.data.catalog import OFFLINE_VARIABLE
from clmsm_lib.data.files import known_layout, read_json
from clmsm_lib.errors import InputError, NotebookError
from clmsm_lib.pipeline import pool, publish
from clmsm_lib.pipeline.cache import NamedModel, Stage, circumstances
from clmsm_lib.pipeline.run import REFERENCE, Run
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.storage import locked, write_text

_TOKENS_A_TASK = 20_000  # what a task costs besides training an encoder: half a minute, on average
_SMALL_MODELS = {
    Settings().encoder,
    Settings().llm.model,
    Settings().triplets.name_encoder,
    "sentence-transformers/all-mpnet-base-v2",
}
_BYTES_A_JOB = 3.5e9  # with the small models
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_LAYER_WEIGHTS = {"h-128": 0.4e6, "minilm-l6": 10.6e6, "minilm": 21.3e6, "large": 302e6, "": 85e6}  # by name
_ASSUMED_FLOPS = {"two CPU cores": 80e9, "one V100": 10e12, "one H100": 150e12}


def notebook_folder() -> Path:
    """The checkout's notebooks, or else the installed package's."""
    package = Path(__file__).parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def select(only: str | None = None, start: str | None = None) -> list[Path]:
    """The notebooks in order. `only` is numbers or names parted by commas; `start` is the first one."""
    every = sorted(notebook_folder().glob("[!.]*.ipynb"))

    def named(text: str) -> list[Path]:
        name = text.strip().removesuffix(".ipynb")
        if found := [
            each for each in every if each.stem == name or each.stem.startswith(f"{name.zfill(2)}_")
        ]:
            return found
        raise InputError(
            f"There is no notebook {text!r}. Choose from {', '.join(each.stem for each in every)}."
        )

    wanted = [each for text in only.split(",") for each in named(text)] if only else every
    first = named(start)[0] if start else every[0]
    if chosen := [each for each in every if each in wanted and each >= first]:
        return chosen
    raise InputError(
        f"--only {only} names no notebook from {first.name[:2]} on. Leave out one of the two options."
    )


def run_cells(notebook: Path, tag: str, names: dict[str, Any]) -> dict[str, Any]:
    """Run the cells that have a tag, in this process, among `names`."""
    with known_layout(notebook):
        cells = [cell for cell in read_json(notebook)["cells"] if tag in cell["metadata"].get("tags", ())]
    for source in ("".join(cell["source"]) for cell in cells):
        try:
            exec(compile(source, notebook.name, "exec", dont_inherit=True), names)
        except (InputError, NotebookError, OSError, ModuleNotFoundError):
            raise
        except Exception as error:
            raise NotebookError(
                f"{notebook.name}: {type(error).__name__}: {error}\n\n{source}\n\n"
                f"A cell tagged `{tag}` may use only `run`, the parameters, and what such cells define."
            ) from None
    return names


def run_experiment(notebook: Path, run: Run, parameters: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run a notebook's experiment without the rest of it, and return what that defines."""
    names = run_cells(notebook, "parameters", {"__name__": "__main__"})
    return run_cells(notebook, "experiment", names | dict(parameters or {}) | {"run": run})


def plan_of(notebook: Path, run: Run, parameters: Mapping[str, Any] | None = None) -> dict[str, Stage]:
    """All the stages that a notebook's experiment needs, by key, inputs first."""
    run_experiment(notebook, replace(run, plan=(last := list[Stage]())), parameters)
    return {each.key: each for stage in last for each in stage.lineage() if isinstance(each, Stage)}


def describe(run: Run, notebooks: Sequence[Path]) -> Iterator[str]:
    """The lines of `--dry-run`. A stage is listed under the first notebook that needs it."""
    yield str(run)
    run, listed = replace(run, missing=(missing := dict[str, str]())), dict[str, Stage]()
    for notebook in notebooks:
        own = {key: stage for key, stage in plan_of(notebook, run).items() if key not in listed}
        listed |= own
        yield f"\n{notebook.stem}" + ": no stage of its own" * (not own)
        for stage in own.values():
            inputs = ", ".join(each.name for each in stage.inputs) or "nothing"
            model = f" ({_model(stage)})" if stage.tokens and _model(stage) else ""
            cost = f", about {stage.tokens:.2g} training tokens" * bool(stage.tokens)
            state = "cached" if stage.is_finished else f"to build{cost}"
            yield f"  {stage.name} [{state}] from {inputs}{model}"
            if stage.settings:
                yield f"      {', '.join(assignments(stage.plain_settings))}"
    yield "\nMissing data:" + " none" * (not missing)
    yield from (
        f"  {name}: {origin}; it belongs in {run.source(name).path}" for name, origin in missing.items()
    )
    if run.settings.data != "sample" and not run.optional_source("npn"):
        yield "  (optional) npn: without it, R2VQ stands in for NPN-Cooking. See `clmsm data status`."
    to_build = [stage for stage in listed.values() if not stage.is_finished]
    tokens, flops = sum(stage.tokens for stage in to_build), sum(map(_flops, to_build))
    yield f"\nEncoder training, estimated and not measured: {tokens:.2g} tokens, {flops:.2g} FLOP."
    for hardware, rate in _ASSUMED_FLOPS.items():
        yield f"  {hardware}, assuming {rate / 1e12:g} TFLOP/s: {flops / rate / 3600:,.1f} hours"


def _model(stage: Stage) -> str:
    """The published model that a stage descends from, if any."""
    return next((each.name for each in stage.lineage() if isinstance(each, NamedModel)), "")


def _flops(stage: Stage) -> float:
    weights = next(count for part, count in _LAYER_WEIGHTS.items() if part in _model(stage).lower())
    return 6 * weights * stage.tokens if _model(stage) else 0


def tasks_of(plans: Mapping[Path, Mapping[str, Stage]]) -> list[pool.Task]:
    """The stages, and then the notebooks. One waits for its plan, or with none for those before it."""
    tasks = []
    for key, stage in _stages(plans).items():
        earlier = [each for each in stage.inputs if isinstance(each, Stage)]
        name = f"{stage.name} (from {earlier[0].name})" if earlier else stage.name
        tasks.append(
            pool.Task(key, name, frozenset(each.key for each in earlier), _TOKENS_A_TASK + stage.tokens)
        )
    for notebook, plan in plans.items():
        needs = frozenset(plan or (str(each) for each in plans if each < notebook))
        tasks.append(pool.Task(str(notebook), notebook.name, needs, _TOKENS_A_TASK))
    return tasks


def _stages(plans: Mapping[Path, Mapping[str, Stage]]) -> dict[str, Stage]:
    return {key: stage for plan in plans.values() for key, stage in plan.items()}


def job_count(speed: Speed, plans: Mapping[Path, Mapping[str, Stage]]) -> int:
    """Small models gain more from a second process than from a second thread, if there is work for both.

    What is cached plays no part, so a resumed run has the threads, and the rounding, of an unbroken one.
    """
    if speed.jobs:
        return speed.jobs
    inputs, tasks = (each for stage in _stages(plans).values() for each in stage.inputs), tasks_of(plans)
    models = {each.name for each in inputs if isinstance(each, NamedModel)}
    if models - _SMALL_MODELS or speed.processes > 1 or speed.launcher or circumstances()["hardware"]["gpus"]:
        return 1
    side_by_side = round(sum(task.cost for task in tasks) / max(pool.chains(tasks).values()))
    return max(1, min(side_by_side, _cores(), int(_memory() / _BYTES_A_JOB)))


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


def own_parameters(
    notebooks: Sequence[Path], given: Mapping[str, Any], common: Mapping[str, Any]
) -> dict[str, Any]:
    """Hand each parameter to the notebooks that have it. papermill would only warn of one that none has."""
    known = {str(each): run_cells(each, "parameters", {}).keys() - {"__builtins__"} for each in notebooks}
    names = set().union(*known.values())
    if unknown := [name for name in given if name not in names]:
        raise InputError(
            f"No chosen notebook has a parameter {unknown[0]!r}. They have {', '.join(sorted(names))}."
        )
    values = {**given, **common}
    return {path: {name: values[name] for name in values if name in own} for path, own in known.items()}


def run_notebooks(
    notebooks: Sequence[Path],
    profile: str,
    overrides: Sequence[str],
    given: Mapping[str, Any],
    publishing: Sequence[str] = (),
) -> Path:
    """Stop at the first stage or notebook that fails. `publishing` may hold "notebooks" and "results"."""
    started, run = time.time(), Run.open(profile, overrides)
    if run.outputs.name == REFERENCE:
        raise InputError(f"Only --publish writes to {run.outputs}. Give the profile another name.")
    common = {"profile": profile, "overrides": list(overrides)}
    parameters = own_parameters(notebooks, given, common)
    plans = {each: plan_of(each, run, parameters[str(each)]) for each in notebooks}  # which fetches all data
    stages, count = _stages(plans), job_count(run.settings.speed, plans)
    if publishing:
        publish.check(any(stage.uses_sample for stage in stages.values()))

    cached = {key for key, stage in stages.items() if stage.is_finished}
    note(f"{run} {len(cached)} of {len(stages)} stages are cached. Jobs at a time: {count}.")
    variables = {
        **dict.fromkeys(_THREAD_VARIABLES * (count > 1), str(max(1, _cores() // count))),
        RUNNER_VARIABLE: "1",
        OFFLINE_VARIABLE: "1",  # what can be had has been fetched
        "CLMSM_PROFILE": profile,
        "CLMSM_OUTPUTS": str(run.outputs.parent.resolve()),
        "JUPYTER_PATH": str(Path(sys.prefix, "share", "jupyter")),  # ahead of the user's own kernels
    }
    command = [sys.executable, "-m", __name__, json.dumps({**common, "parameters": parameters}, default=str)]
    with locked(run.outputs):
        pool.perform([task for task in tasks_of(plans) if task.key not in cached], command, count, variables)
        note(f"Finished in {(time.time() - started) / 60:.1f} minutes")
        if "results" in publishing:
            publish.publish_run(run.outputs, started)
        for notebook in notebooks if "notebooks" in publishing else ():
            write_text(notebook, publish.without_run_details(run.outputs / notebook.name))
    return run.outputs


def execute(notebook: Path, parameters: Mapping[str, Any], folder: Path) -> Path:
    """Write the executed copy into `folder`, and the report also as a page."""
    import papermill
    from nbclient.exceptions import DeadKernelError
    from nbconvert import HTMLExporter

    folder.mkdir(parents=True, exist_ok=True)
    executed = folder / notebook.name
    note(f"Running {notebook.name}")
    # The kernel's real standard error is ours, where progress belongs.
    arguments = ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
    kernel = {"kernel_name": "python3", "language": "python", "extra_arguments": arguments}
    try:
        papermill.execute_notebook(notebook, executed, dict(parameters), progress_bar=False, **kernel)
    except papermill.PapermillExecutionError as error:
        cell = f"cell [{error.exec_count}]"
        if error.ename == InputError.__name__:
            raise InputError(f"{cell}: {error.evalue}") from None
        raise NotebookError(
            f"{cell}: {error.ename}: {error.evalue}\n\n{error.source}\n\nThe traceback is in {executed}."
        ) from None
    except DeadKernelError:
        raise NotebookError(f"the kernel died, perhaps for lack of memory. See {executed}.") from None
    if notebook.stem.endswith("_report"):
        exporter = HTMLExporter(exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True)
        write_text(folder / "report.html", exporter.from_filename(str(executed))[0])
    return executed


def _work(profile: str, overrides: list[str], parameters: dict[str, dict[str, Any]]) -> None:
    """Be one of the pool's workers. A task's key is a stage's, or the path of a notebook in `parameters`."""
    from clmsm_lib.training.loop import keep_freed_memory, release_freed_memory

    run = Run.open(profile, overrides)
    stages = _stages({Path(path): plan_of(Path(path), run, own) for path, own in parameters.items()})

    def do(key: str) -> None:
        if key in parameters:
            execute(Path(key), parameters[key], run.outputs)
        elif key in stages:  # one whose key differs between processes is left to its notebook
            run.build(stages[key])
        release_freed_memory()

    keep_freed_memory()
    pool.serve(do)


if __name__ == "__main__":
    _work(**json.loads(sys.argv[1]))
