"""A command replaces only what it wrote, spares its inputs, and names a stored folder that is damaged."""

import csv
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from clmsm_lib import InputError
from clmsm_lib.cli.output import check_output, write_output
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.storage import MANIFEST, check_not_input, output_folder, read_versioned, write_versioned

TEXT = "Pour the water into the kettle.\nBoil it.\nAdd the leaves.\nStrain.\n"
FIXTURES = Path(__file__).parents[1] / "fixtures"
TRACK = ("track", "tea.txt", "-e", "water", "--model", "aqa", "--out")


def make(folder, *names):
    with output_folder(folder, "thing") as unfinished:
        write_versioned(unfinished / MANIFEST, "thing", 1, {})
        put(unfinished, *names, text="ours")


def put(folder, *names, text="mine"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_only_our_own_files_are_replaced(tmp_path):
    make(tmp_path / "out", "kept", "stale/a", "shared/a")
    mine = ("notes.txt", ".git/config", "shared/b", "resumable/c")
    put(tmp_path / "out", *mine)
    make(tmp_path / "out", "kept", "new/a")
    assert contents(tmp_path / "out") == {**dict.fromkeys(mine, "mine"), "kept": "ours", "new/a": "ours"}
    with pytest.raises(InputError, match=r"notes\.txt would be replaced"):
        make(tmp_path / "out", "notes.txt")
    assert contents(tmp_path / "out")["notes.txt"] == "mine"
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_an_interrupted_replacement_keeps_the_users_files_and_is_named(tmp_path, monkeypatch):
    make(out := tmp_path / "out", "a")
    put(out, "notes.txt")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda path, to: 1 / 0 if to == out / "b" else replace(path, to))
        make(out, "a", "b")
    with pytest.raises(InputError, match="damaged"):
        read_versioned(out / MANIFEST, "thing", 1)
    make(out, "b")
    assert contents(out) == {"notes.txt": "mine", "b": "ours"}


def test_a_corpus_of_the_first_release_is_replaced_around_a_users_file(clmsm):
    out = shutil.copytree(FIXTURES / "corpus-v1/corpus", Path("out"))
    for path in (Path("tea.txt"), out / "tea.txt"):
        path.write_text(TEXT)
    status, _, err = clmsm("corpus", "out/tea.txt", "--out", "out")
    assert status == 2 and "holds the input" in err
    assert clmsm("corpus", "tea.txt", "--out", "out")[0] == 0
    assert (Corpus(out).procedure(0).title, (out / "tea.txt").read_text()) == ("tea", TEXT)


def test_an_input_is_known_under_any_name(tmp_path, monkeypatch):
    put(tmp_path, "a")
    (tmp_path / "soft").symlink_to(tmp_path / "a")
    (tmp_path / "hard").hardlink_to(tmp_path / "a")
    with (tmp_path / "a").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        for name in (tmp_path / "soft", tmp_path / "hard", "-"):
            with pytest.raises(InputError, match="also the input"):
                check_not_input(tmp_path / "a", ["a/model", name])


@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.jsonl", "out.tsv", "out.csv", "out.html"])
def test_track_replaces_its_own_file_until_it_is_edited(clmsm, name):
    Path("tea.txt").write_text(TEXT)
    (out := Path(name)).touch(mode=0o600)
    assert clmsm(*TRACK, name)[0] == clmsm(*TRACK, name, "-e", "leaves")[0] == 0
    assert out.stat().st_mode & 0o777 == 0o600
    out.write_text(corrected := out.read_text().replace("kettle", "teapot"))
    status, _, err = clmsm(*TRACK, name)
    assert (status, out.read_text()) == (2, corrected) and "has been edited" in err


def test_an_output_with_no_digest_counts_as_edited(clmsm):
    Path("tea.txt").write_text(TEXT)
    assert clmsm(*TRACK, "new.tsv")[0] == 0
    shutil.copy("new.tsv", "old.tsv")
    status, _, err = clmsm(*TRACK, "old.tsv")
    assert status == 2 and "no record of writing it" in err


def test_an_edit_that_is_saved_during_the_work_is_kept(tmp_path):
    write_output(out := tmp_path / "out.txt", "ours")
    check_output(out)
    out.write_text("mine")
    with pytest.raises(InputError, match="has been edited"):
        write_output(out, "ours again")
    assert out.read_text() == "mine"


@pytest.mark.parametrize(
    ("out", "message"), [("tea.txt/a/b.json", "Cannot write"), (".", "a folder"), ("a.xlsx", "no .xlsx")]
)
@pytest.mark.parametrize("command", [["track", "absent.txt"], ["align", "absent.txt", "absent.txt"]])
def test_a_bad_output_is_refused_before_the_input_is_read(clmsm, command, out, message):
    Path("tea.txt").write_text(TEXT)
    status, _, err = clmsm(*command, "--out", out)
    assert status == 2 and message in err


def test_a_csv_file_has_the_cells_of_the_tsv_and_no_formula(clmsm):
    Path("tea.txt").write_text('{"steps": ["=SUM(1,2) the \\"water\\", then boil.", "Strain."]}')
    assert clmsm(*TRACK, "a.csv")[0] == clmsm(*TRACK, "a.tsv")[0] == 0
    rows = list(csv.reader(Path("a.csv").read_text().splitlines()))
    assert rows == list(csv.reader(Path("a.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows[1][2] == """'=SUM(1,2) the "water", then boil."""


def test_corrected_labels_and_files_of_an_input_folder_are_kept(clmsm):
    Path("tea.txt").write_text(TEXT)
    assert clmsm(*TRACK, "labels.json")[0] == 0
    assert "also the input" in clmsm("track", ".", "--out", "labels.json")[2]
    record = json.loads(Path("labels.json").read_text())
    record["entities"][0]["states"][-1] = "cup"
    Path("labels.json").write_text(json.dumps(record))
    assert clmsm(*TRACK, "labels.json")[0] == 2
    assert json.loads(Path("labels.json").read_text()) == record


@pytest.mark.parametrize("command", [["finetune", "squad"], ["pretrain", FIXTURES / "corpus-v1/corpus"]])
def test_training_refuses_to_replace_its_own_encoder(clmsm, command):
    shutil.copytree(FIXTURES / "encoder-v1", "mine")
    status, _, err = clmsm(*command, "--encoder", "mine", "--out", "mine", "--profile", "smoke")
    assert (status, err) == (2, "clmsm: mine is also the input. Choose another --out.\n")


@pytest.mark.parametrize("is_cut", [False, True], ids=["missing", "cut"])
@pytest.mark.parametrize(
    "name",
    [
        MANIFEST,
        "config.json",
        "model.safetensors",
        "heads.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    ],
)
def test_a_damaged_tracker_is_named(clmsm, name, is_cut):
    with tarfile.open(FIXTURES / "trackers-v1.tar.xz") as archive:
        archive.extractall(filter="data")
    file = Path("one-pass", name)
    content = file.read_bytes()
    file.unlink()
    if is_cut:
        file.write_bytes(content[: len(content) // 2])
    status, _, err = clmsm("track", "-e", "milk", "--model", "one-pass", stdin=b"Add milk.")
    assert status == 2 and "one-pass" in err and "damaged" in err
