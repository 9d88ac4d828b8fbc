"""Finding, downloading and checking what the package does not ship: data sets and spaCy's model."""

import hashlib
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from clmsm_lib.errors import InputError
from clmsm_lib.progress import note
from clmsm_lib.storage import building, cache_folder, digest_of, digest_of_path, locked

# The public data sets: their files, their pinned addresses and digests, and their terms.


@dataclass(frozen=True)
class Download:
    """A file at a pinned address.

    `digest` is of what is inside: `install(file, target)` puts the content in place and returns its digest.
    """

    path: str
    url: str
    digest: str
    install: Callable[[Path, Path], str]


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


def _plain(file: Path, target: Path) -> str:
    shutil.move(file, target)
    return digest_of_path(target)


def _recipe_archive(file: Path, target: Path) -> str:
    """GitHub may compress one commit differently from day to day, so digest the members."""
    shutil.move(file, target)
    with tarfile.open(target, "r|gz") as archive:
        members = [
            (member.name.partition("/")[2], hashlib.sha256(content.read()).hexdigest())
            for member in archive
            if member.name.endswith(".json") and member.isfile() and (content := archive.extractfile(member))
        ]
    return digest_of(sorted(members))


def _unpacked(folder: str, endings: tuple[str, ...], file: Path, target: Path) -> str:
    """Take the files with these endings from one folder of a repository's archive."""
    with tarfile.open(file, "r|gz") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            wanted = parts[1:2] == (folder,) and member.name.endswith(endings)
            if wanted and ".." not in parts and member.isfile() and (content := archive.extractfile(member)):
                path = target.joinpath(*parts[2:])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())
    file.unlink()
    return digest_of_path(target)


def _lexicon(file: Path, target: Path) -> str:
    """NLTK's archives have no fixed address by version, so only their own checksums are tested."""
    shutil.move(file, target)
    with zipfile.ZipFile(target) as archive:
        return archive.testzip() or ""


def _git_blob(file: Path, target: Path) -> str:
    """For a file that is known only by the SHA-1 that git gives it."""
    shutil.move(file, target)
    content = target.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


_INSTALLERS: dict[str, Callable[[Path, Path], str]] = {
    "": _plain,
    "recipe archive": _recipe_archive,
    "ARA archive": partial(_unpacked, "data", (".conllu", "/alignments.tsv")),
    "CURD archive": partial(_unpacked, "annotated_recipes", (".rcp_tagged.xml",)),
    "X-WLP archive": partial(_unpacked, "data", (".peg",)),
    "git blob": _git_blob,
    "lexicon": _lexicon,
}


def _data_set(name: str, needs: Sequence[str] = (), **fields: Any) -> DataSet:
    for key in ("downloads", "on_request"):
        fields[key] = tuple(
            Download(each["path"], each["url"], each["digest"], _INSTALLERS[each.get("kind", "")])
            for each in fields.get(key, ())
        )
    paths = (file.path for file in fields["downloads"] + fields["on_request"])
    return DataSet(name, needs=tuple(needs or paths), **fields)


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
CATALOG = {name: _data_set(name, **fields) for name, fields in _LISTED.items()}


# Finding a public data set, or downloading and checking it.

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
    if not data_set.files:
        raise _missing(data_set, "it cannot be downloaded without a person")
    if os.environ.get(OFFLINE_VARIABLE):
        raise _missing(data_set, f"{OFFLINE_VARIABLE} is set")
    with locked(folder):
        if data_set.missing_from(folder):
            with building(folder) as unfinished:
                for download in data_set.files:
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
    urls = [download.url for download in data_set.files if not (folder / download.path).is_file()]
    origin = data_set.origin or f"Get {', '.join(urls)}"
    return InputError(
        f"The data set {data_set.name} lacks {', '.join(lacking)}, and {reason}. {origin}; "
        f"put the files in {folder}."
    )


# spaCy's English model: loading it, and installing it when it is missing.

PARSER, PARSER_VERSION = "en_core_web_sm", "3.8.0"
_WHEEL = (
    f"https://github.com/explosion/spacy-models/releases/download/{PARSER}-{PARSER_VERSION}/"
    f"{PARSER}-{PARSER_VERSION}-py3-none-any.whl"
)
_PIP = (sys.executable, "-m", "pip", "install", "--no-deps", "--retries=0", "--timeout=5")


def has_parser() -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec(PARSER) is not None


def install_parser() -> None:
    """Take the model from spaCy's releases, or else from conda-forge."""
    if has_parser():
        return
    note(f"Installing spaCy's {PARSER}")
    with locked(_packages()):
        if not (has_parser() or _succeeds(*_PIP, _WHEEL)):
            for tool in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
                if _install_from_conda_forge(tool):
                    break
    if not has_parser():
        raise InputError(
            f"spaCy's {PARSER} could not be downloaded. Install it with `pip install {_WHEEL}`, "
            "or install micromamba so that it can come from conda-forge."
        )


def _install_from_conda_forge(tool: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch) / "model"
        options = ("--yes", "--no-deps", "--override-channels", "--channel=conda-forge", f"--prefix={prefix}")
        if not _succeeds(tool, "create", *options, f"spacy-model-{PARSER}={PARSER_VERSION}"):
            return False
        for metadata in prefix.rglob(f"{PARSER}-{PARSER_VERSION}.dist-info"):
            for folder in (metadata, metadata.with_name(PARSER)):
                with building(_packages() / folder.name) as unfinished:
                    shutil.copytree(folder, unfinished, dirs_exist_ok=True)
    return has_parser()


def _packages() -> Path:
    return Path(sysconfig.get_path("purelib"))


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@cache
def parser() -> Any:
    """The spaCy pipeline, without named-entity recognition."""
    import spacy

    install_parser()
    return spacy.load(PARSER, exclude=["ner"])
