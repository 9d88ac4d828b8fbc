"""Settings of analogical question answering."""

from pydantic import Field

from clmsm_lib.config.section import Section


class AnalogySettings(Section):
    folds: int = Field(5, ge=2)
