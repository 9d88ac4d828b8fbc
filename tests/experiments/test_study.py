import shutil
from dataclasses import replace

import pytest

from clmsm_lib import InputError, compare_encoders
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.stages.tracking import propara_by_topic
from clmsm_lib.pipeline.study import run_study, search_rates
from clmsm_lib.report.study import PROBES, UNITS, paper_lead


def test_units_are_added_up_and_can_come_from_another_machine(smoke, tmp_path, monkeypatch):
    run = smoke.set("name=moved", "pretraining.snapshots=1")
    study = run_study(run, ["clmsm", "recipes"])
    scores = study.scores()
    assert scores.query("variant == 'counts'").measure.tolist() == ["masked step loss"]
    assert set(scores.query("variant == 'clmsm'").measure) >= {*PROBES, "propara", "ara", "curd"}
    early, last = study.rows.query("variant == 'clmsm' and measure == 'masked step loss'").itertuples()
    assert 0 < early.tokens < last.tokens and early.value != last.value
    assert study.verdicts()[["rival", "task"]].to_numpy().tolist() == [
        ["recipes", task] for task in ("propara", "ara", "curd")
    ]

    shutil.copytree(run.outputs / UNITS, tmp_path / "outputs" / "moved" / UNITS)
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.setenv("CLMSM_CACHE", str(tmp_path / "cache"))
    assert run_study(run, ["clmsm", "recipes"]).scores().equals(scores)
    assert not (tmp_path / "cache" / "stages").exists()
    changed = replace(run.set("pretraining.alpha=1"), plan=[])
    run_study(changed, ["clmsm", "recipes"])
    assert [stage.settings["variant"] for stage in changed.plan] == ["clmsm", "clmsm"]


def test_a_copy_of_an_encoder_differs_from_it_by_nothing(smoke, tiny_encoder, tmp_path):
    copy = shutil.copytree(tiny_encoder, tmp_path / "copy")
    found = compare_encoders([tiny_encoder, copy], run=smoke.set("ablations.frozen_epochs=1"))
    assert set(found.measure) >= {*PROBES, "propara", "ara", "curd"} and set(found.encoder) == {str(copy)}
    assert (found[["difference", "low", "high"]] == 0).all(axis=None) and found.value.equals(found["first"])
    with pytest.raises(InputError, match="two different"):
        compare_encoders([copy, copy], run=smoke)


def test_the_search_gives_each_variant_each_rate(smoke):
    found = search_rates(smoke.set("ablations.variants=[]"), (1, 100))
    assert found[["variant", "rate"]].to_numpy().tolist() == [
        [variant, rate] for variant in ("recipes", "clmsm") for rate in (3e-4, 3e-2)
    ]
    assert found.loss.nunique() == 4


def test_no_topic_is_in_two_folds(public):
    data = propara_by_topic(Source("propara", public("propara")), 5)
    assert len({grid.procedure.id for grid in data.grids("test")}) == len(data.grids("test")) == 488
    for fold in data.folds:
        train, test = ({grid.procedure.topic for grid in fold[part]} for part in ("train", "test"))
        assert train.isdisjoint(test) and len(fold["train"]) + len(fold["test"]) == 488


def test_the_papers_leads():
    assert [paper_lead("recipes", task) for task in ("curd", "propara", "ara")] == [0.82, 2.29, 2.75]
    assert (paper_lead("msm", "curd"), paper_lead("recipes-continued", "ara")) == (-0.73, 2.75)
