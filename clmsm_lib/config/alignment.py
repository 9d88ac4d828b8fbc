"""Settings of action alignment."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from clmsm_lib.config.section import Section

Aligner = Literal["pairwise", "base", "extended"]


class AlignmentSettings(Section):
    encoder: str = ""
    """The encoder that pre-training starts from for this task; empty for the profile's own."""
    aligner: Aligner = "pairwise"
    """The aligner that compares the pre-training variants."""
    paper_aligners: tuple[Aligner, ...] = ()
    """The paper's aligners to run as well."""
    paper_variants: tuple[Literal["recipes", "clmsm"], ...] = ("recipes", "clmsm")
    """The encoders that `paper_aligners` run on."""
    paper_seeds: NonNegativeInt = 0
    """How many of the seeds `paper_aligners` run with; 0 for all."""
    best_encoder: str = ""
    """The published encoder under our best aligner, which runs only if one is named."""
    paper_epochs: PositiveInt = 40
    pairwise_epochs: PositiveInt = 10
