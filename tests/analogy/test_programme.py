from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib.analogy.decision import best_plan
from clmsm_lib.config import CommonSense


def plain_score(exists, changes, gains, mentioned, rules):
    """The constraints as the paper words them, one sequence at a time. `None` if one is broken."""
    total, previous = 0, None
    for change, offered, named in zip(changes, gains, mentioned, strict=True):
        if rules.existence and change == "create" and exists:
            return None
        if rules.absence and change in ("move", "destroy") and not exists:
            return None
        total += offered.get(change, 0)
        total -= rules.presence_penalty * (named and not exists and change is None)
        total -= rules.re_existence_penalty * (previous == "destroy" and change == "create")
        exists, previous = exists if change is None else change != "destroy", change
    return total


offers = st.dictionaries(st.sampled_from(["create", "move", "destroy"]), st.integers(-4, 9))
penalties = st.integers(0, 6)
rule_sets = st.builds(
    CommonSense,
    existence=st.booleans(),
    absence=st.booleans(),
    presence_penalty=penalties,
    re_existence_penalty=penalties,
)


@settings(max_examples=400)
@given(st.lists(st.tuples(offers, st.booleans()), min_size=1, max_size=5), rule_sets)
def test_the_programme_equals_brute_force(steps, rules):
    gains, mentioned = zip(*steps, strict=True)
    scores = [
        plain_score(exists, changes, gains, mentioned, rules)
        for exists in (True, False)
        for changes in product(*([None, *offered] for offered in gains))
    ]
    plan = best_plan(gains, mentioned, rules)
    assert plan.score == max(score for score in scores if score is not None)
    assert plan.score == plain_score(plan.exists_at_first, plan.changes, gains, mentioned, rules)


def test_with_no_evidence_a_thing_exists_and_stays():
    assert best_plan([{}, {"move": 0}], [False, False], CommonSense()) == (0, True, (None, None))


def test_an_earlier_mention_can_outweigh_a_creation():
    gains, mentioned = [{}, {"create": 2}], [True, True]
    assert best_plan(gains, mentioned, CommonSense(presence_penalty=1)) == (1, False, (None, "create"))
    assert best_plan(gains, mentioned, CommonSense(presence_penalty=3)) == (0, True, (None, None))


def test_only_an_immediate_return_is_penalised():
    rules = CommonSense(re_existence_penalty=5)
    assert best_plan([{"destroy": 4}, {"create": 3}], [False] * 2, rules).changes == ("destroy", None)
    assert best_plan([{"destroy": 4}, {}, {"create": 3}], [False] * 3, rules).score == 7
