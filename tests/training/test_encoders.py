import json
import shutil
from contextlib import nullcontext

import pytest
import torch
from huggingface_hub import constants

from clmsm_lib import InputError, shipped
from clmsm_lib.app.lowest_layers import LowestLayers, lowest_layers
from clmsm_lib.training import hub
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_model
from clmsm_lib.training.hub import locate_model

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"
CUDA_12_6 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"


def test_every_base_of_a_shipped_model_is_pinned():
    manifests = [json.loads(file.read_text()) for file in shipped.folder("").rglob("clmsm.json")]
    parts = [
        part for each in manifests for part in (each, each.get("adapters", {}), each.get("settings", {}))
    ]
    assert {part["base"] for part in parts if "base" in part} == shipped.REVISIONS.keys()


def test_offline_the_pinned_revision_comes_before_another(tiny_encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    name, pinned, latest, cached = "some/model", "a" * 40, "b" * 40, tmp_path / "models--some--model"
    monkeypatch.setitem(shipped.REVISIONS, name, pinned)
    with pytest.raises(InputError, match="could be downloaded"):
        locate_model(name)

    shutil.copytree(tiny_encoder, cached / "snapshots" / latest)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(latest)
    assert locate_model(name).name == latest
    assert f"Using the cached {latest}" in capsys.readouterr().err

    shutil.copytree(tiny_encoder, cached / "snapshots" / pinned)
    assert locate_model(name).name == pinned
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("lacking", ["tokenizer.json", "model-00002-of-*", "*.index.json"])
def test_a_model_that_was_downloaded_in_part_is_completed(lacking, tiny_encoder, tmp_path, monkeypatch):
    whole, partial = tmp_path / "whole", tmp_path / "partial"
    load_model(tiny_encoder).save_pretrained(whole, max_shard_size="20KB")
    shutil.copy(tiny_encoder / "tokenizer.json", whole)
    shutil.copytree(whole, partial, ignore=shutil.ignore_patterns(lacking))
    downloads = []

    def snapshot_download(name, local_files_only, **_):
        if not local_files_only:
            downloads.append(shutil.copytree(whole, partial, dirs_exist_ok=True))
        return partial

    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    assert all(any(locate_model("some/model").glob(lacking)) for _ in range(2))
    assert len(downloads) == 1


@pytest.mark.parametrize(
    ("built", "capability", "runs"),
    [
        (CUDA_13, (7, 0), False),
        (CUDA_13, (8, 9), True),
        (CUDA_13, (10, 3), True),
        (CUDA_13, (13, 0), True),
        (CUDA_12_6, (7, 0), True),
        (CUDA_12_6, (12, 0), False),
        ("sm_90a", (9, 0), True),
        ("gfx90a gfx942", (9, 4), True),
    ],
)
def test_a_gpu_that_torch_was_not_built_for_is_refused(built, capability, runs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    with nullcontext() if runs else pytest.raises(InputError, match="no kernels for this GPU"):
        assert best_device().type == "cuda"


def test_roberta_without_transformers_reads_as_transformers_does(shipped_base):
    name = "deepset/roberta-base-squad2"
    ours, theirs = lowest_layers(name, 2), LowestLayers(locate_model(name), 2)
    assert type(ours) is not LowestLayers and ours.window == theirs.window == 512
    texts = [" Add 5 µL of <s> crème  fraîche 🥣.", " Stir </s> <mask>\twell."]
    options = {"add_special_tokens": False, "return_offsets_mapping": True, "split_special_tokens": True}
    found, wanted = (each.tokenizer(texts, **options) for each in (ours, theirs))
    assert found == {key: wanted[key] for key in found}
    ids = [ours.tokenizer.cls_token_id, *found["input_ids"][0], ours.tokenizer.sep_token_id]
    assert (ids[0], ids[-1]) == (theirs.tokenizer.cls_token_id, theirs.tokenizer.sep_token_id)
    assert ours.maps == theirs.maps
    adapters, memory = {"1.attention.self.value": torch.sin, "1.attention.output.dense": torch.tanh}, {}
    for own in ({}, adapters):
        torch.testing.assert_close(ours(ids, own), theirs(ids, own), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(ours(ids, adapters, memory), ours(ids, {}))
    assert torch.equal(ours(ids, adapters, memory), ours(ids, adapters))
