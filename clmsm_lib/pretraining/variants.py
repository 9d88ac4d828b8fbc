"""The paper's variants (section 3.1) and our control, each a row of settings."""

from dataclasses import dataclass

from clmsm_lib.pretraining.masking import Masking


@dataclass(frozen=True)
class Phase:
    masking: Masking
    contrastive: bool


@dataclass(frozen=True)
class Method:
    """How a variant is trained. Its phases share the budget equally."""

    label: str
    phases: tuple[Phase, ...]
    easy: bool = False


MLM, CL, MSM, JOINT = Phase("tokens", False), Phase("none", True), Phase("steps", False), Phase("steps", True)

VARIANTS = {
    "untouched": Method("untouched", ()),
    "recipes": Method("RECIPES", (MLM,)),
    "recipes-continued": Method("continued MLM", (MLM,)),
    "clmsm": Method("CLMSM", (JOINT,)),
    "cl": Method("CL", (CL,)),
    "msm": Method("MSM", (MSM,)),
    "cascade": Method("CAS.", (CL, MSM)),
    "random-span": Method("RS", (Phase("spans", True),)),
    "easy": Method("EASY", (JOINT,), easy=True),
}
