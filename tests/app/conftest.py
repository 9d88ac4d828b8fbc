import io
import json
import sys

import pytest

from clmsm_lib.cli import main


@pytest.fixture
def clmsm(monkeypatch, capsys, tmp_path):
    """Run the command in `tmp_path`, and give its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["clmsm", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture
def answer(clmsm):
    """What a command prints with `--format json`. It must succeed."""

    def call(*arguments, **options):
        status, out, err = clmsm(*arguments, "--format", "json", **options)
        assert status == 0, err
        return json.loads(out)

    return call
