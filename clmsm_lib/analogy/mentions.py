"""Which nouns name which participant: partial string matching, and pronouns."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from clmsm_lib.analogy.syntax import Noun, Parse
from clmsm_lib.metrics.locations import stem
from clmsm_lib.procedure import aliases

_FUNCTION_WORDS = re.compile("a|an|the|s|its|their|your|of|in|from|with|on|to|for|and|or")
_SAME_HEAD = 1.0

Mentions = dict[str, list[int]]
"""For one step: the participants, by position, that each variable names."""


def _stems(words: Iterable[str]) -> list[str]:
    return [
        stem(word)
        for word in re.findall(r"\w+", " ".join(words).lower())
        if not _FUNCTION_WORDS.fullmatch(word)
    ]


@cache
def _head_and_stems(name: str) -> tuple[str, frozenset[str]]:
    before_phrase = _stems(re.split(r" (?:of|in|from|with|on|that) ", name.lower())[:1])
    return "".join(before_phrase[-1:]), frozenset(_stems([name]))


def resemblance(name: str, words: Sequence[str], qualifiers: Sequence[str] = ()) -> float:
    """The share of stems that a name and a noun phrase have in common, plus 1 if their heads agree."""
    (head, wanted), found = _head_and_stems(name), _stems(words)
    if wanted.isdisjoint(found):
        return 0.0
    offered = {*found, *wanted.intersection(_stems(qualifiers))}
    return _SAME_HEAD * (head == found[-1]) + len(wanted & offered) / len(wanted | offered)


def find_mentions(parses: Sequence[Parse], participants: Sequence[str]) -> list[Mentions]:
    """A noun names the participants that it resembles most.

    A match of heads is needed, unless the noun holds the whole name ("water molecules" for "water") or the
    participant is found in no better way. A verb names a participant of the same name ("the iron rusts").
    """
    names = [aliases(participant) for participant in participants]
    scores = [
        {
            noun.variable: [max(resemblance(a, noun.words, noun.qualifiers) for a in own) for own in names]
            for noun in parse.nouns
        }
        for parse in parses
    ]
    best = [
        max((row[who] for step in scores for row in step.values()), default=0) for who in range(len(names))
    ]

    def accepted(noun: Noun, who: int, row: list[float]) -> bool:
        whole = any(_head_and_stems(alias)[1].issubset(_stems(noun.words)) for alias in names[who])
        return row[who] == max(row) > 0 and (row[who] > _SAME_HEAD or whole or row[who] == best[who])

    steps: list[Mentions] = []
    topics: list[tuple[Noun, list[int]]] = []
    for parse, step in zip(parses, scores, strict=True):
        found: Mentions = {}
        for noun in parse.nouns:
            if noun.pronoun:
                earlier = _by_salience(parse, found)
                found[noun.variable] = _antecedent(noun, earlier or topics)
            else:
                row = step[noun.variable]
                found[noun.variable] = [
                    who for who in range(len(names)) if row[who] and accepted(noun, who, row)
                ]
        topics = _by_salience(parse, found) or topics
        named = {who for whom in found.values() for who in whom}
        for clause in parse.clauses:
            same = (
                who for who, own in enumerate(names) if any(_stems([a]) == _stems([clause.verb]) for a in own)
            )
            found[clause.variable] = [who for who in same if who not in named]
        steps.append({variable: whom for variable, whom in found.items() if whom})
    return steps


def _by_salience(parse: Parse, found: Mentions) -> list[tuple[Noun, list[int]]]:
    """The nouns that name participants: subjects and objects before the rest, and else in order."""
    central = {variable for clause in parse.clauses for variable in clause.subjects + clause.objects}
    named = [(noun, found[noun.variable]) for noun in parse.nouns if found.get(noun.variable)]
    return sorted(named, key=lambda pair: pair[0].variable not in central)


def _antecedent(pronoun: Noun, candidates: Sequence[tuple[Noun, list[int]]]) -> list[int]:
    agreeing = [whom for noun, whom in candidates if noun.plural == pronoun.plural]
    if agreeing:
        return agreeing[0]
    return sorted({who for _, whom in candidates for who in whom}) if pronoun.plural else []
