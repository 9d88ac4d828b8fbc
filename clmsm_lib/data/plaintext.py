"""Procedures written as plain text or Markdown."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from clmsm_lib.data.files import read_text
from clmsm_lib.data.sentences import sentences, without_marker
from clmsm_lib.procedure import Procedure

_SENTENCE_END = re.compile(r"[.!?](?!\w)")
_OTHER_NUMBER = re.compile(
    r"\((\d{1,3})\)\s+|(\d{1,3})(?:(?:\.\d{1,2})+\.?\s+|\s*[-–—:]\s+|[.)\t])(?=[A-Z][a-z])"
)
_OTHER_BULLET = re.compile(r"[•◦▪●○‣·]\s*|[–—]\s+|\(?[a-z]\)\s+")
_INNER_NUMBER = re.compile(r"\s\d{1,3}\)\s")
_TABLE_RULE = re.compile(r"[-:|\s]+")
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_RULE = re.compile(r"(?:[-=*_]\s*){3,}")
_LINK = re.compile(r"(!?)\[([^\[\]]*)\]\([^()]*\)")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|`)(?=\S)([^*_`]+)(?<=\S)\1(?![\w*])")
_FRONT_MATTER = re.compile(r"\A---\n(\w+:.*?)\n---\n", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.IGNORECASE | re.MULTILINE)
_SECTION = re.compile(
    r"(?:(?P<ingredients>(?:(?:tools|equipment) (?:and|&) )?"
    r"(?:ingredients?|materials|reagents|supplies|parts)"
    r"(?: list| needed| required| (?:and|&) (?:reagents|materials|supplies|tools|equipment))?"
    r"|(?:what )?you(?: will|['’]ll)? need)"
    r"|(?P<steps>directions|instructions|method|steps|procedure|preparation|protocol)"
    r"|(?P<aside>notes?|tips|nutrition|references|equipment|tools))(?: \([^()]*\))?\s*(?::\s*(?P<rest>.*))?",
    re.IGNORECASE,
)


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
    outline = _Outline(has_sentences=bool(_SENTENCE_END.search(text)))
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
    if _SECTION.fullmatch(first.lstrip("# ")) or _is_listed(first.lstrip("# ")) or second is None:
        return False
    if _HEADING.match(first) or _TITLE.match(first):
        return True
    if first.endswith((".", ",", ";")) or len(first.split()) > 12:
        return False
    if second:
        is_named = (first.istitle() or first.startswith("How ")) and second[0].isupper() and second[-1] == "."
        opens_list = _is_listed(second) and not re.match(r"[2-9]|\d\d", second)
        return is_named or opens_list or bool(_RULE.fullmatch(second) or _SECTION.fullmatch(second))
    third = next((line.strip() for line in lines[2:] if line.strip()), "")
    is_like_first = third[-1:].isalnum() and third[:1].isalpha() and not _SECTION.fullmatch(third)
    return first.istitle() or not is_like_first or any(lines[3:4])


def _is_listed(line: str) -> bool:
    return without_marker(_with_usual_marker(line)) != line


def _with_usual_marker(line: str) -> str:
    """`2. Stir` for `(2) Stir`, `2 - Stir` or `2.1 Stir`, and `- Stir` for `b) Stir` or `◦ Stir`."""
    if number := _OTHER_NUMBER.match(line):
        return f"{number[1] or number[2]}. {line[number.end() :]}"
    return f"- {line[bullet.end() :]}" if (bullet := _OTHER_BULLET.match(line)) else line


def _unstyled(line: str) -> str:
    line = _LINK.sub(lambda link: "" if link[1] else link[2], line.strip().lstrip("> "))
    return _EMPHASIS.sub(r"\2", line).strip()


@dataclass
class _Item:
    section: str
    marker: str  # "number", "bullet" or ""
    lines: list[str]
    after_gap: bool
    is_heading: bool

    @property
    def text(self) -> str:
        first, *rest = self.lines
        return " ".join(
            [first + ":" * (self.is_heading and first[-1:].isalnum() and bool(rest)), *rest]
        ).strip()

    @property
    def is_like_ingredient(self) -> bool:
        return self.marker == "bullet" and not self.text[0].isupper() and not self.text.endswith(".")


@dataclass
class _Outline:
    """Sorts a text's lines, one at a time, into items under sections."""

    has_sentences: bool  # without them, no line is taken for the rest of a wrapped one
    title: str = ""
    items: list[_Item] = field(default_factory=list)
    section: str = ""
    method: str | None = None  # the section of the latest numbered step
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
        if line[0] == line[-1] == "|":
            self._add_row(line)
            return
        heading = _HEADING.match(line)
        depth, line = (len(heading[1]), heading[2].rstrip("# ")) if heading else (0, line)
        if (section := _SECTION.fullmatch(line)) and not self._is_remark(section):
            self._open(section, depth)
        elif heading and not _is_listed(line):
            if depth <= self.depth:
                self.section = "steps" if self.section == "steps" else ""
            self.after_gap = True
        else:
            self._add_text(line, raw.startswith(("  ", "\t")), bool(heading))

    def _is_remark(self, section: re.Match[str]) -> bool:
        """A line such as `Note: it is hot.`, which only starts like a section."""
        is_among_steps = not self.after_gap and self.section != "ingredients"
        return bool(section["rest"] and (section["aside"] or (section["steps"] and is_among_steps)))

    def _open(self, section: re.Match[str], depth: int) -> None:
        self.section = next(name for name in ("ingredients", "steps", "aside") if section[name])
        self.depth, self.after_gap = depth, True
        if section["rest"] and section["ingredients"]:
            for name in re.split(r"[,;]\s", section["rest"].rstrip(".")):
                self.items.append(_Item(self.section, "bullet", [name], False, False))
            self.section = ""
        elif section["rest"]:
            self._add_text(section["rest"])

    def _add_row(self, line: str) -> None:
        if not _TABLE_RULE.fullmatch(line):
            cells = line.replace("|", " ").split()
            is_numbered = self.section != "ingredients" and cells[0].isdigit()
            self._add_text(" ".join(["-", *cells[is_numbered:]]))
        elif self.items and not self.after_gap:
            self.items.pop()  # the table's header

    def _add_text(self, line: str, indented: bool = False, is_heading: bool = False) -> None:
        if self.section != "ingredients" or not line[:1].isdigit():  # "1.5 Cups" is no step
            line = _with_usual_marker(line)
        text = without_marker(line)
        lead = line[: len(line) - len(text)]
        marker = "number" if any(map(str.isdigit, lead)) else "bullet" if lead else ""
        last = self.items[-1] if self.items and self.items[-1].section == self.section else None
        if last and marker == "number" and self._is_stray_number(last, lead):
            text, marker = line, ""
        if last and self._continues(last, text, marker, indented):
            last.lines.append(text)
        else:
            if last and self._is_method_again(last, text, marker, is_first=lead.startswith("1.")):
                self.section = self.method or ""
            if marker == "number" and self.section in ("", "steps"):
                self.method = self.section
            self.items.append(_Item(self.section, marker, [text], self.after_gap, is_heading))
        self.after_gap = False

    def _is_stray_number(self, last: _Item, lead: str) -> bool:
        """As in "Heat to / 350. Then bake", which opens no list."""
        is_in_prose = self.method is None and not (last.marker or self.after_gap)
        return is_in_prose and int(re.sub(r"\D", "", lead)[:4] or 0) > 1

    def _is_method_again(self, last: _Item, text: str, marker: str, is_first: bool) -> bool:
        """Whether the steps begin here, or go on after an aside, with no heading of their own."""
        if self.section == "aside":
            return marker == "number" != last.marker and is_first == (self.method is None)
        is_prose = self.after_gap and text.endswith(".") and not text[0].isdigit()
        is_new_list = marker == "number" and (last.marker != "number" or is_first)
        return self.section == "ingredients" and marker != "bullet" and (is_prose or is_new_list)

    def _continues(self, last: _Item, text: str, marker: str, indented: bool) -> bool:
        if marker:
            return (indented or last.is_heading) and marker == "bullet" and last.marker == "number"
        if last.marker:
            return indented or last.is_heading or not last.lines[-1] or not self.after_gap
        if self.after_gap or self.section == "ingredients" or not self.has_sentences:
            return False
        previous = last.lines[-1]
        is_wrapped = len(previous) >= 60 or (text[0].islower() and last.lines[0][0].isupper())
        return is_wrapped and not previous.endswith((".", "!", "?")) and (text[0].islower() or "." in text)

    def _under(self, section: str) -> list[_Item]:
        return [item for item in self.items if item.section == section and item.text]

    def _parts(self) -> tuple[list[_Item], list[_Item]]:
        """The ingredients and the steps."""
        ingredients, loose, body = map(self._under, ("ingredients", "", "steps"))
        if not (loose or body):  # the last block under "Ingredients" must be the method
            cut = max((at for at, item in enumerate(ingredients) if item.after_gap), default=0)
            return (ingredients[:cut], ingredients[cut:]) if cut else (ingredients, [])
        before, body = (loose, body) if body else _without_preface(loose)
        markers = [item.marker for item in body]
        if "number" in markers:
            before, body = before + body[: markers.index("number")], body[markers.index("number") :]
        is_list = "number" in markers or 2 * sum(map(bool, markers)) >= len(body)
        return ingredients or [item for item in before if item.marker], _folded(body) if is_list else body

    def ingredients(self) -> tuple[str, ...]:
        return tuple(item.text for item in self._parts()[0])

    def steps(self) -> tuple[str, ...]:
        items = self._parts()[1]
        steps = [item.text for item in items]
        if len(items) == 1 and items[0].marker == "number":
            steps = [piece.strip() for piece in _INNER_NUMBER.split(steps[0]) if piece.strip()]
        is_wrapped_prose = any(len(item.lines) > 1 for item in items) and not any(i.marker for i in items)
        return tuple(sentences(" ".join(steps)) if len(steps) == 1 or is_wrapped_prose else steps)


def _without_preface(items: list[_Item]) -> tuple[list[_Item], list[_Item]]:
    """Part a first list of things, under no heading, from the longer text that follows it."""
    first = next((at for at, item in enumerate(items) if item.marker), len(items))
    end = next((at for at in range(first, len(items)) if not items[at].is_like_ingredient), len(items))
    listed, rest = (sum(len(item.text.split()) for item in part) for part in (items[first:end], items[end:]))
    if 0 < listed < rest and items[end].after_gap and items[end].text[0].isupper():
        return items[:end], items[end:]
    return [], items


def _folded(items: list[_Item]) -> list[_Item]:
    """A list's items. A paragraph between two of them goes with the first, unless it is a label."""
    last = max(at for at, item in enumerate(items) if item.marker)
    folded: list[_Item] = []
    for item in items[: last + 1]:
        if item.marker:
            folded.append(replace(item, lines=list(item.lines)))
        elif folded and item.text.endswith((".", "!")):
            folded[-1].lines += item.lines
    return folded
