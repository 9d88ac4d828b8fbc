"""The interpreter: what follows from what each sentence does with the things that it mentions."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from clmsm_lib.app.world.reference import GUESS, Resolver
from clmsm_lib.app.world.roles import STUFF
from clmsm_lib.app.world.sentences import LISTING, Mention, words
from clmsm_lib.app.world.things import Thing, put
from clmsm_lib.procedure import UNKNOWN, Followed
from clmsm_lib.tracking.text import keys_of

_POURING = words("pour empty drain tip decant strain contents")
_RETURNING = words("replace return refit reinstall reinsert reattach reconnect")
_DISCARDING = words("discard throw dispose")
_RESTING = words("plate platter board rack bowl")
_COOKING = words("cook fry saute brown soften simmer deglaze")
_SETTING_ASIDE = words("remove aside reserve drain discard")
_FROM, _INTO = words("from off out"), words("in into on onto to over with")
_ONTO = words("over onto into")
# These two read the keys of the words before a mention, which have lost a final e.
_NOT_DONE = re.compile(
    r"(\b(not|never|avoid|except|until|whil(?! \w+ing))\b|n't|^serv( \w+)* with\b)"
    r"(?! forget|.*[;,:.()]|.* (then|but|and \w+ (in|into|to|with|the)) )"
    r"|\bwithout( \w+ing)?( the| any)?$"
)
_HEADING = re.compile(r"(for|(to )?mak|(to )?prepar)( the)?")
_LIKELY = 0.3  # the least chance at which a thing is taken to receive, or to be a source


class Interpreter:
    """Carries out each sentence's mentions in turn. `track` then says where any of `entities` has been."""

    def __init__(self, entities: Sequence[str], text: Sequence[Sequence[Mention]]) -> None:
        self._resolver = Resolver(entities, [each for mentions in text for each in mentions])
        self._site: Thing | None = None  # where what is added goes
        self._left: Thing | None = None  # the pan whose food is resting, and in which the cooking goes on
        self._coming = ""  # the name in "For the glaze: ..."
        for mentions in filter(None, text):
            self._step = self._resolver.step = mentions[0].sentence.step + 1
            self._mentions, self._things = mentions, dict[int, Thing]()
            self._sentence()

    def track(self, name: str, steps: int) -> Followed:
        """An entity that the text takes a new portion of is followed into the latest."""
        if not (bound := self._resolver.bound[name]):
            return Followed(name, (UNKNOWN,) * (steps + 1), (1.0,) * steps, ((),) * (steps + 1))
        latest = (
            bound[max(0, bisect_right(bound, step, key=itemgetter(0)) - 1)] for step in range(steps + 1)
        )
        found = [thing.whereabouts(step) for step, (_, thing) in enumerate(latest)]
        states, within, sure = zip(*found, strict=True)
        return Followed(name, states, sure[1:], within)

    def _thing(self, number: int, other: Thing | None = None) -> Thing:
        if number not in self._things:
            if (same := _same_as(self._mentions, number)) is not None:
                return self._thing(same, other)
            self._things[number] = self._resolver.resolve(self._mentions[number], other)
        return self._things[number]

    def _sentence(self) -> None:
        mentions = self._mentions
        sources = [number for number, each in enumerate(mentions) if _is_source(each)]
        is_cooked = not _COOKING.isdisjoint(mentions[0].sentence.keys)
        if self._left and is_cooked and all(each.kind in STUFF for each in mentions):
            self._site, self._left = self._left, None
        is_skipped = False
        for number, mention in enumerate(mentions):
            before = mentions[number - 1] if number else None
            in_list = before and LISTING.issuperset(mention.before(mention.first - before.last - 1))
            if is_skipped := bool((is_skipped and in_list) or _NOT_DONE.search(" ".join(mention.before(12)))):
                continue
            if mention.kind == "mixture" and _HEADING.fullmatch(" ".join(mention.before(4))):
                self._coming, self._site = mention.name, None
            elif number not in sources:
                is_listed = before and before.goes != "stays" and mention.first - before.last < 4
                is_new = mention.goes == "starts" or (mention.goes == "joins" and not self._site)
                own = replace(mention, goes=number - 1) if is_listed and is_new else mention
                self._act(number, own, next((at for at in sources if at > number), None))
            elif not any(each.kind in STUFF or each.goes != "stays" for each in mentions[:number]):
                self._take_out(self._resolver.in_hand(), self._thing(number), mention.gives * GUESS)
        made = self._site.whole if self._site else None
        if self._coming and made and made.kind == "mixture" and not made.names and made.formed == self._step:
            made.call(self._coming, self._step)
            self._resolver.remember(self._coming, made)
            self._coming = ""

    def _act(self, number: int, mention: Mention, from_: int | None) -> None:
        if isinstance(mention.goes, int) and mention.kind in STUFF and self._is_under(mention):
            mention = replace(mention, goes="stays", receives=max(mention.receives, GUESS))
        goes, is_target = mention.goes, any(each.goes == number for each in self._mentions)
        receives = mention.receives > (0.8 if is_target else _LIKELY)
        partner = self._resolver.in_hand() if receives else self._site if goes == "joins" else None
        if isinstance(goes, int) and self._mentions[goes].kind != "mixture":
            is_clear = self._mentions[goes].kind != "vessel" or self._resolver.knows(self._mentions[goes])
            partner = self._thing(goes) if is_clear else None
        is_added = mention.before(2) == ("over", "the") and not self._resolver.knows(mention)
        thing = self._thing(number, partner)
        if receives and is_added and thing.kind == "ingredient" and partner and partner.whole.holder:
            mention, receives = replace(mention, goes="joins"), False  # British: "Pour over the stock"
        source = self._thing(from_) if from_ is not None and goes != "stays" else None
        if source and not (thing.stays[1:] or thing.grown or source is thing):  # so it was there at the start
            thing.move(source.whole.holder or source if source.is_stuff else source, 0)
        is_set_aside = not _SETTING_ASIDE.isdisjoint(mention.sentence.keys) and (receives or goes != "stays")
        left = self._site and (self._site.whole.holder if self._site.is_stuff else self._site)
        if receives and (given := self._resolver.in_hand(thing)):
            put(given.whole, thing, self._step, mention.receives * GUESS, _names_it(mention, thing))
            self._site = self._site if thing.kind == "place" else thing
        is_moving = any(each.goes != "stays" and each.kind in STUFF for each in self._mentions[:number])
        if thing.is_stuff or goes != "stays" or not (is_target or is_moving):
            self._move(replace(mention, along=mention.along or is_target), thing, source)
        if left and left.kind == "vessel":
            self._leave(left, thing, is_set_aside)
        if not (is_target and thing.is_stuff):
            self._resolver.handle(thing)

    def _is_under(self, mention: Mention) -> bool:
        """As the rice is in `spoon over the rice`. But a new thing after `pour over the` moves."""
        is_known = mention.before(1) == ("the",) and self._resolver.knows(mention)
        return not _ONTO.isdisjoint(mention.before(1 + is_known))

    def _leave(self, vessel: Thing, thing: Thing, is_set_aside: bool) -> None:
        """Work goes on in a vessel from which something is only set aside, or put on a plate to rest."""
        if is_set_aside:
            self._site = vessel
        elif thing.kind == "vessel" and thing is not vessel:
            is_resting = keys_of(thing.name(0))[-1] in _RESTING and thing.load and not vessel.load
            self._left = vessel if is_resting else None

    def _move(self, mention: Mention, thing: Thing, source: Thing | None) -> None:
        goes, sure, is_lifted = mention.goes, mention.sure, source and source.is_stuff
        mover = thing.whole if (mention.along or thing.whole.host is thing) and not is_lifted else thing
        before, after = mention.before(5), mention.sentence.keys[mention.last :]
        is_poured = not _POURING.isdisjoint(before) and (thing.is_stuff or "into" not in before)
        mover = thing.whole if "pour" in before and thing.kind == "ingredient" and not source else mover
        movers = list(thing.contents) if is_poured and thing.kind == "vessel" and thing.contents else [mover]
        is_discarded = self._is_discarded(mention)
        if isinstance(goes, int):
            named, target = self._mentions[goes], self._thing(goes, thing)
            cues = _INTO.intersection(named.before(6))
            if source and (is_lifted or not mention.along):
                self._take_out(mover, source, sure)
            is_loose = target.is_stuff and not target.whole.holder
            if is_loose and mover.holder and cues and cues <= {"in", "with"}:
                movers, target = [target.whole], mover  # a pellet resuspended in buffer keeps its tube
            is_host = _names_it(named, target) and not _INTO.isdisjoint(named.before(4))
            for each in movers:
                put(each, target, self._step, sure, is_host, in_vessel=each.is_stuff and not is_poured)
        elif thing.origin and ("back" in after[:3] or _RETURNING.intersection(mention.before(6))):
            put(mover, thing.origin, self._step, GUESS)
        elif goes == "joins" and thing.is_stuff and self._site and self._site.whole.stays[-1].exists:
            put(mover, self._site, self._step, sure * GUESS)
        elif is_discarded or (goes == "ends" and (thing.is_stuff or is_poured or not thing.load)):
            for each in [thing] if thing.is_stuff else movers:
                self._spare(each, each.whole.holder if each.is_stuff else None)
                each.move(None, self._step, max(sure, GUESS) if is_discarded else sure, exists=False)
            return
        elif goes in ("leaves", "ends") or source:  # a full pan that is removed only leaves the heat
            self._take_out(mover, source or mover.holder, sure)
            if thing.is_stuff or not thing.load:
                return
        is_worked_on = goes != "stays" or thing.kind == "vessel" or thing.holder
        if is_worked_on and thing.kind != "place" and not self._is_bath(mention):
            self._site = thing

    def _is_discarded(self, mention: Mention) -> bool:
        """In `lift the fish and discard the skin`, only the skin is."""
        if mention.goes == "stays":
            return not _DISCARDING.isdisjoint(mention.before(3))
        taken = {key for each in self._mentions if each.first > mention.last for key in each.before(2)}
        follows = not (_DISCARDING - taken).isdisjoint(mention.sentence.keys[mention.last :])
        return follows or not _DISCARDING.isdisjoint(mention.before(5))

    def _is_bath(self, mention: Mention) -> bool:
        """After `melt the wax over a pan of water`, the work goes on with the wax."""
        earlier = (each for each in self._mentions if each.last < mention.first and each.kind in STUFF)
        return mention.before(1) == ("of",) and any(each.goes != "stays" for each in earlier)

    def _spare(self, discarded: Thing, left_in: Thing | None) -> None:
        """The meat is not thrown out with its marinade, if the text speaks of it now or later."""
        for each in list(discarded.contents):
            if each.contents:
                self._spare(each, left_in)
            elif self._resolver.is_spoken_of(each):
                each.move(left_in, self._step, GUESS)

    def _take_out(self, thing: Thing | None, source: Thing | None, sure: float) -> None:
        """A cake leaves the oven in its pan, and meat leaves its marinade alone."""
        if not (thing and source):
            return
        chain = [thing, *thing.holders()]
        if source.is_stuff and source in chain[1:]:
            thing.move(None, self._step, sure)
        elif lifted := next((each for each in chain if each.whole.holder is source), None):
            (thing if lifted is thing else lifted.whole).move(None, self._step, sure)


def _names_it(mention: Mention, thing: Thing) -> bool:
    """`the sauce` may mean the chicken that is simmering, but is not its name."""
    return thing.name(0).lower().endswith(mention.name.lower())


def _is_source(mention: Mention) -> bool:
    """`out of the box` and `from the hot oven` are, and `out onto a rack` is not."""
    cues = [key for key in mention.before(5) if key in _FROM | _INTO]
    is_likely = mention.gives > _LIKELY or "from" in mention.before(2)
    is_likely |= mention.before(3)[:2] == ("out", "of")
    return bool(cues) and cues[-1] in _FROM and is_likely


def _same_as(mentions: Sequence[Mention], number: int) -> int | None:
    """One vessel has two mentions in `the bowl of a food processor`."""
    if number + 1 == len(mentions):
        return None
    one, other = mentions[number : number + 2]
    between = one.sentence.keys[one.last + 1 : other.first]
    is_same = between[:1] == ("of",) and not between[3:] and one.kind == other.kind == "vessel"
    return number + 1 if is_same else None
