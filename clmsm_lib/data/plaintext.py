"""The title, the ingredients and the steps of a text: plain, Markdown or HTML.

The parsers make lines of it, the lines are sorted into sections, and the steps are chosen among them.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from itertools import dropwhile, pairwise, takewhile
from typing import Any, NamedTuple

from clmsm_lib.data.files import tidy, visible
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

# Sentences and commands, in English.

_VERBS = """add adjust aliquot allow apply arrange aspirate assemble attach bake beat blend boil bring brush
centrifuge check chill chop clean close collect combine connect cook cool cover cut dilute discard dissolve
divide do drain drizzle drop elute enjoy fill fold fry garnish grate grease heat incubate insert install
invert keep knead label leave let load make mash measure melt mix open peel pipette place pour preheat
prepare press put reduce refrigerate remove repeat resuspend return rinse roll run season serve set shake
sift simmer slice soak spin spoon spread sprinkle stir store strain take thaw toss transfer turn use vortex
wait warm wash weigh whisk wipe after before finally if meanwhile next now once then when carefully gently
slowly""".split()
_COMMAND = re.compile(
    rf"(?i)(?:{'|'.join(_VERBS)}"
    r"|(?!half|about|how|wh[ya]|\w+[aeiou]\w*ing )[a-z]+ (?:the|an?|it|them))(?![\w'-])"
)
_DESCRIPTION = re.compile(r"(?i)(?:an?|the|this|these|my|our|i|we|it)\b|\S*$")
_STOP = re.compile(r"""(?<![.!?])[.!?]++["'”’)\]]*+\s+(?=\S)""")
_END = re.compile(r"""[.!?。]["'”’)\]*]*$""")
_LAST_WORD = re.compile(r"[\w.]*$")
_NEVER_LAST = re.compile(r"(?i)e\.g|i\.e|approx|vs|fig|dr|mrs?|st|ca|cf|esp")
_MEASURE = re.compile(
    r"(?i:tsps?|tb[ls]\w{0,3}|teasp|pkgs?|pkts?|fl|ozs?|lbs?|qts?|pts?|doz|env|med|lg|sm)|[cTt]"
)
_SOMETIMES_LAST = re.compile(r"(?i)\w|etc|mins?|secs?|hrs?|in|no|cat|[mµμu]l|[cm]m|[km]g|gal|deg|temp|sq")
_NUMBER = r"(?:(?i:step)\s*\d+\s*[.:)–—-]?|\(?\d{1,3}\)|\d{1,3}\.|\d\ufe0f?\u20e3)(?:\s+|$)"
_BULLET = "[•◦▪●○‣·☐▢✅✔✓☑➡👉🔸🔹]\ufe0f?"
_MARKER = re.compile(rf"(?:[-*+–—]\s+|{_BULLET}\s*|\(?[a-z]\)\s+)?(?:\[[ xX]\]\s+)?(?:{_NUMBER})?")
_LOOSE_NUMBER = re.compile(r"\d{1,3}(?:(?:\.\d{1,2})+\.?\s+|\s*[-–—:]\s+|[.)\t])(?=[A-Z][a-z])")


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
        return is_numbered or bool(
            _COMMAND.match(after) and re.match(r"[A-Z]\w*\W+[a-z\d]|[A-Z]\w+\.", after)
        )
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


# From markup to lines.

PAGE = re.compile(r"(?is)\s*(?:<!--.{0,999}?-->\s*|<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b")
_BLOCKS = "p div br hr ol ul li dt dd h1 h2 h3 h4 h5 h6 tr pre blockquote section article summary".split()
_SKIPPED = {"pre": "code", "thead": "a table's header"} | dict.fromkeys(
    ("nav", "aside", "footer"), "a margin"
)
_UNSEEN = ("script", "style", "title", "template", "noscript", "svg", "button", "select")
_STYLES = {"a", "b", "strong", "em"}
_INLINE = "a b i u em strong span sub sup small code kbd mark font center table tbody td th details".split()
_TAGS = "|".join([*_BLOCKS, *_SKIPPED, *_UNSEEN, *_INLINE])
_NOT_HTML = re.compile(
    rf"(?i)&(?!#?\w{{1,32}};)|<(?!!--|/[a-z]|[a-z][\w:-]*\s[^<>=]*=[^<>]*>|(?:{_TAGS})\s*/?>|(\w+)>.{{0,999}}?</\1>)"
)
_MARKDOWN = re.compile(r"(?m)[*_`<&\[|\\]|^[ \t]*+(?:[-+#>=~]|\d+[.)]\s)")
MAX_LINES = 20_000
_LABEL, _DEEPEST = 7, 40  # a line that is styled or ends in a colon ranks below HTML's six headings


