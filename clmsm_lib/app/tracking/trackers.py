"""The one loader of trackers. `track` and `evaluate` both answer through `track_with`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from clmsm_lib import shipped
from clmsm_lib.app.stored import loaded_once
from clmsm_lib.data.plaintext import sentences
from clmsm_lib.data.records import MAX_STEPS
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Grid, Procedure, Track, Tracker
from clmsm_lib.storage import MANIFEST, WORLD, manifest_of

if TYPE_CHECKING:
    from clmsm_lib.app.world.tracker import WorldModel

CORRECTIONS = "corrections"
"""The folder, in a fine-tuned tracker's, of the states that it was taught."""
_SHIPPED = {"default": "tracker", "aqa": "aqa"}
_NEURAL, _SYMBOLIC = "tracker", "case base"


def locate_tracker(model: str | os.PathLike[str]) -> Path:
    """A tracker's folder. What can be checked without loading the tracker is checked here."""
    is_name = isinstance(model, str) and model in _SHIPPED
    folder = shipped.folder(_SHIPPED[str(model)]) if is_name else Path(model).expanduser().resolve()
    kind = manifest_of(folder).get("format")
    if not kind and any(folder.glob("*.json")):
        raise InputError(f"{folder} is damaged, or is no tracker: its {MANIFEST} is missing or cut.")
    if not kind and is_name:
        raise InputError(f"The model in {folder} is missing. Install clmsm again.")
    if kind not in (_NEURAL, _SYMBOLIC):
        raise InputError(
            f"There is no tracker {os.fspath(model)!r}. "
            f"Choose {', '.join(_SHIPPED)}, or a tracker's folder that `clmsm finetune` made."
        )
    if kind == _SYMBOLIC and not find_spec("spacy"):
        raise InputError(
            "AQA and its explanations need spaCy's parser. Install it: pip install 'spacy>=3.8,<3.9'"
        )
    return folder


def track_with(folder: Path, procedure: Procedure, entities: Sequence[str]) -> Grid:
    """The answer of the tracker in `folder`, with any corrections that it keeps."""
    if not (folder / CORRECTIONS).is_dir():
        return _predicted(folder, procedure, entities)
    from clmsm_lib.app.tracking.corrections import load_corrections

    corrections = loaded_once(load_corrections, folder / CORRECTIONS)
    return corrections.track(partial(_predicted, folder), procedure, entities)


def _predicted(folder: Path, procedure: Procedure, entities: Sequence[str]) -> Grid:
    """Commands go to the folder's world model, if it has one. The other tracker is loaded only if needed."""
    if (folder / WORLD).is_dir():
        world = loaded_once(_load_world, folder / WORLD)
        if world.is_commands(procedure, reading := world.read(procedure)):
            return world.track(procedure, entities, reading)
    return loaded_once(_load_tracker, folder)(procedure, entities)


def _load_world(folder: Path) -> "WorldModel":
    from clmsm_lib.app.world.tracker import load_world

    return load_world(folder)


def _load_tracker(folder: Path) -> Tracker:
    manifest = manifest_of(folder)
    if manifest["format"] == _SYMBOLIC:
        from clmsm_lib.app.tracking.case_base import load_case_base

        return loaded_once(load_case_base, folder).track
    from clmsm_lib.tracking.stored import load_tracker

    track = load_tracker(folder).track
    # One with a history of fine-tuning has learnt from whole steps, however many sentences they have.
    is_as_shipped = "adapters" in manifest and "history" not in manifest
    return partial(by_sentence, track) if is_as_shipped else track


def by_sentence(tracker: Tracker, procedure: Procedure, entities: Sequence[str]) -> Grid:
    """Track steps of several sentences one sentence at a time, as most of the training text is written.

    A step's state is that after its last sentence, and its event has the least confidence of its parts.
    """
    parts = [sentences(step) or [step] for step in procedure.steps]
    ends = [0, *accumulate(map(len, parts))]
    if not len(parts) < ends[-1] <= MAX_STEPS:
        return tracker(procedure, entities)
    fine = tracker(replace(procedure, steps=tuple(each for step in parts for each in step)), entities)

    def coarse(track: Track) -> Track:
        found = {event.step: event.confidence or 0.0 for event in track.events}
        least = (min(found.get(at + 1, 1.0) for at in range(start, end)) for start, end in pairwise(ends))
        return Track(track.name, tuple(track.states[end] for end in ends), tuple(least))

    return Grid(procedure, tuple(map(coarse, fine.tracks)))
