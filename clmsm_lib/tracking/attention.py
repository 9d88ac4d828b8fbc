"""What a trained tracker's question attends to."""

from dataclasses import dataclass

import numpy as np
import torch

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.tracking.one_pass import prompt
from clmsm_lib.tracking.reading import Reading
from clmsm_lib.tracking.stored import NeuralTracker
from clmsm_lib.tracking.text import Text
from clmsm_lib.tracking.tslm import Tslm
from clmsm_lib.training.encoders import window

# An encoder's attention over one question and one procedure.

_PARTS = 5
_PAPER_LAYER, _PAPER_DEPTH, _PAPER_HEAD = 19, 24, 8


@dataclass(frozen=True)
class View:
    """`question` and `text` index the question's tokens and the steps', without the special ones."""

    tokens: list[str]
    question: list[int]
    text: list[int]
    weights: np.ndarray  # [layers, heads, tokens, tokens]

    def choose(self, layer: int | None, head: int | None) -> tuple[int, int]:
        """Both count from 0. The defaults are the paper's, at the same share of this encoder's depth."""
        layers, heads = self.weights.shape[:2]
        layer = _PAPER_LAYER * layers // _PAPER_DEPTH if layer is None else layer
        head = min(_PAPER_HEAD, heads - 1) if head is None else head
        if not (0 <= layer < layers and 0 <= head < heads):
            raise InputError(f"Choose a layer from 0 to {layers - 1} and a head from 0 to {heads - 1}.")
        return layer, head

    def profile(self) -> np.ndarray:
        """How much more than evenly the question attends to each fifth of the text: [layers × heads, 5]."""
        weights = self.weights[:, :, self.question][..., self.text].mean(axis=2)
        shares = weights / weights.sum(axis=-1, keepdims=True).clip(min=1e-12) - 1 / len(self.text)
        parts = [part.sum(axis=-1) for part in np.array_split(shares, _PARTS, axis=-1)]
        return np.stack(parts, axis=-1).reshape(-1, _PARTS)


@torch.no_grad()
def attention_of(model: NeuralTracker, procedure: Procedure, entity: str) -> View:
    """The encoder must be loaded with eager attention. TSLM is asked about the last state."""
    tokenizer = model.tokenizer
    if isinstance(model, Tslm):
        question = model.ask(Text.of(procedure.steps, tokenizer), entity, len(procedure.steps))
        ids, output = question.ids, model.read([question], output_attentions=True)[0]
    else:
        reading = Reading.of(procedure.steps, [entity], tokenizer)
        ids = prompt(reading, [0], tokenizer) + reading.windows(window(model.encoder.config))[0].tokens
        output = model.encoder(
            input_ids=torch.tensor([ids], device=model.encoder.device), output_attentions=True
        )
    end = ids.index(tokenizer.sep_token_id)
    text = [index for index in range(end, len(ids)) if ids[index] != tokenizer.sep_token_id]
    tokens = [tokenizer.decode([token]).strip() for token in ids]
    return View(tokens, list(range(1, end)), text, torch.cat(output.attentions).cpu().numpy())
