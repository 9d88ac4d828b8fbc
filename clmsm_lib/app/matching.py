"""Aligning texts that come with no actions: the action finder, and the aligner together with it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from clmsm_lib.alignment.features import LAYERS, Encoded, FrozenEncoder
from clmsm_lib.alignment.pairwise import PairwiseModel, fit_pairwise
from clmsm_lib.app.words import marked_examples
from clmsm_lib.data.ara import NONE, Action, ActionGraph, RecipePair, dishes_of, hold_out
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.progress import bar
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.training.encoders import load_weights
from clmsm_lib.training.hub import locate_model

FORMAT, FINDER_FORMAT, VERSION = "aligner", "action finder", 1
ACTIONS, _ENCODER, _HEAD = "actions", "encoder", "head.safetensors"
RECIPES = "recipes"
_BANDS = ((0.0, 0.5), (0.5, 0.8), (0.8, 1.0))

OUTSIDE, BEGINS, INSIDE = range(3)
_HIDDEN, _DROPOUT = 48, 0.3
_EPOCHS, _TEXTS_PER_UPDATE = 8, 4
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_LONE_ACTION = 0.2  # most sentences have an action, so one with none takes its likeliest word from here up
_ARTICLES = ("a", "an", "the", "your")
_PREPOSITIONS = ("in", "into", "of", "on", "onto", "over", "to", "with")
_LETTING, _BREAKS = (
    ("let", "allow", "leave"),
    frozenset((",", ";", "and", "then", "until", "while", "before")),
)
_STATING = frozenset("is are was were be will can may should must has have it you this that not no :".split())
_SHORT = 6  # words, with the full stop
_MARKED_REPEATS = 2  # ARA has four times the words of the marked examples


class ActionFinder(nn.Module):
    """A small tagger over a frozen encoder's word vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.word = nn.Sequential(nn.Linear(LAYERS * width, _HIDDEN), nn.GELU(), nn.Dropout(_DROPOUT))
        self.tag = nn.Conv1d(_HIDDEN, 3, kernel_size=3, padding=1)

    def forward(self, vectors: Tensor, within: Tensor) -> Tensor:
        """[words, 3]. `within` is 0 at full stops, so that no word sees beyond its own sentence."""
        return self.tag((self.word(vectors) * within[:, None]).T).T

    @torch.no_grad()
    def find(self, text: Encoded) -> Encoded:
        """The same text, with the actions found in place of its own."""
        scores = self(*(part.to(self.tag.weight.device) for part in _inputs(text)))
        actions = actions_of(scores.softmax(1), text.graph)
        return replace(text, graph=replace(text.graph, actions=actions))


def actions_of(chances: Tensor, graph: ActionGraph) -> tuple[Action, ...]:
    """The spans that each word's chances of the three tags describe."""
    tags, begins = chances.argmax(1).tolist(), chances[:, BEGINS].tolist()
    actions: list[Action] = []
    for start, end in graph.sentences:
        words = [word for word in range(start, end) if graph.words[word][:1].isalpha()]
        firsts = [word for word in words if tags[word] == BEGINS]
        if words and not firsts and begins[likeliest := max(words, key=begins.__getitem__)] >= _LONE_ACTION:
            firsts = [likeliest]
        for word in words:
            if word in firsts:
                actions.append(Action(word, word + 1))
            elif tags[word] == INSIDE and actions and actions[-1].end == word:
                actions[-1] = Action(actions[-1].start, word + 1)
    return tuple(actions)


def as_readers_count(graph: ActionGraph) -> ActionGraph:
    """The finder counts as ARA does, for which "a greased pan" has an action and "let it sit" has two.

    It also misses a command whose verb is usually a noun, as in "Water plants".
    """
    words, actions = [word.lower() for word in graph.words], list[Action]()
    for start, end in graph.sentences:
        own: list[Action] = []
        for action in (each for each in graph.actions if start <= each.start < end):
            if (
                own
                and words[own[-1].start] in _LETTING
                and _BREAKS.isdisjoint(words[own[-1].end : action.start])
            ):
                own[-1] = Action(own[-1].start, action.end)
            elif not _is_adjective(words, action.start, bool(own) and own[-1].end == action.start):
                own.append(action)
        said = words[start:end]
        is_command = 2 < len(said) <= _SHORT and said[0].isalpha() and said[0] not in _ARTICLES
        is_command = is_command and not said[0].endswith(("s", "ly")) and _STATING.isdisjoint(said)
        actions += own or [Action(start, start + 1)] * is_command
    return replace(graph, actions=tuple(actions))


