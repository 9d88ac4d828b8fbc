"""A run: the settings that an experiment works with, its data, and the folder for what it reports."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib.config import TINY, Settings, assignments, load_settings, overridden
from clmsm_lib.data import catalog
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.report.results import RESULTS, Result, merge_results
from clmsm_lib.storage import cache_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REFERENCE = "reference"
"""The folder of the committed results, beside each profile's."""


def outputs_folder() -> Path:
    """`outputs/`, beside the notebooks' folder when a notebook is opened there."""
    here = Path.cwd()
    is_notebooks = here.name == "notebooks" and any(here.glob("*.ipynb"))
    return Path(os.environ.get("CLMSM_OUTPUTS") or (here.parent if is_notebooks else here) / "outputs")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`baseline` is the profile's own settings, and `recorded` collects the results of this object's run.

    With a `plan`, stages are listed there instead of being built. With `missing`, data that is not at hand
    is listed there instead of being downloaded.
    """

    settings: Settings
    baseline: Settings
    plan: list[Stage] | None = None
    missing: dict[str, str] | None = None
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
        settings, baseline = (each.model_copy(update=sections) for each in (self.settings, self.baseline))
        return replace(self, settings=settings, baseline=baseline)

    @property
    def changes(self) -> tuple[str, ...]:
        """The settings that differ from the profile's, and can change a result."""
        own, usual = (
            list(assignments(each.model_dump(mode="json", exclude={"name", "speed"})))
            for each in (self.settings, self.baseline)
        )
        return tuple(line.replace(" = ", "=", 1) for line in own if line not in usual)

    def __repr__(self) -> str:
        is_tiny = self.settings.encoder == TINY
        warning = " The encoder is tiny and random: these numbers mean nothing." * is_tiny
        changes = f" Changed: {', '.join(self.changes)}." * bool(self.changes)
        return f"Profile {self.settings.name}, encoder {self.settings.encoder}.{changes}{warning}"

    @property
    def outputs(self) -> Path:
        return outputs_folder() / self.settings.name

    def build(self, *inputs: Input) -> None:
        """Build the stages that the cache lacks."""
        for stage in (each for each in inputs if isinstance(each, Stage)):
            if self.plan is None:
                stage.path  # noqa: B018 (asking builds it)
            else:
                self.plan.append(stage)

    def source(self, name: str) -> Source:
        """A data set of the catalog, or the built-in sample where the profile allows that."""
        if (key := (name, self.settings.data)) not in self._sources:
            self._sources[key] = Source(name, self._locate(name))
        return self._sources[key]

    def optional_source(self, name: str) -> Source | None:
        """A data set that the run can do without, if it is at hand."""
        found = None if self.settings.data == "sample" else catalog.find(name)
        return Source(name, found) if found else None

    def _locate(self, name: str) -> Path | None:
        if self.settings.data == "sample":
            return None
        if found := catalog.find(name):
            return found
        if self.missing is not None:
            self.missing[name] = catalog.CATALOG[name].origin or "It will be downloaded"
            return (catalog.chosen_data_folder() or cache_folder() / "data") / name
        try:
            return catalog.fetch(name)
        except InputError:
            if self.settings.data == "public":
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
