"""The lowest layers of a frozen encoder, under the world model and the entity proposer.

Importing transformers takes longer than all the rest of a first answer, so RoBERTa is run without it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer, processors
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

from clmsm_lib.data.files import read_json
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_model, load_tokenizer, loading, window
from clmsm_lib.training.hub import locate_model

_ROBERTA_FILES = ("model.safetensors", "vocab.json", "merges.txt")
_IN_A_LAYER = re.compile(r"\blayers?\.(\d+\..*)")

Adapters = Mapping[str, Callable[[Tensor], Tensor]]
"""By the name of a linear map: what to add to its output, given its input."""
Memory = dict[tuple[int, ...], list[Tensor]]
"""By token ids: the vectors below the adapters, which training need not compute again."""


class LowestLayers:
    """`table` has the tokens' embeddings, and `window` is the most tokens that it reads at once.

    `maps` has the shape of each linear map's weight, by a name such as `3.attention.self.query`.
    """

    def __init__(self, folder: Path, layers: int) -> None:
        self._encoder = load_model(folder, num_hidden_layers=layers).to(best_device()).eval()
        self._encoder.requires_grad_(False)
        self.tokenizer, self.window = load_tokenizer(folder), window(self._encoder)
        self.table: Tensor = self._encoder.get_input_embeddings().weight
        self._maps = {
            found[1]: module
            for name, module in self._encoder.named_modules()
            if isinstance(module, nn.Linear) and (found := _IN_A_LAYER.search(name))
        }
        self.maps = {name: module.weight.shape for name, module in self._maps.items()}

    def __call__(self, ids: Sequence[int], adapters: Adapters, memory: Memory | None = None) -> Tensor:
        """[layers + 1, T, H]: the embeddings, and each layer's vectors."""

        def adapted(name: str, _: nn.Module, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
            return output + adapters[name](inputs[0])

        with ExitStack() as hooks:
            for name in adapters:
                hooks.enter_context(self._maps[name].register_forward_hook(partial(adapted, name)))
            tokens = torch.tensor([ids], device=self.table.device)
            return torch.cat(self._encoder(tokens, output_hidden_states=True).hidden_states)


class _Roberta(LowestLayers):
    def __init__(self, folder: Path, layers: int) -> None:
        config = read_json(folder / "config.json")
        wanted = ("embeddings.", *(f"{at}." for at in range(layers)))
        with loading(folder):
            self._weights = {
                own: value.to(best_device(), torch.float32)
                for name, value in load_file(folder / "model.safetensors").items()
                if (own := name.removeprefix("roberta.").removeprefix("encoder.layer.")).startswith(wanted)
            }
            self.table = self._weights["embeddings.word_embeddings.weight"]
            self.tokenizer = _Tokenizer(folder)
        self._positions = self._weights["embeddings.position_embeddings.weight"][config["pad_token_id"] + 1 :]
        self._layers, self._config, self.window = layers, config, len(self._positions)
        self.maps = {
            name.removesuffix(".weight"): value.shape
            for name, value in self._weights.items()
            if value.ndim == 2 and name[0].isdigit()
        }

    def __call__(self, ids: Sequence[int], adapters: Adapters, memory: Memory | None = None) -> Tensor:
        frozen = min((int(name.split(".")[0]) for name in adapters), default=self._layers)
        memory = {} if memory is None else memory
        if (key := tuple(ids)) not in memory:
            kind = self._weights["embeddings.token_type_embeddings.weight"][0]
            embedded = self._norm("embeddings", self.table[list(ids)] + kind + self._positions[: len(ids)])
            memory[key] = list(accumulate(range(frozen), partial(self._layer, {}), initial=embedded))
        *below, last = memory[key]
        above = accumulate(range(frozen, self._layers), partial(self._layer, adapters), initial=last)
        return torch.stack([*below, *above])

    def _norm(self, name: str, vectors: Tensor) -> Tensor:
        weight, bias = (self._weights[f"{name}.LayerNorm.{each}"] for each in ("weight", "bias"))
        return layer_norm(vectors, weight.shape, weight, bias, self._config["layer_norm_eps"])

    def _layer(self, adapters: Adapters, vectors: Tensor, layer: int) -> Tensor:
        def mapped(name: str, given: Tensor) -> Tensor:
            name = f"{layer}.{name}"
            output = linear(given, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])
            return output + adapters[name](given) if name in adapters else output

        by_head = 1, len(vectors), self._config["num_attention_heads"], -1
        query, key, value = (
            mapped(f"attention.self.{name}", vectors).view(by_head).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        context = scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        attended = self._norm(
            f"{layer}.attention.output", vectors + mapped("attention.output.dense", context)
        )
        inner = gelu(mapped("intermediate.dense", attended))
        return self._norm(f"{layer}.output", attended + mapped("output.dense", inner))


class _Tokenizer:
    """Answers as transformers' does when it is asked for offsets, and for no special tokens."""

    def __init__(self, folder: Path) -> None:
        try:
            self._own = ByteLevelBPETokenizer(*(str(folder / name) for name in _ROBERTA_FILES[1:]))
        except Exception as error:  # it has no class of its own
            raise OSError(error) from None
        self._own.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=True)
        self.cls_token_id, self.sep_token_id = map(self._own.token_to_id, ("<s>", "</s>"))

    def __call__(self, texts: list[str], max_length: int | None = None, **_: Any) -> dict[str, list[Any]]:
        encoded = self._own.encode_batch(texts)
        return {
            "input_ids": [each.ids[:max_length] for each in encoded],
            "offset_mapping": [each.offsets[:max_length] for each in encoded],
        }


def lowest_layers(base: str, layers: int) -> LowestLayers:
    return _loaded(locate_model(base), layers)


@lru_cache(maxsize=1)
def _loaded(folder: Path, layers: int) -> LowestLayers:
    with loading(folder):
        config = read_json(folder / "config.json")
    is_roberta = config.get("model_type") == "roberta" and config.get("hidden_act") == "gelu"
    is_plain = is_roberta and all((folder / name).is_file() for name in _ROBERTA_FILES)
    return (_Roberta if is_plain else LowestLayers)(folder, layers)