@dataclass(eq=False)
class Line:
    text: str = ""
    after_gap: bool = True
    marker: str = ""  # "number", "bullet" or none
    number: int = 0
    depth: int = 0  # in lists
    heading: int = 0
    styles: set[str] = field(default_factory=set)  # the tags around all its words
    section: str = ""  # "ingredients", "steps", "aside" or none
    reason: str = ""  # why it is left out
    is_wrapped: bool = False

    @property
    def is_command(self) -> bool:
        return bool(_COMMAND.match(self.text))

    @property
    def is_sentence(self) -> bool:
        return bool(_END.search(self.text[-9:]))

    @property
    def is_step(self) -> bool:
        return self.is_command and self.is_sentence

    @property
    def is_part(self) -> bool:
        return self.is_command or bool(_PART.match(self.text))

    @property
    def is_thing(self) -> bool:
        return not self.is_command and (not self.is_sentence or self.text[:1].islower())


@cache
def _commonmark() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).enable("table").disable("code")


class Markup(HTMLParser):
    """The `lines` that a reader sees in HTML or in Markdown, and the JSON-LD `scripts` that they do not."""

    def __init__(self, text: str, is_markdown: bool) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self.scripts: list[str] = []
        self._open: list[str] = []
        self._line, self._is_data = Line(), False
        if not is_markdown:
            self.feed(text.replace("<![", "<!") if PAGE.match(text) else _escaped(text))
        elif text.count("\n") > MAX_LINES:
            raise OverflowError(f"{MAX_LINES:,} lines")
        elif _MARKDOWN.search(text):
            self._feed_markdown(re.sub(r"(?<=\w)\*(?=\d)", r"\\*", text))  # 2*5 is no emphasis
        else:
            self.lines = [
                Line(now, not last.strip()) for last, now in pairwise(["", *text.split("\n")]) if now.strip()
            ]
        self.feed("<br>")

    def _feed_markdown(self, text: str) -> None:
        source = ["", *text.split("\n")]
        for block in _commonmark().parse(text):
            if block.level >= _DEEPEST - 1:
                raise InputError("its lists are nested too deeply. Flatten them.")
            if block.type == "heading_open" and block.map[1] - block.map[0] > 2:
                block.tag = "p"  # several lines above a rule are no heading
            for token in block.children or [block]:
                if token.type.startswith("html"):
                    self.feed(_escaped(token.content) + "<p>" * token.block)
                elif token.type == "fence":
                    self.feed(f"<pre>{html.escape(token.content)}</pre>")
                elif token.nesting < 0:
                    self.handle_endtag(token.tag)
                elif token.nesting or token.tag in ("br", "hr"):
                    self.handle_starttag(token.tag, [])
                elif token.type != "image":
                    self.handle_data(token.content)
            if block.type == "list_item_open":
                self._line.number = int(block.info or 0)
            if block.nesting > 0 and block.map:
                self._line.after_gap = source[block.map[0]].strip("> \t")[:1] in ("", "#")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _BLOCKS or tag in _SKIPPED:
            self._end_line(after_gap=tag not in ("br", "li", "tr") or not (self._line.text or tag != "br"))
        if tag in ("li", "tr"):
            lists = [each for each in self._open if each in ("ol", "ul")]
            self._line.marker = "number" if lists[-1:] == ["ol"] else "bullet"
        elif tag in ("td", "th"):
            self._line.text += "\t"
        elif tag in (*_SKIPPED, *_UNSEEN, *_STYLES, "ol", "ul") or re.fullmatch(r"h\d", tag):
            self._open = [*self._open[-_DEEPEST:], tag]
        self._is_data = tag == "script" and "ld+json" in str(attrs).lower()

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCKS or tag in _SKIPPED:
            self._end_line(after_gap=tag not in ("li", "tr"))
        while tag in self._open and self._open.pop() != tag:
            pass

    def handle_data(self, data: str) -> None:
        if self._is_data and self._open[-1:] == ["script"]:
            self.scripts.append(data)
        elif not any(tag in _UNSEEN for tag in self._open):
            if re.search(r"\w", data):
                styles = self._line.styles if re.search(r"\w", self._line.text) else _STYLES
                self._line.styles = styles.intersection(self._open)
            self._line.text += data

    def _end_line(self, after_gap: bool) -> None:
        line = self._line
        if not line.text.strip():
            line.after_gap |= after_gap
            return
        line.depth = sum(tag in ("ol", "ul") for tag in self._open)
        line.heading = max((int(tag[1]) for tag in self._open if tag[1:].isdigit()), default=0)
        line.reason = next((_SKIPPED[tag] for tag in self._open if tag in _SKIPPED), "")
        if len(self.lines) == MAX_LINES:
            raise OverflowError(f"{MAX_LINES:,} lines")
        self.lines.append(line)
        self._line = Line(after_gap=after_gap)


