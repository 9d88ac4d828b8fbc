"""An encoder with its MLM head, which reads all three roles in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file, save_model
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForMaskedLM

from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.masking import Masked
from clmsm_lib.pretraining.objectives import Loss, Outputs, masked_loss, triplet_loss
from clmsm_lib.pretraining.packing import ARCHITECTURES, Packed, PackedLayers, to_device
from clmsm_lib.pretraining.vocabulary import Narrowing
from clmsm_lib.storage import OBJECTIVE_WEIGHTS
from clmsm_lib.training.encoders import load_model, loading, save_encoder

_UNTIED = "untied_head.safetensors"


@dataclass(frozen=True)
class Batch:
    """Whole triplets for one pass. `share` is their part of the update, by which its losses are scaled."""

    packed: Packed
    weights: Tensor  # [M], for `masked_loss`
    share: float
    loss: Loss
    recipes: Sequence[Masked] = ()  # only for a loss that reads the tokens' states


class Pretrainer(nn.Module):
    """Wraps any of transformers' masked language models, and trains its weights in place.

    It reads by transformers' own forward pass, unless `packing` is on and knows the architecture.
    """

    def __init__(self, whole: Any, alpha: float = 0.05, margin: float = 1.0, packing: bool = True) -> None:
        super().__init__()
        self.encoder = whole.base_model
        self.head = self._head_of(whole)
        self.untied: nn.Linear | None = None
        self.objective: nn.Module | None = None
        """A caller's loss that has parameters of its own, which train with the rest."""
        self.alpha, self.margin = alpha, margin
        self.packed = PackedLayers() if packing and whole.config.model_type in ARCHITECTURES else None
        self._whole = (whole,)  # in a tuple, so that its weights are not registered twice
        self._narrowing: Narrowing | None = None

    @staticmethod
    def _head_of(whole: Any) -> nn.ModuleList:
        return nn.ModuleList(part for part in whole.children() if part is not whole.base_model)

    @classmethod
    def load(cls, folder: Path, alpha: float = 0.05, margin: float = 1.0) -> tuple["Pretrainer", bool]:
        """The model, and whether the folder held an MLM head."""
        whole, report = load_model(folder, AutoModelForMaskedLM, output_loading_info=True)
        model = cls(whole, alpha, margin)
        if (folder / _UNTIED).exists():
            with loading(folder):
                model.untie().load_state_dict(load_file(folder / _UNTIED))
        head = {name for name, _ in whole.named_parameters() if not name.startswith(whole.base_model_prefix)}
        return model.eval(), head.isdisjoint(report["missing_keys"])

    def save(self, tokenizer: Any, folder: Path) -> None:
        if self._narrowing:
            self._narrowing.widen()
        save_encoder(self._whole[0], tokenizer, folder)
        if self._narrowing:
            self._narrowing.narrow()
        if self.untied:
            save_file(self.untied.state_dict(), folder / _UNTIED)
        if self.objective is not None:
            save_model(self.objective, str(folder / OBJECTIVE_WEIGHTS))

    def predict_only(self, columns: np.ndarray) -> None:
        """From now on the logits have only these columns. What `save` writes still has them all."""
        self._narrowing = Narrowing(self._whole[0], columns)
        self._narrowing.narrow()
        self.head = self._head_of(self._whole[0])

    def untie(self) -> nn.Linear:
        """Predict through a new linear layer from now on."""
        self.untied = nn.Linear(self.encoder.config.hidden_size, self.encoder.config.vocab_size)
        return self.untied

    @torch.no_grad()
    def start_head(self, counts: np.ndarray) -> None:
        """Freeze the encoder, and start a new head at the tokens' frequencies."""
        self.encoder.requires_grad_(False)
        if (bias := self._whole[0].get_output_embeddings().bias) is not None:
            bias.copy_(torch.from_numpy(np.log((counts + 0.01) / counts.sum())))

    def read(self, packed: Packed) -> tuple[Tensor, Tensor]:
        """Each recipe's vector [R, H], and the logits at the masked tokens [M, V]."""
        hidden, logits = self._read_needed(packed)
        return hidden[packed.firsts], logits

    def _read_needed(self, packed: Packed) -> tuple[Tensor, Tensor]:
        if not self.packed:
            return self._read_padded(packed)
        hidden = self.packed(self.encoder, packed)
        return hidden, (self.untied or self.head[0])(hidden[packed.masked])

    def _read_padded(self, packed: Packed) -> tuple[Tensor, Tensor]:
        ids = pad_sequence(list(packed.ids.split(packed.lengths)), batch_first=True, padding_value=-1)
        real, needed = ids >= 0, []

        def keep_only_masked(_: object, __: object, output: Any) -> None:
            """Each architecture calls its head in its own way, so the rows are cut on their way there."""
            needed.append(output.last_hidden_state[real][packed.needed])
            output.last_hidden_state = needed[0][None, packed.masked]

        ids = ids.where(real, self.encoder.config.pad_token_id or 0)
        with self.encoder.register_forward_hook(keep_only_masked):
            output = (self.encoder if self.untied else self._whole[0])(ids, attention_mask=real.long())
        logits = self.untied(output.last_hidden_state) if self.untied else output.logits
        return needed[0], logits[0]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """This pass's share of the batch's loss, and of equations 1 and 2."""
        packed, weights = batch.packed.to(self.encoder.device), to_device(batch.weights, self.encoder.device)
        hidden, logits = self._read_needed(packed)
        anchor, positive, negative = hidden[packed.firsts].float().unflatten(0, (-1, 3)).unbind(1)
        triplet = triplet_loss(anchor, positive, negative, self.margin)
        masked = masked_loss(logits, packed.targets, weights)
        outputs = Outputs(
            anchor=anchor,
            positive=positive,
            negative=negative,
            logits=logits,
            targets=packed.targets,
            weights=weights,
            triplet_loss=triplet,
            masked_loss=masked,
            alpha=self.alpha,
            states=hidden.float().split(packed.needed_lengths) if batch.recipes else (),
            boundaries=[recipe.boundaries for recipe in batch.recipes],
            order=[recipe.order for recipe in batch.recipes],
        )
        loss = batch.loss(outputs)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise InputError("A loss must return one number, as a tensor. Take the mean over the triplets.")
        return {"loss": batch.share * loss, "triplet": batch.share * triplet, "masked": batch.share * masked}
