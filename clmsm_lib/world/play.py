"""Playing a procedure: which thing each mention means, and what follows from what the sentence does with it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from clmsm_lib.data.roles import STUFF
from clmsm_lib.procedure import UNKNOWN, Followed, aliases
from clmsm_lib.tracking.text import is_content, keys_of
from clmsm_lib.world.sentences import Mention, content_of
from clmsm_lib.world.things import Stay, Thing, put

Keys = tuple[str, ...]


def _keys(words: str) -> frozenset[str]:
    return frozenset(keys_of(words))


_ANOTHER = _keys("a an another separate new fresh second third clean different other")
_VAGUE = _ANOTHER | _keys("one same first each prepared hot warm empty original")
_MORE = _keys("remaining more additional another extra fresh rest")
_EVERYTHING = _keys("ingredients reagents materials components everything")
_WET = _keys("egg yolk milk buttermilk cream butter oil water juice vanilla extract honey syrup yogurt vinegar")
_POURING = _keys("pour empty drain tip decant strain contents")
_ANY_VESSEL = _keys("pan vessel container")
_FROM = _keys("from off out")
_INTO = _keys("in into on onto to over with")
_FORBIDDEN = re.compile(r"(?:\b(?:not|never|avoid|without|except)\b|n't|^serv(?: \w+)* with\b)(?!.*[;,:.()]|.* (?:then|but) )")
_AHEAD = re.compile(r"(?:for|(?:to )?mak|(?:to )?prepar)(?: the)?")
_ORDINALS = ("", "second ", "third ", "fourth ", "fifth ", "sixth ")
_RECEIVES, _MIXED = 0.3, 0.15  # the least chances at which those are believed
_GUESS = 0.85  # how often what a sentence leaves understood is what was handled last


def _head(keys: Keys) -> str:
    """`tube` in `tube A`, and in `tube 2`."""
    return next((key for key in reversed(keys) if key[2:] and key[0].isalpha()), "".join(keys[-1:]))


def _modifiers(name: str) -> set[str]:
    """The words that tell one thing from another of its sort. How it was treated does not."""
    keys = keys_of(name)
    label = {keys[-1]} if keys[1:] else set()
    return {key for key in {*content_of(name), *label} - _VAGUE | label if not key.endswith("ed")} - {_head(keys)}


def _agree(one: str, other: str) -> bool:
    """Whether they can name one thing, as `jar` and `glass jar` can, but `small jar` and `large jar` cannot."""
    own, theirs = _modifiers(one), _modifiers(other)
    return _head(keys_of(one)) == _head(keys_of(other)) and (own <= theirs or theirs <= own)


def _same_as(mentions: Sequence[Mention], number: int) -> int | None:
    """One vessel has two mentions in `a pan or pot`, and in `the bowl of a food processor`."""
    for first in (at for at in (number - 1, number) if 0 <= at < len(mentions) - 1):
        one, other = mentions[first : first + 2]
        between = one.sentence.keys[one.last + 1 : other.first]
        if one.kind == other.kind == "vessel" and len(between) < 4:
            if first < number and between[:1] in (("or",), ("/",)):
                return first
            if first == number and between[:1] == ("of",):
                return number + 1
    return None


class Play:
    """`entities` are the names to follow, and `listed` any others that the ingredient list has."""

    def __init__(self, entities: Sequence[str], listed: Sequence[str], text: Sequence[Sequence[Mention]]) -> None:
        self.names = list(dict.fromkeys([*entities, *listed]))
        self.aliases = {name: [own for own in aliases(name) if content_of(own)] for name in self.names}
        self.bound: dict[str, list[tuple[int, Thing]]] = {name: [] for name in self.names}
        self.heads = {_head(each.keys): each.kind for mentions in text[::-1] for each in mentions}
        self.by_word: dict[str, list[str]] = {}
        for name in self.names:
            for key in dict.fromkeys(content_of(name)):
                self.by_word.setdefault(key, []).append(name)
        self.by_head: dict[str, list[tuple[str, Thing]]] = {}
        self.handled: dict[Thing, None] = {}  # the latest last
        self.site: Thing | None = None  # where what is added goes
        self.split: tuple[int, str, Thing | None] = (-9, "", None)  # the last part to separate
        self.coming = ""  # the name in "For the glaze: ..."
        self.step = 0
        for mentions in filter(None, text):
            self.step = mentions[0].sentence.step + 1
            self._sentence(mentions)

    def followed(self, name: str, steps: int) -> Followed:
        """An entity that the text takes a new portion of is followed into the latest."""
        if not (bound := self.bound[name]):
            return Followed(name, (UNKNOWN,) * (steps + 1), (1.0,) * steps, ((),) * (steps + 1))
        latest = (bound[max(0, bisect_right(bound, step, key=itemgetter(0)) - 1)][1] for step in range(steps + 1))
        states, within, sure = zip(*(thing.whereabouts(step) for step, thing in enumerate(latest)), strict=True)
        return Followed(name, states, sure[1:], within)

    def _sentence(self, mentions: Sequence[Mention]) -> None:
        things: dict[int, Thing] = {}

        def thing(number: int, other: Thing | None = None) -> Thing:
            if number not in things:
                same = _same_as(mentions, number)
                things[number] = self._meant(mentions[number], other) if same is None else thing(same, other)
            return things[number]

        targets = {each.goes for each in mentions}
        sources = [number for number, each in enumerate(mentions) if each.gives > 0.3 and not _FROM.isdisjoint(each.before(5))]
        for number, mention in enumerate(mentions):
            if _FORBIDDEN.search(" ".join(mention.before(12))):
                continue
            if mention.kind == "mixture" and _AHEAD.fullmatch(" ".join(mention.before(4))):
                self.coming = mention.name
                continue
            is_listed = number and mentions[number - 1].goes != "stays" and mention.first - mentions[number - 1].last < 4
            if mention.goes == "starts" and is_listed:
                mention = replace(mention, goes=number - 1)
            goes, in_hand = mention.goes, self._in_hand()
            if number in sources:
                if not any(each.kind in STUFF or each.goes != "stays" for each in mentions[:number]):
                    self._take_out(in_hand, thing(number), mention.gives * _GUESS)
                continue
            if isinstance(goes, int) and mentions[goes].kind != "mixture":
                thing(goes)
            partner = things.get(goes) if isinstance(goes, int) else self.site if goes == "joins" else None
            own = thing(number, in_hand if mention.receives > _RECEIVES else partner)
            source = next((thing(at) for at in sources if at > number and goes != "stays"), None)
            if source and len(own.stays) == 1 and not source.lies_in(own):
                own.move(source.whole.holder or source if source.is_stuff else source, 0)
            is_filled = any(each.goes == number for each in mentions) and mention.receives < 0.8
            if mention.receives > _RECEIVES and not is_filled and (given := self._in_hand(own)):
                put(given if own.kind == "place" else given.whole, own, self.step, mention.receives * _GUESS, True)
                self.site = own if own.kind != "place" else self.site
            target = thing(goes, own) if isinstance(goes, int) else None
            self._do(mention, own, target, source, isinstance(goes, int) and self._hosts(mentions[goes]))
            if number not in targets or not own.is_stuff:
                self._handle(own)
        made = self.site and self.site.whole
        if self.coming and made and made.kind == "mixture" and not made.names and made.stays[1:2] and made.stays[1].step == self.step:
            made.names.append((self.step, self.coming))
            self.by_head.setdefault(_head(content_of(self.coming)), []).append((self.coming, made))
            self.coming = ""

    def _do(self, mention: Mention, own: Thing, target: Thing | None, source: Thing | None, hosts: bool) -> None:
        mover, sure = own.whole if mention.along else own, mention.sure
        if own.load and not own.is_stuff and _POURING.intersection(mention.before(5)):
            mover = own.load
        if mention.goes == "joins" and own.is_stuff:
            target, sure = self.site, sure * _GUESS
        if target:
            if not mention.along and source and target.kind == "place":
                mover.move(None, self.step)
            put(mover, target, self.step, sure, hosts)
            self.site = own
        elif mention.goes == "ends" and not (mover is own and own.kind == "vessel" and own.load):
            (own if own.is_stuff else mover).move(None, self.step, sure, exists=False)
        elif mention.goes == "leaves" and source:
            self._take_out(mover, source, sure)
        elif mention.goes == "leaves" and mover.holder:
            mover.move(None, self.step, sure)
        elif mention.goes != "stays" or own.kind == "vessel" or own.holder:
            self.site = own

    def _hosts(self, target: Mention) -> bool:
        return target.goes == "stays" and not _INTO.isdisjoint(target.before(4))

    def _take_out(self, thing: Thing | None, source: Thing, sure: float) -> None:
        for each in [thing, *thing.holders()] if thing else ():
            if each.holder is source:
                each.move(None, self.step, sure)

    def _handle(self, thing: Thing) -> None:
        own = thing if thing.is_stuff else thing.load or thing
        if own.kind != "place":
            self.handled.pop(own, None)
            self.handled[own] = None

    def _in_hand(self, apart_from: Thing | None = None, mixed: bool = False) -> Thing | None:
        """What was handled last, and is not already with `apart_from`. Only a place takes an empty vessel."""
        for thing in reversed(self.handled):
            fits = thing.is_stuff or (apart_from is not None and apart_from.kind == "place")
            if fits and thing.stays[-1].exists and not (mixed and thing.whole.kind != "mixture"):
                if not (apart_from and thing.lies_in(apart_from.whole)):
                    return thing
                if not (mixed or apart_from.is_stuff):
                    return None
        return None

    # Which thing a mention means.

    def _meant(self, mention: Mention, other: Thing | None) -> Thing:
        """`other` is what it meets in this sentence, and so is not."""
        names = self._entities(mention)
        if mention.kind not in STUFF:
            thing = self._holder(mention, other)
        elif _head(mention.keys) in _EVERYTHING:
            thing = self._gathered(mention, other)
        else:
            thing = self._stuff(mention, names, other)
        self.by_head.setdefault(_head(mention.keys), []).append((mention.name, thing))
        for name in names:
            self.bound[name].append((self.step, thing))
        return thing

    def _entities(self, mention: Mention) -> list[str]:
        """Those that it names in full, or else the one that it shortens, or for a plural all that it does."""
        keys, head, ranks = set(mention.keys), _head(mention.keys), {}
        is_plural = mention.name.endswith("s")
        upto = tuple(filter(is_content, mention.sentence.keys[: mention.last + 1]))
        for name in dict.fromkeys(name for key in mention.keys for name in self.by_word.get(key, ())):
            for alias in self.aliases[name]:
                own = content_of(alias)
                if upto[-len(own) :] == own:
                    ranks[name] = 100.0 + len(own)
                elif is_plural and keys == {_head(own)} and not self.bound[name]:
                    ranks[name] = 101.0
                elif mention.kind in STUFF and (head in own or _head(own) not in self.heads):
                    is_rival = _head(own) == head and not _agree(alias, mention.name) and self.bound[name]
                    rank = len(keys.intersection(own)) + (head in own) + (head == _head(own)) / 2
                    if not is_rival and (head in own or (mention.kind != "mixture" and not self.bound[name])):
                        ranks[name] = max(rank + (not self.bound[name]) / 4, ranks.get(name, 0))
        best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
        return best if is_plural or ranks and max(ranks.values()) > 100 else best[:1]

    def _earlier(self, mention: Mention) -> Iterable[Thing]:
        """The things that were called so, the latest first, and exact names before others."""
        called = self.by_head.get(_head(mention.keys), [])[:-50:-1]
        exact = [thing for name, thing in called if _modifiers(name) == _modifiers(mention.name) != set()]
        return [*exact, *(thing for _, thing in called if _agree(thing.name(self.step), mention.name))]

    def _holder(self, mention: Mention, other: Thing | None) -> Thing:
        words = mention.sentence.keys[max(0, mention.first - 3) : mention.last]
        is_another = not _ANOTHER.isdisjoint(words) and not {"the", "same"} & set(words[-2:]) and mention.kind != "place"
        for thing in self._earlier(mention):
            if not thing.is_stuff and not (is_another and len(thing.stays) + thing.grown > 1):
                return thing
        if "prepared" in words and (ready := self._prepared()):
            return ready
        if {"the", "same"} & set(words) and not mention.keys[1:] and (same := self._of_its_sort(mention.keys[0], other)):
            return same
        name = re.sub(r"(?i)^(?:(?:one|another|separate|second|third|first|same|each) )+", "", mention.name)
        twins = {thing for _, thing in self.by_head.get(_head(mention.keys), ()) if thing.names[0][1].endswith(name)}
        twins = {thing for thing in twins if re.fullmatch(rf"(?:\w+ )?{re.escape(name)}", thing.names[0][1])}
        count = len(twins) if any(thing.names[0][1] == name for thing in twins) else 0
        ordinal = _ORDINALS[count] if count < len(_ORDINALS) else f"no. {count + 1} "
        return Thing(mention.kind, [(0, ordinal + name)])

    def _of_its_sort(self, word: str, other: Thing | None) -> Thing | None:
        """`the pan` may be a saucepan, or a skillet."""
        vessels = (each.whole.holder if each.is_stuff else each for each in reversed(self.handled))
        for vessel in (each for each in vessels if each and each.kind == "vessel"):
            head = _head(keys_of(vessel.name(self.step)))
            if head.endswith(word) or (word in _ANY_VESSEL and not (other and other.lies_in(vessel))):
                return vessel
        return None

    def _prepared(self) -> Thing | None:
        return next((each for each in reversed(self.handled) if each.kind == "vessel" and not each.grown), None)

    def _stuff(self, mention: Mention, names: Sequence[str], other: Thing | None) -> Thing:
        known = [self.bound[name][-1][1] for name in names if self.bound[name]]
        rivals = {own[-1][1] for name, own in self.bound.items() if own and name not in names} if names else set()
        named = [
            thing
            for thing in self._earlier(mention)
            if thing.is_stuff and (thing not in rivals or all(_agree(name, thing.name(self.step)) for name in names))
        ]
        earlier = next((thing for thing in (*known, *named) if thing.stays[-1].exists), None)
        is_generic = _head(mention.keys) in ("mixtur", "mix")
        words = mention.before(4)
        is_measured = "the" not in words and any(word[0].isdigit() for word in words)
        is_mixture = mention.mixed > (0.9 if names else 0.5 if is_measured else _MIXED) and mention.kind != "part"
        if (is_generic and not names) or (is_mixture and not known and not earlier):
            mixture = self._mixture(mention, other)
            if mixture and not (names and mixture.kind != "mixture"):
                if mixture.kind == "mixture" and not (is_generic and mixture.names):
                    mixture.names.append((mixture.grown, mention.name))
                return mixture
        is_spent = bool(earlier and earlier.whole.contents[3:] and earlier not in earlier.whole.contents[:1])
        is_spent = is_spent and mention.sentence.keys[mention.first - 1] in (",", "and", "with")
        is_portion = mention.goes != "stays" and (is_measured or is_spent or not _MORE.isdisjoint(words[-3:]))
        if earlier and not (is_portion and earlier.kind == "ingredient" and earlier.holder):
            return earlier
        thing = Thing("part" if mention.kind == "part" else "ingredient", [(0, mention.name)])
        if mention.kind == "part":
            self._separate(thing, mention)
        return thing

    def _separate(self, part: Thing, mention: Mention) -> None:
        """It arises where the mixture in hand is. Its counterpart, named soon after, arose there too."""
        step, name, vessel = self.split
        if step < self.step - 1 or name == mention.name:
            in_hand = self._in_hand()
            step, vessel = self.step, in_hand and in_hand.whole.holder
            self.split = step, mention.name, vessel
        if vessel:
            part.stays[0] = Stay(0, None, exists=False)
            part.move(vessel, step - (mention.goes != "stays" or step < self.step))

    def _mixture(self, mention: Mention, other: Thing | None) -> Thing | None:
        """`the egg mixture` has the eggs in it. Any other is the one handled last."""
        for key in mention.keys[-2::-1]:
            members = [thing for _, thing in self.by_head.get(key, ())]
            members += [self.bound[name][-1][1] for name in self.by_word.get(key, ()) if self.bound[name]]
            if found := [thing for thing in members if thing.is_stuff]:
                return found[-1].whole
        in_hand = self._in_hand(other, mixed=True) or self._in_hand(other) or self._in_hand()
        return in_hand and in_hand.whole

    def _gathered(self, mention: Mention, other: Thing | None) -> Thing:
        """`the dry ingredients` are a mixture that is already made, or else those of the list that are unused."""
        words = {*mention.before(2), *mention.keys}

        def fits(name: str) -> bool:
            is_wet = not _WET.isdisjoint(content_of(name)[-1:])
            return not is_wet if "dry" in words else is_wet if words & {"wet", "liquid"} else True

        def is_apart(name: str) -> bool:
            """Whether the text deals with it by name. Even `all` leaves out vessels, and `except the nuts`."""
            kinds = {self.heads[key] for key in content_of(name)[-1:] if key in self.heads}
            if self.site or not words & {"all", "everything"}:
                return not self.heads.keys().isdisjoint(content_of(name))
            return bool(kinds - {"ingredient"}) or _head(content_of(name)) in mention.sentence.keys[mention.last :]

        unused = [name for name in self.names if not self.bound[name] and fits(name) and not is_apart(name)]
        made = [thing.whole for thing in reversed(self.handled) if thing.whole.kind == "mixture"]
        made = [each for each in made if all(fits(own.name(self.step)) for own in each.members() if not own.contents)]
        if made and words & {"dry", "wet", "liquid"}:
            made[0].names = made[0].names or [(made[0].grown, mention.sentence.phrase(max(0, mention.last - 1), mention.last))]
            return made[0]
        if not unused and (mixture := self._mixture(mention, other)):
            return mixture
        mixture = Thing("mixture", grown=self.step)
        for name in unused:
            self.bound[name].append((self.step, thing := Thing("ingredient", [(0, name)])))
            thing.move(mixture, self.step, _GUESS)
        return mixture
