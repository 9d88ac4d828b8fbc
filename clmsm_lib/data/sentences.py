"""Splitting text into sentences, and taking the numbers and bullets off them."""

import re

_STOP = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]]*+\s+(?=\S)""")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEVER_LAST = re.compile(r"(?i:e\.g|i\.e|approx|vs|fig|dr|mrs?|st|tsps?|tbsps?|tbs|pkgs?|oz|lbs?|qt|pt)|c")
_SOMETIMES_LAST = re.compile(r"(?i:\w|etc|mins?|secs?|hrs?|in|no|ml|cm|mm|kg|gal|doz|deg|temp|med|lg|sm)")
_MARKER = re.compile(
    r"(?:[-*+•]\s+(?:\[[ xX]\]\s+)?)?(?:(?i:step)\s*\d+\s*[.:)-]?(?:\s+|$)|\d{1,3}[.)](?:\s+|$))?"
)


def sentences(text: str) -> list[str]:
    """Split at full stops, but not after an abbreviation. Step numbers between sentences are left out."""
    pieces, start = [], 0
    for stop in _STOP.finditer(text):
        word = text[max(start, stop.start() - 12) : stop.start()]
        word = word[_LAST_WORD.search(word).start() :]  # type: ignore[union-attr]
        goes_on = _NEVER_LAST.fullmatch(word) or (
            _SOMETIMES_LAST.fullmatch(word) and (text[stop.end()].islower() or word.lower() == "no")
        )
        if not (goes_on and text[stop.start()] == "."):
            pieces.append(text[start : stop.end()])
            start = stop.end()
    return [sentence for piece in (*pieces, text[start:]) if (sentence := without_marker(piece))]


def without_marker(line: str) -> str:
    """`Stir.` for `3. Stir.`, `- Stir.` or `Step 3: Stir.`"""
    return _MARKER.sub("", line.strip(), count=1)
