import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from urllib3.util import retry

from clmsm_lib import InputError
from clmsm_lib.cli.experiments import fetch
from clmsm_lib.data import catalog, downloads
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import cooking_data
from clmsm_lib.storage import digest_of_path


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        """The server's `faults` come first: each is a status, or a reply that drops half way."""
        if not self.server.faults:
            return super().do_GET()
        fault = self.server.faults.pop(0)
        self.send_response(200 if fault == "drop" else fault)
        self.send_header("Content-Length", "100" if fault == "drop" else "0")
        if fault == 429:
            self.send_header("Retry-After", "7")
        return self.end_headers()

    def copyfile(self, source, target):
        """The connection drops in the middle of a file that starts with `drop`."""
        start = source.read(4)
        target.write(start)
        if start != b"drop":
            super().copyfile(source, target)


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A loopback server over a folder, an empty cache, and a way to point a data set at the server."""
    served = tmp_path / "served"
    served.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=served))
    server.faults, server.waits = [], []
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=server.waits.append))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("CLMSM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "_unreachable", set())

    def point(name, file=None):
        monkeypatch.delenv("CLMSM_DATA", raising=False)
        monkeypatch.delenv("CLMSM_OFFLINE", raising=False)
        base, known = f"http://127.0.0.1:{server.server_port}/{name}", CATALOG[name]
        moved = {
            key: tuple(replace(each, url=f"{base}/{file or each.path}") for each in getattr(known, key))
            for key in ("downloads", "on_request")
        }
        monkeypatch.setitem(CATALOG, name, replace(known, **moved))

    yield served, point, server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["propara", "r2vq", "recipes", "nltk_data"])
def test_real_files_download_and_pass_their_checks(name, public, upstream):
    served, point, _ = upstream
    (served / name).symlink_to(original := public(name))
    point(name)
    folder = catalog.fetch(name)
    assert catalog.find(name) == folder
    assert all(
        digest_of_path(folder / path) == digest_of_path(original / path) for path in CATALOG[name].needs
    )


def test_ara_is_unpacked_from_an_archive_and_nothing_lands_outside(public, upstream, tmp_path):
    served, point, _ = upstream
    (served / "ara").mkdir()
    with tarfile.open(served / "ara" / "ara.tar.gz", "w:gz") as archive:
        archive.add(original := public("ara"), "ara-commit/data")
        for stray in ("ara-commit/data/.DS_Store", "ara-commit/data/../../outside.conllu"):
            archive.addfile(tarfile.TarInfo(stray))
    point("ara", "ara.tar.gz")
    assert digest_of_path(catalog.fetch("ara")) == digest_of_path(original)
    assert not list(tmp_path.rglob("outside.conllu"))


@pytest.mark.parametrize(("name", "inside"), [("curd", "annotated_recipes"), ("xwlp", "data")])
def test_annotations_are_unpacked_and_pass_their_checks(name, inside, public, upstream):
    served, point, _ = upstream
    (served / name).mkdir()
    with tarfile.open(served / name / "all.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(original := public(name), f"commit/{inside}")
        archive.addfile(tarfile.TarInfo(f"commit/{inside}/.svn/entries"))
    point(name, "all.tar.gz")
    (pattern,) = CATALOG[name].needs
    assert len([*catalog.fetch(name).glob(pattern)]) == len([*original.glob(pattern)])


def test_koalas_split_comes_only_on_request_and_is_checked_by_gits_hash(upstream, monkeypatch):
    served, point, _ = upstream
    (served / "npn-koala").mkdir()
    (served / "npn-koala" / "any").write_bytes(b"test content\n")
    point("npn-koala", "any")
    assert not CATALOG["npn-koala"].downloads
    with pytest.raises(InputError, match=r"lacks train\.json, dev\.json, test\.json.*expected content"):
        fetch(["npn-koala"])

    known, blob = CATALOG["npn-koala"], "d670460b4b4aece5915caf5c68d12f560a9fe3e4"  # from git hash-object
    files = tuple(replace(each, digest=blob) for each in known.on_request)
    monkeypatch.setitem(CATALOG, "npn-koala", replace(known, on_request=files))
    fetch(["npn-koala"])
    assert [data.task for data in cooking_data(Run.open("quick"))] == ["npn-koala"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("cut short", "expected content"), ("drop here", "failed several times"), (None, "404")],
)
def test_a_bad_download_leaves_nothing_that_looks_finished(content, message, upstream):
    served, point, _ = upstream
    (served / "r2vq").mkdir()
    if content:
        (served / "r2vq" / "r2vq.jsonl").write_text(content)
    point("r2vq")
    with pytest.raises(InputError, match=message):
        catalog.fetch("r2vq")
    assert catalog.find("r2vq") is None
    assert not list((served.parent / "cache" / "data").iterdir())


def test_a_busy_or_dropping_server_is_asked_again(upstream, tmp_path):
    served, _, server = upstream
    (served / "file").write_text("content")
    server.faults = [429, 503, "drop"]
    url = f"http://127.0.0.1:{server.server_port}/file"
    downloads.save(downloads.Download("copy", url, digest_of_path(served / "file")), tmp_path)
    assert (tmp_path / "copy").read_text() == "content"
    assert server.waits == [7, 2]


@pytest.mark.parametrize("fault", [429, 503, "drop"])
def test_a_passing_fault_never_brings_in_the_sample(fault, upstream):
    _, point, server = upstream
    point("r2vq")
    server.faults = [fault] * 5
    with pytest.raises(InputError, match="Try again later"):
        Run.open("quick").source("r2vq")


def test_with_no_route_quick_falls_back_and_says_so_but_cpu_does_not(upstream, capsys):
    _, point, server = upstream
    point("r2vq")
    server.shutdown()
    server.server_close()
    assert Run.open("quick").source("r2vq").label == "built-in sample"
    assert "built-in sample" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"lacks r2vq\.jsonl.*cannot be reached.*Get http.*put the files in"):
        Run.open("cpu").source("r2vq")
