"""SQuAD 2.0's exact match and F1. The empty answer says that there is none."""

import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _words(answer: str) -> list[str]:
    return [
        word for word in answer.lower().translate(_NO_PUNCTUATION).split() if word not in ("a", "an", "the")
    ]


def exact_match_and_f1(predicted: str, answers: Sequence[str]) -> tuple[float, float]:
    """Each against the answer that suits it best."""
    words = _words(predicted)
    golds = [gold for gold in map(_words, answers) if gold] or [[]]
    return float(words in golds), max(_f1(words, gold) for gold in golds)


def _f1(words: list[str], gold: list[str]) -> float:
    if not (words and gold):
        return float(words == gold)
    return 2 * (Counter(words) & Counter(gold)).total() / (len(words) + len(gold))
