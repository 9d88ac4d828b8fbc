"""Finding a public data set, or downloading and checking it."""

import os
import tarfile
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit

from clmsm_lib.data.data_sets import CATALOG, DataSet, Download
from clmsm_lib.errors import InputError
from clmsm_lib.progress import note
from clmsm_lib.storage import building, cache_folder, locked

OFFLINE_VARIABLE = "CLMSM_OFFLINE"
_TIMEOUTS = (4, 30)  # seconds to connect, and to wait for more bytes
_unreachable: set[str] = set()


def chosen_data_folder() -> Path | None:
    chosen = os.environ.get("CLMSM_DATA")
    if chosen and not Path(chosen).expanduser().is_dir():
        raise InputError(f"The data folder {chosen} does not exist. Correct --data-dir or CLMSM_DATA.")
    return Path(chosen).expanduser().resolve() if chosen else None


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
    if not data_set.downloads:
        raise _missing(data_set, "it cannot be downloaded without a person")
    if os.environ.get(OFFLINE_VARIABLE):
        raise _missing(data_set, f"{OFFLINE_VARIABLE} is set")
    with locked(folder):
        if data_set.missing_from(folder):
            with building(folder) as unfinished:
                for download in data_set.downloads:
                    _download(data_set, download, unfinished)
    return folder


def _download(data_set: DataSet, download: Download, folder: Path) -> None:
    import pooch
    import requests

    host, file, target = urlsplit(download.url).netloc, folder / ".download", folder / download.path
    if host in _unreachable:
        raise _missing(data_set, f"{host} cannot be reached")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        pooch.HTTPDownloader(timeout=_TIMEOUTS)(download.url, str(file), None)
        intact = download.install(file, target) == download.digest
    except (requests.ConnectionError, requests.Timeout):
        _unreachable.add(host)
        raise _missing(data_set, f"{host} cannot be reached") from None
    except (requests.RequestException, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _missing(data_set, f"the download failed ({error})") from None
    if not intact:
        raise _missing(data_set, f"{download.url} did not have the expected content")
    note(f"Downloaded {download.url}")


def _missing(data_set: DataSet, reason: str) -> InputError:
    folder = (chosen_data_folder() or cache_folder() / "data") / data_set.name
    lacking = data_set.missing_from(folder)
    urls = [download.url for download in data_set.downloads if not (folder / download.path).is_file()]
    origin = data_set.origin or f"Get {', '.join(urls)}"
    return InputError(
        f"The data set {data_set.name} lacks {', '.join(lacking)}, and {reason}. {origin}; "
        f"put the files in {folder}."
    )
