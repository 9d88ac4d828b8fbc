"""Settings of the language-model baselines."""

from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from clmsm_lib.config.section import Section

KEY_VARIABLE = "CLMSM_LLM_API_KEY"
"""The only place that an endpoint's key is read from. Settings are printed and stored, so they hold none."""


class LlmSettings(Section):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A transformers model, or the name that `endpoint` knows. `tiny` is a random model for tests."""
    endpoint: str = ""
    """The base address of an OpenAI-compatible service; empty to run `model` here."""
    shots: tuple[PositiveInt, ...] = Field(default=(1, 3), min_length=1)
    paragraphs: NonNegativeInt = 3
    """How many test paragraphs to ask about; 0 for all."""
    tokens_per_entity: PositiveInt = 40
    """The longest reply is this many tokens for each entity asked about."""
    timeout_seconds: PositiveFloat = 60
    retries: NonNegativeInt = 4

    @field_validator("endpoint")
    @classmethod
    def _is_a_bare_address(cls, endpoint: str) -> str:
        parts = urlsplit(endpoint)
        if endpoint and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError("give an address that starts with http:// or https://")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(f"give the address without a user or a query, and put the key in {KEY_VARIABLE}")
        return endpoint.rstrip("/")