def _escaped(text: str) -> str:
    """In "keep x<y and pH>7, salt&pepper" there is neither a tag nor an entity."""
    return _NOT_HTML.sub(lambda sign: html.escape(sign[0]), text)


# From lines to sections.

_SECTION = re.compile(
    r"(?i)\W{0,9}\b(?:(?P<ingredients>(?:(?:tools|equipment) (?:and|&) )?"
    r"(?:ingredient(?:s| list|$)|materials(?! and methods)|reagents|supplies|parts)"
    r"(?: list| needed| required| (?:and|&) \w+)?|(?:what )?you(?: will|['’]ll)? need)"
    r"|(?P<steps>directions|instructions|methods?|steps|procedure|preparation|protocol|how to make(?: it)?)"
    r"|(?P<note>note|tip|hint|warning|caution|important)"
    r"|(?P<aside>notes|tips|variations?|substitut\w+|storage|nutrition|references|sources?|equipment|tools"
    r"|ideas|options|alternatives|twists|storing|leftovers|make[ -]ahead|safety|background|see also"
    r"|swaps|extras|other ways|pairings|suggestions|troubleshooting|faqs?|comments|reviews|related"
    r"|about|introduction|overview|abstract))"
    r"\b(?: \([^()]*\))?(?:\s*:\s*(?P<rest>.*)|[^\w.]*)"
)
_DETAIL = re.compile(
    r"(?i)(?:(?:(?:\w+ )?time|prep|preparation|cook|oven|\w+ing|total|duration|ready in)\s*:"
    r"|(?:prep\w*|cook\w*|total) time)\s*"
    r"(?:(?:about )?\d.{0,70}|(?:\S+ ){0,3}(?:min|hour|overnight)\w*)"
    r"|(?:serves|servings|portions|yields?|makes)\s*:?\s*(?:about )?\d.{0,70}"
    r"|(?:author|by|source|date|version|tags|category|course|cuisine|difficulty|calories):.+|https?://\S+"
)
_PART = re.compile(r"(?i)for the |(?-i:To|TO) \w+(?:$|.*:$)|(?:part|day|stage) (?:\d|[a-z]\b|one|two|three)")
_TITLE_WORD = re.compile(r"(?i)(?:\S+ )?\S+(?:tion|ment)\b|(?!using)\w{4,}ing |.*\b(?:protocol|assay)\b")
_OPEN_END = re.compile(r"(?:,|\b(?:the|a|an|of|to|and|or|with|into|for|until|at))$")
_HEADING, _OUTSIDE = "a heading", "outside the steps"
_WIDEST = 130  # no editor wraps lines at more


class LeftOut(NamedTuple):
    text: str
    reason: str
    could_be_step: bool = False


