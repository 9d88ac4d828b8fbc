"""The question-answering stage between pre-training and tracking."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.config import Speed, SquadSettings
from clmsm_lib.data.squad import Question
from clmsm_lib.metrics.accuracy import exact_match_and_f1
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import last_hidden, load_answerer, load_tokenizer, save_encoder, window
from clmsm_lib.training.loop import History, Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length, split_by_tokens

_LONGEST_QUESTION, _LONGEST_ANSWER = 64, 30  # tokens
_OVERLAP = 128  # the tokens that neighbouring windows share


@dataclass(frozen=True)
class Window:
    """A question with part of its context. `answer` is (0, 0), the first token, unless it is all inside."""

    ids: np.ndarray
    context_start: int
    offsets: np.ndarray  # [context tokens, 2], characters
    answer: tuple[int, int]


def windows_of(question: Question, tokenizer: Any, size: int, overlap: int) -> list[Window]:
    """Laid out as TSLM lays out its input: the question, a separator, the text, a separator."""
    plain = {"add_special_tokens": False, "split_special_tokens": True}
    asked = tokenizer(question.text, **plain)["input_ids"][: min(_LONGEST_QUESTION, size // 2)]
    prefix = [tokenizer.cls_token_id, *asked, tokenizer.sep_token_id]
    context = tokenizer(question.context, return_offsets_mapping=True, **plain)
    offsets = np.array(context["offset_mapping"], dtype=np.int32).reshape(-1, 2)
    first = last = -1
    if question.answers:
        first = int(np.searchsorted(offsets[:, 1], question.start, "right"))
        last = int(np.searchsorted(offsets[:, 0], question.start + len(question.answers[0]))) - 1
    room = size - len(prefix) - 1
    shared = min(overlap, room // 2)
    windows = []
    for start in range(0, max(1, len(offsets) - shared), room - shared):
        ids = np.array(
            [*prefix, *context["input_ids"][start : start + room], tokenizer.sep_token_id], np.int32
        )
        shift = len(prefix) - start
        answer = (first + shift, last + shift) if start <= first <= last < start + room else (0, 0)
        windows.append(Window(ids, len(prefix), offsets[start : start + room], answer))
    return windows


def best_span(start: np.ndarray, end: np.ndarray, longest: int) -> tuple[float, int, int]:
    """The score, first token and last token of the best span of at most `longest` tokens."""
    lengths = np.arange(len(end)) - np.arange(len(start))[:, None]
    scores = np.where((lengths >= 0) & (lengths < longest), start[:, None] + end, -np.inf)
    first, last = divmod(int(scores.argmax()), len(end))
    return float(scores[first, last]), first, last


def best_threshold(questions: Sequence[Question], replies: Sequence[tuple[float, str]]) -> float:
    """The lead above which answering gives the highest F1, from `Answerer.best`. With no questions, 0."""
    ranked = sorted(zip(replies, questions, strict=True), key=lambda pair: -pair[0][0])
    gains = [
        exact_match_and_f1(text, each.answers)[1] - exact_match_and_f1("", each.answers)[1]
        for (_, text), each in ranked
    ]
    leads = [*(lead for (lead, _), _ in ranked), -np.inf]
    return leads[int(np.cumsum([0, *gains]).argmax())] if ranked else 0.0


class Answerer(nn.Module):
    def __init__(self, folder: Path, settings: SquadSettings, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        whole = load_answerer(folder)
        self.encoder, self._whole = whole.base_model, (whole,)
        head = (part for part in whole.children() if part is not self.encoder)  # ModernBERT's has two layers
        self.span = getattr(whole, "qa_outputs", None) or nn.Sequential(*head)
        self.tokenizer, self.settings, self.seed = load_tokenizer(folder), settings, seed

    def save(self, folder: Path) -> None:
        """For `AutoModelForQuestionAnswering`, as well as `AutoModel`."""
        save_encoder(self._whole[0], self.tokenizer, folder)

    def fit(self, questions: Sequence[Question], speed: Speed, folder: Path) -> History:
        """An update's windows are of about one length, so that one pass reads them with little padding."""
        settings = self.settings
        windows = [each for question in questions for each in self.windows(question)]
        groups = of_like_length([len(each.ids) for each in windows], settings.windows_per_update, self.seed)

        def update(number: int, *_: int) -> Update:
            chosen = [windows[index] for index in groups[examples_of(number, len(groups), 1, self.seed)[0]]]
            lengths = [len(each.ids) for each in chosen]
            passes = split_by_tokens(chosen, [max(lengths)] * len(chosen), speed.micro_batch_tokens)
            return Update([(own, len(chosen)) for own in passes], sum(lengths))

        set_dropout(self, settings.attention_dropout)
        task = Task("squad", self, update, settings.epochs * len(groups), len(groups), self.seed)
        return train(task, settings.optimiser, speed, folder)

    def forward(self, batch: tuple[Sequence[Window], int]) -> dict[str, Tensor]:
        windows, in_update = batch
        logits = self._logits(windows)
        answers = torch.tensor([each.answer for each in windows], device=logits.device)
        return {"loss": nn.functional.cross_entropy(logits, answers, reduction="sum") / (2 * in_update)}

    def answer(self, question: Question, threshold: float = 0) -> str:
        """The best span if it leads no answer by more than `threshold`, and otherwise nothing."""
        lead, text = self.best(question)
        return text if lead > threshold else ""

    @torch.no_grad()
    def best(self, question: Question) -> tuple[float, str]:
        """The best span of any window, after its lead over the lowest score that a window gives no answer."""
        windows = [each for each in self.windows(question) if len(each.offsets)]
        if not windows:
            return -np.inf, ""
        logits, spans = self._logits(windows).cpu().numpy(), []
        for each, own in zip(windows, logits, strict=True):
            start, end = own[each.context_start : each.context_start + len(each.offsets)].T
            score, first, last = best_span(start, end, _LONGEST_ANSWER)
            spans.append((score, question.context[each.offsets[first, 0] : each.offsets[last, 1]]))
        score, text = max(spans)
        return score - float(logits[:, 0].sum(axis=1).min()), text

    def windows(self, question: Question) -> list[Window]:
        size = min(self.settings.max_tokens, window(self.encoder))
        return windows_of(question, self.tokenizer, size, _OVERLAP)

    def _logits(self, windows: Sequence[Window]) -> Tensor:
        """Of the start and the end: [windows, tokens, 2]."""
        hidden, real = last_hidden(self.encoder, [each.ids for each in windows])
        return self.span(hidden).float().masked_fill(~real[..., None], -1e4)
