"""The whole system, as a tracker."""

from collections.abc import Callable, Sequence

from clmsm_lib.analogy.decision import Decision, Evidence
from clmsm_lib.analogy.memory import Memory
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.retrieval import Retriever
from clmsm_lib.analogy.semantics import interpret, stated_place
from clmsm_lib.analogy.syntax import Parse, parse
from clmsm_lib.config.analogy import AnalogySettings
from clmsm_lib.procedure import Grid, Procedure


class AnalogicalTracker:
    """A `procedure.Tracker`. `decide` keeps what lies behind the grid, for `explanation.explain`."""

    def __init__(
        self,
        memory: Memory,
        ontology: Ontology,
        settings: AnalogySettings,
        parser: Callable[[str], Parse] = parse,
    ) -> None:
        self._retriever = Retriever(memory, ontology, settings.ranking.smoothing)
        self._ontology, self._settings, self._parser = ontology, settings, parser

    def __call__(self, procedure: Procedure, entities: Sequence[str]) -> Grid:
        return self.decide(procedure, entities).grid

    def decide(self, procedure: Procedure, entities: Sequence[str]) -> Decision:
        steps = interpret([self._parser(step) for step in procedure.steps], entities, self._ontology)
        found = [self._retriever.candidates(semantics) for semantics in steps]
        arguments = [frozenset().union(*(each.arguments for each in step.readings)) for step in steps]
        everyone = range(len(entities))
        evidence = Evidence(
            procedure,
            tuple(entities),
            [[step[who] for step in found] for who in everyone],
            [[bool(step.mentions[who]) for step in steps] for who in everyone],
            [[stated_place(step, who) for step in steps] for who in everyone],
            [
                [
                    not nouns.isdisjoint(step.mentions[who])
                    for step, nouns in zip(steps, arguments, strict=True)
                ]
                for who in everyone
            ],
        )
        return Decision(evidence, self._settings.ranking, self._settings.common_sense)
