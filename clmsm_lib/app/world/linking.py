"""Training what follows the reader: the linker, and the classifier that tells commands from descriptions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib.app.world.decisions import Decision
from clmsm_lib.app.world.interpreter import Interpreter
from clmsm_lib.app.world.linker import Batch, Linker, batch_of
from clmsm_lib.app.world.links import Links
from clmsm_lib.app.world.mentions import Mention
from clmsm_lib.app.world.roles import Annotated
from clmsm_lib.app.world.tracker import Reading, WorldModel
from clmsm_lib.app.world.training import HEAD_RATES, Trainer
from clmsm_lib.data.ingredients import listed_names
from clmsm_lib.metrics.calibration import logistic_weights

_DECISIONS_PER_UPDATE = 160
_STYLE_PRIOR = 0.1
"""The spread of the classifier's weights. Some of ProPara's paragraphs are commands, and with more freedom it
learns to tell those by their topics, so that "Pour the water" becomes a description."""

Answered = tuple[Tensor, list[Mention], list[bool]]
"""A decision's features, its mentions, and which of its options are right."""


def answered_decisions(
    model: WorldModel, annotated: Annotated, reading: Reading, *, is_trained: bool = True
) -> list[Answered]:
    """The text is carried out as the annotation says. Where that is silent, the linker decides."""
    ingredients = listed_names(annotated.procedure.ingredients)
    text = reading.mentions(ingredients)
    listed = model.naming(ingredients, text)
    links = Links(annotated, text, [each for own in listed.values() for each in own if each.is_listed])
    answered: list[Answered] = []

    def decide(decision: Decision) -> Sequence[float]:
        right = links.right(decision)
        if right is None:
            return model.linker.decide(decision) if is_trained else [1] + [0] * len(decision.candidates)
        answered.append((torch.from_numpy(decision.features), decision.mentions, right))
        return [at == right.index(True) for at in range(len(right))]

    Interpreter(text, listed, decide)
    return answered


def linker_batch(linker: Linker, answered: Sequence[Answered]) -> tuple[Batch, Tensor]:
    features, mentions, right = zip(*answered, strict=True)
    padded = pad_sequence([torch.tensor(each) for each in right], batch_first=True)
    return batch_of(features, mentions, linker.centre), padded


def train_linker(
    model: WorldModel, data: Sequence[tuple[Annotated, Reading]], epochs: int, trainer: Trainer
) -> None:
    """In two rounds. The second meets the states that the first one's linker leads to."""
    words = torch.cat([vectors for _, reading in data[::5] for vectors in reading.vectors])
    model.linker.centre.copy_(words.mean(0).repeat(2))
    for turn, own in enumerate((1, epochs)):
        order = np.random.default_rng(turn).permutation(len(data))
        answered = [
            each for at in order for each in answered_decisions(model, *data[at], is_trained=turn > 0)
        ]
        starts = range(0, len(answered), _DECISIONS_PER_UPDATE)
        batches = [linker_batch(model.linker, answered[at : at + _DECISIONS_PER_UPDATE]) for at in starts]
        trainer(f"linker-{turn + 1}", model.linker, batches, own, HEAD_RATES, turn)


def fit_style(model: WorldModel, commands: Sequence[Reading], descriptions: Sequence[Reading]) -> None:
    """Fit `is_commands`. Users also give a step or two, so each text counts whole and by its opening."""
    table = torch.stack([each.style(count) for each in (*commands, *descriptions) for count in (None, 2)])
    is_command = np.arange(len(table)) < 2 * len(commands)
    weights = _STYLE_PRIOR * logistic_weights(_STYLE_PRIOR * table.cpu().numpy(), is_command)
    model.reader.heads.commands.copy_(torch.from_numpy(weights))
