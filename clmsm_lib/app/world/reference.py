"""Which thing a mention means: an entity, a vessel or a mixture from earlier in the text, or a new one."""

from collections import defaultdict
from collections.abc import Sequence

from clmsm_lib.app.world.foods import WET, covered_by
from clmsm_lib.app.world.roles import STUFF
from clmsm_lib.app.world.sentences import Mention, content_of, words
from clmsm_lib.app.world.things import Stay, Thing
from clmsm_lib.procedure import aliases
from clmsm_lib.tracking.text import is_content, key_of, keys_of

GUESS = 0.85
"""How often a thing that the text leaves understood is the one that we take it for."""
_ANOTHER = words("a an another separate new fresh second third clean different other")
_VAGUE = _ANOTHER | words("one same first each prepared hot warm empty original")
_FIRST, _DEFINITE = words("first original"), words("the same")
_COUNTING = words("one another separate first second third same each")
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth")
_MORE = words("remaining more additional another extra fresh rest")
_ANY_MIXTURE, _ANY_VESSEL = words("mixture mix"), words("pan pot vessel")
_THE_LIST = words("ingredients reagents materials components everything dry wet")
_SPOTS = words("surface top middle centre center")
_NUMBERS = keys_of("two three four five six seven eight nine ten")
_REMEMBERED = 50  # mentions with one head
_IN_FULL = 100


def _head(keys: Sequence[str]) -> str:
    """`tube` in `tube A`, and in `tube 2`."""
    return next((key for key in reversed(keys) if key[2:] and key[0].isalpha()), "".join(keys[-1:]))


def _modifiers(name: str) -> set[str]:
    """The words that tell one thing from another of its sort. How it was treated does not."""
    keys = keys_of(name)
    telling = {key for key in content_of(name) if key not in _VAGUE and not key.endswith("ed")}
    return {*telling, *keys[-1:]} - {_head(keys)}


def _agree(one: str, other: str) -> bool:
    """Whether they can name one thing, as `jar` and `glass jar` can, and `small jar` and `big jar` cannot."""
    if " or " in one:
        return any(_agree(each, other) for each in one.split(" or "))
    own, theirs = _modifiers(one), _modifiers(other)
    is_other = {"new", "old"} <= {*keys_of(one), *keys_of(other)}
    return _head(keys_of(one)) == _head(keys_of(other)) and (own <= theirs or theirs <= own) and not is_other


