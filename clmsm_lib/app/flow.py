"""The layout of the flow picture: a line for each entity, drawn beside those that it lies with."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from statistics import fmean
from typing import Any

from clmsm_lib.procedure import ABSENT, UNKNOWN

Record = Mapping[str, Any]

DOUBTFUL = 0.7
"""An event whose confidence is below this is marked, in the picture and in the tables."""
MOST_ENTITIES, MOST_STEPS = 40, 60
_COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #b8860b #56b4e9 #1c2430 #8c6bb1".split()
_ROW, _LINE, _ABOVE, _TOP = 30, 4, 24, 44  # pixels between entities, lines of one bundle, and bundles
_BEND, _LONGEST = 22, 30
_LABEL_LETTER, _NAME_LETTER = 6.2, 7.8  # pixels in DejaVu Sans, which is wider than most systems' fonts


def is_doubtful(event: Record) -> bool:
    return event["confidence"] is not None and event["confidence"] < DOUBTFUL


def flow(record: Record) -> dict[str, Any] | None:
    """None if nothing is ever anywhere, or if the picture would be too large to read."""
    entities, states = record["entities"], range(len(record["steps"]) + 1)
    if len(entities) > MOST_ENTITIES or len(states) > MOST_STEPS + 1:
        return None
    if not any(chain for entity in entities for chain in entity["within"]):
        return None
    together = [_bundles(entities, state) for state in states]
    keys = [{who: bundle[0] for bundle in own for who in bundle} for own in together]
    order = sorted(range(len(entities)), key=lambda who: [own.get(who, who) for own in reversed(keys)])
    heights = [_heights(own, order) for own in together]
    stays = list(_stays(entities, together, heights))

    widths = [10.0 for _ in states]
    for label, first, last, *_ in stays:
        room = sum(widths[first : last + 1]) + _BEND * (last - first + 0.5)
        widths[last] += max(0, _LABEL_LETTER * _letters(label) - room)
    left = 16 + _NAME_LETTER * max(_letters(_short(entity["name"])) for entity in entities)
    starts = list(accumulate((width + _BEND for width in widths), initial=left))

    def path(who: int) -> Iterator[str]:
        for state, (x, own) in enumerate(zip(starts, heights, strict=False)):
            if who in own:
                before, y, middle = heights[state - 1].get(who) if state else None, own[who], x - _BEND / 2
                bend = f"C{middle:.0f} {before} {middle:.0f} {y} {x:.0f} {y}"
                yield f"{bend if before else f'M{x:.0f} {y}'}h{widths[state]:.0f}"

    lowest = max(_TOP + _ROW * (len(order) - 1), *(y for own in heights for y in own.values()))
    lines, boxes, doubts = [], [], []
    for row, who in enumerate(order):
        name, colour = _short(entities[who]["name"]), _COLOURS[row % len(_COLOURS)]
        lines.append((name, _TOP + _ROW * row, colour, "".join(path(who))))
        steps = (event["step"] for event in entities[who]["events"] if is_doubtful(event))
        for step in steps:
            state = step if who in heights[step] else step - 1  # one that ends is marked where it was last
            doubts.append(
                (name, round(starts[state] + (0 if state == step else widths[state])), heights[state][who])
            )
    for label, first, last, top, bottom in stays:
        width = round(starts[last] + widths[last] - starts[first]) + 6
        boxes.append((label, round(starts[first]) - 3, top - 5, width, bottom - top + 10))
    return {
        "width": round(starts[-1]),
        "height": lowest + _ROW,
        "left": round(left) - 6,
        "steps": [(round(x - _BEND / 2), text) for x, text in zip(starts[1:], record["steps"], strict=False)],
        "lines": lines,
        "boxes": boxes,
        "doubts": doubts,
    }


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST else name[: _LONGEST - 1] + "…"


def _letters(text: str) -> float:
    """Its width, in ordinary small letters."""
    return sum(1.3 if letter.isupper() or letter in "mw" else 1 for letter in text)


def _holder(entity: Record, state: int) -> str | None:
    """Its vessel, or with no vessel its mixture."""
    place = entity["states"][state]
    return next(reversed(entity["within"][state]), None) if place == UNKNOWN else place


def _bundles(entities: Sequence[Record], state: int) -> list[list[int]]:
    """The entities that exist, by what holds them. One that nothing holds is alone."""
    found: dict[object, list[int]] = {}
    for who, entity in enumerate(entities):
        if entity["states"][state] != ABSENT:
            found.setdefault(_holder(entity, state) or who, []).append(who)
    return list(found.values())


def _heights(bundles: Sequence[list[int]], order: list[int]) -> dict[int, int]:
    """A bundle lies at the mean of its entities' rows, or lower if another is in the way."""
    heights, free = dict[int, int](), 0
    for bundle in sorted(bundles, key=lambda own: fmean(map(order.index, own))):
        top = max(free, round(_TOP + _ROW * fmean(map(order.index, bundle)) - _LINE * (len(bundle) - 1) / 2))
        heights |= {who: top + _LINE * at for at, who in enumerate(sorted(bundle, key=order.index))}
        free = top + _LINE * len(bundle) + _ABOVE
    return heights


def _stays(
    entities: Sequence[Record], together: Sequence[list[list[int]]], heights: Sequence[dict[int, int]]
) -> Iterator[tuple[str, int, int, int, int]]:
    """Each box's label, its first and last state, and its top and bottom line."""
    found: dict[tuple[str, int, int], list[int]] = {}
    for state, bundles in enumerate(together):
        for bundle in bundles:
            chains = [entities[who]["within"][state] for who in bundle]
            shared = [name for name in chains[0] if all(name in chain for chain in chains)]
            if label := " › ".join(map(_short, shared[-3:])):
                own = [heights[state][who] for who in bundle]
                found.setdefault((label, min(own), max(own)), []).append(state)
    for (label, top, bottom), states in found.items():
        for _, run in groupby(enumerate(states), lambda pair: pair[1] - pair[0]):
            consecutive = [state for _, state in run]
            yield label, consecutive[0], consecutive[-1], top, bottom
