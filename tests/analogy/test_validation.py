from dataclasses import replace

from clmsm_lib.analogy.decision import RULES_OFF
from clmsm_lib.analogy.explanation import IMPLICIT, PARSE, PLACE, RANKING, RETRIEVAL, mistakes
from clmsm_lib.analogy.ontology import CORE
from clmsm_lib.analogy.tracker import validate
from clmsm_lib.config import AnalogySettings
from clmsm_lib.pipeline.stages import analogy as stages
from clmsm_lib.procedure import Grid, Procedure, Track, topic_folds


def test_a_topic_stays_in_one_fold():
    grids = [Grid(Procedure((), topic=topic), ()) for topic in "abacab"]
    assert topic_folds(grids, 2) == [0, 1, 0, 1, 0, 1]


def test_no_grid_is_judged_by_its_own_topic(core):
    def grid(noun):
        return Grid(Procedure((f"The {noun} flows into the cup.",), topic=noun), (Track(noun, ("?", "cup")),))

    held_out, _ = validate([grid("milk"), grid("oil")], [], core, AnalogySettings(folds=2))
    sources = [each.evidence.candidates[0][0][0].case.sentence for each in held_out]
    assert sources == ["The oil flows into the cup.", "The milk flows into the cup."]


def test_mistakes_are_put_down_to_the_first_stage_at_fault(decide):
    steps = [
        "The oil flows into the cup.",
        "The sun shines.",
        "The oil.",
        "The guard watches the oil.",
        "The oil flows into the jar.",
        "The oil turns into smoke.",
    ]
    decision = decide(steps, ["oil"])
    gold = replace(decision.grid, tracks=(Track("oil", ("?", "cup", "a", "b", "c", "d", "-")),))
    causes = [mistake.cause for mistake in mistakes(gold, decision)]
    assert causes == [IMPLICIT, PARSE, RETRIEVAL, *[PLACE] * 2]
    assert list(mistakes(decision.grid, decision)) == []


def test_a_change_that_lost_is_a_mistake_of_ranking(decide):
    decision = decide(["The cells produce wax.", "The cells produce wax."], ["wax"])
    gold = replace(decision.grid, tracks=(Track("wax", ("-", "-", "?")),))
    causes = [mistake.cause for mistake in mistakes(gold, decision)]
    assert causes == [RETRIEVAL, RANKING]


def test_the_stages_learn_from_the_sample_and_say_what_they_used(smoke):
    ablations = stages.validation(smoke).read(stages.SCORES)["ablations"]
    assert {f"without {name}" for name in RULES_OFF} < set(ablations)
    assert ablations[stages.WHOLE]["f1"] > ablations[stages.NO_CHANGE]["f1"] + 10
    result = stages.aqa(smoke).result("dev")
    assert result.scores["f1"].value == ablations[stages.WHOLE]["dev_f1"]
    assert (result.data, result.predictions) == (
        "built-in sample",
        ("predictions/propara/aqa/seed0.dev.tsv",),
    )
    assert CORE in result.budget
