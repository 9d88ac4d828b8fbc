"""Settings of the language-model baselines."""

from pydantic import NonNegativeInt, PositiveInt

from clmsm_lib.config.section import Section


class LlmSettings(Section):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A transformers model, or the name that `endpoint` knows. `tiny` is a random model for tests."""
    endpoint: str = ""
    """The base address of an OpenAI-compatible service; empty to run `model` here."""
    shots: tuple[PositiveInt, ...] = (1, 3)
    paragraphs: NonNegativeInt = 3
    """How many test paragraphs to ask about; 0 for all."""
