"""What all settings share."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen settings in which an unknown key is an error. The defaults are the `quick` profile."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
