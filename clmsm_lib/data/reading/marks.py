"""The marks that people type into a text: numbers, bullets, headings, and the title."""

import re
from itertools import pairwise, takewhile

from clmsm_lib.data.files import tidy
from clmsm_lib.data.plaintext import COMMAND, split_list, without_marker
from clmsm_lib.data.reading import ANY
from clmsm_lib.data.reading.markup import Line

LABEL = 7  # the rank of a line that is a heading by its style, its colon or its place; HTML has six
PART = re.compile(ANY["part_headings"], re.I)
DESCRIPTION = re.compile(rf"(?i){ANY['description_starts']}\b")
_SECTIONS = {name: ANY[f"{name}_headings"] for name in ("ingredients", "steps", "note", "aside")}
_NAMES = r"(?i)\W{0,9}\b%s\b(?: \([^()]*\))?(?:\s*:\s*(?P<rest>.*)|[^\w.]*$)"
_MENTIONS = r"(?i)\W*(?:(?!(?:the|this|for|on|of) )\S+ ){0,3}%s(?: \(.*\))?\W*$|\W*%s ?(?:for |on |[/&,-])"
_LOOSE_NUMBER = re.compile(r"\d{1,3}(?:(?:\.\d{1,2})+\.?\s+|\s*[-–—:]\s+|[.)]|\s*\t\s*)(?=[A-Z][a-z])")


def read_marks(lines: list[Line], title_line: bool) -> tuple[Line, list[Line]]:
    """The title, which may be blank, and all the lines with their markers and headings."""
    lines = [each for count, line in enumerate(lines) for each in _named(_marked(line, count))]
    title = _title([line for line in lines if not line.reason], title_line) or Line()
    _find_labels([line for line in lines if not line.reason and line is not title])
    return title, lines


def _marked(line: Line, count: int) -> Line:
    """Read what people type for a number, a bullet or a heading. `count` lines come before this one."""
    text = line.text.strip()
    rest = text[loose.end() :] if (loose := _LOOSE_NUMBER.match(text)) else ""
    if not (COMMAND.match(rest[:60]) or rest.endswith(".")):  # "1.5 Cups" is no step
        rest = without_marker(text)
    number = re.search(r"\d{1,4}", text.removesuffix(rest))
    is_too_high = number and text[0].isdigit() and int(number[0]) > count + 9 and not line.after_gap
    if is_too_high or (line.marker == "number" and rest[:1].islower()):
        rest = text  # as in "Heat to / 350. Then bake", and in "2. Step 1 is repeated"
    elif number:
        line.marker, line.number = "number", int(number[0])
    elif rest != text and not line.marker:
        line.marker = "bullet"
    line.text, words = tidy(rest), len(rest.split())
    has_colon = rest.endswith(":") and words < (5 if line.after_gap else 3) and not DESCRIPTION.match(rest)
    is_label = (has_colon and not line.is_command) or line.styles - {"a"} or (words < 6 and PART.match(rest))
    if line.is_sentence and not line.marker:
        line.heading = 0 if count else line.heading
    elif (is_label and not line.marker) or (line.number and not rest):
        line.heading = line.heading or LABEL
    if line.marker != "number" and re.fullmatch(ANY["details"], line.text.lstrip("⏱️🍽 "), re.I):
        line.reason = line.reason or "a detail"
    return line


def _named(line: Line) -> list[Line]:
    """A line that names a section becomes a heading, and what follows its colon becomes lines."""
    matches = ((section, re.match(_NAMES % names, line.text)) for section, names in _SECTIONS.items())
    section, rest = next(((section, match["rest"]) for section, match in matches if match), ("", ""))
    is_remark = rest and (section in ("note", "aside") or (section == "steps" and rest[0].islower()))
    if not section or line.reason or (line.marker and not line.heading) or (is_remark and not line.after_gap):
        return [line]
    line.section, line.heading, line.marker = section, line.heading or LABEL, ""
    if not rest or line.heading < LABEL:
        return [line]
    line.text = line.text.removesuffix(rest).strip()
    if section == "ingredients":
        return [line, *(Line(name, False, "bullet") for name in split_list(rest))]
    line.section = section.replace("aside", "note")  # it is one paragraph long
    return [line, _marked(Line(rest, False), 0)]


def _title(lines: list[Line], title_line: bool) -> Line | None:
    """A heading above the steps, or a first line that is unlike the lines after it."""
    above = takewhile(lambda line: line.marker != "number" and not line.section, lines)
    if not lines[1:] or (first := next((each for each in above if each.heading == 1), lines[0])).marker:
        return None
    if re.match(r"(?i)(?:title|recipe):\s*\S", first.text):
        first.text, first.heading = first.text.partition(":")[2].strip(), LABEL
    if first.section or (first.heading != 1 and (PART.match(first.text) or not title_line)):
        return None
    return first if first.heading or _stands_out(first, lines[1:]) else None


def _stands_out(first: Line, rest: list[Line]) -> bool:
    text, second, words = first.text, rest[0], re.findall(r"[^\W\d]{4,}", first.text)
    is_name = 3 * sum(word[0].isupper() for word in words) >= max(4, 2 * len(words))
    is_name = is_name or bool(re.match(ANY["title_starts"], text, re.I) and " the " not in text)
    if first.is_sentence or text.endswith(":"):
        return (is_name or text.endswith("!")) and are_commands(rest) and not first.is_command
    is_wrapped = second.text[:1].islower() and "." in second.text and not (second.after_gap or second.marker)
    if len(words) > 20 or second.number > 1 or is_wrapped:
        return False
    if second.marker or second.heading or (second.after_gap and not all(line.after_gap for line in rest)):
        return True
    if first.is_command:
        is_unlike = second.is_sentence and (is_name or len(rest) > 1)
        return is_unlike and not re.search(r" (?:the|an?|it)\b", text)
    first.is_doubtful = not (is_name or second.is_sentence or second.text.endswith(":"))
    return not first.is_doubtful or (are_commands(rest) and not first.has_amount)


def are_commands(lines: list[Line]) -> bool:
    return 3 * sum(line.is_command for line in lines) >= len(lines)


def _find_labels(lines: list[Line]) -> None:
    """A heading such as "Top tips" tells its section, and a few words above a list are its heading."""
    section = ""
    for line, below in pairwise(lines):
        if 0 < line.heading < LABEL and not (line.section or line.marker or line.is_command):
            mentioned = (name for name, x in _SECTIONS.items() if re.match(_MENTIONS % (x, x), line.text))
            line.section = next(mentioned, "")
        section = line.section or section
        if line.section or not line.is_thing or line.text.count(" ") > 3 or not line.text[:1].isupper():
            continue
        if line.marker:
            is_above = not 0 < below.heading <= line.heading if line.heading else 0 < line.depth < below.depth
            if section == "ingredients":  # and not a thing with a remark under it
                is_list = line.marker == "bullet" and line.text.istitle() and not below.is_sentence
            else:
                is_list = below.marker == "number" or below.is_command or below.has_amount
            is_label = (
                below.marker and is_above and (is_list or line.text.endswith(":") or PART.match(line.text))
            )
        else:
            is_in_capitals = line.text.isupper() and below.is_sentence and not below.text.isupper()
            is_label = line.after_gap and not line.depth and (bool(below.marker) or is_in_capitals)
        if is_label:
            line.marker, line.heading = "", line.heading or LABEL