def parse_procedure(
    text: str, title_line: bool = True, is_method: bool = False
) -> tuple[Procedure, list[LeftOut]]:
    """A text's procedure, which may have no steps, and the rest.

    `title_line` allows a title with no mark. `is_method` reads the text as if it stood under "Method".
    """
    text = visible(re.sub(r"\r\n?", "\n", text))
    lines = Markup(text, is_markdown=not PAGE.match(text)).lines
    lines = [each for count, line in enumerate(lines) for each in _named(_marked(line, count))]
    title = _title([line for line in lines if not line.reason], title_line) or Line()
    body = [line for line in lines if line is not title and not line.reason]
    _find_labels(body)
    parts = _parts(body, Line(section="steps" if is_method else ""))
    steps = _steps(parts)
    for line in lines[lines.index(steps[0]) + 1 : lines.index(steps[-1])] if steps else ():
        if title.heading == line.heading == 1 and not (line.section or line.marker or line.is_part):
            raise InputError(f"{line.text!r} begins a second procedure. Save each in a file of its own.")
    ingredients = (line.text for line in lines if line.section == "ingredients" and not line.reason)
    left_out = list(_left_out(lines, steps))
    if not title.heading and (title.is_sentence or title.is_command):
        left_out.insert(0, LeftOut(title.text, "taken for the title", True))
    texts = [step.text for step in steps]
    is_prose = not any(step.marker or step.after_gap for step in steps[1:])
    if len(steps) == 1 or (is_prose and any(step.is_wrapped for step in steps)):
        texts = numbered("1. " * (steps[0].marker == "number") + " ".join(texts))
        texts = texts if texts[1:] else sentences(texts[0])
    return Procedure(tuple(texts), title.text, tuple(filter(None, ingredients))), left_out


def _marked(line: Line, count: int) -> Line:
    """Read what people type for a number, a bullet or a heading, where CommonMark sees none."""
    text = line.text.strip()
    rest = text[loose.end() :] if (loose := _LOOSE_NUMBER.match(text)) else ""
    if not (_COMMAND.match(rest) or rest.endswith(".")):  # "1.5 Cups" is no step
        rest = without_marker(text)
    if number := re.search(r"\d{1,4}", text.removesuffix(rest)):
        if text[0].isdigit() and int(number[0]) > count + 9 and not line.after_gap:
            rest = text  # as in "Heat to / 350. Then bake"
        else:
            line.marker, line.number = "number", int(number[0])
    elif rest != text and not line.marker:
        line.marker, line.depth = "bullet", line.depth + bool(line.depth)
    line.text, words = tidy(rest), rest.count(" ") + 1
    is_clause = line.is_command or re.match(r"(?:It|This|They|These) ", rest)
    is_label = rest.endswith(":") and words < (5 if line.after_gap else 3) and not is_clause
    is_label = is_label or bool(line.styles - {"a"} or (words < 6 and "," not in rest and _PART.match(rest)))
    if line.is_sentence and not line.marker:
        line.heading *= not count
    elif (is_label and not line.marker) or (line.number and not rest):
        line.heading = line.heading or _LABEL
    if line.marker != "number" and _DETAIL.fullmatch(line.text.lstrip("⏱️🍽 ")):
        line.reason = line.reason or "a detail"
    return line


def _named(line: Line) -> list[Line]:
    """A line that names a section becomes a heading, and what follows its colon becomes lines."""
    named = _SECTION.fullmatch(line.text) if line.heading or not line.marker else None
    if not named and line.heading > 1 and not line.is_command:
        named = _SECTION.search(line.text)
    if line.reason or not named:
        return [line]
    section, rest = next(name for name, text in named.groupdict().items() if text), named["rest"]
    is_remark = section in ("note", "aside") or (section == "steps" and rest and rest[0].islower())
    if rest and is_remark and not line.after_gap:
        return [line]
    line.section, line.heading, line.marker = section, line.heading or _LABEL, ""
    if not rest or line.heading < _LABEL:
        return [line]
    line.text = line.text.removesuffix(rest).strip()
    if section == "ingredients":
        return [line, *(Line(name, False, "bullet") for name in re.split(r"[,;] ", rest.rstrip(".")))]
    line.section = section.replace("aside", "note")
    return [line, _marked(Line(rest, False), 0)]


