"""The public data sets: their files, their pinned addresses and digests, and their terms."""

import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from clmsm_lib.storage import digest_of, digest_of_path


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
