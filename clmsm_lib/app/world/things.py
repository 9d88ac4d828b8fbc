"""Things join mixtures, which lie in vessels, which lie in places. Contents move with their holder."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from math import prod
from operator import itemgetter
from typing import NamedTuple

from clmsm_lib.app.world.mentions import Mention
from clmsm_lib.app.world.roles import STUFF, Kind
from clmsm_lib.procedure import ABSENT, UNKNOWN

_DEEPEST = 12  # holders that are reported


class Stay(NamedTuple):
    """From the state after `step` on. `sure` is the chance that the move which began it was read rightly.

    In a mixture, `host` is the member that the thing was put into or onto, as cells are for a plasmid.
    """

    step: int
    holder: "Thing | None"
    sure: float = 1.0
    exists: bool = True
    host: "Thing | None" = None


@dataclass(eq=False)
class Thing:
    """`names` has each name with the step from which it holds. A mixture has none until the text names it."""

    kind: Kind
    names: list[tuple[int, str]] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=lambda: [Stay(0, None)])
    contents: list["Thing"] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    grown: int = 0
    """The last step in which something joined it."""

    @property
    def holder(self) -> "Thing | None":
        return self.stays[-1].holder

    @property
    def exists(self) -> bool:
        return self.stays[-1].exists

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

    def whereabouts(self, step: int) -> tuple[str, tuple[str, ...], float]:
        """After a step: its state, the names of all that holds it, and how sure its vessel is."""
        chain = [self, *islice(self.holders(step), _DEEPEST)]
        if not (self.name(step) and all(each.stay(step).exists for each in chain)):
            return ABSENT, (), min(each.stay(step).sure for each in chain)
        mixtures = list(takewhile(lambda each: each.is_stuff, chain[1:]))
        guests = zip(chain, mixtures, strict=False)
        hosts = [guest.host_in(mixture, step) for guest, mixture in guests]
        names = [each.name(step) or host for each, host in zip(mixtures, hosts, strict=True)]
        around = [each.name(step) for each in chain[1 + len(mixtures) :]] or [*filter(None, hosts)][:1]
        within = tuple(dict.fromkeys(filter(None, (*names, *around))))
        if mixtures and not (within or self.is_host(step)):
            within = ("mixture",)
        sure = prod(each.stay(step).sure for each in (self, *mixtures))
        return next(iter(around), UNKNOWN), within, sure

    def host_in(self, mixture: "Thing", step: int) -> str:
        """The name of what it was put into or onto, if that is still there."""
        host = self.stay(step).host
        return host.name(step) if host and mixture in (host, *islice(host.holders(step), _DEEPEST)) else ""

    def is_host(self, step: int) -> bool:
        mixture = self.stay(step).holder
        return mixture is not None and any(each.stay(step).host is self for each in mixture.contents)

    @property
    def whole(self) -> "Thing":
        """The mixture that it has become part of, or itself."""
        thing = self
        while thing.is_stuff and thing.holder and thing.holder.is_stuff:
            thing = thing.holder
        return thing

    @property
    def site(self) -> "Thing":
        """The vessel that stuff is in, or else its mixture. What is added to the stuff is added to that."""
        holder = self.whole.holder
        return holder if self.is_stuff and holder and holder.kind == "vessel" else self.whole

    def stuff(self) -> Iterator["Thing"]:
        """Itself, and all the stuff in it."""
        yield self
        for each in self.contents:
            if each.is_stuff:
                yield from each.stuff()

    @property
    def load(self) -> "Thing | None":
        """The stuff that was last put in it."""
        return next((each for each in reversed(self.contents) if each.is_stuff), None)

    def lies_in(self, other: "Thing") -> bool:
        return other is self or other in self.holders()

    def move(
        self,
        holder: "Thing | None",
        step: int,
        sure: float = 1.0,
        exists: bool = True,
        host: "Thing | None" = None,
    ) -> None:
        """Nothing can be put inside itself."""
        holder = None if holder and holder.lies_in(self) else holder
        if self.holder:
            self.holder.contents.remove(self)
        if holder:
            holder.contents.append(self)
            holder.grown = max(holder.grown, step)
        self.stays.append(Stay(step, holder, sure, exists, host))


def put(thing: Thing, target: Thing, step: int, sure: float, is_host: bool = False) -> None:
    """Stuff mixes with the stuff that it meets, and goes to a place in its vessel."""
    if target.kind == "place":
        thing = [thing, *(each for each in thing.holders() if each.kind != "place")][-1]
    elif target.is_stuff and not thing.is_stuff:  # a tube that stands in water, or a pan of something added
        thing, target = (thing.load, target) if thing.load else (thing, target.whole.holder or target)
    if thing.lies_in(target.whole) or target.lies_in(thing):
        return
    met = target.whole if target.is_stuff else target.load if target.kind == "vessel" else None
    if not (met and thing.is_stuff):
        thing.move(target, step, sure)
        return
    host = None
    if is_host and target.is_stuff:
        host = target if target.names else target.contents[-1].stays[-1].host if target.contents else None
    if met.kind != "mixture":
        mixture = Thing("mixture", stays=[Stay(0, None, exists=False)])
        mixture.move(met.holder, step, met.stays[-1].sure)
        met.move(mixture, step)
        met = mixture
    if thing.kind == "mixture" and (not thing.names or any(each.contents for each in thing.contents)):
        for each in list(thing.contents):  # so that mixtures do not nest without end
            each.move(met, step, sure * each.stays[-1].sure, host=host or each.stays[-1].host)
    thing.move(met, step, sure, host=host)
