"""The first stage of making a case: pairing each target form with the form that best explains it."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from clmsm_lib.analogy.logic import ISA, Form, Semantics, variables
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.config.analogy import MatchingWeights

EVENT = "?event"
"""The open variable of a target logical form. Its other variables are the sentence's own."""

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
                return senses if target[1] == EVENT else [form for form in semantics.forms if form == target]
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
