"""Grids as JSON: the shape that `clmsm track` prints, and that `clmsm finetune` learns from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clmsm_lib.data.files import straightened, tidy
from clmsm_lib.data.procedures import entries_of
from clmsm_lib.data.records import Entry
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, Event, Followed, Grid, Procedure, Track, kind_of_change
from clmsm_lib.progress import note

MAX_ENTITIES, MAX_NAME_CHARACTERS = 200, 200
_STATES = f'a place, "{UNKNOWN}" for an unknown place, or "{ABSENT}" for a thing that does not exist'


def entity_names(given: Any, where: str) -> tuple[str, ...]:
    """The distinct names in a list of names or of `{"name": ...}` objects, or the one in a text."""
    names = []
    for item in given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]:
        name = item.get("name") if isinstance(item, Mapping) else item
        if not isinstance(name, str) or not any(map(str.isalnum, name)):
            raise InputError(f'{where}: an entity has no name. List them as in ["water", "salt"].')
        if len(name) > MAX_NAME_CHARACTERS:
            raise InputError(
                f"{where}: an entity's name has over {MAX_NAME_CHARACTERS} characters. Shorten it."
            )
        names.append(tidy(name))
    if len(distinct := tuple(dict.fromkeys(names))) > MAX_ENTITIES:
        raise InputError(f"{where}: there are over {MAX_ENTITIES} entities. Take a part of them at a time.")
    return distinct


def for_model(procedure: Procedure) -> Procedure:
    """With the quotes that a model knows. A user is shown their own."""
    steps, ingredients = (tuple(map(straightened, each)) for each in (procedure.steps, procedure.ingredients))
    return replace(procedure, steps=steps, ingredients=ingredients, title=straightened(procedure.title))


def record_of(grid: Grid) -> dict[str, Any]:
    procedure = grid.procedure
    about = {"id": procedure.id, "title": procedure.title, "topic": procedure.topic}
    entities = [
        {
            "name": track.name,
            "states": list(track.states),
            "within": _within(track),
            "events": list(map(_event_record, track.events)),
        }
        for track in grid.tracks
    ]
    known = {name: value for name, value in about.items() if value}
    return {**known, "steps": list(procedure.steps), "entities": entities}


def _within(track: Track) -> list[list[str]]:
    """A grid tracker knows only one holder."""
    if isinstance(track, Followed):
        return list(map(list, track.within))
    return [[] if state in (ABSENT, UNKNOWN) else [state] for state in track.states]


def _event_record(event: Event) -> dict[str, Any]:
    confidence = None if event.confidence is None else round(event.confidence, 3)
    return {
        "step": event.step,
        "kind": event.kind,
        "from": event.before,
        "to": event.after,
        "confidence": confidence,
    }


def read_grids(path: Path) -> list[Grid]:
    """An entity's `states` are its labels. Its `events` count only where it has no `states`."""
    return [_grid(entry) for entry in entries_of(path)]


def _grid(entry: Entry) -> Grid:
    listed = entry.fields.get("entities")
    if not isinstance(listed, list) or not all(isinstance(each, Mapping) for each in listed):
        raise InputError(
            f"{entry.where} has no labelled entities. Correct the output of `clmsm track --format json`."
        )
    if len(entity_names(listed, entry.where)) < len(listed):
        raise InputError(f"{entry.where}: two entities have the same name. Rename or remove one.")
    tracks = (_track(each, len(entry.procedure.steps), entry.where) for each in listed)
    return Grid(for_model(entry.procedure), tuple(tracks))


def _track(record: Mapping[str, Any], steps: int, where: str) -> Track:
    (name,) = entity_names([record], where)
    where, states, events = f"{where}, entity {name!r}", record.get("states"), record.get("events")
    if states is None and isinstance(events, list):
        return Track(straightened(name), _replayed(events, steps, where))
    if not isinstance(states, list) or len(states) != steps + 1:
        raise InputError(
            f"{where}: {steps} steps need a list of {steps + 1} states. "
            "Give one for before the first step, and one for after each."
        )
    track = Track(straightened(name), tuple(_state(each, where) for each in states))
    if events and not _are_stale_or_equal(events, track.states, record.get("within")):
        note(
            f"{where}: its events and its states differ, and the states are used. "
            "If you corrected the events, delete its states."
        )
    return track


def _state(value: Any, where: str) -> str:
    if not isinstance(value, str) or not (state := straightened(tidy(value))):
        raise InputError(f"{where}: {value!r:.40} is no state. Write {_STATES}.")
    return ABSENT if state in ("–", "—") else state


def _are_stale_or_equal(events: Any, states: tuple[str, ...], within: Any) -> bool:
    """Whether the events differ only from states that were corrected. Such events still fit `within`."""
    try:
        told = _replayed(events, len(states) - 1, "")
        changed = [at for at, state in enumerate(states) if state != told[at]]
        return all(
            states[at] not in within[at] if told[at] in (UNKNOWN, ABSENT) else told[at] in within[at]
            for at in changed
        )
    except (InputError, TypeError, LookupError):
        return False


def _change(event: Any, steps: int, where: str) -> tuple[int, str, str]:
    """An event's step, and the states before and after. Its kind supplies those that it leaves out."""
    step = event.get("step") if isinstance(event, Mapping) else None
    if type(step) is not int or not 1 <= step <= steps:
        raise InputError(f'{where}: an event has no "step" from 1 to {steps}. Correct it.')
    kind = event.get("kind")
    before = _state(event.get("from") or (ABSENT if kind == "create" else UNKNOWN), where)
    after = _state(event.get("to") or (ABSENT if kind == "destroy" else UNKNOWN), where)
    if kind not in (None, kind_of_change(before, after)):
        raise InputError(f"{where}: step {step} is no {kind!s:.40} from {before} to {after}. Correct it.")
    return step, before, after


def _replayed(events: list[Any], steps: int, where: str) -> tuple[str, ...]:
    changes = sorted(_change(each, steps, where) for each in events)
    states = [changes[0][1] if changes else UNKNOWN]
    for step, before, after in changes:
        if step < len(states) or (before == ABSENT) != (states[-1] == ABSENT):
            raise InputError(f"{where}: the event in step {step} contradicts an earlier one. Correct either.")
        states += [states[-1]] * (step - len(states)) + [after]
    return tuple(states + [states[-1]] * (steps + 1 - len(states)))
