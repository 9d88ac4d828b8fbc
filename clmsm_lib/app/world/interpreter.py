"""The interpreter: what follows from what each sentence does with the things that it mentions."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from clmsm_lib.app.world.decisions import GIVES, Ask, Decider, Discourse
from clmsm_lib.app.world.mentions import Mention, Text
from clmsm_lib.app.world.roles import Fate
from clmsm_lib.app.world.things import Stay, Thing, put
from clmsm_lib.tracking.text import keys_of

_POSSIBLE = 0.1  # the least chance at which a destination is looked into
_RECEIVES, _ALONG = 0.2, 0.3  # the least chances at which these are taken to be so
_NEGATED = re.compile(  # of the keys before a mention: a negation, and no new clause after it
    r"(\b(not|never|avoid|except)\b|n't)"
    r"(?! forget|.*[;:.()]|.* (then|but) |.*(,|and) \w+ (in|into|to|with|the)\b)"
)
_DISCARDING = frozenset(keys_of("discard discarded throw thrown dispose"))
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth")

Option = TypeVar("Option")


class Interpreter:
    """Carries out each sentence's mentions in turn, and leaves what is understood to `decide`.

    `listed` has the mentions of each listed ingredient. `meant` then has each mention's thing.
    """

    def __init__(self, text: Text, listed: Mapping[str, Sequence[Mention]], decide: Decider) -> None:
        self._discourse, self._decide = Discourse(text, listed), decide
        self.meant = {thing.mentions[0]: thing for thing in self._discourse.unnamed}
        self._sure = dict.fromkeys(self.meant, 1.0)  # that a mention means its thing
        for number, mentions in enumerate(text):
            if mentions:
                self._discourse.now, self._step = number, mentions[0].sentence.step + 1
                self._sentence(mentions)

    def _sentence(self, mentions: Sequence[Mention]) -> None:
        """A source that nothing is said to leave loses what was last put in it."""
        self._mentions, self._has_moved = mentions, False
        done = [each for each in mentions if not _NEGATED.search(" ".join(each.before(12)))]
        sources = [each for each in done if each.gives > GIVES and each.goes["stays"] > _POSSIBLE]
        for mention in mentions:
            self._thing(mention)
            if mention in done and mention not in sources:
                self._act(mention, next((each for each in sources if each.first > mention.first), None))
        for mention in sources:
            source = self._thing(mention)
            if source.contents and not self._has_moved:
                self._take_out(source.contents[-1], source, mention.gives)

    def _ask(self, ask: Ask, mention: Mention, other: Thing | None) -> dict[Thing | None, float]:
        decision = self._discourse.decision(ask, mention, other)
        chances = self._decide(decision) if decision.candidates else [1.0]
        return dict(zip([None, *decision.candidates], chances, strict=True))

    def _thing(self, mention: Mention, other: Thing | None = None) -> Thing:
        """What it means. `other` is what it meets in this sentence."""
        if mention not in self.meant:
            earlier, self._sure[mention] = _likeliest(self._ask("means", mention, other))
            thing = self._again(earlier, mention) if earlier else self._new(mention)
            self._discourse.mention(thing, mention)
            self.meant[mention] = thing
        return self.meant[mention]

    def _new(self, mention: Mention) -> Thing:
        """A part arises in the vessel that was last filled."""
        if not mention.is_stuff:
            return Thing(mention.kind, [(0, self._distinct_name(mention))])
        vessel = self._discourse.filled
        if not (mention.kind == "part" and vessel and vessel.kind == "vessel"):
            return Thing("ingredient", [(0, mention.name)])
        part = Thing("part", [(0, mention.name)], [Stay(0, None, exists=False)])
        is_moved = mention.goes["stays"] < 0.5
        part.move(vessel, self._step - 1 if is_moved else self._step)
        return part

    def _distinct_name(self, mention: Mention) -> str:
        """`second bowl`, where there is a `bowl` already."""
        taken = {each.name(0).lower() for each in self._discourse.called[mention.head]}
        marks = [*_ORDINALS, *(f"no. {number}" for number in range(len(_ORDINALS) + 2, len(taken) + 2))]
        names = (mention.name, *(f"{mark} {mention.name}" for mark in marks))
        return next(name for name in names if name.lower() not in taken)

    def _again(self, thing: Thing, mention: Mention) -> Thing:
        """A new name may cover several things, as `the vegetables` does. It then names their mixture."""
        if gone := next((each for each in thing.holders() if not each.exists), None):
            ending, before = gone.stays[-1], gone.stays[-2]  # meat is not thrown out with its marinade
            thing.move(before.holder, ending.step, ending.sure)
        if not (thing.is_stuff or mention.is_stuff):
            thing.kind = mention.kind  # a rack is a place for a tin, and then a vessel for the cake
        elif thing.is_stuff and all(each.head != mention.head for each in thing.mentions):
            while (found := _likeliest(self._ask("also means", mention, thing)))[0]:
                put(found[0], thing, self._step, found[1])
                thing = thing.whole
            if thing.kind == "mixture":
                thing.call(mention.name, self._step)
        return thing

    def _act(self, mention: Mention, from_: Mention | None) -> None:
        thing = self._thing(mention)
        if mention.receives > _RECEIVES:
            given, sure = _likeliest(self._ask("gets", mention, thing))
            if given and mention.receives * sure > _RECEIVES:
                self._put(given, thing, mention.receives * sure * self._sure[mention], is_host=True)
        goes, sure, is_host = self._destination(mention, thing)
        sure *= self._sure[mention]
        if _is_discarded(mention, goes):
            goes = "ends"
        source = self._thing(from_) if from_ and goes != "stays" else None
        if source and not (thing.stays[1:] or thing.grown):  # so it was there from the start
            thing.move(source.site, 0)
        number = self._mentions.index(mention)
        is_target = any(each.goes.get(number, 0) > 0.5 for each in self._mentions)
        takes_all = mention.along > _ALONG or is_target or thing.is_host(self._step)
        mover = thing.whole if takes_all and not (source and source.is_stuff) else thing
        if isinstance(goes, Thing) and _is_taken_up(goes, thing):
            self._put(goes.whole, mover, sure, is_host=False)
        elif isinstance(goes, Thing):
            self._put(mover, goes, sure, is_host)
        elif goes == "leaves":
            self._take_out(mover, source or mover.holder, sure)
        elif goes == "ends":
            self._has_moved = True
            thing.move(None, self._step, sure, exists=False)

    def _destination(self, mention: Mention, thing: Thing) -> tuple[Thing | Fate, float, bool]:
        """Where it goes, how sure that is, and whether it is put onto that, and not just mixed with it."""
        chances, hosts = defaultdict[Thing | Fate, float](float), []
        unnamed = mention.goes["joins"] + mention.goes["starts"]
        if unnamed > _POSSIBLE:
            for site, chance in self._ask("joins", mention, thing).items():
                chances[site or "stays"] += unnamed * chance
                if site and self._discourse.is_earlier(site):
                    hosts.append(site)
        for goes, chance in mention.goes.items():
            if isinstance(goes, int) and chance > _POSSIBLE:
                named = self._mentions[goes]
                target = self._thing(named, thing)
                chances[target] += chance * self._sure[named]
                if named.goes["starts"] < 0.5:
                    hosts.append(target)
            elif goes in ("stays", "leaves", "ends"):
                chances[goes] += chance
        likeliest, sure = _likeliest(chances)
        return likeliest, sure, likeliest in hosts

    def _put(self, thing: Thing, target: Thing, sure: float, is_host: bool) -> None:
        self._has_moved = True
        if thing.site.kind == "vessel" and thing.is_stuff and target.kind != "place":
            self._discourse.emptied = thing.site
        put(thing, target, self._step, sure, is_host)
        self._discourse.handle(thing)
        self._discourse.filled = thing.site

    def _take_out(self, thing: Thing, source: Thing | None, sure: float) -> None:
        """A cake leaves the oven in its pan, and meat leaves its marinade alone."""
        self._has_moved = True
        chain = [thing, *thing.holders()]
        if source and source.is_stuff and source in chain[1:]:
            thing.move(None, self._step, sure)
        elif source and (lifted := next((each for each in chain if each.whole.holder is source), None)):
            (thing if lifted is thing else lifted.whole).move(None, self._step, sure)


def _is_discarded(mention: Mention, goes: Thing | Fate) -> bool:
    """As in `discard the skin` and `lift off the skin and throw it away`, but not `throw it in the pan`."""
    before, after = mention.before(2), mention.sentence.keys[mention.last :]
    if isinstance(goes, Thing):
        return "discard" in before
    return not _DISCARDING.isdisjoint(before + after if goes == "leaves" else before)


def _is_taken_up(target: Thing, thing: Thing) -> bool:
    """A pellet that is resuspended in buffer keeps its tube, so it is the buffer that moves."""
    is_loose = target.is_stuff and not target.whole.holder
    cues = {key for mention in target.mentions[-1:] for key in mention.before(5)}
    return is_loose and thing.is_stuff and thing.site.kind == "vessel" and bool(cues & {"in", "with"})


def _likeliest(chances: Mapping[Option, float]) -> tuple[Option, float]:
    """The likeliest option at the likeliest site, and the chance of that site."""
    by_site = defaultdict[object, list[Option]](list)
    for option in chances:
        by_site[option.site if isinstance(option, Thing) else option].append(option)
    best = max(by_site.values(), key=lambda options: sum(chances[each] for each in options))
    return max(best, key=chances.__getitem__), sum(chances[each] for each in best)
