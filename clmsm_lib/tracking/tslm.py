"""TSLM (Faghihi and Kordjamshidi, 2021), the paper's tracker: "Where is X?", asked of each state in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib.metrics.accuracy import location_matches
from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, Procedure, Query, Track, aliases
from clmsm_lib.tracking.decoding import lifetime
from clmsm_lib.tracking.text import Span, Text, keys_of
from clmsm_lib.training.encoders import window
from clmsm_lib.training.schedule import of_like_length

QUESTION, PAST, CURRENT, FUTURE = range(4)
_STATUS = {ABSENT: 0, UNKNOWN: 1}
_KNOWN, _IGNORED = 2, -100
_LONGEST_ANSWER = 8  # words


@dataclass(frozen=True)
class Question:
    """One entity in one state. `words` gives the first and last token of each word that is in the window."""

    ids: list[int]
    times: list[int]
    words: dict[int, tuple[int, int]]


@dataclass(frozen=True)
class Example:
    """One pass's questions. `answers` is [questions, 3]: the status, and the span's two ends."""

    questions: list[Question]
    answers: Tensor
    share: float = 1.0  # of its update's loss

    @property
    def tokens(self) -> int:
        return sum(len(question.ids) for question in self.questions)


class Tslm(nn.Module):
    """Under `sparse` labels the status head is not used."""

    def __init__(self, encoder: Any, tokenizer: Any, sparse: bool) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.sparse = encoder, tokenizer, sparse
        hidden = encoder.config.hidden_size
        self.time = nn.Embedding(4, encoder.get_input_embeddings().embedding_dim)
        self.status, self.span = nn.Linear(hidden, 3), nn.Linear(hidden, 2)

    @torch.no_grad()
    def start_time_embedding(self, scale: float) -> None:
        """The question starts unmarked, as the SQuAD stage left it."""
        self.time.weight.normal_(std=scale)[QUESTION] = 0

    def ask(self, text: Text, entity: str, state: int) -> Question:
        """When the steps do not all fit, those furthest from the state's own are left out."""
        tokenizer, size = self.tokenizer, window(self.encoder)
        asked = tokenizer(f"Where is {aliases(entity)[0]}?", split_special_tokens=True)["input_ids"]
        ids, times, room = list(asked), [QUESTION] * len(asked), size - len(asked)
        nearest = sorted(range(len(text.tokens)), key=lambda step: (abs(step + 1 - state), step))
        fitting = np.cumsum([len(text.tokens[step]) + 1 for step in nearest]) <= room
        starts = {}
        for step in sorted(nearest[: max(1, int(fitting.sum()))]):
            tokens, starts[step] = text.tokens[step][: room - 1], len(ids)
            time = CURRENT if state in (0, step + 1) else PAST if step < state else FUTURE
            ids += [*tokens, tokenizer.sep_token_id]
            times += [time] * len(tokens) + [QUESTION]
        words = {
            index: (starts[word.step] + word.tokens[0], starts[word.step] + word.tokens[1] - 1)
            for index, word in enumerate(text.words)
            if word.step in starts and word.tokens[1] < room
        }
        return Question(ids, times, words)

    def examples(self, grid: Grid, by_step: bool = False) -> list[Example]:
        """One for each entity, with all its states; or else one for each state, with all its entities."""
        text, examples = Text.of(grid.procedure.steps, self.tokenizer), []
        rows = [[(track.name, *cell) for cell in enumerate(track.states)] for track in grid.tracks]
        for cells in zip(*rows, strict=True) if by_step else rows:
            questions, answers = [], []
            for name, state, location in cells:
                if location == UNLABELLED:
                    continue
                question, status = self.ask(text, name, state), _STATUS.get(location, _KNOWN)
                span = gold_span(text, location, state) if status == _KNOWN else None
                if span and span[0] in question.words and span[1] in question.words:
                    tokens = question.words[span[0]][0], question.words[span[1]][1]
                elif self.sparse:
                    continue
                else:
                    tokens = _IGNORED, _IGNORED
                questions.append(question)
                answers.append((_IGNORED if self.sparse else status, *tokens))
            if questions:
                examples.append(Example(questions, torch.tensor(answers)))
        return examples

    def read(self, questions: Sequence[Question], **options: Any) -> tuple[Any, Tensor]:
        """The encoder's output, and which tokens are real."""

        def padded(rows: list[list[Any]]) -> Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.encoder.device)

        ids, times = padded([each.ids for each in questions]), padded([each.times for each in questions])
        real = padded([[True] * len(each.ids) for each in questions])
        embedded = self.encoder.get_input_embeddings()(ids) + self.time(times)
        return self.encoder(inputs_embeds=embedded, attention_mask=real.long(), **options), real

    def _logits(self, questions: Sequence[Question]) -> tuple[Tensor, Tensor, Tensor]:
        """Of the status [Q, 3], the start [Q, T] and the end [Q, T]."""
        output, real = self.read(questions)
        hidden = output.last_hidden_state
        start, end = self.span(hidden).float().masked_fill(~real[..., None], -1e4).unbind(-1)
        return self.status(hidden[:, 0]).float(), start, end

    def forward(self, example: Example) -> dict[str, Tensor]:
        answers = example.answers.to(self.encoder.device).unbind(1)
        status, start, end = (  # each is a mean over the questions that have such a label, if any has
            nn.functional.cross_entropy(logits, gold, reduction="sum") / (gold != _IGNORED).sum().clamp(min=1)
            for logits, gold in zip(self._logits(example.questions), answers, strict=True)
        )
        events, places = example.share * status, example.share * (start + end) / 2
        return {"loss": events + places, "events": events, "places": places}

    @torch.no_grad()
    def _replies(self, procedure: Procedure, entities: Sequence[str]) -> Iterator[tuple[Tensor, list[str]]]:
        """For each entity: its status logits [N + 1, 3], and the best span in each state."""
        text = Text.of(procedure.steps, self.tokenizer)
        spans = text.candidates(_LONGEST_ANSWER)
        for name in entities:
            questions = [self.ask(text, name, state) for state in range(len(procedure.steps) + 1)]
            status, start, end = (logits.cpu() for logits in self._logits(questions))
            asked = zip(questions, start.numpy(), end.numpy(), strict=True)
            yield status, [_answer(text, spans, *each) for each in asked]

    def accuracy(self, grids: Sequence[Grid]) -> float:
        """Status accuracy plus location accuracy, in percent, of each head's answers before any decoding."""
        statuses, places = [], []
        for grid in grids:
            for track, (logits, spans) in zip(grid.tracks, self._replies(*grid.query), strict=True):
                for gold, status, span in zip(track.states, logits.argmax(1).tolist(), spans, strict=True):
                    if gold != UNLABELLED and not self.sparse:
                        statuses.append(status == _STATUS.get(gold, _KNOWN))
                    if gold not in (UNLABELLED, *_STATUS):
                        places.append(location_matches(span, gold))
        return sum(100 * sum(right) / len(right) for right in (statuses, places) if right)

    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        tracks = []
        for name, (status, states) in zip(entities, self._replies(procedure, entities), strict=True):
            if not self.sparse:
                exists = lifetime(status[:, 0].numpy(), status[:, 1:].logsumexp(1).numpy())
                known = (status[:, _KNOWN] > status[:, _STATUS[UNKNOWN]]).tolist()
                cells = zip(states, exists, known, strict=True)
                states = [
                    (place if located else UNKNOWN) if there else ABSENT for place, there, located in cells
                ]
            tracks.append(Track(name, tuple(states)))
        return Grid(procedure, tuple(tracks))

    def track_all(self, queries: Sequence[Query]) -> list[Grid]:
        """One at a time, since an entity's questions already fill a pass."""
        return [self.track(*query) for query in queries]


def mixed(examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """Deal the questions into groups of about one length, so that an update sees several procedures."""
    questions = [question for example in examples for question in example.questions]
    answers = torch.cat([example.answers for example in examples])
    groups = of_like_length([len(question.ids) for question in questions], size, seed)
    return [Example([questions[index] for index in group], answers[group]) for group in groups]


def gold_span(text: Text, location: str, state: int) -> Span | None:
    """The occurrence in the state's own step, else the nearest earlier one, else the nearest later."""

    def distance(span: Span) -> tuple[bool, int]:
        steps_ahead = text.words[span[0]].step + 1 - state
        return steps_ahead > 0, abs(steps_ahead)

    return min(text.occurrences(keys_of(location)), key=distance, default=None)


def _answer(text: Text, spans: Sequence[Span], question: Question, start: np.ndarray, end: np.ndarray) -> str:
    words = question.words
    visible = (span for span in spans if span[0] in words and span[1] in words)
    best = max(visible, key=lambda span: start[words[span[0]][0]] + end[words[span[1]][1]], default=None)
    return text.phrase(text.occurrences(text.keys(best))[0]).lower() if best else UNKNOWN
