"""What a trained tracker's question attends to."""

import torch

from clmsm_lib.procedure import Procedure
from clmsm_lib.tracking.encoding import prompt
from clmsm_lib.tracking.reading import Reading
from clmsm_lib.tracking.stored import NeuralTracker
from clmsm_lib.tracking.text import Text
from clmsm_lib.tracking.tslm import Tslm
from clmsm_lib.tracking.view import View
from clmsm_lib.training.encoders import window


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