def _is_adjective(words: Sequence[str], at: int, after_action: bool) -> bool:
    before, word = words[at - 1] if at else "", words[at]
    if before in _ARTICLES:
        return word.endswith(("ed", "ing", "en"))
    is_object = after_action or before in _PREPOSITIONS or before[:1].isdigit()
    return is_object and word.endswith("ed") and not word.endswith("eed")


def train_finder(encoder: FrozenEncoder, graphs: Sequence[ActionGraph], seed: int) -> ActionFinder:
    examples = [(*_inputs(encoder(graph)), _tags(graph)) for graph in graphs]
    torch.manual_seed(seed)
    model = ActionFinder(encoder.width).to(encoder.device)
    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    batches = [each for _ in range(_EPOCHS) for each in torch.randperm(len(graphs)).split(_TEXTS_PER_UPDATE)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    for batch in batches:
        chosen = [examples[index] for index in batch.tolist()]
        vectors, within, tags = (torch.cat(parts).to(encoder.device) for parts in zip(*chosen, strict=True))
        optimiser.zero_grad()
        cross_entropy(model(vectors, within), tags).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def _inputs(text: Encoded) -> tuple[Tensor, Tensor]:
    within = torch.tensor([word not in (".", "!", "?") for word in text.graph.words])
    return text.words.transpose(0, 1).flatten(1), within


def _tags(graph: ActionGraph) -> Tensor:
    tags = torch.full((len(graph.words),), OUTSIDE)
    for action in graph.actions:
        tags[action.start : action.end] = INSIDE
        tags[action.start] = BEGINS
    return tags


@dataclass(frozen=True)
class Matcher:
    encoder: FrozenEncoder
    finder: ActionFinder
    aligner: PairwiseModel

    def chances(self, source: Encoded, target: Encoded) -> Tensor:
        """[S, 1 + T]: each source action's chance of having no counterpart, and of having each.

        Two versions of one text share whole sentences, which ARA's recipes hardly do. The actions of such
        a sentence match their copies for certain, and nothing else.
        """
        rows, columns = len(source.graph.actions), len(target.graph.actions)
        scores = self.aligner.scores(source, target) if rows and columns else torch.zeros(rows, 1 + columns)
        for ours, theirs in copies(source.graph, target.graph).items():
            scores[ours] = scores[:, 1 + theirs] = -torch.inf
            scores[ours, 1 + theirs] = 0
        return scores.softmax(1)


def copies(source: ActionGraph, target: ActionGraph) -> dict[int, int]:
    """Source action → target action, by position, in sentences that both have word for word."""
    ours, theirs = (
        [tuple(word.lower() for word in graph.words[start:end]) for start, end in graph.sentences]
        for graph in (source, target)
    )
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    twins = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    taken, moved = set(twins.values()), dict[tuple[str, ...], list[int]]()
    for index, sentence in enumerate(theirs):
        if index not in taken:
            moved.setdefault(sentence, []).append(index)
    for index, sentence in enumerate(ours):
        if index not in twins and moved.get(sentence):
            twins[index] = moved[sentence].pop(0)

    spans, others = source.sentences, target.sentences
    same_word = {
        word: word - spans[index][0] + others[twin][0]
        for index, twin in twins.items()
        for word in range(*spans[index])
    }
    positions = {action.start: position for position, action in enumerate(target.actions)}
    return {
        position: positions[same_word[action.start]]
        for position, action in enumerate(source.actions)
        if same_word.get(action.start) in positions
    }


def recipes_of(pairs: Sequence[RecipePair]) -> list[ActionGraph]:
    return list(dict.fromkeys(graph for pair in pairs for graph in (pair.source, pair.target)))


def train_matcher(
    encoder: FrozenEncoder, pairs: Sequence[RecipePair], marked: Sequence[ActionGraph], epochs: int, seed: int
) -> Matcher:
    """The aligner learns from `pairs`, and the finder from their recipes and from `marked`."""
    finder = train_finder(encoder, [*recipes_of(pairs), *list(marked) * _MARKED_REPEATS], seed)
    return Matcher(encoder, finder, fit_pairwise(encoder, pairs, epochs, seed))


def save_matcher(matcher: Matcher, folder: Path, base: str | None, data: str) -> None:
    """The aligner's head, its action finder, and `base`, the encoder's name, or else the encoder itself."""
    for head, place, kind in (
        (matcher.aligner, folder, FORMAT),
        (matcher.finder, folder / ACTIONS, FINDER_FORMAT),
    ):
        write_versioned(place / MANIFEST, kind, VERSION, {"base": base, "data": data})
        save_file(head.state_dict(), place / _HEAD)
    if base is None:
        matcher.encoder.save(folder / _ENCODER)


def load_matcher(folder: Path) -> Matcher:
    base = read_versioned(folder / MANIFEST, FORMAT, VERSION).get("base")
    if not (folder / ACTIONS).is_dir() or not (base or (folder / _ENCODER).is_dir()):
        raise InputError(f"{folder} is damaged: it lacks its action finder or its encoder. Copy it again.")
    read_versioned(folder / ACTIONS / MANIFEST, FINDER_FORMAT, VERSION)
    encoder = FrozenEncoder(locate_model(str(base or folder / _ENCODER)), by_sentence=True)
    finder, aligner = ActionFinder(encoder.width), PairwiseModel(encoder.width)
    load_weights(finder, folder / ACTIONS / _HEAD, FORMAT)
    load_weights(aligner, folder / _HEAD, FORMAT)
    return Matcher(encoder, finder.to(encoder.device), aligner.to(encoder.device))


def cross_validate(encoder: FrozenEncoder, pairs: Sequence[RecipePair], epochs: int) -> dict[str, Any]:
    """Score the finder and the aligner together, on dishes and texts that neither was trained on.

    Each fold leaves out one dish, and its share of the marked examples. All use seed 0.
    """
    marked = [(kind, graph) for kind, graphs in marked_examples().items() for graph in graphs]
    dishes = dishes_of(pairs)
    given, found, counted, tagged = [], [], [], []
    for fold, dish in enumerate(bar(dishes, "finder and aligner")):
        training, test = hold_out(pairs, dish)
        kept = [graph for index, (_, graph) in enumerate(marked) if index % len(dishes) != fold]
        matcher = train_matcher(encoder, training, kept, epochs, seed=0)
        for kind, graph in (*((RECIPES, each) for each in recipes_of(test)), *marked[fold :: len(dishes)]):
            tagged.append((kind, finding_counts(graph, matcher.finder.find(encoder(graph)).graph)))
        for pair in test:
            a, b = encoder(pair.source), encoder(pair.target)
            given.append(list(judged(pair, a.graph, b.graph, matcher.chances(a, b))))
            a, b = matcher.finder.find(a), matcher.finder.find(b)
            found.append(list(judged(pair, a.graph, b.graph, matcher.chances(a, b))))
            a, b = (replace(each, graph=as_readers_count(each.graph)) for each in (a, b))
            counted.append(list(judged(pair, a.graph, b.graph, matcher.chances(a, b))))
    plain = train_finder(encoder, recipes_of(pairs), seed=0)
    unaided = [(kind, finding_counts(graph, plain.find(encoder(graph)).graph)) for kind, graph in marked]
    return {
        "accuracy": {"given": _accuracy(given), "found": _accuracy(found), "counted": _accuracy(counted)},
        "confidence": list(_bands([row for rows in found for row in rows])),
        "finder": _finding_scores(tagged),
        "finder_without_marked": _finding_scores(unaided),
    }


def finding_counts(gold: ActionGraph, found: ActionGraph) -> tuple[int, int, int]:
    """How many actions are right, found and labelled. One is right if it starts at the right word."""
    right = {action.start for action in gold.actions} & {action.start for action in found.actions}
    return len(right), len(found.actions), len(gold.actions)


def judged(
    pair: RecipePair, source: ActionGraph, target: ActionGraph, chances: Tensor
) -> Iterator[tuple[bool, float]]:
    """Whether each labelled row is right, and with what confidence. An action that was not found is wrong."""
    rows = {action.id: row for action, row in zip(source.actions, chances, strict=True)}
    ids = [NONE, *(action.id for action in target.actions)]
    for action, answer in pair.links.items():
        if action in rows:
            yield ids[int(rows[action].argmax())] == answer, float(rows[action].max())
        else:
            yield False, 0.0


def _accuracy(pairs: Sequence[Sequence[tuple[bool, float]]]) -> dict[str, float]:
    table = np.array([(sum(right for right, _ in rows), len(rows)) for rows in pairs])
    return asdict(Measurement([table]).estimate())


def _bands(rows: Sequence[tuple[bool, float]]) -> Iterator[dict[str, float]]:
    for low, high in _BANDS:
        if inside := [row for row in rows if low < row[1] <= high]:
            right, confidence = np.mean(inside, axis=0).tolist()
            yield {"low": low, "high": high, "rows": len(inside), "confidence": confidence, "right": right}


def _finding_scores(counts: Sequence[tuple[str, tuple[int, int, int]]]) -> dict[str, dict[str, float]]:
    scores = {}
    for kind in dict.fromkeys(kind for kind, _ in counts):
        right, found, labelled = np.sum([each for own, each in counts if own == kind], axis=0).tolist()
        scores[kind] = {
            "actions": labelled,
            "precision": 100 * right / max(found, 1),
            "recall": 100 * right / labelled,
            "f1": 200 * right / (found + labelled),
        }
    return scores
