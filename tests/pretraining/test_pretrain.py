import pytest
import torch
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from clmsm_lib import pretrain
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pretraining.processes import launch
from clmsm_lib.pretraining.train import Job


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_the_result_loads_in_transformers_and_in_sentence_transformers(smoke):
    folder, text = pretrain(run=smoke).path, "Whisk the eggs."
    first = AutoModel.from_pretrained(folder)(
        **AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    )
    embedded = SentenceTransformer(str(folder), device="cpu").encode(text, convert_to_tensor=True)
    torch.testing.assert_close(embedded, first.last_hidden_state[0, 0])


def test_training_a_head_leaves_the_encoder_alone(smoke, tiny_encoder):
    before, after = (
        weights(tiny_encoder),
        weights(pretrain(variant="recipes", run=smoke).weights.inputs[0].path),
    )
    assert all(value.equal(after[f"bert.{name}"]) for name, value in before.items() if "pooler" not in name)


def test_both_held_out_objectives_improve():
    run = Run.open(
        "smoke",
        [
            "pretraining.updates=150",
            "pretraining.held_out_triplets=70",
            "pretraining.optimiser.learning_rate=3e-3",
        ],
    )
    before, after = (
        pretrain(variant=variant, run=run).held_out.measure() for variant in ("recipes", "clmsm")
    )
    assert after["masked_step_loss"].minus(before["masked_step_loss"]).high < 0
    assert after["triplet_accuracy"].value > before["triplet_accuracy"].value


def test_variants_get_one_budget_and_their_own_objectives(smoke):
    summaries = {
        name: pretrain(variant=name, run=smoke).summary for name in smoke.settings.ablations.variants
    }
    budget = summaries["clmsm"]["tokens"]
    for name, summary in summaries.items():
        assert summary["tokens"] == pytest.approx(budget, abs=budget / 4 if name == "easy" else 0)
    assert [row["masked"] > 0 for row in summaries["cascade"]["history"]] == [False, False, True, True]
    first = {name: summary["history"][0] for name, summary in summaries.items()}
    assert first["cl"]["loss"] == first["cl"]["triplet"]
    assert first["msm"]["loss"] == first["msm"]["masked"] == first["clmsm"]["masked"]
    assert first["clmsm"]["loss"] == pytest.approx(
        first["clmsm"]["triplet"] + 0.05 * first["clmsm"]["masked"]
    )


def test_two_processes_end_with_the_weights_of_one(smoke, tmp_path):
    start = pretrain(variant="recipes", run=smoke).weights
    still = tmp_path / "without-dropout"  # each process draws its own dropout
    AutoTokenizer.from_pretrained(start.path).save_pretrained(still)
    AutoModel.from_pretrained(start.path, hidden_dropout_prob=0.0).save_pretrained(still)
    run = Run.open(
        "smoke",
        [
            "pretraining.triplets_per_update=3",
            "pretraining.optimiser.kind=sgd",
            "pretraining.optimiser.learning_rate=0.1",
        ],
    )
    paths = {"encoder": still, "tokens": start.inputs[1].path, "triplets": start.inputs[2].path}
    for processes in (1, 2):
        speed = run.settings.speed.model_copy(update={"processes": processes, "micro_batch_tokens": 1})
        job = Job(
            variant="cascade",
            out=tmp_path / str(processes),
            settings=run.settings.pretraining,
            speed=speed,
            **paths,
        )
        launch(job)
    one, two, name = weights(tmp_path / "1"), weights(tmp_path / "2"), "encoder.layer.0.output.dense.weight"
    assert (one[f"bert.{name}"] - weights(still)[name]).abs().max() > 1e-4
    torch.testing.assert_close(one, two, atol=1e-5, rtol=1e-4)
