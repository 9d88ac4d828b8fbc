import json
from pathlib import Path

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
