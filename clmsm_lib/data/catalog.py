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
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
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
    terms: str
    needs: tuple[str, ...]
    downloads: tuple[Download, ...] = ()
    origin: str = ""  # for what cannot be downloaded: where a user gets it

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


def _ara_archive(file: Path, target: Path) -> str:
    with tarfile.open(file, "r|gz") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            wanted = parts[1:2] == ("data",) and member.name.endswith((".conllu", "/alignments.tsv"))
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


def _github(
    repository: str, commit: str, folder: str, digests: dict[str, str], to: str = ""
) -> list[Download]:
    base = f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}"
    return [Download(to + path, f"{base}/{path}", digest, _plain) for path, digest in digests.items()]


def _downloadable(name: str, terms: str, *downloads: Download) -> DataSet:
    return DataSet(name, terms, tuple(download.path for download in downloads), downloads)


_PROPARA = ("allenai/propara", "51a3cccbedcbe5f92276f9925e0ce1e6ec4247bb")
_SQUAD = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
_NLTK = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages"
_ALL = (
    _downloadable(
        "recipes",
        "research use, no redistribution",
        Download(
            "dpapathanasiou-recipes.tar.gz",
            "https://github.com/dpapathanasiou/recipes/archive/312b3ad7e17f25689a31ae52f555e542befe8304.tar.gz",
            "c6f2a1ebb0e5ed53eb53f1a55094fb464821d6a947b9dd5a6ec7ef499201264a",
            _recipe_archive,
        ),
    ),
    _downloadable(
        "propara",
        "Apache-2.0",
        *_github(
            *_PROPARA,
            "data/emnlp18",
            {
                "grids.v1.train.json": "6dc048d09c532ef906ba37d5ab814f54c54e56f230184029912eabe415de225d",
                "grids.v1.dev.json": "580ddc66d86a89c747d3e7f2da5cca0eee95444cca66b60b345fe29c93c3fef6",
                "grids.v1.test.json": "cf239a45d3eb203aba09ec392cffc81812e5c6fde69d782b01d068efd9e6f370",
            },
        ),
        *_github(
            *_PROPARA,
            "tests/fixtures/eval",
            {
                "all-moves.full-grid.tsv": "e63756780089b447d19c852592fd765e4c653d5e87888b5c356531f4b59391c6",
                "gold_labels.test.tsv": "147f59123caad94f19f84f1eb97af1cc5c5cc7b11a19bd6c9fb149ebfcc595a1",
            },
            to="sentence-level/",
        ),
        *_github(
            "allenai/aristo-leaderboard",
            "60d5be31b5a7d36f29d13223ece29a8d2bfa8b5f",
            "propara/data",
            {
                "train/answers.tsv": "2f2b014aa071583f9180cd8487c855438821abe1c9aae5474ac685854934e8cd",
                "dev/answers.tsv": "a496afe5bb2b81ad79b0da7a935f81d5d0a6b4cefc89d865ba09fece38a30217",
                "test/answers.tsv": "cf1a71f38ccad7609e54b1dcf5cbc6e342ea3d2513490c0c09883d5bd80625d6",
            },
        ),
        *_github(
            "ytyz1307zzh/KOALA",
            "b3ce253cb71f4a393e099b4320c6c0677158a3f0",
            "data",
            {"Paragraphs.csv": "100557b7acba30e322383b1af33a832084eeb57b3f07f93845ca07ec53383119"},
        ),
    ),
    DataSet(
        "squad",
        "CC BY-SA 4.0",
        ("train-v2.0*.json", "dev-v2.0*.json"),
        tuple(
            Download(name, f"{_SQUAD}/{name}", digest, _plain)
            for name, digest in (
                ("train-v2.0.json", "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002"),
                ("dev-v2.0.json", "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8"),
            )
        ),
    ),
    DataSet(
        "ara",
        "CC BY 4.0",
        ("*/alignments.tsv",),
        (
            Download(
                ".",
                "https://github.com/interactive-cookbook/ara/archive/9c4380cd966b3deb9dd30faffe934306b67aa162.tar.gz",
                "1925a7548737258fd25f26b946c3c49366f5009b1c29c90937151645f7263516",
                _ara_archive,
            ),
        ),
    ),
    _downloadable(
        "r2vq",
        "none stated; treat as non-commercial research data",
        *_github(
            "recipe2video/recipe2video.github.io",
            "3c620f45db04a5428ac8d39ae5c89f58ff2ccee4",
            "data",
            {"r2vq.jsonl": "77650e651f56ddf3523f96d10f7c1ad2f94553e2459ec8ea3a413eda536a0eb6"},
        ),
    ),
    _downloadable(
        "nltk_data",
        "WordNet's, VerbNet's and FrameNet's own licences",
        *(
            Download(f"corpora/{name}.zip", f"{_NLTK}/corpora/{name}.zip", "", _lexicon)
            for name in ("wordnet", "verbnet3", "framenet_v17")
        ),
    ),
    DataSet(
        "npn",
        "see its authors' page",
        ("**/*.json",),
        origin="Unpack https://homes.cs.washington.edu/~antoineb/datasets/npn-cooking-data.zip, or use "
        "TSLM's npn_data.json",
    ),
    DataSet(
        "npn-koala",
        "as NPN-Cooking",
        ("train.json", "dev.json", "test.json"),
        origin="Copy data/recipes/ from https://github.com/iamjanvijay/MeeT at commit "
        "cfdaacd12f028c31a3548c368bb2647c354405cd",
    ),
    DataSet("recipe1m", "by its authors' agreement", ("layer1.json",), origin="Ask Recipe1M+'s authors"),
    DataSet(
        "recipenlg", "by its authors' agreement", ("full_dataset.csv",), origin="Fill in RecipeNLG's form"
    ),
    DataSet(
        "foodcom",
        "by its host's terms",
        ("RAW_recipes.csv",),
        origin="Download Food.com Recipes and Interactions (Majumder et al., 2019) with an account",
    ),
    DataSet(
        "storyboarding",
        "by its authors' agreement",
        ("instructables.json", "snapguide.json"),
        origin="Ask the authors of Storyboarding of Recipes (Chandu et al., 2019)",
    ),
)
CATALOG = {data_set.name: data_set for data_set in _ALL}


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
