"""Running the numbered notebooks through papermill."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clmsm_lib.data.catalog import OFFLINE_VARIABLE
from clmsm_lib.errors import InputError, NotebookError
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.plan import stages_of
from clmsm_lib.pipeline.run import Run
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.storage import write_text


def notebook_folder() -> Path:
    """The checkout's notebooks, or else the installed package's."""
    package = Path(__file__).parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def select(only: str | None = None, start: str | None = None) -> list[Path]:
    """The notebooks in order. `only` is numbers parted by commas; `start` is the first number."""
    notebooks = {path.name[:2]: path for path in sorted(notebook_folder().glob("[0-9][0-9]_*.ipynb"))}

    def number(text: str) -> str:
        if (padded := text.strip().zfill(2)) not in notebooks:
            raise InputError(f"There is no notebook {text!r}. Choose from {', '.join(notebooks)}.")
        return padded

    wanted, first = list(map(number, only.split(","))) if only else notebooks, number(start) if start else ""
    return [path for each, path in notebooks.items() if each in wanted and each >= first]


def run_notebooks(
    notebooks: Sequence[Path],
    profile: str,
    overrides: Sequence[str],
    given: Mapping[str, Any],
    publishing: bool,
) -> Path:
    """Execute notebooks in order, stopping at the first that fails. Returns the folder of their outputs."""
    run = Run.open(profile, overrides)
    parameters = own_parameters(notebooks, {**given, "profile": profile, "overrides": list(overrides)})
    stages = [
        stage for own in stages_of(run, notebooks).values() for stage in own
    ]  # finds or fetches all data
    note(f"{run} {sum(stage.is_finished for stage in stages)} of {len(stages)} stages are cached.")
    if run.outputs.name == publish.REFERENCE:
        raise InputError(f"Only --publish writes to {run.outputs}. Give the profile another name.")
    if publishing:
        if any(isinstance(each, Source) and each.is_sample for stage in stages for each in stage.inputs):
            raise InputError("A run on the built-in sample cannot be published. See `clmsm data status`.")
        publish.clear(run.outputs)
    executed = [
        execute(notebook, own, run.outputs) for notebook, own in zip(notebooks, parameters, strict=True)
    ]
    for notebook in executed:
        if notebook.stem.endswith("_report"):
            export_html(notebook, notebook.with_name("report.html"))
    if publishing:
        publish.publish(executed, run.outputs, notebook_folder())
    return run.outputs


def export_html(executed: Path, page: Path) -> None:
    from nbconvert import HTMLExporter

    exporter = HTMLExporter(exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True)
    write_text(page, exporter.from_filename(str(executed))[0])


def execute(notebook: Path, parameters: Mapping[str, Any], folder: Path) -> Path:
    """Run a notebook in this interpreter's environment, and write the executed copy into `folder`."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    folder.mkdir(parents=True, exist_ok=True)
    executed, started = folder / notebook.name, time.monotonic()
    note(f"Running {notebook.name}")
    environment = {
        RUNNER_VARIABLE: "1",
        OFFLINE_VARIABLE: "1",  # `run_notebooks` has fetched what can be had
        "CLMSM_OUTPUTS": str(folder.parent.resolve()),
        "JUPYTER_PATH": str(Path(sys.prefix, "share", "jupyter")),  # ahead of the user's own kernels
    }
    # The kernel's real standard error is this terminal, where progress belongs.
    arguments = ["--IPKernelApp.capture_fd_output=False", "--IPKernelApp.log_level=CRITICAL"]
    try:
        with _environment(environment):
            papermill.execute_notebook(
                notebook,
                executed,
                dict(parameters),
                progress_bar=False,
                kernel_name="python3",
                extra_arguments=arguments,
            )
    except papermill.PapermillExecutionError as error:
        where = f"{notebook.name}, cell [{error.exec_count}]"
        if error.ename == InputError.__name__:
            raise InputError(f"{where}: {error.evalue}") from None
        raise NotebookError(
            f"{where}: {error.ename}: {error.evalue}\n\n{error.source}\n\nThe traceback is in {executed}."
        ) from None
    except DeadKernelError:
        raise NotebookError(
            f"{notebook.name}: the kernel died, perhaps for lack of memory. See {executed}."
        ) from None
    note(f"Finished {notebook.name} in {time.monotonic() - started:.0f} s")
    return executed


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def own_parameters(notebooks: Sequence[Path], given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Hand each parameter to the notebooks that have it. papermill would only warn of one that none has."""
    import papermill

    known = [papermill.inspect_notebook(str(notebook)) for notebook in notebooks]
    if unknown := [name for name in given if not any(name in each for each in known)]:
        names = ", ".join(dict.fromkeys(name for each in known for name in each))
        raise InputError(f"No chosen notebook has a parameter {unknown[0]!r}. They have {names}.")
    return [{name: value for name, value in given.items() if name in each} for each in known]
