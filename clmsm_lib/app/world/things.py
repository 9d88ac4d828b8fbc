"""Things join mixtures, which lie in vessels, which lie in places. Contents move with their holder."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from math import prod
from operator import itemgetter
from typing import NamedTuple

from clmsm_lib.app.world.roles import STUFF, Kind
from clmsm_lib.procedure import ABSENT, UNKNOWN

_DEEPEST = 12  # holders that are reported


class Stay(NamedTuple):
    """From the state after `step` on. `sure` is the chance that the move which began it was read rightly."""

    step: int
    holder: "Thing | None"
    sure: float = 1.0
    exists: bool = True


@dataclass(eq=False)
class Thing:
    """`names` has each name with the step from which it holds. A mixture has none until the text names it."""

    kind: Kind
    names: list[tuple[int, str]] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=lambda: [Stay(0, None)])
    contents: list["Thing"] = field(default_factory=list)
    host: "Thing | None" = None
    """The member of a mixture that the others were put into or onto."""
    first_step: int = 0
    grown: int = 0
    """The last step in which something joined it."""

    @property
    def holder(self) -> "Thing | None":
        return self.stays[-1].holder

    @property
    def origin(self) -> "Thing | None":
        """Where it was first, if it is elsewhere now."""
        first = next((stay.holder for stay in self.stays if stay.holder and not stay.holder.is_stuff), None)
        return None if first is None or self.lies_in(first) else first

    @property
    def formed(self) -> int:
        return next((stay.step for stay in self.stays if stay.exists), 0)

    @property
    def is_stuff(self) -> bool:
        return self.kind in STUFF

    def stay(self, step: int) -> Stay:
        return self.stays[bisect_right(self.stays, step, key=itemgetter(0)) - 1]

    def name(self, step: int) -> str:
        return next((name for since, name in reversed(self.names) if since <= step), "")

    def holders(self, step: int | None = None) -> Iterator["Thing"]:
        """Innermost first; now, or after a step."""
        thing = self
        while holder := (thing.holder if step is None else thing.stay(step).holder):
            yield (thing := holder)

    def call(self, name: str, step: int) -> None:
        """A mixture has its name from when it was complete, unless it has had another since."""
        is_renamed = any(since >= self.grown for since, _ in self.names)
        self.names.append((step if is_renamed else self.grown, name))

    def serve_as(self, kind: Kind, step: int) -> None:
        """A rack is a place for a tin, and then a vessel for the cake, when the tin is off it."""
        self.kind = kind
        for each in list(self.contents):
            if kind == "vessel" and not each.is_stuff:
                each.move(None, step)

    def whereabouts(self, step: int) -> tuple[str, tuple[str, ...], float]:
        """After a step: its state, the names of all that holds it, and how sure its vessel is."""
        chain = [self, *islice(self.holders(step), _DEEPEST)]
        if not (self.name(step) and all(each.stay(step).exists for each in chain)):
            return ABSENT, (), min(each.stay(step).sure for each in chain)
        mixtures = list(takewhile(lambda each: each.is_stuff, chain[1:]))
        hosts = [each.host.name(step) if each.host and each.host not in chain else "" for each in mixtures]
        called = (each.name(step) or host for each, host in zip(mixtures, hosts, strict=True))
        names = list(filter(None, called))
        around = [each.name(step) for each in chain[1 + len(mixtures) :]] or [*filter(None, hosts)][:1]
        if mixtures and not (names or around or mixtures[-1].host):
            names = ["mixture"]
        sure = prod(each.stay(step).sure for each in (self, *mixtures))
        return next(iter(around), UNKNOWN), tuple(dict.fromkeys((*names, *around))), sure

    @property
    def whole(self) -> "Thing":
        """The mixture that it has become part of, or itself."""
        thing = self
        while thing.is_stuff and thing.holder and thing.holder.is_stuff:
            thing = thing.holder
        return thing

    @property
    def load(self) -> "Thing | None":
        """The stuff that was last put in it."""
        return next((each for each in reversed(self.contents) if each.is_stuff), None)

    def lies_in(self, other: "Thing") -> bool:
        return other is self or other in self.holders()

    def move(self, holder: "Thing | None", step: int, sure: float = 1.0, exists: bool = True) -> None:
        if self.holder:
            self.holder.contents.remove(self)
        if holder:
            holder.contents.append(self)
            holder.grown = max(holder.grown, step)
        self.stays.append(Stay(step, holder, sure, exists))


def put(
    thing: Thing, target: Thing, step: int, sure: float, host: bool = False, in_vessel: bool = True
) -> None:
    """Stuff mixes with the stuff that it meets. A `host` holds what it meets, as cells hold a plasmid.

    A thing goes to a place `in_vessel`, unless it is poured there, or is a vessel itself.
    """
    if target.kind == "place" and in_vessel:
        thing = [thing, *(each for each in thing.holders() if each.kind != "place")][-1]
    elif target.is_stuff and not thing.is_stuff:  # a tube that stands in water, or a pan of something added
        thing, target = (thing.load, target) if thing.load else (thing, target.whole.holder or target)
    if thing.lies_in(target.whole) or target.lies_in(thing):
        return None
    met = target.whole if target.is_stuff else target.load if target.kind == "vessel" else None
    if not (met and thing.is_stuff):
        return thing.move(target, step, sure)
    if met.kind != "mixture":
        mixture = Thing("mixture", stays=[Stay(0, None, exists=False)])
        mixture.host = met if host and target.is_stuff else None
        mixture.move(met.holder, step, met.stays[-1].sure)
        met.move(mixture, step)
        met = mixture
    is_plain = not (thing.names or thing.host) or any(each.contents for each in thing.contents)
    if thing.kind == "mixture" and is_plain:  # so that mixtures do not nest without end
        for each in list(thing.contents):
            each.move(met, step, sure * each.stays[-1].sure)
    return thing.move(met, step, sure)
