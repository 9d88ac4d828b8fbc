"""The flow picture, and the marks on doubtful events."""

import re

import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from clmsm_lib import Procedure, Track
from clmsm_lib.app.flow import flow
from clmsm_lib.app.track import Tracking


def test_the_picture_draws_lines_together_while_they_share_a_vessel():
    def entity(name, *states):
        within = [[] if own == "?" else [own] for own in states]
        return {"name": name, "states": states, "within": within, "events": []}

    entities = [entity("a", "?", "pot", "pot"), entity("b", "?", "cup", "cup"), entity("c", "?", "?", "pot")]
    picture = flow({"steps": ["One.", "Two."], "entities": entities})
    assert [name for name, *_ in picture["lines"]] == ["a", "c", "b"]
    last = {name: int(re.findall(r" (\d+)h", path)[-1]) for name, _, _, path in picture["lines"]}
    assert last["c"] - last["a"] == 4 < last["b"] - last["c"]
    assert sorted(label for label, *_ in picture["boxes"]) == ["cup", "pot", "pot"]
    assert flow({"steps": ["One."], "entities": [entity("a", "?", "?")]}) is None


@pytest.mark.parametrize(
    "name",
    ["egg", "whole wheat flour", "prepared white cream-style horseradish", "DMEM WITH HEPES", "mushroom"],
)
def test_the_picture_has_room_for_names_in_a_wide_font(name):
    entity = {"name": name, "states": ["?", name], "within": [[], [name]], "events": []}
    picture = flow({"steps": ["Mix."], "entities": [entity]})
    (shown, *_), (label, start, *_) = picture["lines"][0], picture["boxes"][0]

    def width(text, size, weight):
        font = FontProperties(family="DejaVu Sans", size=size, weight=weight)
        return TextPath((0, 0), text, prop=font).get_extents().x1

    assert width(shown, 12, "bold") <= picture["left"]
    assert start + width(label, 11, "normal") <= picture["width"]


def test_only_doubtful_events_are_marked_in_the_text_the_table_and_the_picture():
    tracks = Track("tea", ("?", "pot", "cup"), (0.9, 0.5)), Track("bag", ("?", "pot", "-"), (0.7, 0.69))
    result = Tracking(Procedure(("Brew.", "Pour.")), tracks)
    assert re.findall(r"\S+\*~?", str(result)) == ["pot*", "pot*", "cup*~", "-*~"]
    page = result.to_html()
    assert re.findall(r'<td class="event \w+ doubtful" title="(\w+)', page) == ["tea", "bag"]
    assert sorted(re.findall(r"<circle[^>]*><title>(\w+)", page)) == ["bag", "tea"]
