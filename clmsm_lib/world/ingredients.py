"""The names in a list of ingredients or materials, without their quantities."""

import re
from collections.abc import Iterable

from clmsm_lib.world.sentences import uncapitalised

_NUMBER = r"[~≈]?[\d¼-¾⅐-⅞][\d¼-¾⅐-⅞.,/]*"
_UNIT = (
    r"(?:[µμumnkcd]?[lg]|[µμumnc]?m|x|%|oz|fl|lb|tb?sp|tbs|[ct]|pt|qt|pkg|cup|teaspoon|tablespoon|pound|ounce|gram"
    r"|(?:milli)?lit(?:re|er)|kilo|quart|pint|gallon|inch|can|tin|jar|bottle|carton|container|package|packet|pack"
    r"|bag|box|envelope|clove|slice|stick|stalk|sprig|head|bunch|pinch|dash|drop|handful|knob|piece|sheet|scoop"
    r"|unit)(?:e?s)?"
)
_WORDS = "an?|one|two|three|four|six|half|some|few|about|of|to|large|medium|small|heaped|heaping|level|scant"
_BEFORE = re.compile(
    rf"(?i)(?:(?:{_NUMBER}(?:{_UNIT})?|{_UNIT}|{_WORDS})(?:\.?\s+|[-–/](?=\d|{_UNIT}\b))|[-–×] *)+"
)
_AFTER = re.compile(r"(?i)\s(?:[-–—]\s|(?:to taste|as needed|optional|for|plus|such as)\b|[x×] ?\d+$)")
_AMOUNT_LAST = re.compile(rf"(?i)\s{_NUMBER}\s?{_UNIT}$")
_DESCRIBES = re.compile(r"(?i)(?<!e)(?:ed|less|fresh|ripe|cold|warm)$")


def listed_names(lines: Iterable[str]) -> tuple[str, ...]:
    """`2 (15 oz) cans black beans, drained` gives `black beans`, and `salt and pepper` gives two names."""
    names = (name for line in lines for name in _names(line))
    return tuple({name.lower(): name for name in names}.values())


def _names(line: str) -> list[str]:
    pieces = re.split(r"[,;:](?!\d)", re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", line))
    bare = [_bare(" ".join(piece.split())) for piece in pieces]
    bare = [piece for piece in bare if re.search(r"[^\W\d]", piece)]
    name = next((piece for piece in bare if not _DESCRIBES.search(piece)), "".join(bare[:1]))
    parts = re.split(" and | & ", name)
    is_pair = len(set(parts)) == 2 and " " not in parts[0] and not _DESCRIBES.search(parts[0])
    return [
        uncapitalised(own) if line.startswith(own) else own for own in (parts if is_pair else [name]) if own
    ]


def _bare(piece: str) -> str:
    start = found.end() if (found := _BEFORE.match(piece)) else 0
    is_amount = re.fullmatch(rf"(?i){_NUMBER} ?{_UNIT}\.?", piece) and not piece.endswith("cloves")
    return "" if is_amount else _AMOUNT_LAST.sub("", _AFTER.split(piece[start:])[0]).strip(" .*")
