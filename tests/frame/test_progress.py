import re

from clmsm_lib import progress


def test_a_log_gets_whole_lines_with_the_rate_and_the_time_left(monkeypatch, capsys):
    assert list(progress.bar(range(3), "Short work", delay=0)) == [0, 1, 2]
    assert capsys.readouterr().err == ""
    for _ in progress.bar(range(1), "Short work"):
        progress.note("A note.")
    assert capsys.readouterr().err.split() == ["A", "note."]

    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 1e-9)
    list(progress.bar(range(3), "Long work"))
    lines = capsys.readouterr().err.replace("\r", "").splitlines()
    assert len(lines) == 3
    assert all(
        re.fullmatch(r"Long work: +\d+% \d/3 \[\d\d:\d\d<\d\d:\d\d, +[\d.]+(it/s|s/it)\]", each)
        for each in lines
    )
