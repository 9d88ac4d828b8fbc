import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.notebooks.recording import agree

FOLDER = Path(__file__).parent


@pytest.mark.parametrize(
    ("found", "only_words", "expected"),
    [
        ("loss 1.24 in 1,000", False, True),
        ("loss 1.30 in 1,000", False, False),
        ("loss 9 in 2", True, True),
        ("gain 1.23 in 1,000", True, False),
    ],
)
def test_numbers_may_differ_by_rounding_and_words_may_not(found, only_words, expected):
    assert agree([found], ["loss 1.23 in 1,000"], only_words) == expected


def test_a_cell_with_no_record_fails(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("print(1)", id="new")])
    nbformat.write(notebook, tmp_path / "unrecorded.ipynb")
    plugins = ["-p", "nbval.plugin", "-p", "tests.notebooks.recording", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *plugins, "--nbval", "--nbval-current-env", tmp_path]
    environment = {**os.environ, "CLMSM_PROFILE": "smoke", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=FOLDER.parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "Cell new has no record" in done.stdout


def test_nbval_compares_the_printed_text_of_most_cells():
    """Cells that print nothing, or only draw, do not count as compared."""
    cells = compared = 0
    for file in FOLDER.glob("*.json"):
        record = json.loads(file.read_text(encoding="utf-8"))
        notebook = json.loads(
            (FOLDER.parents[1] / "notebooks" / f"{file.stem}.ipynb").read_text(encoding="utf-8")
        )
        for cell in (each for each in notebook["cells"] if each["cell_type"] == "code"):
            tags = set(cell["metadata"].get("tags", ()))
            assert cell["id"] in record or tags & {"nbval-check-output", "nbval-ignore-output"}
            printed = [line for line in record.get(cell["id"], ()) if not line.startswith("<IPython")]
            cells, compared = cells + 1, compared + bool(printed or "nbval-check-output" in tags)
    assert compared > cells / 2 > 50
