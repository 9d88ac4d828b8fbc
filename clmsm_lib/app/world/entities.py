"""Which mentions name an entity, and its track through the things that they mean."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from clmsm_lib.app.world.mentions import Mention
from clmsm_lib.app.world.sentences import Sentence, content_of
from clmsm_lib.app.world.things import Thing
from clmsm_lib.procedure import UNKNOWN, Followed, aliases
from clmsm_lib.tracking.text import is_content

_IN_FULL = 100


def occurrences(entity: str, sentence: Sentence) -> list[int]:
    """The position of the last word of each of its names in the sentence."""
    positions = [at for at, key in enumerate(sentence.keys) if is_content(key)]
    keys = tuple(sentence.keys[at] for at in positions)
    return [
        at
        for name in filter(None, map(content_of, aliases(entity)))
        for end, at in enumerate(positions, start=1)
        if keys[max(0, end - len(name)) : end] == name
    ]


def mentions_naming(entity: str, mentions: Sequence[Mention]) -> list[Mention]:
    """Those that end in its whole name, or else those that come nearest to it."""
    names = [content_of(alias) for alias in aliases(entity)]

    def rank(mention: Mention, name: tuple[str, ...]) -> float:
        if not (shared := len(mention.keys.intersection(name))):
            return 0
        said = tuple(filter(is_content, mention.sentence.keys[: mention.last + 1]))
        if name in (said[-len(name) :], said[-1 - len(name) : -1] if said[-1] != mention.head else ()):
            return _IN_FULL
        heads = (mention.head in name) + (mention.head == name[-1]) / 2
        return shared + heads - (len(mention.keys) - shared) / 4

    ranks = [max(rank(each, name) for name in names) for each in mentions]
    best = max(ranks, default=0)
    return [each for each, own in zip(mentions, ranks, strict=True) if own == best > 0]


def followed(
    entity: str, mentions: Sequence[Mention], meant: Mapping[Mention, Thing], steps: int
) -> Followed:
    """An entity that the text takes a new portion of is followed into the latest."""
    if not mentions:
        return Followed(entity, (UNKNOWN,) * (steps + 1), (1.0,) * steps, ((),) * (steps + 1))
    firsts = [each.sentence.step + 1 for each in mentions]
    latest = (mentions[max(0, bisect_right(firsts, step) - 1)] for step in range(steps + 1))
    found = [meant[mention].whereabouts(step) for step, mention in enumerate(latest)]
    states, within, sure = zip(*found, strict=True)
    return Followed(entity, states, sure[1:], within)
