"""`track`: what is where after each step of a user's procedure."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clmsm_lib import shipped
from clmsm_lib.app.stored import MODELS_LOCK, loaded_once
from clmsm_lib.app.tracking.trackers import locate_tracker, track_with
from clmsm_lib.app.views import grid_fragment, grid_page, grid_text, printable
from clmsm_lib.data.files import straightened
from clmsm_lib.data.grids import MAX_ENTITIES, MAX_NAME_CHARACTERS, entity_names, for_model, record_of
from clmsm_lib.data.procedures import Given, entry_of
from clmsm_lib.data.records import Entry
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.progress import bar, note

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
        with MODELS_LOCK:
            result = _track_entry(entry, names, folder, cases)
        yield result


def _track_entry(entry: Entry, names: Sequence[str], folder: Path, cases: Path | None) -> Tracking:
    procedure = for_model(entry.procedure)
    for name in _unmentioned(procedure, names):
        note(printable(f"{entry.where}: the text never mentions {name!r}, so its states are a guess."))
    if not (names := names or _proposed(procedure)):
        note(printable(f"{entry.where}: no entity was found. Name the things to follow."))
        return Tracking(entry.procedure, ())
    grid = track_with(folder, procedure, [*map(straightened, names)])
    tracks = tuple(replace(each, name=name) for each, name in zip(grid.tracks, names, strict=True))
    return Tracking(entry.procedure, tracks, _precedents(grid, cases) if cases else {})


def _proposed(procedure: Procedure) -> tuple[str, ...]:
    """The ingredients, if they are listed."""
    from clmsm_lib.data.ingredients import listed_names

    if not (names := tuple(name[:MAX_NAME_CHARACTERS] for name in listed_names(procedure.ingredients))):
        names = loaded_once(_load_proposer, shipped.folder("entities"))(procedure)
    if len(names) > MAX_ENTITIES:
        note(f"Only the first {MAX_ENTITIES} of {len(names)} proposed entities are followed.")
    return names[:MAX_ENTITIES]


def _load_proposer(folder: Path) -> Callable[[Procedure], tuple[str, ...]]:
    from clmsm_lib.app.tracking.proposal import load_proposer

    return load_proposer(folder)


def _unmentioned(procedure: Procedure, names: Sequence[str]) -> list[str]:
    """Those that share no word with the text, plurals apart."""
    from clmsm_lib.tracking.text import is_content, keys_of

    def words(text: str) -> set[str]:
        return set(filter(is_content, keys_of(re.sub(r"[-_]", " ", text))))

    found = words(" ".join((*procedure.ingredients, *procedure.steps)))
    return [name for name in names if (own := words(straightened(name))) and own.isdisjoint(found)]


def _precedents(grid: Grid, folder: Path) -> Cases:
    from clmsm_lib.app.tracking.case_base import load_case_base, precedent

    decision = loaded_once(load_case_base, folder).tracker.decide(grid.procedure, grid.entities)
    return {
        (who, event.step): precedent(decision, who, event)
        for who, each in enumerate(grid.tracks)
        for event in each.events
    }
