import pytest

from clmsm_lib.analogy.memory import learn, pooled
from clmsm_lib.analogy.ontology import core_ontology
from clmsm_lib.analogy.semantics import interpret
from clmsm_lib.analogy.tracker import AnalogicalTracker
from clmsm_lib.config import AnalogySettings
from clmsm_lib.procedure import Grid, Procedure, Track

LESSONS = [
    ("Sand drifts from the beach to the ocean.", {"sand": ("beach", "ocean")}),
    ("The juice flows into the cup.", {"juice": ("?", "cup")}),
    ("The cart travels to the barn.", {"cart": ("?", "barn")}),
    ("The caterpillar turns into a moth.", {"caterpillar": ("?", "-"), "moth": ("-", "?")}),
    ("The cells produce protein.", {"protein": ("-", "?")}),
    ("The guard watches the gate.", {"gate": ("?", "?")}),
]


@pytest.fixture(scope="session")
def core():
    return core_ontology()


@pytest.fixture(scope="session")
def read(core):
    """`read(steps, participants)` is each step's semantics."""
    return lambda steps, participants=(), ontology=core: interpret(steps, participants, ontology)


@pytest.fixture(scope="session")
def memory(core):
    """What a few sentences teach, each seen often enough to be believed."""
    grids = [Grid(Procedure((s,)), tuple(Track(*pair) for pair in tracks.items())) for s, tracks in LESSONS]
    weights = AnalogySettings().matching
    return pooled([learn(grid, core, weights) for grid in grids] * 10, core)


@pytest.fixture(scope="session")
def decide(memory, core):
    def decided(steps, entities, **rules):
        tracker = AnalogicalTracker(memory, core, AnalogySettings(common_sense=rules))
        return tracker.decide(Procedure(tuple(steps)), entities)

    return decided
