"""The names in a list of ingredients or materials, without their quantities."""

import re
from collections.abc import Iterable

from clmsm_lib.tracking.text import uncapitalised

_NUMBER = r"[~≈]?[\d¼-¾⅐-⅞][\d¼-¾⅐-⅞.,/]*"
_UNIT = (
    r"(?:[µμumnkcd]?[lgm]|[xnuct%]|oz|fl|(?-i:lb)|tb?sp|tbs|pt|qt|ft|pkg|cup|teaspoon|tablespoon|pound|ounce"
    r"|gram|(?:milli)?lit(?:re|er)|kilo|quart|pint|gallon|inch|yard|can|tin|jar|bottle|carton|container|package"
    r"|packet|pack|bag|box|envelope|clove|slice|stick|stalk|sprig|head|bunch|pinch|dash|splash|drop|handful|knob"
    r"|piece|pair|dozen|sheet|scoop|unit)(?:e?s)?"
)
_COUNT = re.compile(
    rf"(?i){_NUMBER}(?:[-–]{_NUMBER})?(?:-?{_UNIT}(?:/(?:{_NUMBER})?{_UNIT})?)?\.?|an?|one|two|three|four|six|half"
)
_MEASURE = re.compile(rf"(?i){_UNIT}(?:/{_UNIT})?\.?")
_FILLER = frozenset(
    "few some about approx. up of to or plus each large medium small heaped heaping level - – × +".split()
)
_AFTER = re.compile(r"(?i)\s(?:[-–—]\s|(?:to taste|as needed|optional|for|plus|such as)\b|[x×] ?\d+$)")
_AMOUNT_LAST = re.compile(rf"(?i)(?:^|\s){_NUMBER}\s?(?!cloves){_UNIT}\.?$")
_NO_INGREDIENT = re.compile(r"(?i):\s*$|^\W*((special )?equipment|available (at|in))\b")
_DESCRIBES = re.compile(
    r"(?i)(?:(?<!e)ed|less|fresh|ripe|cold|warm|large|small|medium|-on|-in|optional|garnish|accompaniments?)$"
)


def listed_names(lines: Iterable[str]) -> tuple[str, ...]:
    """`2 (15 oz) cans black beans, drained` gives `black beans`, and `salt and pepper` gives two names."""
    names = (name for line in lines if not _NO_INGREDIENT.search(line) for name in _names(line))
    return tuple({name.lower(): name for name in names}.values())


def _names(line: str) -> list[str]:
    plain = " ".join(re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", line).split())
    pieces = [own for piece in re.split(r"[,;:](?: |$)", plain) if re.search(r"[^\W\d]", own := _bare(piece))]
    if re.fullmatch(r"\w+(?:, \w+)+,? and \w+", plain):
        names = re.split(r",? and |, ", plain)
    else:
        name = next((piece for piece in pieces if not _DESCRIBES.search(piece)), "".join(pieces[:1]))
        parts = re.split(" and | & ", name)
        is_pair = len(set(parts)) == 2 and not _DESCRIBES.search(parts[0])
        names = parts if is_pair and (" " not in parts[0] or parts[0].endswith("salt")) else [name]
    return [uncapitalised(own) if line.startswith(own) else own for own in names if own]


def _bare(piece: str) -> str:
    """`juice of 1 lemon` gives `lemon`, which is what the steps will speak of."""
    words, is_counted = _AMOUNT_LAST.sub("", re.sub(r"^\D+ of (?=\d)", "", piece)).split(), False
    while words[1:] and words[1] != "and":
        if _COUNT.fullmatch(words[0]) or words[0].lower() in ("small", "large"):
            is_counted = True
        # A box cutter is no box of cutters, so a unit needs a number before it, or "of" after it.
        elif words[0].lower() not in _FILLER and not (
            _MEASURE.fullmatch(words[0]) and (is_counted or words[1] == "of")
        ):
            break
        del words[0]
    return _AMOUNT_LAST.sub("", _AFTER.split(" ".join(words))[0]).strip(" .*-–")
