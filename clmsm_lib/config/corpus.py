"""Settings of the corpus and its triplets."""

from pydantic import Field, NonNegativeInt, PositiveInt

from clmsm_lib.config.section import Section


class CorpusSettings(Section):
    sources: tuple[str, ...] = Field(default=("recipes",), min_length=1)
    """Data sets from `clmsm data status`, or paths of your own files and folders."""
    min_steps: PositiveInt = 4
    split_every_step: bool = False
    """Split every step into sentences, not only a method that is one block of text."""
    unpaired_share: float = Field(default=0.1, ge=0, le=1)
    """The share of dishes with a single recipe to keep. They serve only as negatives and for MLM."""
    sample_recipes: PositiveInt = 2000
    """How many recipes to generate when the built-in sample stands in."""


class TripletSettings(Section):
    name_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    neighbours: PositiveInt = 20
    held_out_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of dishes that pre-training never sees."""
    seed: NonNegativeInt = 0