class Resolver:
    """Resolves mentions to things. `bound` has, for each of `entities`, the things it has been, by step."""

    def __init__(self, entities: Sequence[str], mentions: Sequence[Mention]) -> None:
        self.bound: dict[str, list[tuple[int, Thing]]] = {name: [] for name in entities}
        self.handled: dict[Thing, None] = {}  # the latest last
        self.step = 0
        self._kinds = {_head(each.keys): each.kind for each in reversed(mentions)}
        self._last_said = {_head(each.keys): each.sentence.step + 1 for each in mentions}
        self._said = {each.keys for each in mentions}
        self._with_word: dict[str, list[str]] = defaultdict(list)
        for name in self.bound:
            for key in dict.fromkeys(content_of(name)):
                self._with_word[key].append(name)
        self._called: dict[str, list[tuple[str, Thing]]] = defaultdict(list)  # by head
        self._last_with: dict[str, Thing] = {}  # the stuff that last had this word in its name
        self._split: tuple[int, Thing, Thing | None] | None = None  # the last part: when, and in what vessel

    def handle(self, thing: Thing) -> None:
        own = thing if thing.is_stuff else thing.load or thing
        if own.kind != "place":
            self.handled.pop(own, None)
            self.handled[own] = None

    def in_hand(self, apart_from: Thing | None = None, mixed: bool = False) -> Thing | None:
        """What was handled last, and is not with `apart_from`. An empty vessel counts if it is carried."""
        for thing in reversed(self.handled):
            is_carried = apart_from is not None and (apart_from.kind == "place" or len(thing.stays) > 1)
            fits = thing.whole.kind == "mixture" if mixed else thing.is_stuff or is_carried
            if fits and thing.stays[-1].exists:
                if not (apart_from and thing.lies_in(apart_from.whole)):
                    return thing
                if not (mixed or apart_from.is_stuff):
                    return None
        return None

    def knows(self, mention: Mention) -> bool:
        return bool(self._earlier(mention))

    def is_spoken_of(self, thing: Thing) -> bool:
        """In this step, or a later one."""
        return self._last_said.get(_head(content_of(thing.name(self.step))), 0) >= self.step

    def remember(self, name: str, thing: Thing) -> None:
        self._last_with |= dict.fromkeys(content_of(name) if thing.is_stuff else (), thing)
        for own in name.split(" or "):
            self._called[_head(content_of(own))].append((own, thing))

    def resolve(self, mention: Mention, other: Thing | None) -> Thing:
        """`other` is what it meets in this sentence, and so is not."""
        entities = self._entities(mention)
        earlier = self._earlier(mention) if "the" in mention.before(2) else []
        is_spot = mention.before(1) == ("the",) and _SPOTS.issuperset(mention.keys)
        if is_spot and not (entities or earlier) and (held := self.in_hand(other)):
            return held.whole
        if earlier and all(each.is_stuff != (mention.kind in STUFF) for each in earlier):
            thing = earlier[0]  # a gel is stuff in one sentence, and a vessel in the next
        elif mention.kind not in STUFF:
            thing = self._holder(mention, other)
            if thing.kind != mention.kind and {"on", "onto"}.intersection(mention.before(3)):
                thing.serve_as(mention.kind, self.step)
        elif _head(mention.keys) in _THE_LIST:
            thing = self._gathered(mention, other)
        elif not entities and (covered := self._covered(mention, other)):
            thing = covered
        else:
            thing = self._stuff(mention, entities, other)
        self.remember(mention.name, thing)
        for name in entities:
            self.bound[name].append((self.step, thing))
        return thing

    def _entities(self, mention: Mention) -> list[str]:
        """Those that it names in full, or else the one that it shortens, or for a plural all that it does."""
        candidates = dict.fromkeys(name for key in mention.keys for name in self._with_word[key])
        ranks = {
            name: max(self._rank(mention, name, alias) for alias in aliases(name)) for name in candidates
        }
        top = max(ranks.values(), default=0)
        best = [name for name, rank in ranks.items() if rank == top > 0]
        return best if top > _IN_FULL or mention.name.endswith("s") else best[:1]

    def _rank(self, mention: Mention, entity: str, alias: str) -> float:
        """How well a mention names an entity; 0 if it cannot."""
        own, head, is_free = content_of(alias), _head(mention.keys), not self.bound[entity]
        if own and tuple(filter(is_content, mention.sentence.keys[: mention.last + 1]))[-len(own) :] == own:
            return _IN_FULL + len(own)
        if is_free and mention.name.endswith("s") and mention.keys == (_head(own),):
            return _IN_FULL + 1
        if mention.kind not in STUFF or not (shared := len(set(own).intersection(mention.keys))):
            return 0
        if head in own:
            is_plural = mention.name.endswith("s") and mention.name.split()[-1] not in alias
            fits = not is_plural if _head(own) != head else is_free or _agree(alias, mention.name)
        else:  # "chicken pieces" for "chicken breasts", in a text that never says "breasts"
            fits = is_free and mention.kind != "mixture" and _head(own) not in self._kinds
        if not fits:
            return 0
        return shared + (head in own) + (head == _head(own)) / 2 + is_free / 4 - (own in self._said) / 8

    def _earlier(self, mention: Mention) -> list[Thing]:
        """The things that were called so, the latest first, and those with its very words before others."""
        called, own = self._called[_head(mention.keys)][:-_REMEMBERED:-1], _modifiers(mention.name)
        exact = [thing for name, thing in called if own and _modifiers(name) == own]
        return [*exact, *(thing for _, thing in called if _agree(thing.name(self.step), mention.name))]

    def _holder(self, mention: Mention, other: Thing | None) -> Thing:
        end = mention.first + max(1, len(mention.keys) - 1)
        cues = mention.sentence.keys[max(0, mention.first - 3) : end]
        is_definite = not _DEFINITE.isdisjoint(cues[-3:])
        is_another = mention.kind == "vessel" and not is_definite and not _ANOTHER.isdisjoint(cues)
        earlier = [thing for thing in dict.fromkeys(self._earlier(mention)) if not thing.is_stuff]
        if mention.kind == "place" and not mention.keys[1:]:  # "the oven" is not the Dutch oven
            earlier = [own for own in earlier if own.kind == "place" or not _modifiers(own.name(self.step))]
        if not _FIRST.isdisjoint(cues):
            earlier.sort(key=lambda thing: thing.first_step)
        elif "other" in cues and is_definite:
            earlier = earlier[1:]
        for thing in earlier:
            is_used = bool(thing.grown or thing.stays[1:] or thing.contents)
            is_old = "new" in cues and "new" not in keys_of(thing.name(0)) and is_used
            if not (is_old or (is_another and is_used)):
                return thing
        if mention.kind == "vessel" and (renamed := self._renamed_vessel(mention, cues, other)):
            return renamed
        return Thing(mention.kind, [(0, self._distinct_name(mention, cues))], first_step=self.step)

    def _renamed_vessel(self, mention: Mention, cues: Sequence[str], other: Thing | None) -> Thing | None:
        """`the prepared tin` is one that is still empty, and `the pan` may be a saucepan or a skillet."""
        recent: list[Thing | None] = []
        for each in reversed(self.handled):
            recent += [stay.holder for stay in each.whole.stays[::-1]] if each.is_stuff else [each]
        word = mention.keys[-1]

        def is_sort_of(vessel: Thing) -> bool:
            return _head(keys_of(vessel.name(self.step))).endswith(word)

        vessels = [each for each in recent if each and each.kind == "vessel"]
        vessels.sort(key=is_sort_of, reverse=True)
        if "prepared" in cues:
            return next((vessel for vessel in vessels if not vessel.grown), None)
        if _ANOTHER.isdisjoint(cues) and _VAGUE.issuperset(mention.keys[:-1]):
            for vessel in vessels:
                if is_sort_of(vessel) or (word in _ANY_VESSEL and not (other and other.lies_in(vessel))):
                    return vessel
        return None

    def _distinct_name(self, mention: Mention, cues: Sequence[str]) -> str:
        """`second bowl`, where there is a `bowl` already."""
        first, _, rest = mention.name.partition(" ")
        name = rest if rest and key_of(first) in _COUNTING else mention.name
        taken = {thing.name(0).lower() for _, thing in self._called[_head(mention.keys)]}
        marks = [*(word for word in ("new", "fresh", "clean") if word in cues and word != first), *_ORDINALS]
        marks += [f"no. {number}" for number in range(len(_ORDINALS) + 2, len(taken) + 2)]
        return next(own for own in (name, *(f"{mark} {name}" for mark in marks)) if own.lower() not in taken)

    def _stuff(self, mention: Mention, entities: Sequence[str], other: Thing | None) -> Thing:
        known = [self.bound[name][-1][1] for name in entities if self.bound[name]]
        taken = {own[-1][1] for name, own in self.bound.items() if own and entities and name not in entities}
        for thing in self._earlier(mention):
            is_old = "new" in mention.keys and "new" not in keys_of(thing.name(self.step))
            if thing.is_stuff and thing not in taken and not is_old:
                known.append(thing)
        earlier = next((thing for thing in known if thing.stays[-1].exists), None)
        cues = mention.before(4)
        is_measured = "the" not in cues and any(word[0].isdigit() for word in cues)
        is_general = _head(mention.keys) in _ANY_MIXTURE and not entities
        threshold = 0.9 if entities else 0.5 if is_measured else 0.15
        is_mixed = mention.kind != "part" and mention.mixed > threshold
        if (is_general or (is_mixed and not known)) and (mixture := self._mixture(mention, other)):
            if mixture.kind == "mixture" and not (is_general and mixture.names):
                mixture.call(mention.name, self.step)
            if mixture.kind == "mixture" or not entities:
                return mixture
        if earlier and not (earlier.kind == "ingredient" and earlier.holder and mention.goes != "stays"):
            return earlier
        if earlier and not is_measured and _MORE.isdisjoint(cues[-3:]):
            return earlier
        return self._part(mention) if mention.kind == "part" else Thing("ingredient", [(0, mention.name)])

    def _part(self, mention: Mention) -> Thing:
        """It arises where the mixture in hand is, or where its counterpart of the last step arose.

        If that was thrown away, it is all that is left there, as a pellet is the cells.
        """
        in_hand, part = self.in_hand(), Thing("part", [(0, mention.name)])
        step, vessel = self.step, in_hand.whole.holder if in_hand else None
        if self._split and self._split[0] >= step - 1 and self._split[1].name(0) != mention.name:
            step, other, vessel = self._split
            if vessel and vessel.load and not other.stays[-1].exists and mention.goes != "ends":
                return vessel.load
        self._split = step, part, vessel
        if vessel:
            part.stays[0] = Stay(0, None, exists=False)
            part.move(vessel, step - (mention.goes != "stays" or step < self.step))
        return part

    def _mixture(self, mention: Mention, other: Thing | None) -> Thing | None:
        """`the egg mixture` has the eggs in it, and `the curry` the curry paste. Others were handled last."""
        for key in (*mention.keys[-2::-1], *{*mention.keys[-1:]} - _ANY_MIXTURE - _THE_LIST):
            members = [self.bound[name][-1][1] for name in self._with_word[key] if self.bound[name]]
            members = [*filter(None, [self._last_with.get(key)]), *members]
            if found := [each for each in members if each.is_stuff and each.whole.stays[-1].exists]:
                return found[-1].whole
        choices = self.in_hand(other, mixed=True), self.in_hand(other), self.in_hand()
        return next((each.whole for each in choices if each and each.is_stuff), None)

    def _covered(self, mention: Mention, other: Thing | None) -> Thing | None:
        """`the vegetables` are those that lie somewhere else, or else those that lie nowhere yet."""
        names = covered_by(_head(mention.keys), self.bound)
        things = [own[-1][1] for name in names if (own := self.bound[name])]
        placed = [each for each in things if each.holder and not (other and each.lies_in(other.whole))]
        if placed:
            return placed[-1].whole if placed[1:] else placed[0]
        loose = [each for each in things if not each.holder and each.stays[-1].exists]
        for name in names:
            if not self.bound[name] and self._kinds.keys().isdisjoint(content_of(name)):
                loose.append(Thing("ingredient", [(0, name)]))
                self.bound[name].append((self.step, loose[-1]))
        if not loose[1:]:
            return next(iter(loose), None)
        mixture = Thing("mixture", [(self.step, mention.name)])
        for each in dict.fromkeys(loose):
            each.move(mixture, self.step, GUESS)
        return mixture

    def _gathered(self, mention: Mention, other: Thing | None) -> Thing:
        """`the dry ingredients` are a mixture that is already made, or else the list's unused ones."""
        cues = {*mention.before(2), *mention.keys}
        sort = next((word for word in ("dry", "wet", "liquid") if word in cues), None)

        def fits(name: str) -> bool:
            return not sort or (sort == "dry") == WET.isdisjoint(content_of(name)[-1:])

        def is_named_elsewhere(name: str) -> bool:
            """Even `all` leaves out vessels, products, and `except the nuts`."""
            if cues.isdisjoint(("all", "everything")) or any(each.is_stuff for each in self.handled):
                return not self._kinds.keys().isdisjoint(content_of(name))
            head = _head(content_of(name))
            is_excepted = head in mention.sentence.keys[mention.last :]
            return is_excepted or self._kinds.get(head, "ingredient") != "ingredient"

        made = (thing.whole for thing in reversed(self.handled) if sort and thing.whole.kind == "mixture")
        fitting = (each for each in made if all(fits(own.name(self.step)) for own in each.contents))
        mixture = next(fitting, None)
        unbound = (name for name, own in self.bound.items() if not own)
        unused = [name for name in unbound if fits(name) and not is_named_elsewhere(name)]
        if counts := [at for at, number in enumerate(_NUMBERS, start=2) if {"first", number} <= cues]:
            unused = [name for name in list(self.bound)[: counts[0]] if not self.bound[name]]
        if not (mixture or unused) and (last := self._mixture(mention, other)):
            return last
        if not mixture:
            mixture = Thing("mixture")
            for name in unused:
                self.bound[name].append((self.step, thing := Thing("ingredient", [(0, name)])))
                thing.move(mixture, self.step, GUESS)
        if sort and not mixture.names:
            noun = mention.sentence.phrase(mention.last, mention.last)
            mixture.call(f"{sort} {'ingredients' if noun == sort else noun}", self.step)
        return mixture
