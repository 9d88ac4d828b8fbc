"""A run: the settings that a notebook works with, its data, and the folder for what it reports."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib.config import TINY, Settings, load_settings
from clmsm_lib.data import catalog
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.progress import RUNNER_VARIABLE, note
from clmsm_lib.report.results import Result, merge_results
from clmsm_lib.storage import cache_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = "results.json"
REFERENCE = "reference"
"""The folder of the committed results, beside each profile's."""


@dataclass(frozen=True)
class Run:
    """With `planning` set, data that is missing is listed in `missing`, and nothing is downloaded."""

    settings: Settings
    planning: bool = False
    missing: dict[str, str] = field(default_factory=dict)
    _sources: dict[str, Source] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, profile: str | None = None, overrides: Sequence[str] = ()) -> "Run":
        return cls(load_settings(profile, overrides))

    def changed(self, **sections: Any) -> "Run":
        """The same run, with some of its settings replaced."""
        return replace(self, settings=self.settings.model_copy(update=sections))

    def __str__(self) -> str:
        warning = " The encoder is tiny and random: these numbers mean nothing." * (
            self.settings.encoder == TINY
        )
        return f"Profile {self.settings.name}, encoder {self.settings.encoder}.{warning}"

    @property
    def outputs(self) -> Path:
        """`outputs/<profile>/`, beside the notebooks' folder when a notebook is opened there."""
        here = Path.cwd()
        default = (
            here.parent if here.name == "notebooks" and any(here.glob("[0-9][0-9]_*.ipynb")) else here
        ) / "outputs"
        return Path(os.environ.get("CLMSM_OUTPUTS") or default) / self.settings.name

    def source(self, name: str) -> Source:
        """A data set of the catalog, or the built-in sample where the profile allows that."""
        if name not in self._sources:
            self._sources[name] = Source(name, self._locate(name))
        return self._sources[name]

    def optional_source(self, name: str) -> Source | None:
        """A data set that the run can do without, if it is at hand."""
        found = None if self.settings.data == "sample" else catalog.find(name)
        return Source(name, found) if found else None

    def _locate(self, name: str) -> Path | None:
        if self.settings.data == "sample":
            return None
        if found := catalog.find(name):
            return found
        if self.planning:
            self.missing[name] = CATALOG[name].origin or "It will be downloaded"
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
        names = []
        for name, file in (predictions or {}).items():
            names.append(f"predictions/{result.task}/{result.system}/{name}")
            (self.outputs / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, self.outputs / names[-1])
        result = replace(result, predictions=tuple(names), profile=self.settings.name)
        merge_results(self.outputs / RESULTS, [result])
        return result

    def show(self, figure: "Figure", name: str) -> Any:
        """Save a figure among the run's outputs, and return it as a notebook's picture."""
        from IPython.display import Image

        path = self.outputs / "figures" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Software": None})
        return Image(path.read_bytes(), alt=figure.get_suptitle())


def uses_sample(stages: Iterable[Stage]) -> bool:
    """Whether the built-in sample lies behind any of the stages."""
    return any(isinstance(each, Source) and each.is_sample for stage in stages for each in stage.lineage())
