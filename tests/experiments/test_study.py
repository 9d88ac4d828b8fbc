import shutil

import numpy as np
import pytest
import torch

from clmsm_lib import InputError, Run, compare_encoders, compare_objective
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline import study as running
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.stages.tracking import propara_by_topic
from clmsm_lib.pipeline.study import run_study, study_of, units_of
from clmsm_lib.pipeline.units import Unit, scaled
from clmsm_lib.report.study import CONTINUED, PROBES, UNITS, Study, paper_lead
from clmsm_lib.report.study_figures import rate_figure, verdict_figure


def made_up(*scores, seeds=(0, 1, 2)):
    """A study on ARA. Each score is a variant, its rate and its accuracy, which varies a little by dish."""
    rng, units = np.random.default_rng(0), []
    for variant, rate, accuracy in scores:
        for seed in [0] if variant == "baselines" else seeds:
            points = [
                {"tokens": 1, "tables": {"ara": np.c_[rng.normal(accuracy, 0.5, 10), np.full(10, 100)]}}
            ]
            about = {"encoder": "", "variant": variant, "rate": rate, "seed": seed, "data": []}
            units.append({**about, "points": points, "design": {"ablations.rates": [1e-4, 3e-4]}})
    return units


CONTROLS = ("baselines", None, 40), ("random", None, 42), ("untouched", None, 50)
RIVALS = ("clmsm", 1e-4, 55), (CONTINUED, 1e-4, 50)


def test_variants_are_compared_only_at_equal_rates_and_the_words_name_the_winner():
    others = (
        ("clmsm", 3e-4, 45),
        (CONTINUED, 3e-4, 50),
        ("cl", 3e-4, 10),
        ("msm", None, 10),
        ("recipes", 9e-4, 50),
    )
    study = Study.of_units(made_up(*CONTROLS, *RIVALS, *others))
    assert [(cell.rival, cell.rate, cell.verdict, cell.outcome) for cell in study.cells] == [
        (CONTINUED, 1e-4, "confirmed", "CLMSM wins"),
        (CONTINUED, 3e-4, "reversed", "continued MLM wins"),
        ("recipes", 1e-4, "confirmed", "CLMSM wins"),
        ("recipes", 3e-4, "reversed", "RECIPES wins"),
    ]
    assert study.verdict_table().ARA.tolist()[4:] == ["not run"] * 5
    assert "CLMSM wins at 1e-4" in study.findings() and "5 have not been run" in study.findings()
    assert "not run" in [text.get_text() for text in verdict_figure(study).axes[0].texts]
    assert [own.get_text()[:4] for own in rate_figure(study).axes[0].get_xticklabels()] == ["1e-4", "3e-4"]


@pytest.mark.parametrize(
    "weaker", [(("baselines", None, 50), CONTROLS[1]), (CONTROLS[0], ("random", None, 55)), ()]
)
def test_a_task_that_does_not_pass_both_controls_is_untested(weaker):
    study = Study.of_units(made_up(*weaker, CONTROLS[2], *RIVALS))
    assert study.verdicts().verdict.tolist() == ["untested"] and not study.cells[0].survives_holm


def test_a_verdict_waits_for_every_seed_and_one_seed_is_open():
    assert not Study.of_units(made_up(*CONTROLS, *RIVALS)[:-1]).cells
    one = Study.of_units(made_up(*CONTROLS, *RIVALS, seeds=[0]))
    assert (
        one.verdicts().verdict.tolist() == one.outcomes("clmsm", CONTINUED, 1e-4).outcome.tolist() == ["open"]
    )
    three = Study.of_units(made_up(*RIVALS))
    assert three.outcomes("clmsm", CONTINUED, 1e-4).outcome.tolist() == ["ahead"]
    assert three.outcomes(CONTINUED, "clmsm", 1e-4).outcome.tolist() == ["behind"]


def test_the_controls_come_first_and_then_the_main_contrast():
    units = [(each.variant, each.rate) for each in units_of(Run.open("cpu"), [0]) if each.part == "main"]
    assert [name for name, _ in units[:4]] == ["baselines", "untouched", "random", "recipes"]
    assert units[4:10] == [(name, rate) for rate in (1e-4, 5e-5, 3e-4) for name in ("clmsm", CONTINUED)]
    assert units[10:] == [(name, 1e-4) for name in ("cl", "msm", "cascade", "random-span", "easy")]


