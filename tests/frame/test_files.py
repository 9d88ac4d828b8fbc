import gzip

import pytest

from clmsm_lib import InputError
from clmsm_lib.config import assignments, load_settings
from clmsm_lib.data.files import read_json, read_table, read_text

TEXT = "Sauté “well”\nServe\n"


@pytest.mark.parametrize(
    "content",
    [
        *map(TEXT.encode, ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        TEXT.replace("\n", "\r\n").encode(),
        gzip.compress(TEXT.encode("utf-16"), mtime=0),
    ],
    ids=["utf-8", "bom", "utf-16", "cp1252", "crlf", "gzip"],
)
def test_text_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "a file").write_bytes(content)
    assert read_text(tmp_path / "a file") == TEXT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"", "empty"),
        (b"\x89PNG\0", "not a text"),
        (gzip.compress(b"1" * 9999)[:-9], "damaged"),
        (b"[\n1,\n}", "line 3"),
        (b"[" * 99_999, "nested"),
    ],
    ids=["missing", "empty", "binary", "cut", "invalid", "deep"],
)
def test_an_unreadable_file_says_why(content, message, tmp_path):
    if content is not None:
        (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_json(tmp_path / "x.json")


def test_a_table_may_have_a_title_and_semicolons(tmp_path):
    (tmp_path / "t.csv").write_text('My export\n\nB;Name\n1;"x;y"\n;\n')
    assert list(read_table(tmp_path / "t.csv", lambda names: "name" in names, "")) == [
        (4, {"b": "1", "name": "x;y", "": ""})
    ]


def test_a_file_extends_a_profile_and_overrides_come_last(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "cpu"\nencoder = "a"\npretraining.optimiser.clip = 2')
    settings = load_settings(str(tmp_path / "mine.toml"), ["encoder=org/b", "seeds=[4, 5]"])
    assert (settings.name, settings.encoder, settings.seeds, settings.data) == (
        "mine",
        "org/b",
        (4, 5),
        "public",
    )
    assert settings.pretraining.optimiser == load_settings("cpu").pretraining.optimiser.model_copy(
        update={"clip": 2}
    )


@pytest.mark.parametrize("profile", ["smoke", "quick", "cpu", "paper"])
def test_printed_settings_read_back(profile, tmp_path):
    (tmp_path / "all.toml").write_text("\n".join(assignments(load_settings(profile).model_dump(mode="json"))))
    assert load_settings(str(tmp_path / "all.toml")) == load_settings(profile)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pretraining.update=3", "no such setting"),
        ("pretraining.updates=-1", "greater than"),
        ("seeds", "no value"),
    ],
)
def test_a_bad_setting_is_an_error(override, message):
    with pytest.raises(InputError, match=message):
        load_settings("quick", [override])