def _title(lines: list[Line], title_line: bool) -> Line | None:
    """A heading above the steps, or a first line that is unlike the lines after it."""
    above = takewhile(lambda line: line.marker != "number" and not line.section, lines)
    if not lines[1:] or (first := next((each for each in above if each.heading == 1), lines[0])).marker:
        return None
    if re.match(r"(?i)(?:title|recipe):\s*\S", first.text):
        first.text, first.heading = first.text.partition(":")[2].strip(), _LABEL
    if first.section or (first.heading != 1 and (_PART.match(first.text) or not title_line)):
        return None
    if first.heading:
        first.text = first.text.rstrip(":")
        return first
    second, text, words = lines[1], first.text, re.findall(r"[^\W\d]{4,}", first.text)
    is_named = 3 * sum(map(str.isupper, (word[0] for word in words))) >= max(4, 2 * len(words))
    if first.is_sentence or text.endswith(":"):
        is_named = is_named or text.endswith("!") or bool(_TITLE_WORD.match(text) and " the " not in text)
        return first if is_named and _has_commands(lines[1:]) and not first.is_command else None
    if len(words) > 20 or second.number > 1 or _wraps(first, text, second):
        return None
    is_spaced = all(line.after_gap for line in lines) and not is_named
    is_apart = second.marker or second.heading or (second.after_gap and not is_spaced)
    if first.is_command and not is_apart:
        is_named = is_named or (lines[2:] != [] and all(line.is_sentence for line in lines[1:]))
        return (
            first if is_named and second.is_sentence and not re.search(r" (?:the|an?|it)\b", text) else None
        )
    is_unlike = second.is_sentence or second.text.endswith(":") or second.is_command
    return first if is_apart or is_unlike or (_has_commands(lines[1:]) and text[:1].isalpha()) else None


def _has_commands(lines: list[Line]) -> bool:
    return 3 * sum(line.is_command for line in lines) >= len(lines)


def _find_labels(lines: list[Line]) -> None:
    """A few words above a list are its heading, unless they are a step that the list completes."""
    has_begun = False
    for line, below in pairwise(lines):
        rank, lower = (line.heading, below.heading or 9) if line.heading else (line.depth or 99, below.depth)
        is_label = below.marker and not (line.is_sentence or line.section)
        if is_label and line.marker:  # numbered parts, with steps of their own
            if rank < lower and (below.marker == "number" or (line.marker == "bullet" and line.is_thing)):
                line.marker, line.heading = "", line.heading or _LABEL
        elif is_label and has_begun and below.is_thing and line.text.endswith(":") and " " in line.text:
            line.heading *= line.heading < _LABEL or bool(_PART.match(line.text))
        elif is_label and line.text.count(" ") < 3 and line.text[:1].isupper() and line.is_thing:
            line.heading = line.heading or _LABEL * (line.after_gap and not line.depth)
        elif _is_capital_label(line, below):
            line.heading = line.heading or _LABEL
        has_begun = line.section == "steps" or (line.section != "ingredients" and (has_begun or line.is_step))


def _is_capital_label(line: Line, below: Line) -> bool:
    """As "PASTRY" is, right above a step in small letters."""
    is_apart = line.after_gap and not (line.marker or below.after_gap)
    return is_apart and line.text.isupper() and line.is_thing and below.is_step and not below.text.isupper()


