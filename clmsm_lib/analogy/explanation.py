"""Why a grid is as it is: the case behind each change, and the constraints that overruled a step."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

from clmsm_lib.analogy.decision import Decision, Plan
from clmsm_lib.analogy.memory import Candidate
from clmsm_lib.analogy.semantics import ISA, Form, resemblance, written
from clmsm_lib.config import LIFTED
from clmsm_lib.metrics.accuracy import stem
from clmsm_lib.procedure import UNKNOWN, Event, Kind

_IN_THE_PROGRAMME = ("existence", "absence", "presence", "re-existence")


def described(event: Event | None) -> str:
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

    def as_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "entity": self.entity,
            "step": self.step,
            "kind": self.event and self.event.kind,
        }
        if self.candidate:
            case = self.candidate.case
            record |= {
                "case": {
                    "if": written(case.antecedent),
                    "then": written(case.consequent),
                    "sentence": case.sentence,
                },
                "correspondences": dict(self.candidate.correspondences),
                "inference": written(self.candidate.inference),
                "score": round(self.score, 2),
            }
        return record | {"local": self.local, "overruled_by": list(self.overruled_by), "note": self.note}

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
        return "\n".join([f"Step {self.step}, {self.entity}: {described(self.event)}", *details])


def explain(decision: Decision) -> list[Explanation]:
    """An explanation of every event in the grid and of every overruled suggestion, in order of steps."""
    found = (each for who in range(len(decision.plans)) for each in _explanations(decision, who))
    return sorted(found, key=lambda explanation: explanation.step)


def _explanations(decision: Decision, who: int) -> Iterator[Explanation]:
    @cache
    def plan_without(*constraints: str) -> Plan:
        lifted = {key: value for name in constraints for key, value in LIFTED[name].items()}
        return decision.plan(who, decision.rules.model_copy(update=lifted))

    track, built = decision.grid.tracks[who], decision.reconstruction
    events = {event.step: event for event in track.events}
    subsets = [names for size in range(5) for names in combinations(_IN_THE_PROGRAMME, size)]
    for step in range(1, len(track.states)):
        favourite = decision.favourite(who, step)
        local = favourite.kind if favourite else None
        enough = [names for names in subsets if plan_without(*names).changes[step - 1] == local]
        overruling = tuple(
            dict.fromkeys(n for names in enough if len(names) == len(enough[0]) for n in names)
        )
        if step in events or overruling:
            chosen = decision.chosen(built.carriers.get((who, step), who), step)
            shown = chosen if step in events else favourite
            score, note = decision.score(shown) if shown else 0.0, built.notes.get((who, step), "")
            yield Explanation(track.name, step, events.get(step), shown, score, local, overruling, note)


def precedent(decision: Decision, who: int, event: Event) -> dict[str, Any] | None:
    """The best case that suggests this event, whatever tracker found it. For AQA's own, it is the cause."""
    carrier = decision.reconstruction.carriers.get((who, event.step), who)
    agreeing = [
        each
        for whose in dict.fromkeys((carrier, who))
        for each in reversed(decision.evidence.candidates[whose][event.step - 1])
        if each.kind == event.kind
        and (each.after in (UNKNOWN, event.after) or resemblance(event.after, each.after.split()))
    ]
    if (best := max(agreeing, key=decision.gain, default=None)) is None:
        return None
    case, step = best.case, decision.evidence.procedure.steps[event.step - 1]
    as_written = {stem(word): word for word in re.findall(r"\w+", step)}
    pairs = [(_lemma(one), _lemma(other)) for one, other in best.correspondences.items() if one != case.sense]
    return {
        "like": _gloss(case.antecedent),
        "mapping": [[one, as_written.get(stem(other), other)] for one, other in pairs if one != other],
        "if": written(case.antecedent),
        "then": written(case.consequent),
    }


def _lemma(variable: str) -> str:
    return variable.rpartition("-")[0].replace("_", " ") or variable


def _gloss(antecedent: Sequence[Form]) -> str:
    """`flow(theme: juice, into: cup)`, to stand for a sentence that is not kept."""
    relations = [form for form in antecedent if form[0] != ISA]

    def below(head: str, seen: tuple[str, ...]) -> str:
        parts = [
            f"{role.lower()}{'' if one == head else ' of'}: {below(end, (*seen, head))}"
            for role, one, other in relations
            if head in (one, other) and (end := other if one == head else one) not in (*seen, head)
        ]
        return _lemma(head) + f"({', '.join(parts)})" * bool(parts)

    return below(antecedent[0][1], ())
