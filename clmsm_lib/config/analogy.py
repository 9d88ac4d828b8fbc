"""Settings of analogical question answering."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from clmsm_lib.config.section import Section


class MatchingWeights(Section):
    """The three criteria by which target forms are paired with a sentence's forms."""

    ontology: PositiveFloat = 10.0
    overlap: NonNegativeFloat = 1.0
    conflicts: NonNegativeFloat = 0.001


class Ranking(Section):
    """A case's gain over no change is its score, less the threshold of its kind and of each of its places."""

    correlation_weight: NonNegativeFloat = 10.0
    """The paper's λ."""
    smoothing: PositiveFloat = 4.0
    """How many observations a sense's parents count for."""
    create_threshold: float = 3.0
    move_threshold: float = 4.5
    destroy_threshold: float = 4.0
    place_threshold: float = 2.5


class CommonSense(Section):
    """The paper's six constraints, then two rules of our own. A penalty of 0 turns its constraint off."""

    inertia: bool = True
    collocation: bool = True
    existence: bool = True
    absence: bool = True
    presence_penalty: NonNegativeFloat = 1.0
    re_existence_penalty: NonNegativeFloat = 4.0
    earlier_locations: bool = True
    containers: bool = True


LIFTED: dict[str, dict[str, float]] = {
    "inertia": {"inertia": False},
    "collocation": {"collocation": False},
    "existence": {"existence": False},
    "absence": {"absence": False},
    "presence": {"presence_penalty": 0.0},
    "re-existence": {"re_existence_penalty": 0.0},
    "earlier locations": {"earlier_locations": False},
    "containers": {"containers": False},
}
"""The change to `CommonSense` that turns each rule off."""


class AnalogySettings(Section):
    folds: int = Field(default=5, ge=2)
    matching: MatchingWeights = MatchingWeights()
    ranking: Ranking = Ranking()
    common_sense: CommonSense = CommonSense()
