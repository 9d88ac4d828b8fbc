"""From what an annotation says of each thing, to the right options of the linker's decisions."""

from collections.abc import Iterable, Sequence

from clmsm_lib.app.world.decisions import Decision
from clmsm_lib.app.world.labels import named_words
from clmsm_lib.app.world.mentions import Mention
from clmsm_lib.app.world.roles import Annotated
from clmsm_lib.app.world.things import Thing

Ids = frozenset[str]
"""The annotation's ids of a thing, or of all that went into it."""


class Links:
    """The annotation of one procedure, laid over the mentions that the action heads found in it."""

    def __init__(
        self, annotated: Annotated, text: Iterable[Sequence[Mention]], listed: Iterable[Mention]
    ) -> None:
        self._annotated = annotated
        self._ids = {each: Ids([each.sentence.text]) for each in listed}
        self._keys: dict[Mention, str] = {}
        for mentions in filter(None, text):
            named = named_words(mentions[0].sentence, annotated.steps[mentions[0].sentence.step])
            for mention in mentions:
                if inside := [at for at in named if mention.first <= at <= mention.last]:
                    self._keys[mention], name, _ = named[max(inside)]
                    members = self._of_keys([self._keys[mention]])
                    self._ids[mention] = Ids([name]) if name in members else members

    def right(self, decision: Decision) -> list[bool] | None:
        """Whether each option is right; or None, where the annotation does not say."""
        answer = {"joins": self._joins, "gets": self._gets}.get(decision.ask, self._means)
        is_none, right = answer(decision.mention, decision)
        return [not any(right), *right] if is_none or any(right) else None

    def _means(self, mention: Mention, decision: Decision) -> tuple[bool, list[bool]]:
        """A name that the annotation lacks means the mixture or the vessel that it uses without a name."""
        if mention not in self._ids and not mention.is_stuff:
            return False, self._nearest(self._unnamed_holders(mention), decision)
        if mention not in self._ids:
            is_moving = mention.kind == "mixture" and mention.goes["stays"] < 0.5
            return False, self._nearest(self._moved(mention, False) if is_moving else Ids(), decision)
        if not self._annotated.tells_apart:
            return False, []
        wanted = self._ids[mention]
        if decision.ask == "also means":
            return True, [bool(wanted & self._of_thing(each)) for each in decision.candidates]
        right = self._nearest(wanted, decision)
        if any(right):
            return False, right
        namesakes = [
            [self._ids.get(own) for own in each.mentions if own.head == mention.head]
            for each in decision.candidates
        ]
        is_known = all(map(all, namesakes)) and (len(wanted) > 1 or mention.kind != "mixture")
        return is_known, [any(own and own & wanted for own in each) for each in namesakes]

    def _joins(self, mention: Mention, decision: Decision) -> tuple[bool, list[bool]]:
        if mention not in self._keys:
            return False, []
        role = self._annotated.steps[mention.sentence.step][self._keys[mention]]
        wanted = self._of_keys([*role.into, *role.meets]) - self._ids[mention]
        may_start = "stays" in role.fates and mention.goes["starts"] > 0.5
        right = [bool(wanted & self._of_thing(each)) for each in decision.candidates]
        vessels = [own and not each.is_stuff for own, each in zip(right, decision.candidates, strict=True)]
        return may_start or "starts" in role.fates, vessels if any(vessels) else right

    def _gets(self, mention: Mention, decision: Decision) -> tuple[bool, list[bool]]:
        """It gets nothing if all that goes into it is named."""
        roles, own = self._annotated.steps[mention.sentence.step], self._ids.get(mention, Ids())
        is_filled = any(own & self._of_keys(role.into) for role in roles.values())
        moved = self._moved(mention, is_filled)
        return is_filled and not moved, self._nearest(moved, decision)

    def _moved(self, mention: Mention, is_into: bool) -> Ids:
        """What moves in the mention's step without being named; with `is_into`, only into its thing."""
        named, moved = self._named_with(mention), []
        for key, role in self._annotated.steps[mention.sentence.step].items():
            targets = self._of_keys(role.into)
            if key not in named and (targets & self._ids[mention] if is_into else targets):
                moved.append(key)
        return self._of_keys(moved)

    def _unnamed_holders(self, mention: Mention) -> Ids:
        """Where things go in the mention's step, or come from, without its being named."""
        roles = self._annotated.steps[mention.sentence.step].values()
        holders = {key for role in roles for key in (*role.into, role.source) if key}
        return self._of_keys(holders - self._named_with(mention))

    def _named_with(self, mention: Mention) -> set[str]:
        return {key for each, key in self._keys.items() if each.sentence.step == mention.sentence.step}

    def _of_keys(self, keys: Iterable[str]) -> Ids:
        return Ids(each for key in keys for each in self._annotated.members.get(key, [key]))

    def _of_thing(self, thing: Thing, with_contents: bool = True) -> Ids:
        """A mixture has only the members that are in it, whatever its name promises."""
        things = thing.stuff() if with_contents else [thing]
        ids = (self._ids.get(mention, Ids()) for each in things for mention in each.mentions)
        return Ids(each for own in ids if len(own) == 1 for each in own)

    def _nearest(self, wanted: Ids, decision: Decision) -> list[bool]:
        """The candidates that have most in common with `wanted`, by Jaccard's index."""
        ids = [self._of_thing(each, each.is_stuff) for each in decision.candidates]
        shares = [len(own & wanted) / max(1, len(own | wanted)) for own in ids]
        return [0 < each == max(shares) for each in shares]
