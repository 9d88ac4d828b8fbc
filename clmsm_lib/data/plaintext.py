"""Plain English: where its sentences end, and how its steps are numbered."""

import re
from itertools import pairwise

from clmsm_lib.data.reading import ANY

COMMAND = re.compile(
    rf"(?i)(?:{ANY['verbs']}|(?!half|about|how|wh[ya]|\w+[aeiou]\w*ing )[a-z]+ (?:the|an?|it|them))(?![\w'-])"
)
"""The start of a command: any word before an article, or a common verb."""
_STOP = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]]*+\s+(?=\S)""")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEVER_LAST, _MEASURE = re.compile(ANY["never_last"], re.I), re.compile(ANY["measures"], re.I)
_SOMETIMES_LAST = re.compile(ANY["sometimes_last"], re.I)
_NUMBER = r"(?:(?i:step)\s*\d+\s*[.:)–—-]?|\(?\d{1,3}\)|\d{1,3}\.|\d\ufe0f?\u20e3)(?:\s+|$)"
_BULLET = "[•◦▪●○‣·☐▢✅✔✓☑➡👉🔸🔹]\ufe0f?"
_MARKER = re.compile(rf"(?:[-*+–—]\s+|{_BULLET}\s*|\(?[a-z]\)\s+)?(?:\[[ xX]\]\s+)?(?:{_NUMBER})?")


def sentences(text: str) -> list[str]:
    """Split at full stops, but not after an abbreviation. Step numbers between sentences are left out."""
    stops = [stop.end() for stop in _STOP.finditer(text) if _ends_sentence(text, stop)]
    pieces = (text[start:end] for start, end in pairwise([0, *stops, len(text)]))
    return list(filter(None, map(without_marker, pieces)))


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    before, after = text[max(0, stop.start() - 12) : stop.start()], text[stop.end() : stop.end() + 30]
    word = _LAST_WORD.findall(before)[0] if stop[0][0] == "." else ""
    is_numbered = bool(re.match(rf"{_NUMBER}\w", after))
    if _MEASURE.fullmatch(word):  # "8 oz. Put it in", but "8 oz. Cool Whip" and "1 tsp. Tabasco"
        return is_numbered or bool(COMMAND.match(after) and re.match(r"[A-Z]\w*\W+[a-z\d]|[A-Z]\w+\.", after))
    if _SOMETIMES_LAST.fullmatch(word):
        return is_numbered or (after[0].isupper() and not (word == "deg" and re.match(r"[CF]\b", after)))
    is_unit = text[0].isupper() and after[0].islower() and re.search(r"\d ?[A-Za-z]{1,4}$", before)
    return not (_NEVER_LAST.fullmatch(word) or (word and is_unit))


def without_marker(line: str) -> str:
    """`Stir.` for `3. Stir.`, `- Stir.` or `Step 3: Stir.`"""
    line = line.strip()
    return line[_MARKER.match(line).end() :]  # type: ignore[union-attr]


def numbered(text: str) -> list[str]:
    """The steps that a text numbers in a row, or else the text. Each is without its number."""
    if text[:2].isalpha() and text[:4].lower() != "step":  # most steps of a corpus
        return [text]
    if text.startswith("1.") and re.search(r"\.\s?2\.[A-Z]", text):
        text = re.sub(r"(?:^|(?<=[a-z]\.)\s?)(\d{1,2}\.)(?=[A-Z])", r" \1 ", text).strip()
    steps: list[str] = []
    first = (rest := without_marker(text)) != text and re.match(r"(?i)\W?(?:step )?(\d{1,3})\D", text)
    while first and (
        found := re.search(rf"\s(?:Step |\()?{int(first[1]) + len(steps) + 1}[.):]\s+(?=\w)", rest)
    ):
        if re.search(r"(?i)\b(?:steps?|mark|to|of|at)$", rest[: found.start()][-9:]):
            break
        steps.append(rest[: found.start()])
        rest = rest[found.end() :]
    return [*steps, rest]


def split_list(text: str) -> list[str]:
    """The things in `1 onion, diced, 2 eggs (large, fresh), salt`. A remark stays with its thing."""
    comma = r"(?<!\d),(?=\S)|, " if text.count(",") > 1 else ", "
    mark = ";" if ";" in text else f"(?:{comma})(?!{ANY['remarks']})"
    return [each.strip() for each in re.split(rf"{mark}(?![^()]{{0,200}}\))", text.rstrip("."))]
