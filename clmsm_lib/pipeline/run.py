"""A run: the settings that an experiment works with, its data, and the folder for what it reports."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib.config import PROFILES, TINY, Settings, assignments, load_settings, overridden
from clmsm_lib.data import catalog
from clmsm_lib.errors import InputError, TransientError
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.report.results import RESULTS, Result, merge_results, read_results, scores_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

REFERENCE = "reference"
"""The name of the committed results."""


def packaged(name: str) -> Path:
    """A folder at the top of the checkout, or the copy of it inside an installed package."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def reference_folder() -> Path:
    """Where the committed results are, wherever a run's own outputs go."""
    return packaged("outputs") / REFERENCE


def outputs_folder() -> Path:
    """`outputs/`, beside the notebooks' folder when a notebook is opened there."""
    here = Path.cwd()
    is_notebooks = here.name == "notebooks" and any(here.glob("*.ipynb"))
    return Path(os.environ.get("CLMSM_OUTPUTS") or (here.parent if is_notebooks else here) / "outputs")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`baseline` is the profile's own settings, and `recorded` collects the results of this object's run."""

    settings: Settings
    baseline: Settings
    recorded: list[Result] = field(default_factory=list)
    _sources: dict[tuple[str, str], Source] = field(default_factory=dict)

    @classmethod
    def open(cls, profile: str | None = None, overrides: Sequence[str] = ()) -> "Run":
        """By default the profile is `CLMSM_PROFILE`, or else `quick`. Each override is `key=value`."""
        return cls(load_settings(profile, overrides), load_settings(profile))

    def set(self, *overrides: str) -> "Run":
        """This run with other settings. Its results are kept beside this one's."""
        return replace(self, settings=overridden(self.settings.model_dump(), overrides, self.settings.name))

    def changed(self, **sections: Any) -> "Run":
        """This run with other sections of settings, which count as part of its profile."""
        return replace(
            self, settings=self.settings.changed(**sections), baseline=self.baseline.changed(**sections)
        )

    @property
    def changes(self) -> tuple[str, ...]:
        """The settings that differ from the profile's, and can change a result."""
        usual = set(assignments(self.baseline.model_dump(mode="json")))
        own = assignments(self.settings.model_dump(mode="json", exclude={"name", "speed"}))
        return tuple(line.replace(" = ", "=", 1) for line in own if line not in usual)

    def __repr__(self) -> str:
        sentences = [f"Profile {self.settings.name}, encoder {self.settings.encoder}."]
        if self.changes:
            sentences.append(f"Changed: {', '.join(self.changes)}.")
        if self.settings.encoder == TINY:
            sentences.append("The encoder is tiny and random: these numbers mean nothing.")
        return " ".join(sentences)

    @property
    def outputs(self) -> Path:
        if self.settings.name == REFERENCE:
            raise InputError(f"Only --publish writes the results named {REFERENCE}. Choose another name.")
        return outputs_folder() / self.settings.name

    def source(self, name: str) -> Source:
        """A data set of the catalog, or the built-in sample where the profile allows that."""
        if (key := (name, self.settings.data)) not in self._sources:
            self._sources[key] = Source(name, self._locate(name))
        return self._sources[key]

    def optional_source(self, name: str) -> Source | None:
        """A data set that the run can do without, if it is at hand."""
        is_at_hand = self.settings.data != "sample" and catalog.find(name)
        return self.source(name) if is_at_hand else None

    def _locate(self, name: str) -> Path | None:
        if self.settings.data == "sample":
            return None
        try:
            return catalog.fetch(name)
        except InputError as error:
            if self.settings.data == "public" or isinstance(error, TransientError):
                raise
        if RUNNER_VARIABLE not in os.environ:  # the runner has said so already
            note(f"Cannot get {name}, so the built-in sample stands in. `clmsm data fetch {name}` says why.")
        return None

    def record(self, result: Result, predictions: Mapping[str, Path] | None = None) -> Result:
        """Add a result to the run's `results.json`, with copies of the predictions behind it, by name."""
        files = {f"{result.folder}/{name}": file for name, file in (predictions or {}).items()}
        for name, file in files.items():
            (self.outputs / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, self.outputs / name)
        result = replace(result, predictions=tuple(files), profile=self.settings.name, recorded=time.time())
        self.recorded.append(result)
        merge_results(self.outputs / RESULTS, [result])
        return result

    def show(self, figure: "Figure", name: str) -> Any:
        """Save a figure among the run's outputs, and return it as a notebook's picture."""
        from IPython.display import Image

        path = self.outputs / "figures" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Software": None})
        return Image(path.read_bytes(), alt=figure.get_suptitle())


def results(run: Run | str | None = None) -> "DataFrame":
    """A row for each score under `outputs/`, or for those of one run or folder, or of "reference".

    `changes` says how a row's settings, corpus, encoder or functions differ from its profile's own.
    """
    folders = {file.parent.name: file.parent for file in sorted(outputs_folder().glob(f"*/{RESULTS}"))}
    if isinstance(run, Run):
        chosen = [run.outputs]
    elif run is None:
        chosen = list(folders.values())
    elif run == REFERENCE:
        chosen = [reference_folder()]
    elif run in folders or run in PROFILES:
        chosen = [outputs_folder() / run]
    else:
        known = ", ".join(sorted({REFERENCE, *folders}))
        raise InputError(f"There are no results named {run!r} in {outputs_folder()}. Choose from {known}.")
    return scores_table(
        replace(each, profile=folder.name) for folder in chosen for each in read_results(folder / RESULTS)
    )
