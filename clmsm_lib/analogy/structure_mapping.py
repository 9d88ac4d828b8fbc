"""The Structure-Mapping Engine (Falkenhainer, Forbus and Gentner, 1989), with greedy merging.

An expression is a tuple of a functor and its arguments, and an entity is a string. `("isa", x, C)` is the
attribute C of x.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from clmsm_lib.analogy.semantics import ISA

Term: TypeAlias = "str | tuple[Term, ...]"
Expression = tuple[Term, ...]
Hypothesis = tuple[Term, Term]
"""That an item of the base corresponds to an item of the target."""

SKOLEM = "skolem:"
"""Starts the name of an entity that an inference needs and the target lacks."""
_LOCAL_SCORE, _TRICKLE_DOWN = 1.0, 8.0
_MOST_MAPPINGS = 3


@dataclass(frozen=True)
class Analogy:
    """A mapping. `correspondences` takes the base's entities, expressions and functions to the target's."""

    correspondences: Mapping[Term, Term]
    score: float
    inferences: tuple[Expression, ...]


def _arguments(expression: Expression) -> Expression:
    return expression[1:2] if expression[0] == ISA else expression[1:]


def _within(terms: Iterable[Term]) -> Iterator[Expression]:
    """Every expression, each before its arguments."""
    for term in terms:
        if not isinstance(term, str):
            yield term
            yield from _within(_arguments(term))


def structure_map(
    base: Sequence[Expression],
    target: Sequence[Expression],
    functions: Collection[str] = (),
    akin: Callable[[Any, Any], object] = lambda one, other: False,
) -> list[Analogy]:
    """The best mappings from `base` to `target`, best first.

    Relations match only their like. Two `functions` also match where a relation above them does, and two
    attributes where they are `akin` (the engine's minimal ascension).
    """
    structures: dict[Hypothesis, list[Hypothesis] | None] = {}
    for one in dict.fromkeys(_within(base)):
        for other in dict.fromkeys(_within(target)):
            if one[0] == other[0] and (one[0] != ISA or one[2] == other[2] or akin(one[2], other[2])):
                structures[one, other] = _structure(one, other, functions)
    sound = {root: below for root, below in structures.items() if below and _one_to_one(below)}
    covered = {hypothesis for below in sound.values() for hypothesis in below[1:]}
    kernels = [below for root, below in sound.items() if root not in covered]

    support = _systematicity(kernels)
    kernels.sort(key=lambda kernel: -sum(support.get(each, 0) for each in dict.fromkeys(kernel)))
    analogies: list[Analogy] = []
    unused = list(kernels)
    while unused and len(analogies) < _MOST_MAPPINGS:
        merged = _merged([unused[0], *kernels])
        unused = [kernel for kernel in unused if kernel not in merged]
        pairs = dict(hypothesis for kernel in merged for hypothesis in kernel)
        score = sum(_systematicity(merged).values())
        analogies.append(Analogy(pairs, score, _inferences(base, target, pairs)))
    return sorted(analogies, key=lambda analogy: (-analogy.score, -_grounding(analogy, base)))


def _grounding(analogy: Analogy, base: Sequence[Expression]) -> int:
    """How many matched expressions lie under the inferences. Of two equal mappings, this picks the richer."""
    unmatched = (each for each in base if each not in analogy.correspondences)
    return sum(each in analogy.correspondences for each in _within(unmatched))


def _structure(one: Term, other: Term, functions: Collection[str]) -> list[Hypothesis] | None:
    """A hypothesis and all that parallel connectivity then demands, or `None` if that cannot be had."""
    if isinstance(one, str) or isinstance(other, str):
        return [(one, other)] if isinstance(one, str) and isinstance(other, str) else None
    both_functions = one[0] in functions and other[0] in functions
    if len(one) != len(other) or not (both_functions or one[0] == other[0]):
        return None
    found: list[Hypothesis] = [(one, other), (one[0], other[0])] if both_functions else [(one, other)]
    for pair in zip(_arguments(one), _arguments(other), strict=True):
        if (below := _structure(*pair, functions)) is None:
            return None
        found += below
    return found


def _one_to_one(hypotheses: Iterable[Hypothesis]) -> bool:
    pairs = set(hypotheses)
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def _merged(kernels: Iterable[list[Hypothesis]]) -> list[list[Hypothesis]]:
    """Take each kernel in turn that keeps the whole one-to-one."""
    merged: list[list[Hypothesis]] = []
    forward: dict[Term, Term] = {}
    backward: dict[Term, Term] = {}
    for kernel in kernels:
        fits = all(forward.get(a, b) == b and backward.get(b, a) == a for a, b in kernel)
        if fits and kernel not in merged:
            merged.append(kernel)
            forward.update(kernel)
            backward.update((b, a) for a, b in kernel)
    return merged


def _systematicity(kernels: Iterable[list[Hypothesis]]) -> dict[Hypothesis, float]:
    """Each matched expression scores a little, and passes a multiple of its score down to its arguments."""
    scores: dict[Hypothesis, float] = {}
    counted: set[Hypothesis] = set()

    def add(one: Term, other: Term, inherited: float) -> None:
        if not (isinstance(one, str) or (one, other) in counted):
            counted.add((one, other))
            inherited += _LOCAL_SCORE
        scores[one, other] = scores.get((one, other), 0.0) + inherited
        if not (isinstance(one, str) or isinstance(other, str)):
            for pair in zip(_arguments(one), _arguments(other), strict=True):
                add(*pair, _TRICKLE_DOWN * inherited)

    for kernel in kernels:
        add(*kernel[0], 0.0)
    return scores


def _inferences(
    base: Sequence[Expression], target: Sequence[Expression], pairs: Mapping[Term, Term]
) -> tuple[Expression, ...]:
    """The base's unmatched statements that touch the mapping, in the target's terms."""

    def touches(term: Term) -> bool:
        return term in pairs or (not isinstance(term, str) and any(map(touches, _arguments(term))))

    def carried(term: Term) -> Term:
        if term in pairs:
            return pairs[term]
        return SKOLEM + term if isinstance(term, str) else projected(term)

    def projected(expression: Expression) -> Expression:
        if expression[0] == ISA:
            return ISA, carried(expression[1]), expression[2]
        return pairs.get(expression[0], expression[0]), *map(carried, expression[1:])

    candidates = (projected(each) for each in base if each not in pairs and touches(each))
    return tuple(each for each in candidates if each not in target)
