"""What every reader of predictions and of public data shares."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib import InputError
from clmsm_lib.data import files
from clmsm_lib.data.ara import read_alignments, read_graph
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq
from clmsm_lib.data.procedures import read_corpus
from clmsm_lib.data.propara import Row, read_rows, read_split
from clmsm_lib.data.records import Skipped
from clmsm_lib.data.squad import read_squad

READERS = {
    "p.tsv": read_rows,
    "a.conllu": read_graph,
    "alignments.tsv": lambda path: read_alignments(path, {}),
    "r2vq.jsonl": lambda path: read_r2vq(path.parent),
    "squad.json": read_squad,
    "npn.json": lambda path: read_npn(path.parent),
    "dev.json": lambda path: read_koala(path.parent, "dev"),
    **{
        f"corpus.{kind}": lambda path: list(read_corpus(path))
        for kind in ("json", "jsonl", "csv", "tar", "md")
    },
}
PIECES = [
    *(bytes([byte]) for byte in b'\t\n\r,;"{}[]:17\0\x81\xe9'),
    *(
        b"\xff\xfe",
        b"\x1f\x8b",
        b"null",
        b"9" * 5000,
        b"steps,title\n",
        b'{"steps": ',
        b'{"data": ',
        b'[{"id": 1}]',
    ),
    *(b"1\tCut\t_\t_\tB-A\t_\t", b"1\t1\tegg\tNONE\t", b"file1,token1,file2,token2\n"),
]


@pytest.mark.parametrize("name", READERS)
@given(content=st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join))
@settings(max_examples=60)
def test_any_bytes_are_read_or_refused_with_a_message(name, content, tmp_path_factory):
    (folder := tmp_path_factory.getbasetemp() / name).mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    try:
        found = READERS[name](folder / name)
    except InputError as error:
        assert name in str(error)
    else:
        assert found is not None
        if name.startswith("corpus"):
            assert all(isinstance(each, Skipped) or each.steps for each in found)


@given(
    st.lists(st.tuples(*[st.text('a é,;\t"\n’').map(str.strip).filter(bool)] * 2), max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "My export\n\n"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_a_table_reads_back_however_it_is_saved(tmp_path_factory, rows, mark, encoding, end, title, packed):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "any table.csv"
    csv.writer(text, delimiter=mark, lineterminator="\n").writerows([("B", "a"), *rows])
    path.write_bytes(packed((title + text.getvalue()).replace("\n", end).encode(encoding)))
    assert [(row["b"], row["a"]) for _, row in files.read_table(path, lambda names: "a" in names, "")] == rows


def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(tmp_path):
    (tmp_path / "a.csv").write_text('title,steps\nTea,"Boil.\nPour."\nPie,"Bake.\nJam,Stir.\n')
    with pytest.raises(InputError, match=r"a\.csv, line 4: a quotation mark is never closed"):
        list(read_corpus(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "7\t1\tbee's egg\tMOVE\t?\tcafé\n",
        "7\t1\tbee’s\xa0egg\tMOVE\t?\tcafe\u0301\n",
        '"7","1","bee\'s egg","MOVE","?","café"\n,,,,,\n',
        "My run\n\nAfter;BEFORE;Action;Participant;Sentence;Paragraph;Note\ncafé;?;MOVE;bee's egg;1;7;odd\n",
    ],
    ids=["official", "curly", "spreadsheet", "header"],
)
def test_predictions_as_people_save_them(text, tmp_path):
    (tmp_path / "p.tsv").write_text(text, encoding="utf-16", newline="\r\n")
    assert read_rows(tmp_path / "p.tsv") == [Row("7", 1, "bee's egg", "MOVE", "?", "café")]


def test_a_damaged_copy_of_propara_is_named(tmp_path):
    (tmp_path / "dev").mkdir()
    texts = {
        "Paragraphs.csv": "Paragraph ID",
        "dev/answers.tsv": "7\t1\ta\tNONE\t?\t?",
        "grids.v1.dev.json": "{}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=r"dev split .* not laid out as expected"):
        read_split(tmp_path, "dev")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.write(b" " * 2048)
        file.truncate(files.MAX_DOCUMENT_CHARACTERS + 1)  # sparse, so it takes no room
    with pytest.raises(InputError, match="Split it"):
        files.read_json(tmp_path / "huge.json")


@pytest.mark.parametrize("read", [files.read_json, read_rows], ids=["whole", "by line"])
def test_the_limits_count_what_a_packed_file_unpacks_to(read, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_CHARACTERS", 999)
    monkeypatch.setattr(files, "MAX_ITEM_CHARACTERS", 999)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1" * 1000))
    with pytest.raises(InputError, match="over 999"):
        read(tmp_path / "a.gz")
