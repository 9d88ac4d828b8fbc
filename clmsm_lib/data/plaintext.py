"""Procedures written as plain text or Markdown, and the splitting of text into sentences."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from clmsm_lib.data.files import read_text
from clmsm_lib.procedure import Procedure

_STOP = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]]*+\s+(?=\S)""")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEVER_LAST = re.compile(r"(?i:e\.g|i\.e|approx|vs|fig|dr|mrs?|st|tsps?|tbsps?|tbs|pkgs?|oz|lbs?|qt|pt)|c")
_SOMETIMES_LAST = re.compile(r"(?i:\w|etc|mins?|secs?|hrs?|in|no|ml|cm|mm|kg|gal|doz|deg|temp|med|lg|sm)")
_MARKER = re.compile(
    r"(?:[-*+•]\s+(?:\[[ xX]\]\s+)?)?(?:(?i:step)\s*\d+\s*[.:)-]?(?:\s+|$)|\d{1,3}[.)](?:\s+|$))?"
)
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_RULE = re.compile(r"(?:[-=*_]\s*){3,}")
_LINK = re.compile(r"(!?)\[([^\[\]]*)\]\([^()]*\)")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|`)(?=\S)([^*_`]+)(?<=\S)\1(?![\w*])")
_FRONT_MATTER = re.compile(r"\A---\n(\w+:.*?)\n---\n", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.IGNORECASE | re.MULTILINE)
_SECTION = re.compile(
    r"(?:(?P<ingredients>ingredients?|materials|reagents|supplies|parts|(?:what )?you will need)"
    r"|(?P<steps>directions|instructions|method|steps|procedure|preparation|protocol)"
    r"|(?P<aside>notes?|tips|nutrition|references|equipment|tools))\s*(?::\s*(?P<rest>.*))?",
    re.IGNORECASE,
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


def read_procedure(path: Path) -> Procedure:
    """A text or Markdown file. Its name stands in for a title that it lacks."""
    name = Path(path.name.removesuffix(".gz")).stem
    return parse_procedure(read_text(path), title=re.sub(r"[-_]+", " ", name), id=name)


def parse_procedure(text: str, title: str = "", id: str = "") -> Procedure:
    """Find the title, the ingredients and the steps of a text; `title` is used when it has none.

    The steps are the items of its list, if it has one; or else its lines, with wrapped lines joined;
    or else, for one block of text, its sentences. A text with no steps gives a procedure with none.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    outline = _Outline()
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        if named := _TITLE.search(front[1]):
            outline.title = named[1].strip("\"' ")
    lines = text.strip().split("\n")
    if not outline.title and _opens_with_title(lines):
        outline.title = _unstyled(_TITLE.sub(r"\1", lines.pop(0)).lstrip("# "))
    for line in lines:
        outline.add(line)
    return Procedure(outline.steps(), outline.title or title, outline.ingredients(), id)


def _opens_with_title(lines: list[str]) -> bool:
    """A heading, or a short line that is no sentence and stands apart from what follows."""
    first, second = _unstyled(lines[0]), _unstyled(lines[1]) if lines[1:] else None
    if _SECTION.fullmatch(first.lstrip("# ")) or without_marker(first) != first or second is None:
        return False
    if _HEADING.match(first) or _TITLE.match(first):
        return bool(without_marker(first.lstrip("# ")))
    if first.endswith((".", ",", ";")) or len(first.split()) > 12:
        return False
    if second:
        return bool(_RULE.fullmatch(second) or _SECTION.fullmatch(second)) or without_marker(second) != second
    third = next((line.strip() for line in lines[2:] if line.strip()), "")
    is_like_first = third[-1:].isalnum() and third[:1].isalpha() and not _SECTION.fullmatch(third)
    return first.istitle() or not is_like_first or lines[3:4] != [""]


def _unstyled(line: str) -> str:
    line = _LINK.sub(lambda link: "" if link[1] else link[2], line.strip().lstrip("> "))
    return _EMPHASIS.sub(r"\2", line).strip()


@dataclass
class _Item:
    section: str
    marker: str  # "number", "bullet" or ""
    lines: list[str]


@dataclass
class _Outline:
    """Sorts a text's lines, one at a time, into items under sections."""

    title: str = ""
    items: list[_Item] = field(default_factory=list)
    section: str = ""
    depth: int = 0  # of the heading that opened the section
    in_code: bool = False
    after_gap: bool = True

    def add(self, raw: str) -> None:
        line = _unstyled(raw)
        if is_fence := raw.lstrip().startswith(("```", "~~~")):
            self.in_code = not self.in_code
        if self.in_code or is_fence or not line or _RULE.fullmatch(line):
            self.after_gap = True
            return
        heading = _HEADING.match(line)
        depth, line = (len(heading[1]), heading[2].rstrip("# ")) if heading else (0, line)
        section = _SECTION.fullmatch(line)
        if section and not (section["aside"] and section["rest"]):
            self.section = next(name for name in ("ingredients", "steps", "aside") if section[name])
            self.depth, self.after_gap = depth, True
            if section["rest"]:
                self._add_text(section["rest"], indented=False)
        elif heading and without_marker(line) == line:
            if depth <= self.depth:
                self.section = "steps" if self.section == "steps" else ""
            self.after_gap = True
        else:
            self._add_text(line, indented=raw.startswith(("  ", "\t")))

    def _add_text(self, line: str, indented: bool) -> None:
        text = without_marker(line)
        lead = line[: len(line) - len(text)]
        marker = "number" if any(map(str.isdigit, lead)) else "bullet" if lead else ""
        last = self.items[-1] if self.items and self.items[-1].section == self.section else None
        if last and self._continues(last, text, marker, indented):
            last.lines.append(text)
        else:
            if self.section == "ingredients" and last and marker != "bullet":
                is_prose = self.after_gap and text.endswith(".") and not text[0].isdigit()
                if is_prose or (marker == "number" and (last.marker != "number" or lead.startswith("1."))):
                    self.section = ""  # the method begins, with no heading of its own
            self.items.append(_Item(self.section, marker, [text]))
        self.after_gap = False

    def _continues(self, last: _Item, text: str, marker: str, indented: bool) -> bool:
        if marker:
            return indented and marker == "bullet" and last.marker == "number"
        if last.marker:
            return indented or not last.lines[-1] or not self.after_gap
        if self.after_gap or self.section == "ingredients":
            return False
        previous = last.lines[-1]
        is_wrapped = len(previous) >= 60 or (text[0].islower() and last.lines[0][0].isupper())
        return is_wrapped and not previous.endswith((".", "!", "?")) and (text[0].islower() or "." in text)

    def _under(self, section: str) -> list[_Item]:
        return [item for item in self.items if item.section == section and any(item.lines)]

    def _parts(self) -> tuple[list[_Item], list[_Item]]:
        """The ingredients and the steps."""
        ingredients, body = self._under("ingredients"), self._under("steps") or self._under("")
        markers = [item.marker for item in body]
        if "number" in markers:
            first = markers.index("number")
            ingredients = ingredients or [item for item in body[:first] if item.marker]
            return ingredients, [item for item in body[first:] if item.marker]
        listed = [item for item in body if item.marker]
        return ingredients, listed if 2 * len(listed) >= len(body) else body

    def ingredients(self) -> tuple[str, ...]:
        return tuple(" ".join(item.lines).strip() for item in self._parts()[0])

    def steps(self) -> tuple[str, ...]:
        items = self._parts()[1]
        steps = [" ".join(item.lines).strip() for item in items]
        is_wrapped_prose = any(len(item.lines) > 1 for item in items) and not any(i.marker for i in items)
        return tuple(sentences(" ".join(steps)) if len(steps) == 1 or is_wrapped_prose else steps)