def _parts(lines: list[Line], opener: Line) -> list[list[Line]]:
    """Give each line its section, and leave out the notes. Each part opens with its heading or a blank."""
    methods, has_begun = sum(line.section == "steps" for line in lines), False  # those still to come
    parts, note = [[opener]], list[Line]()
    for line in lines:
        methods, last = methods - (line.section == "steps"), parts[-1][-1]
        if line.section in ("note", "aside"):
            note, line.reason = [line], _HEADING
        elif note and not _ends_note(note, line, last, is_awaited=not (has_begun or methods)):
            note.append(line)
            line.section = "aside" if note[0].heading < _LABEL else "note"
            line.reason = f"under {note[0].text.rstrip(':')!r}"
        elif (line.heading and not line.marker) or (
            opener.section == "ingredients" and line.is_thing and line.text.endswith(":")
        ):
            if line.section or 0 < line.heading < opener.heading or line.heading == opener.heading < _LABEL:
                opener = line
            note, line.section, line.reason = [], opener.section, _HEADING
            parts.append([line])
        elif "a" in line.styles and not (opener.section or line.is_sentence or line.marker == "number"):
            line.reason = "a link"
        else:
            if opener.section == "ingredients" and _ends_ingredients(line, last, methods > 0):
                parts.append([opener := Line(heading=_LABEL)])
            note, line.section = [], opener.section
            has_begun |= line.section != "ingredients" and (line.is_command or line.marker == "number")
            if line.section == "ingredients" and last.marker and not line.marker and line.text[:1].islower():
                _join(last, line)
            else:
                parts[-1].append(line)
    return parts


def _ends_note(note: list[Line], line: Line, step: Line, is_awaited: bool) -> bool:
    """One note is one paragraph. A section of them ends at a heading, or where the steps begin or go on."""
    opener, last = note[0], note[-1]
    if line.heading:
        return bool(line.section or line.marker) or line.heading <= opener.heading
    if line.number > 1 and last.marker != "number":
        return True
    is_new_list = last is not opener and line.marker not in ("", last.marker)
    is_new = is_new_list or (last is not opener and line.after_gap and not line.marker == last.marker != "")
    if opener.section == "note":
        return is_new or (last.is_sentence and line.is_command and not last.marker)
    goes_on = is_new_list and opener.heading == _LABEL and line.marker == step.marker
    return (goes_on or (is_awaited and is_new)) and (line.is_command or line.marker == "number")


def _ends_ingredients(line: Line, last: Line, has_method: bool) -> bool:
    """Whether the steps begin here, with no heading of their own."""
    if line.marker == "number" and not line.heading and (last.marker == "number" or not last.marker):
        return line.is_command and (line.is_sentence or line.number == 1)
    if has_method or line.marker == "number":
        return line.marker == "number"
    is_prose = line.after_gap and not line.marker and line.is_sentence and line.text[:1].isupper()
    return is_prose or (line.is_command and (line.is_sentence or line.after_gap or not line.marker))


# From sections to steps.


def _steps(parts: list[list[Line]]) -> list[Line]:
    """The steps of the parts that hold the method. The other lines are joined to them, or given a reason."""
    _find_ingredients(parts)
    bodies = [(part[0], items) for part in parts if (items := _items(part[1:]))]
    sure = {_style(items) for opener, items in bodies if opener.section or _style(items) == "number"}
    last = max((at for at, (opener, _) in enumerate(bodies) if opener.section), default=0)
    steps: list[Line] = []
    for at, (opener, items) in enumerate(bodies):
        style, is_part = _style(items), opener.section or opener.is_part
        fits = style in sure or (opener.heading and at < last)
        is_like = fits and _has_commands(items) if sure else opener.heading or _has_commands(items)
        is_method = is_part or is_like or style == "number" or len(bodies) == 1
        for item in items:
            if is_method and (not style or item.marker == style or (item.marker and steps)):
                steps.append(item)
            else:
                item.reason = _OUTSIDE
    for _, items in bodies:  # a paragraph between two steps of a list goes with the first
        step = None
        for item in items:
            if not item.reason:
                step = item
            elif step and item.is_sentence and not (step is steps[-1] and item.after_gap):
                _join(step, item)
    return [step for step in steps if step.text]


def _style(items: list[Line]) -> str:
    markers = [item.marker for item in items]
    return "number" if "number" in markers else "bullet" if 2 * markers.count("bullet") >= len(items) else ""


