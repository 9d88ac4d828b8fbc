"""Each ProPara worker's own answer as a grid. Workers share the gold lifetimes, and differ on places."""

from collections.abc import Sequence

from clmsm_lib.data.propara import Label
from clmsm_lib.procedure import ABSENT, UNKNOWN, Grid, Track, aliases


def worker_grid(gold: Grid, labels: Sequence[Label]) -> Grid:
    return Grid(gold.procedure, tuple(_worker_track(track, labels) for track in gold.tracks))


def _worker_track(gold: Track, labels: Sequence[Label]) -> Track:
    names = set(aliases(gold.name.lower()))
    own = {label.step: label for label in labels if names & {name.lower() for name in label.participants}}
    states: list[str] = []
    place = UNKNOWN
    for step, state in enumerate(gold.states):
        if step in own:
            place = own[step].after.lower()
        if state == ABSENT or place in (ABSENT, ""):
            place = UNKNOWN
        states.append(ABSENT if state == ABSENT else place)
    # Where a thing left from also says where it had been.
    source = UNKNOWN
    for step in reversed(range(len(states))):
        if step + 1 in own:
            source = own[step + 1].before.lower()
        elif states[step] == ABSENT:
            source = UNKNOWN
        if states[step] == UNKNOWN and source not in (ABSENT, ""):
            states[step] = source
    return Track(gold.name, tuple(states))
