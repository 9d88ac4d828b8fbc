"""A changed setting or input reruns the first stage that reads it, and none before that."""

import shutil

import pytest
from huggingface_hub import constants

from clmsm_lib import evaluate, finetune, pretrain
from clmsm_lib.pipeline import cache
from clmsm_lib.pipeline.cache import NamedModel, Source, Stage
from clmsm_lib.storage import digest_of_path

READERS = {
    "corpus": "corpus.steps_field=how corpus.min_steps=3 corpus.split_every_step=true "
    "corpus.unpaired_share=0.5 corpus.sample_recipes=9",
    "triplets": "triplets.same_dish=0.9 triplets.negatives=nearest triplets.held_out_share=0.5 "
    "triplets.seed=9",
    "mlm-head": "pretraining.head_updates=9 pretraining.attention_dropout=true pretraining.max_tokens=99 "
    "pretraining.triplets_per_update=9 pretraining.optimiser.clip=9 pretraining.seed=9 "
    "pretraining.dropout=false",
    "pretrain-recipes": "pretraining.mlm_updates=9 pretraining.predicted_tokens=99 pretraining.snapshots=2 "
    "pretraining.rate_factors.recipes=2",
    "pretrain-clmsm": "pretraining.rate_factors.clmsm=2 pretraining.updates=9 pretraining.alpha=9 "
    "pretraining.margin=9 pretraining.mlm_head=untied",
    "held-out": "pretraining.held_out_triplets=9",
    "squad": "squad.questions=9",
    "squad-answers": "squad.dev_questions=9",
    None: "speed.processes=2 speed.precision=bf16 seeds=[9] pretraining.rate_factors.msm=2",
}
FIRST = {override: stage for stage, overrides in READERS.items() for override in overrides.split()}


def experiment(run):
    encoder = pretrain(run=run)
    evaluate(encoder, finetune("squad", encoder, run=run))


@pytest.fixture(scope="module")
def finished(smoke):
    experiment(smoke)
    return smoke.set("name=dependants")


@pytest.mark.parametrize("override", FIRST)
def test_a_setting(override, finished, first_built):
    assert first_built(lambda: experiment(finished.set(override))) == FIRST[override]


def test_no_setting_of_these_stages_is_left_out_above(smoke):
    sections = smoke.settings.model_dump(include={"corpus", "triplets", "pretraining"})
    names = {f"{section}.{name}" for section, values in sections.items() for name in values}
    tried = {".".join(override.partition("=")[0].split(".")[:2]) for override in FIRST}
    assert names - tried == {"corpus.sources", "triplets.name_encoder"}  # which are inputs


@pytest.mark.parametrize("library", ["torch", "transformers"])
def test_a_new_version_of_a_library(library, finished, first_built, monkeypatch):
    installed = cache.version
    monkeypatch.setattr(cache, "version", lambda name: "99" if name == library else installed(name))
    assert first_built(lambda: experiment(finished)) == "corpus"


def test_a_new_revision_on_the_hub(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    cached, read = tmp_path / "models--some--model", []
    (cached / "refs").mkdir(parents=True)
    for revision in ("a" * 40, "a" * 40, "b" * 40):
        shutil.copytree(tiny_encoder, cached / "snapshots" / revision, dirs_exist_ok=True)
        (cached / "refs" / "main").write_text(revision)
        stage = Stage("reads-a-model", print, inputs=(NamedModel("some/model"),))
        read.append(stage.is_finished)
        stage.finish()
    assert read == [False, True, False]


def test_an_input_that_is_built_again_with_the_same_content_reruns_nothing_after_it(tmp_path):
    def second(text):
        (tmp_path / "input").write_text(text)
        first = Stage("first", lambda folder: (folder / "a").touch(), inputs=(Source("x", tmp_path),))
        return Stage("second", print, inputs=(first,))

    second("1").finish()
    assert second("2").is_finished


def test_a_folders_key_follows_its_files_and_not_its_version_control(tmp_path):
    (tmp_path / ".git").mkdir()
    digests = []
    for name in ("a.md", ".git/index", ".DS_Store", "b.md"):
        (tmp_path / name).write_text("Stir.")
        digests.append(digest_of_path(tmp_path))
    assert digests[0] == digests[1] == digests[2] != digests[3]