def _find_ingredients(parts: list[list[Line]]) -> None:
    """A list of things that comes before the steps needs no heading."""
    is_named = any(part[0].section == "ingredients" for part in parts)
    for part in parts[is_named:]:
        before = list(takewhile(lambda line: not (line.is_command or line.marker == "number"), part[1:]))
        listed = list(dropwhile(lambda line: not (line.marker or line.text[:1].isnumeric()), before))
        listed = [
            line
            for line in listed
            if line.is_thing and (line.marker or line.text[:1].isnumeric() or not line.after_gap)
        ]
        end = part.index(listed[-1]) + 1 if listed else 0
        if after := part[end:] * bool(listed):
            is_parted = after[0].after_gap or after[0].marker != listed[0].marker
        else:
            is_parted = not is_named and part is not parts[-1]
        lead = part[part.index(listed[0]) - 1] if listed else part[0]
        is_in_step = part[0].section or (lead is not part[0] and re.match(r"(?!.*need).*:$", lead.text))
        for line in part[1:end] if is_parted and not is_in_step else ():
            line.section, line.reason = ("ingredients", "") if line.is_thing else ("", _OUTSIDE)


def _items(lines: list[Line]) -> list[Line]:
    """Join each line to the one before it, where it is the rest of that line or belongs under it."""
    lines = [line for line in lines if not line.reason and line.section != "ingredients"]
    items, texts = lines[:1], [line.text for line in lines]
    width = max(map(len, texts), default=0)
    width *= width <= _WIDEST and any(_wraps(last, last.text, line) for last, line in pairwise(lines))
    prose = [at for at, line in enumerate(lines) if line.is_step and not line.marker]
    leads = {line for line in lines if prose and _leads_into_list(line)}
    for at, (last, line) in enumerate(zip(texts, lines[1:], strict=False)):
        item = items[-1]
        if line.marker and item in leads and not line.heading:
            belongs = line.is_thing or (line.marker == "bullet" and prose[0] < at < prose[-1])
        elif line.heading or line.marker == "number" or item.heading:
            belongs = bool(item.heading and not line.heading)
        elif line.marker and item.marker == "number":
            belongs = line.is_thing or line.depth > item.depth > 0
        elif line.marker:
            belongs = line.is_thing and ":" in item.text and not item.is_sentence
        elif item.marker:
            belongs = line.depth > 0 if line.after_gap else not item.is_sentence
        else:
            belongs = _wraps(item, last, line, width)
            item.is_wrapped |= belongs and width > 0
        if belongs:
            _join(item, line)
        else:
            items.append(line)
    return items


def _leads_into_list(line: Line) -> bool:
    is_open = line.text.endswith(":") or (line.is_command and not line.is_sentence)
    return is_open and line.after_gap and not (line.marker or line.heading)


def _wraps(item: Line, last: str, line: Line, width: int = 0) -> bool:
    """Whether `line` is the rest of `last`, the latest line of `item`, in a text wrapped at `width`."""
    if line.after_gap or line.marker or line.heading:
        return False
    is_full = 0 < width <= len(last) + len(line.text.partition(" ")[0])
    if _END.search(last[-9:]) or last.endswith(":"):
        return is_full
    is_prose = "." in last + line.text or len(last) > 60
    is_rest = line.text[:1].islower() and is_prose and (item.text[:1].isupper() or not line.is_command)
    return bool(is_rest or _OPEN_END.search(last[-9:]) or (is_full and not line.is_command))


def _join(item: Line, line: Line) -> None:
    if item.text[-1:].isalnum() and (line.marker or (item.heading and ":" not in item.text)):
        item.text += "," if ":" in item.text else ":"
    item.text, line.text = f"{item.text} {line.text}".strip(), ""


def _left_out(lines: list[Line], steps: list[Line]) -> Iterator[LeftOut]:
    places, passed = set(steps), 0
    for line in lines:
        passed += line in places
        if line.reason and line.text:
            is_among = 0 < passed < len(steps)
            if line.reason == _OUTSIDE:
                could_be_step = passed > 0 or not _DESCRIPTION.match(line.text)
            else:
                could_be_step = line.is_command and (line.section == "note" or line.marker == "number")
            yield LeftOut(line.text, line.reason, not line.heading and (is_among or could_be_step))
