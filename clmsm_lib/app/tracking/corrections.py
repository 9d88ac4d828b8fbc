"""A user's corrected grids, which a fine-tuned tracker keeps. They hold wherever the steps are the same."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel

from clmsm_lib.app.stored import VERSION, read_manifest
from clmsm_lib.procedure import ABSENT, UNKNOWN, Followed, Grid, Procedure, Track, Tracker
from clmsm_lib.storage import MANIFEST, digest_of, write_versioned

FORMAT = "corrections"


class Corrections(BaseModel):
    """`states` has each entity's, under the digest of a procedure's steps."""

    states: dict[str, dict[str, tuple[str, ...]]]

    def track(self, tracker: Tracker, procedure: Procedure, entities: Sequence[str]) -> Grid:
        """The tracker's answer, but with the user's states, which are certain."""
        grid, known = tracker(procedure, entities), self.states.get(_digest(procedure), {})
        tracks = list(grid.tracks)
        for at, track in enumerate(tracks):
            if states := known.get(track.name.lower()):
                tracks[at] = replace(track, states=states, confidences=(1.0,) * len(procedure.steps))
        followed = [track for track in tracks if isinstance(track, Followed)]
        if not followed or tuple(tracks) == grid.tracks:
            return Grid(procedure, tuple(tracks))
        places = sorted({state for track in tracks for state in track.states} - {ABSENT, UNKNOWN})
        return Grid(procedure, tuple(_rechained(grid.tracks, followed, tracker(procedure, places))))


def _rechained(before: Sequence[Track], after: Sequence[Followed], places: Grid) -> Iterable[Followed]:
    """The corrected tracks, with chains of holders that fit their states. `places` says where those are."""
    around = {each.name: each.within for each in places.tracks if isinstance(each, Followed)}

    def chain(old: Track, new: Followed, step: int) -> tuple[str, ...]:
        state, was = new.states[step], new.within[step]
        if state == old.states[step]:
            return was
        if state == ABSENT:
            return ()
        # It is still in a mixture only if all of that mixture has been put in the same place.
        mixtures = [
            name
            for name in takewhile(lambda name: name != old.states[step], was)
            if all(each.states[step] == state for each in after if name in each.within[step])
        ]
        holders = () if state == UNKNOWN else (state, *around[state][step])
        return tuple(dict.fromkeys((*mixtures, *holders)))

    for old, new in zip(before, after, strict=True):
        yield replace(new, within=tuple(chain(old, new, step) for step in range(len(new.states))))


def _digest(procedure: Procedure) -> str:
    return digest_of([step.lower().split() for step in procedure.steps])


def save_corrections(grids: Iterable[Grid], folder: Path, unlearnt: Sequence[str]) -> None:
    """Where two grids give one entity in the same steps, the later one counts."""
    states: dict[str, dict[str, tuple[str, ...]]] = {}
    for grid in grids:
        states.setdefault(_digest(grid.procedure), {}).update({t.name.lower(): t.states for t in grid.tracks})
    write_versioned(folder / MANIFEST, FORMAT, VERSION, {"states": states, "unlearnt": unlearnt})


def load_corrections(folder: Path) -> Corrections:
    return read_manifest(folder, FORMAT, Corrections)
