"""Downloading one file from a pinned address, putting it in place, and checking its content."""

import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from clmsm_lib.errors import TransientError
from clmsm_lib.progress import note
from clmsm_lib.storage import digest_of, digest_of_path

_TIMEOUTS = (4, 30)  # seconds to connect, and to wait for more bytes
_RETRIES, _BACKOFF_SECONDS = 4, 1.0
_BUSY = (408, 429, 500, 502, 503, 504)
_unreachable: set[str] = set()


class DownloadError(Exception):
    """A lasting fault, such as no network. The message says why, as a clause."""


@dataclass(frozen=True)
class Download:
    """A file at a pinned address. `kind` says how it is put in place, and `digest` is of what is inside."""

    path: str
    url: str
    digest: str
    kind: str = ""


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
"""Each puts a downloaded file at its target, and returns the digest of its content."""


def save(download: Download, folder: Path) -> None:
    host, file, target = urlsplit(download.url).netloc, folder / ".download", folder / download.path
    if host in _unreachable:
        raise DownloadError(f"{host} cannot be reached")
    target.parent.mkdir(parents=True, exist_ok=True)
    _transfer(download.url, file)
    try:
        intact = _INSTALLERS[download.kind](file, target) == download.digest
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DownloadError(f"the download failed ({error})") from None
    if not intact:
        raise DownloadError(f"{download.url} did not have the expected content")
    note(f"Downloaded {download.url}")


def _transfer(url: str, file: Path) -> None:
    """urllib3 tries again until a reply starts, and honours Retry-After. A reply that drops is asked anew."""
    import requests
    from urllib3 import Retry
    from urllib3.exceptions import ConnectTimeoutError, ProxyError, SSLError

    retry = Retry(_RETRIES, connect=1, other=1, status_forcelist=_BUSY, backoff_factor=_BACKOFF_SECONDS)
    with requests.Session() as session:
        session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
        for _ in range(_RETRIES + 1):
            response = None
            try:
                response = session.get(url, stream=True, timeout=_TIMEOUTS)
                response.raise_for_status()
                with file.open("wb") as stream:
                    stream.writelines(response.iter_content(1 << 20))
                return
            except requests.HTTPError as error:
                raise DownloadError(f"the download failed ({error})") from None
            except requests.RequestException as error:
                fault = getattr(error.args[0], "reason", error)
            if response is None:
                break
    if isinstance(fault, ConnectTimeoutError | ProxyError | SSLError):  # a refused connection is the first
        _unreachable.add(host := urlsplit(url).netloc)
        raise DownloadError(f"{host} cannot be reached")
    raise TransientError(f"The download of {url} failed several times ({fault}). Try again later.")
