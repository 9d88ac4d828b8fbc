"""`clmsm run`: executing the chosen notebooks, several at a time."""

import ast
import os
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import papermill
import psutil
from nbclient.exceptions import DeadKernelError

from clmsm_lib.config import Settings
from clmsm_lib.data.catalog import OFFLINE_VARIABLE
from clmsm_lib.data.files import known_layout, read_json
from clmsm_lib.errors import InputError, NotebookError
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline.needs import DATA_OF, data_sets
from clmsm_lib.pipeline.provenance import gpus
from clmsm_lib.pipeline.run import Run, packaged
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.storage import locked, write_text

_BYTES_A_JOB = 3.5e9  # with the default encoder
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_KERNEL_VARIABLES = {
    RUNNER_VARIABLE: "1",
    OFFLINE_VARIABLE: "1",  # what can be had has been fetched
    "JUPYTER_PATH": str(Path(sys.prefix, "share", "jupyter")),  # ahead of the user's own kernels
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "MALLOC_MMAP_MAX_": "0",  # these two do what `keep_freed_memory` does
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
}


def select(only: str | None = None, start: str | None = None) -> list[Path]:
    """The notebooks in order. `only` is numbers or names parted by commas; `start` is the first one."""
    every = sorted(packaged("notebooks").glob("[!.]*.ipynb"))

    def named(text: str) -> list[Path]:
        name = text.strip().removesuffix(".ipynb")
        found = [each for each in every if each.stem == name or each.stem.startswith(f"{name.zfill(2)}_")]
        if not found:
            names = ", ".join(each.stem for each in every)
            raise InputError(f"There is no notebook {text!r}. Choose from {names}.")
        return found

    wanted = [each for text in only.split(",") for each in named(text)] if only else every
    first = named(start)[0] if start else every[0]
    if chosen := [each for each in every if each in wanted and each >= first]:
        return chosen
    raise InputError(
        f"--only {only} names no notebook from {first.name[:2]} on. Leave out one of the two options."
    )


def run_notebooks(
    notebooks: Sequence[Path],
    profile: str,
    overrides: Sequence[str],
    given: Mapping[str, Any],
    publish_notebooks: bool = False,
    publish_results: bool = False,
) -> Path:
    """Stop at the first notebook that fails. This sets the process's environment, which kernels inherit.

    The report and a user's own notebooks may read what the others record, so they run last, in turn.
    """
    started, run = time.time(), Run.open(profile, overrides)
    known = {each: _parameters_of(each) for each in notebooks}
    names = {name for own in known.values() for name in own}
    if unknown := [name for name in given if name not in names]:  # of which papermill would only warn
        raise InputError(
            f"No chosen notebook has a parameter {unknown[0]!r}. They have {', '.join(sorted(names))}."
        )
    sources = [run.source(name) for name in data_sets(run, notebooks)]
    if publish_notebooks or publish_results:
        publish.check(any(source.is_sample for source in sources))

    side_by_side = deque(each for name in DATA_OF for each in notebooks if each.stem == name)
    later = [each for each in notebooks if each.stem not in DATA_OF]
    jobs = job_count(run.settings, len(side_by_side))
    note(f"{run} Notebooks at a time: {jobs}.")
    os.environ.update(
        _KERNEL_VARIABLES, CLMSM_PROFILE=profile, CLMSM_OUTPUTS=str(run.outputs.parent.resolve())
    )
    if jobs > 1:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(max(1, _cores() // jobs))))

    def finish(notebook: Path) -> None:
        values = {**given, "profile": profile, "overrides": list(overrides)}
        executed = execute(notebook, {name: values[name] for name in values if name in known[notebook]}, run)
        if publish_notebooks:
            write_text(notebook, publish.without_run_details(executed))

    def work(job: int) -> None:
        """The first job follows the main chain of stages, and the others start from the far end."""
        while True:
            try:
                notebook = side_by_side.pop() if job else side_by_side.popleft()
            except IndexError:
                return
            finish(notebook)

    with locked(run.outputs), ThreadPool(jobs) as pool:
        try:
            list(pool.imap_unordered(work, range(jobs)))
        finally:
            side_by_side.clear()
        for notebook in later:
            finish(notebook)
        if publish_results:
            publish.publish_run(run.outputs, started)
    note(f"Finished in {(time.time() - started) / 60:.1f} minutes")
    return run.outputs


def _parameters_of(notebook: Path) -> set[str]:
    """The names that its cell tagged `parameters` sets."""
    with known_layout(notebook):
        cells = read_json(notebook)["cells"]
        code = ["".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    try:
        return {node.id for node in ast.walk(ast.parse("\n".join(code))) if isinstance(node, ast.Name)}
    except SyntaxError as error:
        raise NotebookError(f"{notebook.name}: its parameters are not plain Python: {error}") from None


def job_count(settings: Settings, notebooks: int) -> int:
    """Small models gain more from a second process than from a second thread.

    What is cached plays no part, so a resumed run has the threads, and the rounding, of an unbroken one.
    """
    speed = settings.speed
    if speed.jobs:
        return speed.jobs
    if settings.encoder != Settings().encoder or speed.processes > 1 or speed.launcher or gpus():
        return 1
    return max(1, min(2, notebooks, _cores(), int(_memory() / _BYTES_A_JOB)))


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


def execute(notebook: Path, parameters: Mapping[str, Any], run: Run) -> Path:
    """Write the executed copy among the run's outputs, and the report also as a page."""
    run.outputs.mkdir(parents=True, exist_ok=True)
    executed, started = run.outputs / notebook.name, time.monotonic()
    note(f"Running {notebook.name}")
    # The kernel's real standard error is ours, where progress belongs.
    arguments = ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
    kernel = {"kernel_name": "python3", "language": "python", "extra_arguments": arguments}
    try:
        papermill.execute_notebook(notebook, executed, dict(parameters), progress_bar=False, **kernel)
    except papermill.PapermillExecutionError as error:
        cell = f"{notebook.name}: cell [{error.exec_count}]"
        if error.ename == InputError.__name__:
            raise InputError(f"{cell}: {error.evalue}") from None
        raise NotebookError(
            f"{cell}: {error.ename}: {error.evalue}\n\n{error.source}\n\nThe traceback is in {executed}."
        ) from None
    except DeadKernelError:
        raise NotebookError(
            f"{notebook.name}: the kernel died. If memory ran out, set speed.jobs=1. See {executed}."
        ) from None
    if notebook.stem.endswith("_report"):
        from nbconvert import HTMLExporter

        exporter = HTMLExporter(exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True)
        write_text(run.outputs / "report.html", exporter.from_filename(str(executed))[0])
    note(f"Finished {notebook.name} in {time.monotonic() - started:.0f} s")
    return executed
