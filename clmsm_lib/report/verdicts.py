"""The paper's claims, and what our paired differences say about each."""

from collections.abc import Mapping
from dataclasses import dataclass

from clmsm_lib.metrics.intervals import LEVEL, Difference

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "not resolved at this scale"
_TASKS = ("macro", "cooking", "ara")


@dataclass(frozen=True)
class Claim:
    """CLMSM scores higher than each of the `rivals` on the `measures`."""

    text: str
    rivals: tuple[str, ...]
    measures: tuple[str, ...]


CLAIMS = (
    Claim("Joint training beats one objective, and both in turn", ("cl", "msm", "cascade"), _TASKS),
    Claim("Masking steps beats masking random spans", ("random-span",), _TASKS),
    Claim("Hard triplets beat easy ones", ("easy",), _TASKS),
    Claim(
        "What is learnt on recipes helps on open text",
        ("untouched", "recipes", "recipes-continued"),
        ("macro",),
    ),
    Claim("Locations named long ago are found more often", ("recipes",), ("far",)),
)


def verdict(evidence: Mapping[tuple[str, str], Difference]) -> str:
    """From CLMSM's lead for each (rival, measure).

    A difference counts if its interval, widened for the number of comparisons (Bonferroni), excludes zero.
    Supported: each rival loses somewhere, and none wins. Contradicted: one wins and never loses.
    """
    clear = {key: gap.value for key, gap in evidence.items() if gap.p < (1 - LEVEL) / len(evidence)}
    beaten = {rival for (rival, _), lead in clear.items() if lead > 0}
    winners = {rival for (rival, _), lead in clear.items() if lead < 0}
    if winners - beaten:
        return CONTRADICTED
    return SUPPORTED if beaten and not winners and beaten == {rival for rival, _ in evidence} else UNRESOLVED
