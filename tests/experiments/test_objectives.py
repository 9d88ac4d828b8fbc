"""A researcher's own objective: what it is given, what it may change, and how its results are kept."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from clmsm_lib import evaluate, pretrain, results
from clmsm_lib.pretraining.batches import update_of
from clmsm_lib.pretraining.masking import Vocabulary, mask, no_mask, step_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.training.loop import Stepper


def ranking(margin):
    criterion = torch.nn.MarginRankingLoss(margin=margin)

    def loss(outputs):
        near, far = ((outputs.anchor - each).norm(dim=1) for each in (outputs.positive, outputs.negative))
        return criterion(far, near, torch.ones_like(near))

    return loss


def test_two_losses_of_one_name_and_two_margins_get_an_encoder_and_a_row_each(smoke, first_built):
    run = smoke.set("name=margins")
    small, large = (pretrain(loss=ranking(margin), run=run) for margin in (0.02, 40))
    assert small.summary["history"][0]["loss"] < 5 < 35 < large.summary["history"][0]["loss"]
    evaluate(small, large)
    assert len(results(run).query("score == 'masked_step_loss'")) == 2
    assert first_built(lambda: pretrain(loss=ranking(40), run=run)) is None


class Position(torch.nn.Module):
    """Tells where each of the shuffled steps belongs."""

    masking = staticmethod(no_mask)

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(32, 1)
        torch.nn.init.zeros_(self.head.weight)
        torch.nn.init.zeros_(self.head.bias)

    def arrange(self, steps, rng):
        return rng.permutation(len(steps))

    def forward(self, outputs):
        order = torch.tensor([index for own in outputs.order for index in own])
        return (self.head(torch.cat(outputs.steps))[:, 0] - order).square().mean()


def test_a_modules_parameters_are_trained_in_place_and_saved_even_from_the_cache(smoke, first_built):
    trained, again = Position(), Position()
    encoder = pretrain(loss=trained, name="position", run=smoke)
    assert trained.head.weight.abs().min() > 0
    assert load_file(encoder.path / "objective.safetensors")["head.weight"].equal(trained.head.weight)
    assert {row["masked"] for row in encoder.summary["history"]} == {0}
    assert set(evaluate(encoder).system) == {"position"}

    assert first_built(lambda: pretrain(loss=again, run=smoke)) is None
    assert again.head.weight.equal(trained.head.weight)


def test_a_module_resumes_bit_for_bit(smoke, tmp_path, monkeypatch):
    run, unbroken, resumed = smoke.set("speed.checkpoint_seconds=0"), Position(), Position()
    pretrain(loss=unbroken, run=run)
    monkeypatch.setenv("CLMSM_CACHE", str(tmp_path))
    pretrain(variant="recipes", run=run)
    step, allowed = Stepper.step, iter([True, True, False, True, True, False])

    def interrupted(*arguments):
        if not next(allowed):
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pretrain(loss=Position(), run=run)
    pretrain(loss=resumed, run=run)
    assert resumed.head.weight.equal(unbroken.head.weight)


def test_dropped_steps_are_made_up_by_more_updates(smoke):
    usual = pretrain(run=smoke).summary
    halved = pretrain(arrange=lambda steps, rng: range(0, len(steps), 2), run=smoke).summary
    assert halved["updates"] > usual["updates"]
    assert halved["tokens"] == pytest.approx(usual["tokens"], abs=halved["tokens"] / halved["updates"])


@pytest.mark.parametrize("packing", [True, False])
def test_the_states_are_transformers_own_and_the_boundaries_are_the_steps(packing, tiny_encoder):
    model, rng, seen = Pretrainer.load(tiny_encoder)[0], np.random.default_rng(0), []
    model.packed = model.packed if packing else None
    steps = [[rng.integers(5, 50, size) for size in sizes] for sizes in ((3, 1, 4), (2, 2), (5, 3, 2, 1))]
    recipes = [mask(own, step_mask, Vocabulary(2, 3, 4, 50), rng) for own in steps]

    def loss(outputs):
        seen.append(outputs)
        return outputs.masked_loss

    whole, needed = (model(update_of(recipes, loss, 99, with_states=own).passes[0]) for own in (True, False))
    torch.testing.assert_close(whole, needed)
    assert seen[0].boundaries == [(1, 4, 5, 9), (1, 3, 5), (1, 6, 9, 11, 12)]
    for recipe, states in zip(recipes, seen[0].states, strict=True):
        torch.testing.assert_close(states, model.encoder(torch.tensor(recipe.ids)[None]).last_hidden_state[0])
    torch.testing.assert_close(seen[0].steps[0][2], seen[0].states[0][5:9].mean(0))


@pytest.mark.parametrize(("width", "rate"), [(32, 3e-4), (384, 1e-4), (768, 5e-5)])
def test_the_default_rate_follows_the_encoders_width(width, rate, smoke, tiny_encoder, tmp_path):
    from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

    config = AutoConfig.from_pretrained(tiny_encoder, hidden_size=width, num_hidden_layers=1)
    AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(tmp_path)
    encoder = pretrain(variant="recipes", encoder=tmp_path, run=smoke.set("pretraining.mlm_updates=1"))
    assert encoder.summary["settings"]["optimiser"]["learning_rate"] == pytest.approx(rate)
