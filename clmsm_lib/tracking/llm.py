"""Entity tracking by asking a language model, with a few solved paragraphs as examples."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from statistics import median

import torch
from transformers import AutoModelForCausalLM

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, Grid, Procedure, Track, aliases
from clmsm_lib.storage import digest_of, read_versioned, write_versioned
from clmsm_lib.tracking.baselines import no_change
from clmsm_lib.training.devices import best_device, cpu_has_bf16, name_of_precision
from clmsm_lib.training.encoders import load_model, load_tokenizer

Messages = list[dict[str, str]]
Chat = Callable[[Messages, int], str]
"""Answers a conversation, in at most so many tokens."""

INSTRUCTION = (
    "Say where each entity is during a process. Write one line for each entity: its name, then its state "
    "at 0 (before step 1), then its new state after each step that changes it. A state is a place from the "
    'text, "unknown" if the entity exists but its place is not told, or "none" if it does not exist.'
)
_WORDS = {ABSENT: "none", UNKNOWN: "unknown"}
_STATES = {"none": ABSENT, "null": ABSENT, "unknown": UNKNOWN, "unk": UNKNOWN}
_REPLY_FORMAT, _EXCHANGES_FORMAT = ("language-model reply", 1), ("list of replies", 1)
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)  # some templates open it in the prompt


def choose_examples(training: Sequence[Grid], shots: int) -> list[Grid]:
    """A fixed random draw from the smaller half of the grids. More shots add to the same examples."""
    sizes = [len(grid.tracks) * len(grid.procedure.steps) for grid in training]
    middle = median(sizes)
    small = [grid for grid, size in zip(training, sizes, strict=True) if size <= middle]
    if shots > len(small):
        raise InputError(f"There are only {len(small)} paragraphs to show as examples. Lower llm.shots.")
    Random(0).shuffle(small)
    return small[:shots]


def question(procedure: Procedure, entities: Sequence[str]) -> str:
    steps = (f"{number}. {step}" for number, step in enumerate(procedure.steps, start=1))
    return "\n".join([*steps, f"Entities: {', '.join(map(_shown, entities))}"])


def answer(grid: Grid) -> str:
    """A line for each entity, such as `water: 0 = soil; 2 = leaf; 4 = none`."""
    lines = []
    for track in grid.tracks:
        changes = [(0, track.states[0]), *((event.step, event.after) for event in track.events)]
        states = "; ".join(f"{step} = {_WORDS.get(state, state)}" for step, state in changes)
        lines.append(f"{_shown(track.name)}: {states}")
    return "\n".join(lines)


def without_thinking(reply: str) -> str:
    return _THINKING.sub("", reply).strip()


def parse_reply(reply: str, entities: Sequence[str], steps: int) -> dict[str, Track]:
    """The entities that have a well-formed line. Of several such lines the first counts."""
    lines: dict[str, tuple[str, ...]] = {}
    for line in without_thinking(reply).splitlines():
        name, _, changes = line.partition(":")
        if states := _parse_states(changes, steps):
            lines.setdefault(_plain(re.sub(r"^\W*\d+[.)]", "", name)), states)
    tracks = {}
    for entity in entities:
        names = [name for name in map(_plain, (entity, *aliases(entity))) if name in lines]
        if names:
            tracks[entity] = Track(entity, lines[names[0]])
    return tracks


def _parse_states(text: str, steps: int) -> tuple[str, ...] | None:
    _, *parts = re.split(r"\b(\d{1,6})\s*=", text)
    numbers, places = [int(part) for part in parts[::2]], [part.strip(' \t;,.*`"') for part in parts[1::2]]
    if numbers[:1] != [0] or numbers != sorted(set(numbers)) or numbers[-1] > steps or not all(places):
        return None
    return tuple(
        _STATES.get(place.lower(), place)
        for place, start, end in zip(places, numbers, [*numbers[1:], steps + 1], strict=True)
        for _ in range(start, end)
    )


def _shown(name: str) -> str:
    return " / ".join(aliases(name))


def _plain(name: str) -> str:
    return " ".join(re.findall(r"\w+", name.lower()))


@dataclass(frozen=True)
class Exchange:
    """One reply, and how many of the entities asked about could be read from it."""

    paragraph: str
    reply: str
    entities: int
    parsed: int


def write_exchanges(path: Path, exchanges: Sequence[Exchange]) -> None:
    write_versioned(path, *_EXCHANGES_FORMAT, {"exchanges": [asdict(exchange) for exchange in exchanges]})


def read_exchanges(path: Path) -> list[Exchange]:
    return [Exchange(**record) for record in read_versioned(path, *_EXCHANGES_FORMAT)["exchanges"]]


@dataclass
class LlmTracker:
    """A `Tracker`. It keeps every exchange, so that unparsable replies can be counted."""

    chat: Chat
    examples: Sequence[Grid]
    tokens_per_entity: int
    exchanges: list[Exchange] = field(default_factory=list)

    def __call__(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        messages = [{"role": "system", "content": INSTRUCTION}]
        for example in self.examples:
            messages.append({"role": "user", "content": question(example.procedure, example.entities)})
            messages.append({"role": "assistant", "content": answer(example)})
        messages.append({"role": "user", "content": question(procedure, entities)})
        reply = self.chat(messages, self.tokens_per_entity * len(entities))
        tracks = parse_reply(reply, entities, len(procedure.steps))
        self.exchanges.append(Exchange(procedure.id, reply, len(entities), len(tracks)))
        unanswered = no_change([])(procedure, entities).tracks
        return Grid(procedure, tuple(tracks.get(each.name, each) for each in unanswered))


def cached(chat: Chat, folder: Path, model: str) -> Chat:
    """Keep every reply, so that an interrupted or a widened run never asks the same thing twice."""

    def ask(messages: Messages, max_tokens: int) -> str:
        path = folder / f"{digest_of([model, messages, max_tokens])}.json"
        if not path.exists():
            write_versioned(path, *_REPLY_FORMAT, {"reply": chat(messages, max_tokens)})
        return read_versioned(path, *_REPLY_FORMAT)["reply"]

    return ask


class LocalChat:
    """A causal model, run here greedily. One with no chat template reads the turns as plain paragraphs."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = load_tokenizer(folder)
        device = best_device()
        dtype = "auto" if device.type == "cuda" or cpu_has_bf16() else torch.float32
        try:
            self._model = load_model(folder, AutoModelForCausalLM, dtype=dtype).to(device).eval()
        except ValueError:
            raise InputError(f"{folder} is not a causal language model. Name one in llm.model.") from None
        if device.type == "cpu" and self._model.dtype == torch.float16:  # at which a CPU is slow
            self._model.bfloat16()
        self.precision = name_of_precision(self._model.dtype)

    def __call__(self, messages: Messages, max_tokens: int) -> str:
        tokenizer, model = self._tokenizer, self._model
        if tokenizer.chat_template:
            ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        else:
            ids = tokenizer("".join(f"{message['content']}\n\n" for message in messages))["input_ids"]
        needed = len(ids) + max_tokens
        if needed > (limit := getattr(model.config, "max_position_embeddings", needed)):
            raise InputError(
                f"The prompt and the reply need {needed} tokens, and the model reads {limit}. "
                "Lower llm.shots or llm.tokens_per_entity."
            )
        prompt = torch.tensor([ids], device=model.device)
        output = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=max_tokens, do_sample=False
        )
        return tokenizer.decode(output[0, len(ids) :], skip_special_tokens=True)
