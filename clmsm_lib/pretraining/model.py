"""An encoder with its MLM head, and the one packed pass that serves all three roles."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM

from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.objectives import masked_loss, triplet_loss
from clmsm_lib.pretraining.packing import Layout, Packed, attend, to_device
from clmsm_lib.training.encoders import first_position, load_model, save_encoder

_HEADS = {"bert": "cls", "roberta": "lm_head", "xlm-roberta": "lm_head"}
_UNTIED = "untied_head.safetensors"


@dataclass(frozen=True)
class Batch:
    """Whole triplets for one pass, with the totals of the update that it belongs to."""

    packed: Packed
    triplets: int
    masked_by_role: Tensor  # [3]
    triplet_weight: float
    masked_weight: float


class Pretrainer(nn.Module):
    """Wraps a transformers masked language model of BERT's architecture, and trains its weights in place."""

    def __init__(self, language_model: Any, margin: float = 1.0) -> None:
        super().__init__()
        kind = language_model.config.model_type
        if kind not in _HEADS:
            raise InputError(f"Pre-training needs an encoder of type {' or '.join(_HEADS)}, not {kind}.")
        self.encoder = language_model.base_model
        self.head = getattr(language_model, _HEADS[kind])
        self.untied: nn.Linear | None = None
        self.margin = margin
        self._whole = (language_model,)  # in a tuple, so that its weights are not registered twice
        self._parts: tuple[Callable[..., Any], Callable[..., Tensor]] = (_project, _feed_forward)

    @classmethod
    def load(cls, folder: Path, margin: float = 1.0) -> tuple["Pretrainer", bool]:
        """The model, and whether the folder held an MLM head."""
        language_model, report = load_model(folder, AutoModelForMaskedLM, output_loading_info=True)
        model = cls(language_model, margin)
        if (folder / _UNTIED).exists():
            model.untie().load_state_dict(load_file(folder / _UNTIED))
        return model.eval(), not any("dense" in name for name in report["missing_keys"])

    def save(self, tokenizer: Any, folder: Path) -> None:
        save_encoder(self._whole[0], tokenizer, folder)
        if self.untied:
            save_file(self.untied.state_dict(), folder / _UNTIED)

    def untie(self) -> nn.Linear:
        """Predict through a new linear layer from now on."""
        self.untied = nn.Linear(self.encoder.config.hidden_size, self.encoder.config.vocab_size)
        return self.untied

    def compile_layers(self) -> None:
        """Compile all of a layer but attention, once for all layers and any number of tokens."""
        from torch._dynamo import config

        # With several processes, torch would cut each graph at DDP's buckets, which fails on dynamic shapes.
        config.optimize_ddp = False
        self._parts = torch.compile(_project, dynamic=True), torch.compile(_feed_forward, dynamic=True)

    def read(self, packed: Packed) -> tuple[Tensor, Tensor]:
        """Each recipe's vector [R, H], and the logits at the masked tokens [M, V]."""
        positions = packed.positions[None] + first_position(self.encoder.config)
        ids = packed.ids[None]
        hidden = self.encoder.embeddings(ids, position_ids=positions, token_type_ids=torch.zeros_like(ids))[0]
        everything = Layout(packed.lengths, hidden.device)
        project, feed_forward = self._parts
        layers = self.encoder.encoder.layer
        for layer in layers:
            attention = layer.attention.self
            asking, layout = hidden, everything
            if layer is layers[-1]:  # no loss reads the other tokens' last layer
                asking, layout = hidden[packed.needed], Layout(packed.needed_lengths, hidden.device)
            rate = attention.dropout.p if self.training else 0.0
            query, key, value = project(attention, asking, hidden)
            context = attend(query, key, value, layout, everything, rate)
            hidden = feed_forward(layer, context.flatten(1), asking)
        return hidden[packed.firsts], (self.untied or self.head)(hidden[packed.masked])

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Equation 3, and its two terms."""
        packed = batch.packed.to(self.encoder.device)
        vectors, logits = self.read(packed)
        token_losses = nn.functional.cross_entropy(logits, packed.targets, reduction="none")
        masked = masked_loss(token_losses, packed.owners, to_device(batch.masked_by_role, logits.device))
        triplet = triplet_loss(vectors, self.margin, batch.triplets)
        loss = batch.triplet_weight * triplet + batch.masked_weight * masked
        return {"loss": loss, "triplet": triplet, "masked": masked}


def _project(attention: Any, asking: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
    projected = attention.query(asking), attention.key(hidden), attention.value(hidden)
    return tuple(rows.unflatten(-1, (attention.num_attention_heads, -1)) for rows in projected)


def _feed_forward(layer: Any, context: Tensor, residual: Tensor) -> Tensor:
    attended = layer.attention.output(context, residual)
    return layer.output(layer.intermediate(attended), attended)
