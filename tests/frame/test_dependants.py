"""A changed setting or input reruns the stages that depend on it, and no others."""

from dataclasses import replace

import pytest

from clmsm_lib import evaluate, finetune, pretrain
from clmsm_lib.pipeline.run import Run
from clmsm_lib.storage import digest_of_path

ANSWERS = {"squad-answers"}
SQUAD = {"squad", *ANSWERS}
CLMSM = {"pretrain-clmsm", "held-out", *SQUAD}
RECIPES = {"pretrain-recipes", *CLMSM}
HEAD = {"mlm-head", *RECIPES}
TRIPLETS = {"triplets", *HEAD}
CORPUS = {"corpus", "tokens", "name-roots", "name-vectors", *TRIPLETS}
DEPENDANTS = {
    "corpus.steps_field=how": CORPUS,
    "corpus.min_steps=3": CORPUS,
    "corpus.split_every_step=true": CORPUS,
    "corpus.unpaired_share=0.5": CORPUS,
    "corpus.sample_recipes=9": CORPUS,
    "encoder=another": {"tokens", *HEAD},
    "triplets.name_encoder=another": {"name-vectors", *TRIPLETS},
    "triplets.same_dish=0.9": TRIPLETS,
    "triplets.negatives=nearest": TRIPLETS,
    "triplets.neighbours=9": TRIPLETS,
    "triplets.held_out_share=0.5": TRIPLETS,
    "triplets.seed=9": TRIPLETS,
    "pretraining.head_updates=9": HEAD,
    "pretraining.attention_dropout=true": HEAD,
    "pretraining.max_tokens=99": HEAD,
    "pretraining.shortest_share=0.5": HEAD,
    "pretraining.triplets_per_update=9": HEAD,
    "pretraining.optimiser.clip=9": HEAD,
    "pretraining.seed=9": HEAD,
    "pretraining.dropout=false": HEAD,
    "pretraining.mlm_updates=9": RECIPES,
    "pretraining.predicted_tokens=99": RECIPES,
    "pretraining.snapshots=2": RECIPES,
    "pretraining.rate_factors.clmsm=2": CLMSM,
    "pretraining.updates=9": CLMSM,
    "pretraining.alpha=9": CLMSM,
    "pretraining.margin=9": CLMSM,
    "pretraining.mlm_head=untied": CLMSM,
    "pretraining.held_out_triplets=9": {"held-out"},
    "squad.questions=9": SQUAD,
    "squad.dev_questions=9": ANSWERS,
    "speed.processes=2": set(),
    "speed.precision=bf16": set(),
    "seeds=[9]": set(),
}


def keys(*overrides):
    run = replace(Run.open("smoke", overrides), plan=[])
    evaluate(encoder := pretrain(run=run), finetune("squad", encoder, run=run))
    return {each.name: each.key for stage in run.plan for each in stage.lineage() if each.name in CORPUS}


@pytest.mark.parametrize("override", DEPENDANTS)
def test_a_setting(override):
    assert {name for name, _ in keys(override).items() - keys().items()} == DEPENDANTS[override]


def test_no_setting_of_these_stages_is_left_out_above(smoke):
    sections = smoke.settings.model_dump(include={"corpus", "triplets", "pretraining"})
    names = {f"{section}.{name}" for section, values in sections.items() for name in values}
    tried = {".".join(override.partition("=")[0].split(".")[:2]) for override in DEPENDANTS}
    assert names - tried == {"corpus.sources"}  # which has a test of its own, with a file


def test_a_folders_key_follows_its_files_and_not_its_version_control(tmp_path):
    (tmp_path / ".git").mkdir()
    digests = []
    for name in ("a.md", ".git/index", ".DS_Store", "b.md"):
        (tmp_path / name).write_text("Stir.")
        digests.append(digest_of_path(tmp_path))
    assert digests[0] == digests[1] == digests[2] != digests[3]
