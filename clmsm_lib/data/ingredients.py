"""The names in a list of ingredients or materials, without their amounts."""

import re
from collections.abc import Iterable

from clmsm_lib.data.reading import ANY

_LONGEST_LINE = 500
_NUMBER = r"[~≈#]?\.?[\d¼-¾⅐-⅞][\d¼-¾⅐-⅞.,/⁄]*+"
_UNIT = rf"{ANY['units']}(?:e?s)?\.?"
_JOINT = r"(?:[-–—/x×]|to|by|or)*+"
_QUANTITY = re.compile(
    rf"(?i){_JOINT}(?:{_NUMBER}|{ANY['number_words']}(?![a-z]))"
    rf"(?:{_JOINT}(?:{_NUMBER}|(?:{ANY['number_words']}|{_UNIT}|thick|long|wide|sized?)(?![a-wyzµ]))){{0,9}}{_JOINT}"
)
_MEASURE = re.compile(rf"(?i){_UNIT}(?:[-/]{_UNIT})?(?:/(?:{_NUMBER}\S*)?)?")
_VAGUE_MEASURE = re.compile(rf"(?i){ANY['vague_units']}(?:e?s)?")
_SHAPE = re.compile(rf"(?i){ANY['shape_units']}s?")
_FILLER = re.compile(ANY["amount_words"], re.I)
_NAME_END = re.compile(rf"(?i)\s{ANY['name_ends']}")
_ADJECTIVE = re.compile(ANY["adjectives"], re.I)
_PREPARATION = re.compile(r"(\S+)(?: \w+ly)? \w\w+[^e\W]ed(?:$| (?:in|into|with|on|from|at)\b.*)")
_AMOUNT_LAST = re.compile(rf"(?i)(?:^|\s){_NUMBER}\s?(?!cloves){_UNIT}$")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_NO_INGREDIENT = re.compile(r"(?i):\s*$|^\W*((special )?equipment|available (at|in))\b")


def listed_names(lines: Iterable[str]) -> tuple[str, ...]:
    """`2 (15 oz) cans black beans, drained` gives `black beans`, and `salt and pepper` gives two names."""
    names = (name for line in lines if not _NO_INGREDIENT.search(line) for name in _names(line))
    return tuple({name.lower(): name for name in names}.values())


def _names(line: str) -> list[str]:
    plain = line[:_LONGEST_LINE]
    for _ in range(3):  # brackets within brackets
        plain = _BRACKETS.sub(" ", plain)
    plain = " ".join(re.sub(r"(?<=\w.)\(.*|\)", " ", plain).split())
    pieces = [piece for piece in map(_bare, re.split(r"[,;:](?: |$)", plain)) if any(map(str.isalpha, piece))]
    if re.fullmatch(r"\w+(?:, \w+)+,? and \w+", plain):
        names = re.split(r",? and |, ", plain)
    else:
        name = next((piece for piece in pieces if not _only_describes(piece)), "".join(pieces[:1]))
        if (done := _PREPARATION.search(name)) and not _only_describes(done[1]):
            name = name[: done.end(1)]
        parts = re.split(" and | & ", name)
        is_pair = len(set(parts)) == 2 and not _only_describes(parts[0])
        names = parts if is_pair and (" " not in parts[0] or parts[0].endswith("salt")) else [name]
    # A capital that only opens the line goes: `water`, but `DNA` and `M4 screws`.
    return [
        x.lower() if line.startswith(x) and x[1:2].islower() and x[1:].islower() else x for x in names if x
    ]


def _only_describes(piece: str) -> bool:
    return all(map(_ADJECTIVE.fullmatch, piece.split())) or bool(_VAGUE_MEASURE.fullmatch(piece))


def _bare(piece: str) -> str:
    """Without amounts and remarks. `juice of 1 lemon` gives `lemon`, which the steps will speak of."""
    piece = re.sub(r"^\D+ (?:of|from) (?:about )?(?=[\d¼-¾]|half|one\b)", "", piece)
    words, is_counted, is_measured = _AMOUNT_LAST.sub("", piece).split(), False, False
    while words[1:] and not (words[1] == "and" and words[0].isalpha()):
        word, is_before_unit = words[0], words[2:] and _MEASURE.fullmatch(words[1])
        if _QUANTITY.fullmatch(word) or word.lower() in ("small", "large"):
            is_counted = True
        elif _MEASURE.fullmatch(word):  # but not in `box cutter`, or in `2 cups cake flour`
            is_unit = is_counted or _VAGUE_MEASURE.fullmatch(word)
            if words[1] != "of" and (not is_unit or (is_measured and _SHAPE.fullmatch(word))):
                break
            is_measured = True
        elif not (_FILLER.fullmatch(word) or (is_counted and is_before_unit and _ADJECTIVE.fullmatch(word))):
            break
        del words[0]
    return _AMOUNT_LAST.sub("", _NAME_END.split(" ".join(words))[0]).strip(" .*-–")
