import csv
import io
import re
from html.parser import HTMLParser

from clmsm_lib import Procedure, Track, Tracking
from clmsm_lib.app.views import grid_rows, grid_text, tsv

ICE = Tracking(
    Procedure(("Pour the water into the tray.", "Freeze it."), "Ice"),
    (Track("water", ("?", "tray", "-"), (0.9, 0.61234)), Track("ice", ("-", "-", "tray"))),
)
HOSTILE = "=1+1 <script>\"'&amp;\x1b[31m"
AWKWARD = Tracking(Procedure((HOSTILE,), HOSTILE), (Track(HOSTILE, ("-", HOSTILE), (0.5,)),))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_json():
    assert ICE.to_dict()["entities"][0] == {
        "name": "water",
        "states": ["?", "tray", "-"],
        "within": [[], ["tray"], []],
        "events": [
            {"step": 1, "kind": "move", "from": "?", "to": "tray", "confidence": 0.9},
            {"step": 2, "kind": "destroy", "from": "tray", "to": "-", "confidence": 0.612},
        ],
    }


def test_text():
    assert str(ICE).splitlines()[:-2] == [
        "Ice",
        "",
        "1. Pour the water into the tray.",
        "     water: moved to tray (90%)",
        "2. Freeze it.",
        "     water: gone from tray (61%)",
        "     ice: created in tray",
        "",
        "step   water  ice",
        "=====  =====  =====",
        "start  ?      -",
        "1      tray*  -",
        "2      -*~    tray*",
    ]


def test_a_large_grid_fits_the_terminal_and_loses_no_cell():
    tracks = tuple(Track(f"thing {who}", tuple(f"p{who}.{at}" for at in range(101))) for who in range(30))
    lines = grid_text(Tracking(Procedure(("Stir well. " * 20,) * 100), tracks).to_dict(), 72).splitlines()
    assert max(map(len, lines)) <= 72
    table = " ".join(line for line in lines if re.match(r"(start|\d+)  ", line))
    assert sorted(re.findall(r"p\d+\.\d+", table)) == sorted(
        state for each in tracks for state in each.states
    )


def test_a_long_table_keeps_only_the_steps_that_change_something():
    result = Tracking(Procedure(("Wait.",) * 100), (Track("ice", ("tray",) * 70 + ("-",) * 31),))
    assert str(result).split("\n\n")[1].splitlines()[2:] == ["start  tray", "70     -*"]


def test_tsv():
    rows = [line.split("\t") for line in tsv(grid_rows([ICE.to_dict()], False)).splitlines()]
    assert rows[0] == ["procedure", "step", "text", "entity", "before", "after", "kind", "confidence"]
    assert rows[2:4] == [
        ["1", "2", "Freeze it.", "water", "tray", "-", "destroy", "0.612"],
        ["1", "1", "Pour the water into the tray.", "ice", "-", "-", "", ""],
    ]


def test_no_cell_is_a_formula_or_spills_into_another():
    cells = ["=1", " +1", "-20 freezer", "@a", '"=1', "a\tb\n=c", "-", None]
    (row,) = csv.reader(io.StringIO(tsv([cells])), delimiter="\t")
    assert row == ["'=1", "'+1", "'-20 freezer", "'@a", '"=1', "a b =c", "-", ""]


def test_the_page_has_the_steps_and_the_grid():
    page = Page(ICE.to_html())
    kinds = [each.get("class") for tag, each in page.tags if tag == "td"]
    assert kinds == [None, "absent", "event move", "absent", "event destroy doubtful", "event create"]
    assert {"Ice", "Freeze it.", "moved · 90%"} <= set(page.texts)
    assert not any({"src", "href"} & set(each) for _, each in page.tags)


def test_text_stays_text():
    assert "\x1b" not in str(AWKWARD) + tsv(grid_rows([AWKWARD.to_dict()], False))
    for html, times in ((AWKWARD.to_html(), 9), (AWKWARD._repr_html_(), 8)):
        page = Page(html)
        assert "script" not in dict(page.tags)
        assert page.texts.count(HOSTILE) == times
        assert dict(page.tags)["td"]["title"] == f"{HOSTILE}: created in {HOSTILE}"
