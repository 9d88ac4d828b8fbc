"""The lines that a reader sees in HTML, Markdown or plain text, each with its place in the layout."""

import html
import re
from dataclasses import dataclass
from functools import cache
from html.parser import HTMLParser
from itertools import pairwise
from typing import Any

from clmsm_lib.data.plaintext import COMMAND
from clmsm_lib.data.reading import ANY, WORDS
from clmsm_lib.errors import InputError

MAX_LINES, _DEEPEST = 20_000, 40
PAGE = re.compile(r"(?is)\s*(?:<!--.{0,999}?-->\s*|<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b")
_BLOCKS, _MARGINS, _UNSEEN = (set(WORDS[f"{kind}_tags"]) for kind in ("block", "margin", "unseen"))
_STYLES = frozenset(("a", "b", "strong", "em"))
_TAG = rf"(?:{ANY['block_tags']}|{ANY['unseen_tags']}|{ANY['inline_tags']})\s*/?>|(\w+)>.{{0,999}}?</\1>"
_NOT_HTML = re.compile(rf"(?i)&(?!#?\w{{1,32}};)|<(?!!--|/[a-z]|[a-z][\w:-]*\s[^<>=]*=[^<>]*>|{_TAG})")
_MARKDOWN = re.compile(r"(?m)[*_`<&\[|\\]|^[ \t]*+(?:[-+#>=~]|\d+[.)]\s)")


@dataclass(eq=False)
class Line:
    text: str = ""
    after_gap: bool = True
    marker: str = ""  # "number", "bullet" or none
    number: int = 0
    depth: int = 0  # in lists
    heading: int = 0  # its rank, from 1
    styles: frozenset[str] = frozenset()  # the tags around all its words
    section: str = ""  # "ingredients", "steps", "note", "aside" or none
    reason: str = ""  # why it is left out
    is_doubtful: bool = False  # whether the user is warned of it

    @property
    def is_command(self) -> bool:
        return bool(COMMAND.match(self.text[:60]))

    @property
    def is_sentence(self) -> bool:
        return bool(re.search(r"""[.!?。]["'”’)\]*]*$""", self.text[-9:]))

    @property
    def is_thing(self) -> bool:
        return not self.is_command and not (self.is_sentence and self.text[0].isupper())

    @property
    def has_amount(self) -> bool:
        return self.text[:1].isnumeric()


def check_size(size: int, limit: int, unit: str = "characters") -> None:
    if size > limit:
        raise OverflowError(f"{limit:,} {unit}")


def html_lines(text: str) -> list[Line]:
    """In a fragment such as "keep x<y and pH>7, salt&pepper" there is neither a tag nor an entity."""
    text = text.replace("<![", "<!") if PAGE.match(text) else _NOT_HTML.sub(lambda x: html.escape(x[0]), text)
    (parser := _Parser()).feed(f"{text}<br>")
    return parser.lines


def markdown_lines(text: str) -> list[Line]:
    check_size(text.count("\n"), MAX_LINES, "lines")
    source = ["", *text.split("\n")]
    if not _MARKDOWN.search(text):
        return [Line(line, not above.strip()) for above, line in pairwise(source) if line.strip()]
    blocks = _commonmark().parse(re.sub(r"(?<=\w)\*(?=\d)", r"\\*", text))  # 2*5 is no emphasis
    for block in blocks:
        if block.level >= _DEEPEST - 1:
            raise InputError("its lists are nested too deeply. Flatten them.")
        if block.type == "heading_open" and block.map[1] - block.map[0] > 2:
            block.tag = "p"  # several lines above a rule are no heading
        if block.nesting > 0 and block.map:
            after_gap = source[block.map[0]].strip("> \t")[:1] in ("", "#")
            block.attrs |= {"data-gap": str(after_gap), "value": block.info}
    return html_lines(_commonmark().renderer.render(blocks, _commonmark().options, {}))


@cache
def _commonmark() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"maxNesting": _DEEPEST, "breaks": True}).enable("table").disable("code")


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._line, self._open = Line(), list[str]()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, Any]]) -> None:
        if tag in _BLOCKS:
            self._end_line(not self._line.text.strip() if tag == "br" else tag not in ("li", "tr"))
        if gap := dict(attrs).get("data-gap"):
            self._line.after_gap = gap == "True"
        if tag in ("li", "tr"):
            lists = [each for each in self._open if each in ("ol", "ul")]
            self._line.marker = "number" if lists[-1:] == ["ol"] else "bullet"
            self._line.number = int(re.sub(r"\D", "", dict(attrs).get("value") or "")[:9] or 0)
        elif tag in ("td", "th"):
            self._line.text += "\t"
        elif tag in (*_MARGINS, *_UNSEEN, *_STYLES, "ol", "ul") or re.fullmatch(r"h\d", tag):
            self._open = [*self._open[-_DEEPEST:], tag]

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS and tag != "br":
            self._end_line(after_gap=tag not in ("li", "tr"))
        while tag in self._open and self._open.pop() != tag:
            pass

    def handle_data(self, data: str) -> None:
        if _UNSEEN.isdisjoint(self._open):
            if re.search(r"\w", data):
                styles = self._line.styles if re.search(r"\w", self._line.text) else _STYLES
                self._line.styles = styles.intersection(self._open)
            self._line.text += data if self._line.text else data.lstrip()

    def _end_line(self, after_gap: bool) -> None:
        line = self._line
        if line.text.strip():
            line.depth = sum(tag in ("ol", "ul") for tag in self._open)
            line.heading = max((int(tag[1]) for tag in self._open if tag[1:].isdigit()), default=0)
            line.reason = "" if _MARGINS.isdisjoint(self._open) else "code, a header or a margin"
            self.lines.append(line)
            check_size(len(self.lines), MAX_LINES, "lines")
            self._line = Line(after_gap=False)
        self._line.after_gap |= after_gap
