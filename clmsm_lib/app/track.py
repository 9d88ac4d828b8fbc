"""What is where after each step of a user's procedure."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Protocol

from clmsm_lib import shipped
from clmsm_lib.app.views import grid_fragment, grid_page, grid_text, printable
from clmsm_lib.data.files import straightened
from clmsm_lib.data.grids import MAX_ENTITIES, MAX_NAME_CHARACTERS, entity_names, for_model, record_of
from clmsm_lib.data.plaintext import sentences
from clmsm_lib.data.procedures import Given, entry_of
from clmsm_lib.data.records import MAX_STEPS, Entry
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Grid, Procedure, Query, Track, Tracker
from clmsm_lib.progress import bar, note
from clmsm_lib.storage import MANIFEST, WORLD, manifest_of

Cases = dict[tuple[int, int], dict[str, Any] | None]
"""By an entity's position and a step."""


@dataclass(frozen=True)
class Tracking(Grid):
    """A grid that shows itself: as text with `str`, and as a table in a notebook."""

    _cases: Cases = field(default_factory=dict, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `clmsm track --format json` prints."""
        record = record_of(self)
        for who, entity in enumerate(record["entities"]):
            for event in entity["events"]:
                if (who, event["step"]) in self._cases:
                    event["case"] = self._cases[who, event["step"]]
        return record

    def to_html(self) -> str:
        """A self-contained page."""
        return grid_page([self.to_dict()])

    def __str__(self) -> str:
        return grid_text(self.to_dict())

    def _repr_html_(self) -> str:
        return grid_fragment([self.to_dict()])


def track(
    text: Given,
    entities: Iterable[str] | None = None,
    *,
    model: str | Path = "default",
    explain: bool = False,
) -> Tracking:
    """Follow entities through one procedure.

    `text` is plain text, Markdown or JSON, a list of steps, a dict in the shape of `Tracking.to_dict`, or the
    `Path` of a file. Without `entities`, those that the input lists are taken, or its ingredients, or else
    they are proposed.
    `model` is "default", "aqa", or a folder that `clmsm finetune` made. `explain` adds AQA's analogous case
    to each event that has one. Bad input raises `InputError`.
    """
    (result,) = track_all([entry_of(text)], entities, model, explain)
    return result


def track_all(
    entries: Sequence[Entry], entities: Iterable[str] | None, model: str | Path, explain: bool
) -> Iterator[Tracking]:
    """Everything is checked before any model is loaded."""
    given = () if entities is None else entity_names(entities, "Among the entities")
    wanted = [given or entity_names(entry.fields.get("entities") or (), entry.where) for entry in entries]
    folder, cases = locate_tracker(model), locate_tracker("aqa") if explain else None
    for entry, names in bar(zip(entries, wanted, strict=True), "Tracking", total=len(entries), delay=2):
        procedure = for_model(entry.procedure)
        for name in _unmentioned(procedure, names):
            note(printable(f"{entry.where}: the text never mentions {name!r}, so its states are a guess."))
        if not (names := names or _proposed(procedure)):
            note(printable(f"{entry.where}: no entity was found. Name the things to follow."))
            yield Tracking(entry.procedure, ())
            continue
        grid = _tracked(folder, procedure, [*map(straightened, names)], model == "default")
        tracks = tuple(replace(each, name=name) for each, name in zip(grid.tracks, names, strict=True))
        yield Tracking(entry.procedure, tracks, _precedents(grid, cases) if cases else {})


def _tracked(folder: Path, procedure: Procedure, entities: Sequence[str], is_shipped: bool) -> Grid:
    def described(queries: Sequence[Query]) -> list[Grid]:
        # A user's own tracker has learnt from whole steps, and AQA's explanations are of whole steps.
        tracker = loaded_tracker(folder).track
        return [by_sentence(tracker, *query) if is_shipped else tracker(*query) for query in queries]

    if not (folder / WORLD).is_dir():
        return described([(procedure, entities)])[0]
    from clmsm_lib.app.world.tracker import load_world

    return loaded_once(load_world, folder / WORLD).track_all([(procedure, entities)], described)[0]


def _proposed(procedure: Procedure) -> tuple[str, ...]:
    """The ingredients, if they are listed."""
    from clmsm_lib.app.world.ingredients import listed_names

    if not (names := tuple(name[:MAX_NAME_CHARACTERS] for name in listed_names(procedure.ingredients))):
        from clmsm_lib.app.proposal import propose_entities

        names = propose_entities(procedure)
    if len(names) > MAX_ENTITIES:
        note(f"Only the first {MAX_ENTITIES} of {len(names)} proposed entities are followed.")
    return names[:MAX_ENTITIES]


def _unmentioned(procedure: Procedure, names: Sequence[str]) -> list[str]:
    """Those that share no word with the text, plurals apart."""
    from clmsm_lib.tracking.text import is_content, keys_of

    def words(text: str) -> set[str]:
        return set(filter(is_content, keys_of(re.sub(r"[-_]", " ", text))))

    found = words(" ".join((*procedure.ingredients, *procedure.steps)))
    return [name for name in names if (own := words(straightened(name))) and own.isdisjoint(found)]


def _precedents(grid: Grid, folder: Path) -> Cases:
    from clmsm_lib.analogy.explanation import precedent

    decision = loaded_tracker(folder).tracker.decide(grid.procedure, grid.entities)
    return {
        (who, event.step): precedent(decision, who, event)
        for who, each in enumerate(grid.tracks)
        for event in each.events
    }


# Finding the tracker that a user names, and loading any model once.

_SHIPPED = {"default": "tracker", "aqa": "aqa"}
_NEURAL, _SYMBOLIC = "tracker", "case base"


class Model(Protocol):
    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid: ...


def locate_tracker(model: str | Path) -> Path:
    """A tracker's folder. What can be checked without loading the tracker is checked here."""
    is_name = isinstance(model, str) and model in _SHIPPED
    folder = shipped.folder(_SHIPPED[str(model)]) if is_name else Path(model).expanduser().resolve()
    kind = _kind(folder)
    if is_name and kind is None:
        raise InputError(f"The model in {folder} is missing. Install clmsm again.")
    if kind not in (_NEURAL, _SYMBOLIC):
        raise InputError(
            f"There is no tracker {str(model)!r}. "
            f"Choose {', '.join(_SHIPPED)}, or a tracker's folder that `clmsm finetune` made."
        )
    if kind == _SYMBOLIC and not find_spec("spacy"):
        raise InputError(
            "AQA and its explanations need spaCy's parser. Install it: pip install 'spacy>=3.8,<3.9'"
        )
    return folder


def loaded_tracker(folder: Path) -> Any:
    """A `Model`."""
    return loaded_once(_read_tracker, folder)


def loaded_once(read: Callable[[Path], Any], folder: Path) -> Any:
    """A model is read again only when its folder has been written again."""
    return _remembered(
        read, folder, (folder / MANIFEST).stat().st_mtime_ns if (folder / MANIFEST).exists() else 0
    )


@lru_cache(maxsize=6)
def _remembered(read: Callable[[Path], Any], folder: Path, written: int) -> Any:
    return read(folder)


def _kind(folder: Path) -> object:
    if not (kind := manifest_of(folder).get("format")) and any(folder.glob("*.json")):
        raise InputError(f"{folder} is damaged, or is no tracker: its {MANIFEST} is missing or cut.")
    return kind


def _read_tracker(folder: Path) -> Model:
    if _kind(folder) == _SYMBOLIC:
        from clmsm_lib.analogy.tracker import load_case_base

        return load_case_base(folder)
    from clmsm_lib.tracking.stored import load_tracker

    return load_tracker(folder)


# Tracking steps of several sentences one sentence at a time, as most of the training text is written.


def by_sentence(tracker: Tracker, procedure: Procedure, entities: Sequence[str]) -> Grid:
    """A step's state is that after its last sentence, and its event is as sure as its least sure part."""
    parts = [sentences(step) or [step] for step in procedure.steps]
    ends = [0, *accumulate(map(len, parts))]
    if not len(parts) < ends[-1] <= MAX_STEPS:
        return tracker(procedure, entities)
    fine = tracker(replace(procedure, steps=tuple(each for step in parts for each in step)), entities)

    def coarse(track: Track) -> Track:
        sure = {event.step: event.confidence or 0.0 for event in track.events}
        least = (min(sure.get(at + 1, 1.0) for at in range(start, end)) for start, end in pairwise(ends))
        return Track(track.name, tuple(track.states[end] for end in ends), tuple(least))

    return Grid(procedure, tuple(map(coarse, fine.tracks)))
