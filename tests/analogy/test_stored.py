import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clmsm_lib import Event, Grid, InputError, Procedure, Track, shipped
from clmsm_lib.app.retraining import retrain
from clmsm_lib.app.retraining.cases import fit_weights
from clmsm_lib.app.tracking.case_base import load_case_base, precedent, with_confidences
from clmsm_lib.data.propara import read_split, rows_of
from clmsm_lib.metrics.calibration import calibration
from clmsm_lib.metrics.propara import measure
from clmsm_lib.storage import MANIFEST, read_versioned

FIXTURE = Path(__file__).parents[1] / "fixtures" / "case-base-v1"
SEEPING = ["The oil seeps from the tank to the ditch."], ["oil"]


def test_calibration_worked_by_hand():
    steps = Procedure(("One.", "Two.", "Three."))
    gold = Grid(steps, (Track("oil", ("-", "old tank", "ditch", "ditch")),))
    guess = Grid(steps, (Track("oil", ("-", "tank", "pond", "-"), (0.92, 0.98, 0.2)),))
    # Only the first is right. The top bin is 1.9 - 1 too sure, and the other 0.2 - 0.
    assert calibration([gold], [guess]) == {"events": 3, "accuracy": 0.333, "confidence": 0.7, "error": 0.367}


def test_a_confidence_is_the_share_of_such_events_that_were_right(decide):
    decision = decide(*SEEPING)
    wrong = Grid(decision.grid.procedure, (Track("oil", ("tank", "tank")),))
    weights = fit_weights([decision.grid] * 75 + [wrong] * 25, [decision] * 100)
    (event,) = with_confidences(decision, weights).tracks[0].events
    assert event.confidence == pytest.approx(0.75, abs=0.02)


def test_another_trackers_event_gets_a_case_only_if_one_agrees(decide):
    decision = decide(*SEEPING)
    case = precedent(decision, 0, Event(1, "move", "?", "the ditch"))
    assert case["like"] == "drift(theme: sand, from: beach, to: ocean)"
    assert ["ocean", "ditch"] in case["mapping"]
    assert precedent(decision, 0, Event(1, "move", "?", "moon")) is None
    assert precedent(decision, 0, Event(1, "destroy", "tank", "-")) is None


def test_cases_are_rebuilt_with_a_card_that_names_their_data(smoke, tmp_path):
    summary = retrain(smoke, "aqa", tmp_path, publishing=False)
    assert f"{summary['cases']} query cases" in (card := (tmp_path / "MODEL_CARD.md").read_text())
    assert "built-in sample" in card
    (water,) = load_case_base(tmp_path).track(Procedure(("The water flows to the sea.",)), ["water"]).tracks
    assert water.states == ("?", "sea")


def test_version_1_still_opens():
    cases = load_case_base(FIXTURE)
    (event,) = cases.track(Procedure(("The oil flows into the ditch.",)), ["oil"]).tracks[0].events
    assert (event.after, event.confidence) == ("ditch", 0.5)


def test_a_manifest_outlives_the_settings_that_it_names(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "cases")

    def states_with(settings):
        manifest = json.loads((FIXTURE / MANIFEST).read_text())
        (folder / MANIFEST).write_text(json.dumps({**manifest, "settings": settings}))
        return (
            load_case_base(folder)
            .track(Procedure(("The oil flows into the ditch.",)), ["oil"])
            .tracks[0]
            .states
        )

    assert states_with({"ranking": {"retired": 1}, "common_sense": {"gone": True}, "old": 2}) == (
        "?",
        "ditch",
    )
    assert states_with({"ranking": {"move_threshold": 99}, "common_sense": {}}) == ("?", "?")
    with pytest.raises(InputError, match="damaged"):
        states_with({"ranking": {"smoothing": 0}, "common_sense": {}})


def test_four_threads_get_answers_from_a_cold_start():
    program = """
from concurrent.futures import ThreadPoolExecutor
import clmsm_lib

def last_place(place):
    return clmsm_lib.track(f"Rain falls into the {place}.", ["rain"], model="aqa").tracks[0].states[-1]

print(*ThreadPoolExecutor(4).map(last_place, ["barrel", "pond", "lake", "sea"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["barrel", "pond", "lake", "sea"], done.stderr


def test_the_shipped_cases_score_as_their_card_says(public):
    dev, cases = read_split(public("propara"), "dev"), load_case_base(shipped.folder("aqa"))
    grids = [cases.track(gold.procedure, gold.entities) for gold in dev.grids]
    stated = read_versioned(shipped.folder("aqa") / MANIFEST, "case base", 1)
    assert measure(dev, [rows_of(grids)])["f1"].value == pytest.approx(stated["dev"]["f1"], abs=0.06)
    assert calibration(dev.grids, grids) == stated["calibration"]