def test_each_rate_is_the_one_that_trains_and_all_share_recipes(smoke):
    small = scaled(smoke.set("pretraining.rate_factors.clmsm=7"))
    slow, fast = (Unit("clmsm", 0, rate).case_study(small)[0] for rate in (1e-4, 6e-4))
    rates = [each.summary["settings"]["optimiser"]["learning_rate"] for each in (slow, fast)]
    assert rates == pytest.approx([1e-4, 6e-4])
    assert slow.weights.inputs[0].key == fast.weights.inputs[0].key


def test_finished_units_count_on_another_machine_and_never_after_an_edit(smoke, tmp_path, monkeypatch):
    run = smoke.set("name=moved", "pretraining.snapshots=1")
    study = run_study(run, ["clmsm"])
    scores = study.scores()
    assert scores.query("variant == 'counts'").measure.tolist() == ["masked step loss"]
    assert set(scores.query("variant == 'clmsm'").measure) >= {*PROBES, "propara", "ara", "curd"}
    early, last = study.rows.query("variant == 'clmsm' and measure == 'masked step loss'").itertuples()
    assert 0 < early.tokens < last.tokens and early.value != last.value and last.rate == 1e-4
    with pytest.raises(InputError, match="sample"):
        publish.publish_study(study)

    monkeypatch.delattr(Unit, "score")
    assert run_study(run, ["clmsm"]).scores().equals(scores)
    shutil.copytree(run.outputs / UNITS, tmp_path / UNITS)
    monkeypatch.setattr(running, "reference_folder", lambda: tmp_path)  # as if they were committed too
    assert not run_study(run.set("pretraining.alpha=1"), train=False).files
    monkeypatch.setattr(running, "source_digest", lambda names: "edited")
    assert not run_study(run, train=False).files


def test_under_cpu_a_notebook_reads_the_committed_units(monkeypatch):
    monkeypatch.delattr(running, "run_study")
    larger = Run.open("cpu", ["encoder=distilbert/distilroberta-base", "pretraining.updates=9"])
    assert running.is_committed(larger)
    assert study_of(larger.set("pretraining.alpha=1")).files == running.committed_study().files


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, outputs):
        return self.scale * outputs.masked_loss


def test_an_objective_is_compared_with_continued_mlm_and_left_as_it_was(smoke):
    objective = Scaled()
    found = compare_objective(objective, [0], run=smoke)
    assert set(found.table.measure) >= {*PROBES, "propara", "ara", "curd"}
    assert set(found.table.outcome) == {"open"} and found.table.difference.any()
    assert found.figure.get_suptitle().startswith("Scaled less continued MLM, at 1e-4")
    assert objective.scale.item() == 1


@pytest.mark.parametrize(
    "bad", [{"loss": "clmsm"}, {"seeds": []}, {"seeds": [-1]}, {"seeds": 3}, {"rate": 0}]
)
def test_a_comparison_that_cannot_run_is_refused(smoke, bad):
    with pytest.raises(InputError):
        compare_objective(**{"loss": Scaled(), **bad}, run=smoke)


def test_a_copy_of_an_encoder_differs_from_it_by_nothing(smoke, tiny_encoder, tmp_path):
    copy = shutil.copytree(tiny_encoder, tmp_path / "copy")
    found = compare_encoders([tiny_encoder, copy], run=smoke.set("ablations.frozen_epochs=1"))
    assert set(found.measure) >= {*PROBES, "propara", "ara", "curd"} and set(found.encoder) == {str(copy)}
    assert (found[["difference", "low", "high"]] == 0).all(axis=None) and found.value.equals(found["first"])
    with pytest.raises(InputError, match="two different"):
        compare_encoders([copy, copy], run=smoke)


def test_no_topic_is_in_two_folds(public):
    data = propara_by_topic(Source("propara", public("propara")), 5)
    assert len({grid.procedure.id for grid in data.grids("test")}) == len(data.grids("test")) == 488
    for fold in data.folds:
        train, test = ({grid.procedure.topic for grid in fold[part]} for part in ("train", "test"))
        assert train.isdisjoint(test) and len(fold["train"]) + len(fold["test"]) == 488


def test_the_papers_leads():
    assert [paper_lead("recipes", task) for task in ("curd", "propara", "ara")] == [0.82, 2.29, 2.75]
    assert (paper_lead("msm", "curd"), paper_lead("recipes-continued", "ara")) == (-0.73, 2.75)
