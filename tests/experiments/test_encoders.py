"""Each family of encoders, as a tiny random model, through pre-training and every task."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from clmsm_lib import InputError, evaluate, finetune, pretrain, track
from clmsm_lib.pretraining.masking import Vocabulary, mask, step_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.tracking.adapters import add_adapters
from clmsm_lib.training.encoders import load_model, load_tokenizer, window

FAMILIES = ["distilbert", "mpnet", "modernbert", "deberta", "deberta-v2"]
POSITIONS = 98


def config_of(family, vocabulary=50):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 24
    torch.manual_seed(0)
    return AutoConfig.for_model(family, vocab_size=vocabulary, max_position_embeddings=POSITIONS, **sizes)


@pytest.mark.parametrize("family", FAMILIES)
def test_it_pretrains_and_fine_tunes(family, smoke, tiny_encoder, tmp_path):
    tokenizer = load_tokenizer(tiny_encoder)
    tokenizer.save_pretrained(tmp_path)
    AutoModel.from_config(config_of(family, len(tokenizer))).save_pretrained(tmp_path)
    run = smoke.set("propara.tslm.max_labels=20", "propara.one_pass.max_labels=60", "squad.questions=4")
    encoder = pretrain(encoder=tmp_path, variant="cascade", run=run)
    before, after = (load_model(folder).get_input_embeddings().weight for folder in (tmp_path, encoder.path))
    assert not before.equal(after) and evaluate(encoder).value.notna().all()
    for kind in ("one-pass", "tslm"):
        tracker = finetune("propara", encoder, method=kind, after_squad=True, run=run)
        assert (
            len(track(["Stir the water in the pan."] * 20, ["water"], model=tracker).tracks[0].states) == 21
        )
    assert len(finetune("ara", encoder, method="cosine", run=run).predictions()[0]) == 30


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_gets_what_transformers_gives_each_recipe_alone(family):
    whole, rng = AutoModelForMaskedLM.from_config(config_of(family)).eval(), np.random.default_rng(0)
    steps = ([rng.integers(5, 50, size) for size in rng.integers(2, 9, 4)] for _ in range(3))
    recipes = [mask(own, step_mask, Vocabulary(2, 3, 4, 50), rng) for own in steps]
    vectors, logits = Pretrainer(whole).read(pack(recipes))
    ids = [torch.from_numpy(each.ids)[None] for each in recipes]
    torch.testing.assert_close(vectors, torch.cat([whole.base_model(own)[0][:, 0] for own in ids]))
    alone = [whole(own).logits[0, each.positions] for own, each in zip(ids, recipes, strict=True)]
    torch.testing.assert_close(logits, torch.cat(alone))


@pytest.mark.parametrize("family", [*FAMILIES, "bert", "roberta"])
def test_the_window_is_all_the_positions_that_can_be_used(family):
    encoder = AutoModel.from_config(config_of(family))
    assert window(encoder) == POSITIONS - {"mpnet": 2, "roberta": 1}.get(family, 0)
    assert encoder(torch.full((1, window(encoder)), 7))[0].isfinite().all()


@pytest.mark.parametrize("family", [*FAMILIES, "bert"])
def test_adapters_reach_every_linear_map_of_the_upper_layers(family):
    encoder = AutoModel.from_config(config_of(family))
    linear = {
        name for name, part in encoder.named_modules() if isinstance(part, torch.nn.Linear) and ".1." in name
    }
    with pytest.raises(InputError, match="no layer above"):
        add_adapters(encoder, 2, frozen_layers=2)
    add_adapters(encoder, 2, frozen_layers=1)
    adapted = {name.partition(".lora_")[0] for name, own in encoder.named_parameters() if own.requires_grad}
    assert adapted == linear and any("att" in name for name in adapted)
