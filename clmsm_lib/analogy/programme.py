"""Algorithm 1, repaired: the best sequence of changes for one participant, by dynamic programming."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from clmsm_lib.config.analogy import CommonSense
from clmsm_lib.procedure import Kind

EXISTS, MISSING, JUST_DESTROYED = "exists", "missing", "just destroyed"


class Plan(NamedTuple):
    """`changes` has one item for each step, `None` where nothing happens."""

    score: float
    exists_at_first: bool
    changes: tuple[Kind | None, ...]


def best_plan(gains: Sequence[Mapping[Kind, float]], mentioned: Sequence[bool], rules: CommonSense) -> Plan:
    """Maximise the sum of the changes' gains, less penalties. A tie goes to existing, and to no change."""
    scores = {EXISTS: 0.0, MISSING: 0.0}
    pointers: list[dict[str, tuple[str, Kind | None]]] = []
    for offered, named in zip(gains, mentioned, strict=True):
        reached: dict[str, float] = {}
        pointers.append({})
        for kind, gain in ((None, 0.0), *offered.items()):
            for state, score in scores.items():
                for following, penalty in _transition(state, kind, named, rules):
                    if following not in reached or score + gain - penalty > reached[following]:
                        reached[following], pointers[-1][following] = score + gain - penalty, (state, kind)
        scores = reached
    state = max(scores, key=scores.__getitem__)
    total, changes = scores[state], []
    for step in reversed(pointers):
        state, change = step[state]
        changes.append(change)
    return Plan(total, state == EXISTS, tuple(reversed(changes)))


def _transition(
    state: str, kind: Kind | None, named: bool, rules: CommonSense
) -> Iterator[tuple[str, float]]:
    """The next state and the penalty for going there, unless a hard constraint forbids the change."""
    if kind is None:
        yield (EXISTS, 0.0) if state == EXISTS else (MISSING, rules.presence_penalty * named)
    elif kind == "create":
        if state != EXISTS or not rules.existence:
            yield EXISTS, rules.re_existence_penalty * (state == JUST_DESTROYED)
    elif state == EXISTS or not rules.absence:
        yield EXISTS if kind == "move" else JUST_DESTROYED, 0.0
