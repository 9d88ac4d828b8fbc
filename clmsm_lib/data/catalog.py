"""The public data sets that `catalog.toml` lists: finding each on this machine, or else fetching it."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clmsm_lib.data.downloads import Download, DownloadError, save
from clmsm_lib.errors import InputError
from clmsm_lib.storage import building, cache_folder, locked


@dataclass(frozen=True)
class DataSet:
    """A folder under the data folder. It is complete when each pattern in `needs` matches a file."""

    name: str
    label: str
    terms: str
    needs: tuple[str, ...]
    downloads: tuple[Download, ...] = ()
    origin: str = ""  # for what cannot be downloaded: where a user gets it
    on_request: tuple[Download, ...] = ()  # for what changes a run by being there, so no run downloads it

    @property
    def files(self) -> tuple[Download, ...]:
        return self.downloads + self.on_request

    def missing_from(self, folder: Path) -> list[str]:
        return [pattern for pattern in self.needs if not any(folder.glob(pattern))]


def _data_set(name: str, needs: Sequence[str] = (), **fields: Any) -> DataSet:
    for key in ("downloads", "on_request"):
        fields[key] = tuple(Download(**each) for each in fields.get(key, ()))
    paths = (file.path for file in fields["downloads"] + fields["on_request"])
    return DataSet(name, needs=tuple(needs or paths), **fields)


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
CATALOG = {name: _data_set(name, **fields) for name, fields in _LISTED.items()}


OFFLINE_VARIABLE = "CLMSM_OFFLINE"


def chosen_data_folder() -> Path | None:
    chosen = os.environ.get("CLMSM_DATA")
    if chosen and not Path(chosen).expanduser().is_dir():
        raise InputError(f"The data folder {chosen} does not exist. Correct --data-dir or CLMSM_DATA.")
    return Path(chosen).expanduser().resolve() if chosen else None


def expected_folder(name: str) -> Path:
    """Where a user should put a data set's files."""
    return (chosen_data_folder() or cache_folder() / "data") / name


def find(name: str) -> Path | None:
    """The data set's folder under `CLMSM_DATA` or in the cache, if it is whole there."""
    if name not in CATALOG:
        raise InputError(f"There is no data set named {name!r}. Choose from {', '.join(CATALOG)}.")
    folders = (root / name for root in (chosen_data_folder(), cache_folder() / "data") if root)
    return next((folder for folder in folders if not CATALOG[name].missing_from(folder)), None)


def fetch(name: str) -> Path:
    """Find a data set, or else download it into the cache, or else say how to get it."""
    if found := find(name):
        return found
    data_set, folder = CATALOG[name], cache_folder() / "data" / name
    if not data_set.files:
        raise _missing(data_set, "it cannot be downloaded without a person")
    if os.environ.get(OFFLINE_VARIABLE):
        raise _missing(data_set, f"{OFFLINE_VARIABLE} is set")
    with locked(folder):
        if data_set.missing_from(folder):
            try:
                with building(folder) as unfinished:
                    for download in data_set.files:
                        save(download, unfinished)
            except DownloadError as error:
                raise _missing(data_set, str(error)) from None
    return folder


def _missing(data_set: DataSet, reason: str) -> InputError:
    folder = expected_folder(data_set.name)
    lacking = data_set.missing_from(folder)
    urls = [download.url for download in data_set.files if not (folder / download.path).is_file()]
    origin = data_set.origin or f"Get {', '.join(urls)}"
    return InputError(
        f"The data set {data_set.name} lacks {', '.join(lacking)}, and {reason}. {origin}; "
        f"put the files in {folder}."
    )
