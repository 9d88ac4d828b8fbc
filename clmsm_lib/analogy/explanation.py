"""Why a grid is as it is: the case behind each change, what overruled a step, and where a mistake began."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

from clmsm_lib.analogy.decision import RULES_OFF, Decision, Plan
from clmsm_lib.analogy.memory import Candidate
from clmsm_lib.analogy.semantics import written
from clmsm_lib.metrics.accuracy import location_matches
from clmsm_lib.procedure import Event, Grid, Kind

_IN_THE_PROGRAMME = ("existence", "absence", "presence", "re-existence")
IMPLICIT, PARSE, RETRIEVAL, RANKING, PLACE = CAUSES = (
    "implicit change",
    "parse or missing semantics",
    "retrieval",
    "ranking or constraints",
    "right change, wrong place",
)


def _described(event: Event | None) -> str:
    return f"{event.kind}, {event.before} → {event.after}" if event else "no change"


@dataclass(frozen=True)
class Explanation:
    """One entity in one step. With no `event`, it tells of a change that was suggested and not made.

    `local` is the change that the step alone suggests, and `overruled_by` the constraints in the smallest
    sets without which that would stand. `note` names a rule that chose the place here. For a thing that is
    carried, `candidate` is its container's.
    """

    entity: str
    step: int
    event: Event | None
    candidate: Candidate | None
    score: float
    local: Kind | None
    overruled_by: tuple[str, ...]
    note: str

    def __str__(self) -> str:
        lines = {}
        if self.candidate:
            case = self.candidate.case
            lines = {
                "like": case.sentence,
                "case": written(case.antecedent),
                "mapping": ", ".join(f"{a} → {b}" for a, b in self.candidate.correspondences.items()),
                "inference": written(self.candidate.inference),
                "score": f"{self.score:.2f}",
            }
        lines["place"] = self.note
        if self.overruled_by:
            lines["overruled"] = f"{self.local or 'no change'}, by {' and '.join(self.overruled_by)}"
        details = (f"  {name + ':':11}{text}" for name, text in lines.items() if text)
        return "\n".join([f"Step {self.step}, {self.entity}: {_described(self.event)}", *details])


def explain(decision: Decision) -> list[Explanation]:
    """An explanation of every event in the grid and of every overruled suggestion, in order of steps."""
    found = (each for who in range(len(decision.plans)) for each in _explanations(decision, who))
    return sorted(found, key=lambda explanation: explanation.step)


def _explanations(decision: Decision, who: int) -> Iterator[Explanation]:
    @cache
    def plan_without(*constraints: str) -> Plan:
        lifted = {key: value for name in constraints for key, value in RULES_OFF[name].items()}
        return decision.plan(who, decision.rules.changed(**lifted))

    track, built = decision.grid.tracks[who], decision.reconstruction
    events = {event.step: event for event in track.events}
    subsets = [names for size in range(5) for names in combinations(_IN_THE_PROGRAMME, size)]
    for step in range(1, len(track.states)):
        favourite = decision.favourite(who, step)
        local = favourite.kind if favourite else None
        enough = [names for names in subsets if plan_without(*names).changes[step - 1] == local]
        smallest = [names for names in enough if len(names) == len(enough[0])]
        overruling = tuple(dict.fromkeys(name for names in smallest for name in names))
        if step in events or overruling:
            chosen = decision.chosen(built.carriers.get((who, step), who), step)
            shown = chosen if step in events else favourite
            score, note = decision.score(shown) if shown else 0.0, built.notes.get((who, step), "")
            yield Explanation(track.name, step, events.get(step), shown, score, local, overruling, note)


class Mistake(NamedTuple):
    cause: str
    sentence: str
    entity: str
    expected: str
    predicted: str


def mistakes(gold: Grid, decision: Decision) -> Iterator[Mistake]:
    """Each predicted or labelled change that differs from the other, with the first stage at fault."""
    for who, (track, own) in enumerate(zip(gold.tracks, decision.grid.tracks, strict=True)):
        wanted = {event.step: event for event in track.events}
        made = {event.step: event for event in own.events}
        for step in sorted({*wanted, *made}):
            expected, predicted = wanted.get(step), made.get(step)
            if cause := _cause(expected, predicted, decision, who, step):
                sentence = gold.procedure.steps[step - 1]
                yield Mistake(cause, sentence, track.name, _described(expected), _described(predicted))


def _cause(expected: Event | None, predicted: Event | None, decision: Decision, who: int, step: int) -> str:
    if expected is None:
        return RETRIEVAL if decision.favourite(who, step) else RANKING
    if predicted and predicted.kind == expected.kind:
        pairs = ((predicted.before, expected.before), (predicted.after, expected.after))
        return "" if all(ours == gold or location_matches(ours, gold) for ours, gold in pairs) else PLACE
    semantics = decision.evidence.steps[step - 1]
    if not semantics.mentions[who]:
        return IMPLICIT
    if all(reading.arguments.isdisjoint(semantics.mentions[who]) for reading in semantics.readings):
        return PARSE
    if decision.plans[who].changes[step - 1] == expected.kind:
        return PLACE  # a move was chosen, but to nowhere new
    return RANKING if expected.kind in decision.offers[who][step - 1] else RETRIEVAL
