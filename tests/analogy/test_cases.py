import json
from dataclasses import replace
from pathlib import Path

import pytest

from clmsm_lib.analogy.cases import Matcher, build_case, steiner_tree, structural_overlap, target_form
from clmsm_lib.analogy.memory import read_memory, write_memory
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.semantics import Semantics, forms_in, written
from clmsm_lib.config import MatchingWeights
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Event

FIXTURE = Path(__file__).parents[1] / "fixtures" / "analogy_cases_v1.json"
WEIGHTS = MatchingWeights()


def semantics_of(facts, *choice_sets):
    senses = tuple(tuple(map(forms_in, alternatives)) for alternatives in choice_sets)
    return Semantics(forms_in(facts), senses, (), {}, ())


def case_for(read, core, sentence, participant, event):
    (semantics,) = read([sentence], [participant])
    return build_case(event, semantics.mentions[0], semantics, core, WEIGHTS)


@pytest.mark.parametrize(
    ("event", "sense", "chains"),
    [
        (
            Event(1, "move", "soil", "root"),
            "absorb/TakingIn",
            (("objectMoving", "Theme"), ("fromLocation", "from"), ("toLocation", "Agent")),
        ),
        (Event(1, "destroy", "garden", "-"), "absorb/Consuming", (("inputsDestroyed", "Theme"),)),
    ],
)
def test_the_label_chooses_the_sense(read, core, event, sense, chains):
    case = case_for(read, core, "Roots absorb water from the soil.", "water", event)
    assert (case.sense, case.kind, case.chains) == (sense, event.kind, chains)


def test_the_tree_adds_what_joins_the_participant_to_the_event(read, core):
    case = case_for(read, core, "Pieces of rock fall.", "rock", Event(1, "move", "?", "ground"))
    assert (
        written(case.antecedent[1:]) == "(of piece-1 rock-3) (isa rock-3 Participant) (Theme fall-5 piece-1)"
    )


@pytest.mark.parametrize("sentence", ["The sun shines.", "The rock."])
def test_a_case_without_participant_or_event_is_discarded(read, core, sentence):
    assert case_for(read, core, sentence, "rock", Event(1, "move", "?", "ground")) is None


def test_hill_climbing_trades_similarity_for_structure(core):
    semantics = semantics_of("", ["(isa a flow/Going) (Theme a river)"], ["(isa b hop/Event) (Theme b frog)"])
    targets = target_form("move", "frog", {})
    matcher = Matcher(targets, semantics, core, WEIGHTS)
    greedy, best = matcher.greedy(), matcher.best()
    assert (greedy[targets[0]][1], structural_overlap(greedy)) == ("a", 1)
    assert (best[targets[0]][1], structural_overlap(best)) == ("b", 2)


def test_two_edges_are_exchanged_where_either_alone_would_conflict():
    # The first sense has the heaviest edge (1/2); the second has the greater sum (1/3 + 1/4).
    general = {"Agent": ["objectMoving"], "Theme": ["objectMoving", "a"], "go": ["MovementEvent", "b", "c"]}
    semantics = semantics_of("", ["(isa e hop) (Agent e x)", "(isa e go) (Theme e x)"])
    targets = target_form("move", "x", {})
    matcher = Matcher(targets, semantics, Ontology("test", general), WEIGHTS)
    assert written(map(matcher.greedy().get, targets[:2])) == "(isa e hop) (Agent e x)"
    assert written(map(matcher.best().get, targets[:2])) == "(isa e go) (Theme e x)"


def test_of_two_equal_events_the_less_ambiguous_is_matched(core):
    doubtful = ["(isa a one) (Theme a x)", "(isa a two) (Theme a x)"]
    targets = target_form("move", "x", {})
    matcher = Matcher(targets, semantics_of("", doubtful, ["(isa b three) (Theme b x)"]), core, WEIGHTS)
    assert matcher.best()[targets[0]] == ("isa", "b", "three")


def test_the_steiner_tree_goes_round_a_conflict():
    semantics = semantics_of("(in y z) (of z x)", ["(isa e one) (Theme e x)", "(isa e two) (Goal e y)"])
    short, long = (forms_in(f"(isa e {sense}) (isa x Participant)") for sense in ("one", "two"))
    assert written(steiner_tree("e", short, semantics)[2:]) == "(Theme e x)"
    assert written(steiner_tree("e", long, semantics)[2:]) == "(Goal e y) (in y z) (of z x)"
    assert steiner_tree("e", long, replace(semantics, facts=())) is None


def test_the_steiner_tree_shares_a_branch():
    semantics = semantics_of("(a e p) (b p x) (c e q) (d q y) (f e hub) (g hub x) (h hub y)")
    tree = steiner_tree("e", forms_in("(isa x A) (isa y B)"), semantics)
    assert written(tree[2:]) == "(f e hub) (g hub x) (h hub y)"


def test_cases_survive_their_file_with_or_without_sentences(memory, tmp_path):
    path = tmp_path / "cases.json"
    write_memory(path, memory)
    assert read_memory(path) == memory
    write_memory(path, memory, sentences=False)
    assert "Sand drifts" not in path.read_text()
    assert read_memory(path).cases == tuple(replace(case, sentence="") for case in memory.cases)


def test_the_first_format_still_opens():
    memory = read_memory(FIXTURE)
    assert memory.cases[0].chains == (("objectMoving", "Theme"), ("toLocation", "into"))
    assert memory.observations["flow/Going", "Theme", "into", "move", "toLocation"] == 3


@pytest.mark.parametrize(
    ("change", "where"),
    [
        ({"cases": [{"if": "(isa e", "then": ""}]}, "case 1"),
        ({"cases": [{"if": "(isa e a/B)", "then": "(isa e MovementEvent) (objectMoving e x)"}]}, "case 1"),
        ({"observations": {"flow/Going": "Theme 3"}}, "observations"),
        ({"format_version": 2}, "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, where):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(InputError, match=where):
        read_memory(path)
