"""Query cases: the part of a sentence's semantics that justifies a labelled change, with that change.

A case is made in two stages. `Matcher` pairs each target form with the form that best explains it, and
`steiner_tree` adds the fewest further forms that tie the matched ones together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

from clmsm_lib.analogy.ontology import EVENTS, FROM, ROLES, TO, Ontology
from clmsm_lib.analogy.semantics import (
    ISA,
    LOCATION,
    PARTICIPANT,
    Form,
    Semantics,
    chain_of,
    paths_from,
    resemblance,
    variables,
)
from clmsm_lib.config import MatchingWeights
from clmsm_lib.procedure import Event, Kind

EVENT = "?event"
"""The open variable of a target logical form. Its other variables are the sentence's own."""
KINDS = {collection: kind for kind, collection in EVENTS.items()}
LONGEST_BRANCH = 3

Matching = dict[Form, Form]


def ontological_similarity(target: Form, form: Form, ontology: Ontology) -> float:
    """The sum of `osw` over all pairs of the two forms' predicates, collections and entities."""
    return sum(ontology.osw(one, other) for one in target for other in form if ISA not in (one, other))


def structural_overlap(matching: Matching) -> int:
    """How many pairs of target forms share a variable, with partners that share one too."""
    return sum(
        not set(variables(one)).isdisjoint(variables(other))
        and not set(variables(matching[one])).isdisjoint(variables(matching[other]))
        for one, other in combinations(matching, 2)
    )


class Matcher:
    """The bipartite graph between a target logical form and a sentence's forms."""

    def __init__(
        self, targets: Sequence[Form], semantics: Semantics, ontology: Ontology, weights: MatchingWeights
    ) -> None:
        self._semantics, self._overlap = semantics, weights.overlap
        senses = [alternative[0] for choice_set in semantics.senses for alternative in choice_set]

        def partners(target: Form) -> Sequence[Form]:
            if target[0] == ISA:
                # That a variable is the participant, or a location, is given by the label.
                return senses if target[1] == EVENT else [target]
            return [form for form in semantics.forms if form[0] != ISA and form[2] == target[2]]

        self._edges = {
            target: {
                form: weights.ontology * ontological_similarity(target, form, ontology)
                + weights.conflicts / (1 + semantics.conflicts(form))
                for form in partners(target)
            }
            for target in targets
        }

    def score(self, matching: Matching) -> float:
        edges = sum(self._edges[target][form] for target, form in matching.items())
        return edges + self._overlap * structural_overlap(matching)

    def greedy(self) -> Matching:
        """The heaviest edges first, by ontological similarity and conflict avoidance alone."""
        edges = [(target, form) for target, forms in self._edges.items() for form in forms]
        matching: Matching = {}
        for target, form in sorted(edges, key=lambda edge: -self._edges[edge[0]][edge[1]]):
            if target not in matching and self._allowed({**matching, target: form}):
                matching[target] = form
        return matching

    def best(self) -> Matching:
        """Climb from the greedy matching, on all three criteria, until no 2-exchange is better."""
        matching = self.greedy()
        while True:
            better = max(self._neighbourhood(matching), key=self.score, default=matching)
            if self.score(better) <= self.score(matching) + 1e-12:
                return matching
            matching = better

    def _neighbourhood(self, matching: Matching) -> Iterator[Matching]:
        for pair in combinations([target for target, forms in self._edges.items() if forms], 2):
            for forms in product(*(self._edges[target] for target in pair)):
                exchanged = {**matching, **dict(zip(pair, forms, strict=True))}
                if exchanged != matching and self._allowed(exchanged):
                    yield exchanged

    def _allowed(self, matching: Matching) -> bool:
        forms = matching.values()
        return len(set(forms)) == len(forms) and self._semantics.consistent(forms)


def steiner_tree(root: str, matched: Sequence[Form], semantics: Semantics) -> tuple[Form, ...] | None:
    """The matched forms, then a smallest conflict-free set of relations that joins their variables to `root`.

    A tree is a union of paths from its root, so trying every path to every variable is exact, for trees
    no deeper than `LONGEST_BRANCH`. Returns `None` if there is no such tree.
    """
    relations = [form for form in semantics.forms if form[0] != ISA]

    def paths(visited: tuple[str, ...], goal: str) -> Iterator[tuple[Form, ...]]:
        if visited[-1] == goal:
            yield ()
        elif len(visited) <= LONGEST_BRANCH:
            for form in relations:
                for near, far in (form[1:], form[:0:-1]):
                    if near == visited[-1] and far not in visited:
                        yield from ((form, *rest) for rest in paths((*visited, far), goal))

    trees = [tuple(matched)]
    for terminal in dict.fromkeys(variable for form in matched for variable in variables(form)):
        branches = list(paths((root,), terminal))
        grown = dict.fromkeys(tuple(dict.fromkeys(tree + branch)) for tree in trees for branch in branches)
        trees = [tree for tree in grown if semantics.consistent(tree)]
    return min(trees, key=len, default=None)


@dataclass(frozen=True)
class QueryCase:
    """The forms of a sentence, and the change that follows from them.

    Each side starts with its event's `isa` statement, and the consequent's next is the participant's role.
    """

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


def build_case(
    event: Event, mentions: Sequence[str], semantics: Semantics, ontology: Ontology, weights: MatchingWeights
) -> QueryCase | None:
    """The case that covers most of a labelled change, or `None` if none covers its event and participant."""
    found: dict[QueryCase, float] = {}
    for mention in mentions:
        locations = locations_of(event, mention, semantics)
        for kept in (locations, *({role: place} for role, place in reversed(locations.items())), {}):
            targets = target_form(event.kind, mention, kept)
            matcher = Matcher(targets, semantics, ontology, weights)
            matching = matcher.best()
            if len(matching) == len(targets) and (case := _connected(targets, matching, semantics)):
                found[case] = matcher.score(matching)
                break
    return max(found, key=found.__getitem__, default=None)


def _connected(targets: Sequence[Form], matching: Matching, semantics: Semantics) -> QueryCase | None:
    matched = [matching[target] for target in targets]
    event = matched[0][1]
    tree = steiner_tree(event, matched, semantics)
    consequent = tuple((target[0], event, target[2]) for target in targets if target[1] == EVENT)
    if tree is None or not all(filler in paths_from(event, tree) for _, _, filler in consequent[1:]):
        return None
    return QueryCase(tree, consequent)
