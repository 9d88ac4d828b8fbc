"""A trained tracker's folder: its heads, with either the whole encoder or adapters over a named one."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.tracking.adapters import Adapters, add_adapters
from clmsm_lib.tracking.decoding import Decoding
from clmsm_lib.tracking.one_pass import OnePass
from clmsm_lib.tracking.tslm import Tslm
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_model, load_tokenizer, load_weights, save_encoder
from clmsm_lib.training.hub import locate_model

FORMAT, VERSION = "tracker", 1
_HEADS = "heads.safetensors"

NeuralTracker = OnePass | Tslm


def adapted_tracker(adapters: Adapters, seed: int | None = None, **options: Any) -> OnePass:
    """Untrained adapters and heads over `adapters.base`."""
    if seed is not None:
        torch.manual_seed(seed)
    base = locate_model(adapters.base)
    model = OnePass(load_model(base, **options), load_tokenizer(base), sparse=False)
    add_adapters(model.encoder, adapters.rank, adapters.frozen_layers)
    model.adapters = adapters
    return model


def save_tracker(model: NeuralTracker, folder: Path, summary: dict[str, Any]) -> None:
    """A tracker with adapters is stored in half precision, to be small."""
    about: dict[str, Any] = {"kind": "tslm", "sparse": model.sparse}
    weights = {name: value.clone() for name, value in model.state_dict().items() if _is_stored(name)}
    if isinstance(model, OnePass):
        about |= {"kind": "one-pass", "decoding": model.decoding.model_dump()}
    if isinstance(model, OnePass) and model.adapters:
        about["adapters"] = model.adapters.model_dump()
        weights = {name: value.half() for name, value in weights.items()}
    else:
        save_encoder(model.encoder, model.tokenizer, folder)
    write_versioned(folder / MANIFEST, FORMAT, VERSION, {**about, **summary})
    save_file(weights, folder / _HEADS)


def load_tracker(folder: Path, **options: Any) -> NeuralTracker:
    """`options` go to the encoder's `from_pretrained`."""
    manifest = read_versioned(folder / MANIFEST, FORMAT, VERSION)
    model: NeuralTracker
    if "adapters" in manifest:
        model = adapted_tracker(Adapters(**manifest["adapters"]), **options)
    else:
        kind = Tslm if manifest["kind"] == "tslm" else OnePass
        model = kind(load_model(folder, **options), load_tokenizer(folder), manifest["sparse"])
    if isinstance(model, OnePass):
        model.decoding = Decoding(**manifest["decoding"])
    load_weights(model, folder / _HEADS, FORMAT, _is_stored)
    return model.to(best_device()).eval()


def load_one_pass(folder: Path) -> OnePass:
    model = load_tracker(folder)
    assert isinstance(model, OnePass)
    return model


def _is_stored(weight: str) -> bool:
    return not weight.startswith("encoder.") or ".lora_" in weight
