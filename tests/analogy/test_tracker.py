import pytest

from clmsm_lib.analogy.explanation import explain
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.tracker import AnalogicalTracker
from clmsm_lib.config import AnalogySettings
from clmsm_lib.errors import InputError

FREEZING = ["The water flows into the tray.", "The water turns into ice.", "Time passes."], ["water", "ice"]
HAULING = ["The trash falls into the truck.", "The truck travels to the landfill."], ["trash", "truck"]


def states(decision):
    return [list(track.states) for track in decision.grid.tracks]


def test_a_new_verb_is_understood_through_a_related_one(decide):
    decision = decide(["The oil will seep from the tank to the ditch."], ["oil"])
    (why,) = explain(decision)
    assert states(decision) == [["tank", "ditch"]]
    assert why.candidate.case.sentence == "Sand drifts from the beach to the ocean."
    assert why.candidate.correspondences == {
        "drift-3": "seep-4",
        "drift/Going": "seep/Going",
        "sand-1": "oil-2",
        "beach-6": "tank-7",
        "ocean-9": "ditch-10",
    }
    assert ("toLocation", "seep-4", "ditch-10") in why.candidate.inference
    assert str(why).startswith("Step 1, oil: move, tank → ditch\n  like:      Sand drifts")
    assert why.score > 3


def test_an_unrelated_verb_retrieves_nothing(decide):
    assert decide(["The oil belongs to the ditch."], ["oil"]).evidence.candidates == [[[]]]


def test_each_conjunct_is_mapped_for_itself(decide):
    decision = decide(["The oil and the mud flow into the ditch."], ["mud", "oil"])
    assert [why.candidate.inference[1][2] for why in explain(decision)] == ["mud-5", "oil-2"]


def test_collocation_and_inertia(decide):
    plain = {"earlier_locations": False}
    assert states(decide(*FREEZING, **plain)) == [["?", "tray", "-", "-"], ["-", "-", "tray", "tray"]]
    assert states(decide(*FREEZING, **plain, collocation=False))[1] == ["-", "-", "?", "?"]
    assert states(decide(*FREEZING, **plain, inertia=False))[1] == ["-", "-", "tray", "?"]


def test_earlier_locations(decide):
    steps = [
        "The grub is in the log.",
        "The sap flows into the bud.",
        "The grub turns into a beetle.",
        "The cells produce wax.",
    ]
    entities = ["grub", "beetle", "wax", "sap"]
    assert [own[-1] for own in states(decide(steps, entities))] == ["-", "log", "bud", "bud"]
    assert [own[-1] for own in states(decide(steps, entities, earlier_locations=False))] == [
        "-",
        "?",
        "?",
        "bud",
    ]


def test_things_move_with_their_container(decide):
    assert states(decide(*HAULING, containers=False))[0] == ["?", "truck", "truck"]
    decision = decide(*HAULING)
    (why,) = [each for each in explain(decision) if (each.entity, each.step) == ("trash", 2)]
    assert (why.event.after, why.note) == ("landfill", "container: it goes along with truck")
    assert why.candidate.inference[1] == ("objectMoving", "travel-3", "truck-2")


@pytest.mark.parametrize(
    ("steps", "presence", "constraints", "local"),
    [
        (["The cells produce wax.", "The cells produce wax."], 0, ("existence",), "create"),
        (["The wax turns into smoke.", "The wax flows into the cup."], 0, ("absence",), "destroy"),
        (["The wax turns into smoke.", "The cells produce wax."], 0, ("re-existence",), "destroy"),
        (["The guard watches the wax.", "The cells produce wax."], 9, ("existence", "presence"), "create"),
    ],
)
def test_the_constraints_that_overruled_a_step_are_named(decide, steps, presence, constraints, local):
    decision = decide(steps, ["wax"], presence_penalty=presence, re_existence_penalty=20)
    (why,) = [each for each in explain(decision) if each.overruled_by]
    assert (why.overruled_by, why.event, why.local, why.candidate.kind) == (constraints, None, local, local)


@pytest.mark.parametrize("step", ["", "  ", "?!", "(a) b/c", "Ünïcode 水 flows.", "x " * 200])
def test_odd_text_changes_nothing(decide, step):
    assert states(decide([step], ["oil", "", ";"])) == [["?", "?"]] * 3


def test_cases_need_the_ontology_that_made_them(memory):
    with pytest.raises(InputError, match="same ontology"):
        AnalogicalTracker(memory, Ontology("another", {}), AnalogySettings())
