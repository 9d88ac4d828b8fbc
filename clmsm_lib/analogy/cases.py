"""Query cases: the part of a sentence's semantics that justifies a labelled change, with that change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from clmsm_lib.analogy.core import EVENTS, FROM, ROLES, TO
from clmsm_lib.analogy.logic import ISA, LOCATION, PARTICIPANT, Form, Semantics, chain_of, paths_from
from clmsm_lib.analogy.matching import EVENT, Matcher
from clmsm_lib.analogy.mentions import resemblance
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.steiner import steiner_tree
from clmsm_lib.config.analogy import MatchingWeights
from clmsm_lib.procedure import Event, Kind

KINDS = {collection: kind for kind, collection in EVENTS.items()}


@dataclass(frozen=True)
class QueryCase:
    """Each side starts with its event's `isa` statement; the consequent's next is the participant's."""

    antecedent: tuple[Form, ...]
    consequent: tuple[Form, ...]
    sentence: str = ""

    @property
    def sense(self) -> str:
        return self.antecedent[0][2]

    @property
    def kind(self) -> Kind:
        return KINDS[self.consequent[0][2]]

    @cached_property
    def chains(self) -> tuple[tuple[str, str], ...]:
        """Each role of the consequent, with the antecedent's chain of relations to what fills it."""
        event = self.antecedent[0][1]
        paths = paths_from(event, self.antecedent)
        return tuple((role, chain_of(event, paths[filler])) for role, _, filler in self.consequent[1:])


def locations_of(event: Event, mention: str, semantics: Semantics) -> dict[str, str]:
    """The variables, where the sentence has them, that name the labelled places before and after."""
    found: dict[str, str] = {}
    for role, place in ((TO, event.after), (FROM, event.before)):
        scores = {
            variable: resemblance(place, phrase.split())
            for variable, phrase in semantics.phrases.items()
            if variable not in (mention, *found.values())
        }
        if any(scores.values()):
            found[role] = max(scores, key=scores.__getitem__)
    return dict(sorted(found.items()))


def target_form(kind: Kind, mention: str, locations: Mapping[str, str]) -> tuple[Form, ...]:
    """The target logical form of a creation, a movement or a destruction."""
    return (
        (ISA, EVENT, EVENTS[kind]),
        (ROLES[kind], EVENT, mention),
        *((role, EVENT, variable) for role, variable in locations.items()),
        (ISA, mention, PARTICIPANT),
        *((ISA, variable, LOCATION) for variable in locations.values()),
    )


def matcher_for(
    targets: Sequence[Form], semantics: Semantics, ontology: Ontology, weights: MatchingWeights
) -> Matcher:
    """Add to the semantics which variables are the participant and its locations, and set up the matching."""
    marks = tuple(form for form in targets if form[2] in (PARTICIPANT, LOCATION))
    return Matcher(targets, replace(semantics, facts=semantics.facts + marks), ontology, weights)


def build_case(
    event: Event, mentions: Sequence[str], semantics: Semantics, ontology: Ontology, weights: MatchingWeights
) -> QueryCase | None:
    """The case that covers most of a labelled change, or `None` if none covers its event and participant."""

    def attempts() -> Iterator[tuple[float, QueryCase]]:
        for mention in mentions:
            locations = locations_of(event, mention, semantics)
            parts = [locations, *({role: place} for role, place in reversed(locations.items())), {}]
            for part in parts:
                targets = target_form(event.kind, mention, part)
                matcher = matcher_for(targets, semantics, ontology, weights)
                matching = matcher.best()
                if len(matching) == len(targets) and (case := _connected(targets, matching, semantics)):
                    yield matcher.score(matching), case
                    break

    return max(attempts(), key=lambda attempt: attempt[0], default=(0, None))[1]


def _connected(
    targets: Sequence[Form], matching: Mapping[Form, Form], semantics: Semantics
) -> QueryCase | None:
    matched = [matching[target] for target in targets]
    event = matched[0][1]
    tree = steiner_tree(event, matched, semantics)
    consequent = tuple((target[0], event, target[2]) for target in targets if target[1] == EVENT)
    if tree is None or not all(filler in paths_from(event, tree) for _, _, filler in consequent[1:]):
        return None
    return QueryCase(tree, consequent)
