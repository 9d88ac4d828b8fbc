"""A text's lines, sorted into a title, ingredients, steps, and what is left out.

Headings, numbers and position decide. A line's words count only where those say nothing.
"""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from clmsm_lib.data.files import tidy, visible
from clmsm_lib.data.plaintext import COMMAND, numbered, sentences, split_list, without_marker
from clmsm_lib.data.reading import ANY
from clmsm_lib.data.reading.markup import PAGE, Line, html_lines, markdown_lines
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

_LABEL = 7  # the rank of a line that is a heading by its style, its colon or its place; HTML has six
_WIDEST = 130  # no editor wraps lines at more
_SECTIONS = {name: ANY[f"{name}_headings"] for name in ("ingredients", "steps", "note", "aside")}
_NAMES = r"(?i)\W{0,9}\b%s\b(?: \([^()]*\))?(?:\s*:\s*(?P<rest>.*)|[^\w.]*$)"
_MENTIONS = r"(?i)\W*(?:(?!(?:the|this|for|on|of) )\S+ ){0,3}%s(?: \(.*\))?\W*$|\W*%s ?(?:for |on |[/&,-])"
_LOOSE_NUMBER = re.compile(r"\d{1,3}(?:(?:\.\d{1,2})+\.?\s+|\s*[-–—:]\s+|[.)]|\s*\t\s*)(?=[A-Z][a-z])")
_PART = re.compile(ANY["part_headings"], re.I)
_DESCRIPTION = re.compile(rf"(?i){ANY['description_starts']}\b")
_HEADING = "a heading"

_Part = tuple[Line, list[Line]]
"""A heading, which may be blank, and the lines between it and the next."""


class LeftOut(NamedTuple):
    text: str
    reason: str
    could_be_step: bool = False


def parse_procedure(text: str, title_line: bool = True, section: str = "") -> tuple[Procedure, list[LeftOut]]:
    """A procedure, which may have no steps, and the rest. `title_line` allows a title with no mark."""
    text = visible(re.sub(r"\r\n?", "\n", text))
    lines = html_lines(text) if PAGE.match(text) else markdown_lines(text)
    lines = [each for count, line in enumerate(lines) for each in _named(_marked(line, count))]
    title = _title([line for line in lines if not line.reason], title_line) or Line()
    body = _last_copy(title, [line for line in lines if not line.reason and line is not title])
    _find_labels(body)
    steps = _steps(_parts(_joined(body), section))
    if steps:
        _check_one_procedure(title, body, lines[lines.index(steps[0]) : lines.index(steps[-1])])
    if not title.heading and (title.is_sentence or title.is_command):
        title.reason, title.is_doubtful = "taken for the title", True
    texts = [step.text for step in steps]
    if len(steps) == 1:
        texts = numbered(f"1. {texts[0]}" if steps[0].marker == "number" else texts[0])
        texts = texts if texts[1:] else sentences(texts[0])
    lines = [line for line in lines if line.text]
    ingredients = tuple(line.text for line in lines if line.section == "ingredients" and not line.heading)
    left_out = [LeftOut(line.text, line.reason, line.is_doubtful) for line in lines if line.reason]
    if not steps and lines and lines[-1].section == "ingredients" and not lines[-1].heading:
        left_out.append(LeftOut(lines[-1].text, "among the ingredients. Put a heading above the steps"))
    return Procedure(tuple(texts), title.text.rstrip(":"), ingredients), left_out


def _marked(line: Line, count: int) -> Line:
    """Read what people type for a number, a bullet or a heading. `count` lines come before this one."""
    text = line.text.strip()
    rest = text[loose.end() :] if (loose := _LOOSE_NUMBER.match(text)) else ""
    if not (COMMAND.match(rest) or rest.endswith(".")):  # "1.5 Cups" is no step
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
    has_colon = rest.endswith(":") and words < (5 if line.after_gap else 3) and not _DESCRIPTION.match(rest)
    is_label = (has_colon and not line.is_command) or line.styles - {"a"} or (words < 6 and _PART.match(rest))
    if line.is_sentence and not line.marker:
        line.heading = 0 if count else line.heading
    elif (is_label and not line.marker) or (line.number and not rest):
        line.heading = line.heading or _LABEL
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
    line.section, line.heading, line.marker = section, line.heading or _LABEL, ""
    if not rest or line.heading < _LABEL:
        return [line]
    line.text = line.text.removesuffix(rest).strip()
    if section == "ingredients":
        return [line, *(Line(name, False, "bullet") for name in split_list(rest))]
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
    return first if first.heading or _stands_out(first, lines[1:]) else None


def _stands_out(first: Line, rest: list[Line]) -> bool:
    text, second, words = first.text, rest[0], re.findall(r"[^\W\d]{4,}", first.text)
    is_name = 3 * sum(word[0].isupper() for word in words) >= max(4, 2 * len(words))
    is_name = is_name or bool(re.match(ANY["title_starts"], text, re.I) and " the " not in text)
    if first.is_sentence or text.endswith(":"):
        return (is_name or text.endswith("!")) and _are_commands(rest) and not first.is_command
    if len(words) > 20 or second.number > 1 or _wraps(first, second):
        return False
    if second.marker or second.heading or (second.after_gap and not all(line.after_gap for line in rest)):
        return True
    is_unlike = is_name or second.is_sentence or second.text.endswith(":") or " " not in text
    return is_unlike and not (first.is_command and re.search(r" (?:the|an?|it)\b", text))


def _last_copy(title: Line, lines: list[Line]) -> list[Line]:
    """A page may hold itself twice, for narrow and for wide screens, with the title above each copy."""
    start = max(
        (at + 1 for at, line in enumerate(lines) if line.heading and line.text == title.text), default=0
    )
    if not {"ingredients", "steps"} <= {line.section for line in lines[start:]}:
        return lines
    for line in lines[:start]:
        line.reason = "above the repeated title"
    return lines[start:]


def _are_commands(lines: list[Line]) -> bool:
    return 3 * sum(line.is_command for line in lines) >= len(lines)


def _find_labels(lines: list[Line]) -> None:
    """A heading such as "Top tips" tells its section, and a few words above a list are its heading."""
    for line, below in pairwise(lines):
        if 0 < line.heading < _LABEL and not (line.section or line.marker or line.is_command):
            mentioned = (name for name, x in _SECTIONS.items() if re.match(_MENTIONS % (x, x), line.text))
            line.section = next(mentioned, "")
        is_name = line.is_thing and line.text.count(" ") < 4 and line.text[:1].isupper() and not line.section
        if line.marker:
            is_above = not 0 < below.heading <= line.heading if line.heading else 0 < line.depth < below.depth
            is_list = below.marker == "number" or below.is_command or below.has_amount
            is_label = is_above and below.marker and is_name and (is_list or line.text.endswith(":"))
        else:
            is_list = bool(below.marker) or (
                line.text.isupper() and below.is_sentence and not below.text.isupper()
            )
            is_label = is_name and is_list and line.after_gap and not (line.depth or line.is_sentence)
        if is_label:
            line.marker, line.heading = "", line.heading or _LABEL


def _joined(lines: list[Line]) -> list[Line]:
    """The items of a text: each line with its wrapped rest, and with whatever stands under it."""
    items, texts = lines[:1], [line.text for line in lines]
    width = max(map(len, texts), default=0)
    is_wrapped = width <= _WIDEST and any(map(_wraps, lines, lines[1:]))
    is_paragraph = not any(line.marker or line.after_gap or line.heading for line in lines[1:])
    prose = [at for at, line in enumerate(lines) if line.is_sentence and not line.marker]
    leads = {line for line in lines if (prose or line.marker) and _leads_into_list(line)}
    for at, line in enumerate(lines[1:]):
        item = items[-1]
        if line.heading or item.heading:
            belongs = bool(item.marker and not line.heading and line.marker != "number")  # as under "Step 1"
        elif line.marker and item in leads and not item.marker:
            is_inside_prose = line.marker == "bullet" and prose[0] < at < prose[-1]
            belongs = is_inside_prose or not (line.is_command or line.is_sentence)
        elif line.marker:
            is_under = line.depth > item.depth > 0 or (item.marker == "number" and not line.after_gap)
            belongs = line.marker == "bullet" and (is_under or (item in leads and line.is_thing))
        elif item.marker:
            is_open = not item.is_sentence and not (item.is_thing and line.is_command)
            belongs = line.depth > 0 if line.after_gap else is_open
        else:
            is_full = width <= len(texts[at]) + len(line.text.partition(" ")[0]) and not line.after_gap
            belongs = _wraps(item, line) or (is_wrapped and (is_paragraph or is_full))
        if belongs:
            _join(item, line)
        else:
            items.append(line)
    return items


def _leads_into_list(line: Line) -> bool:
    if not line.text.endswith(":"):
        return line.is_command and line.after_gap and not (line.is_sentence or line.marker)
    return line.is_command or not (
        _PART.match(line.text) or re.search(r"(?i)need|ingredients|steps", line.text)
    )


def _wraps(item: Line, line: Line) -> bool:
    """Whether `line` is plainly the rest of a sentence."""
    if line.after_gap or line.marker or line.heading or item.is_sentence or item.text.endswith(":"):
        return False
    is_prose = item.text[:1].isupper() and (line.is_sentence or ". " in line.text or len(item.text) > 60)
    is_open = re.search(rf"(?:,|\b{ANY['open_ends']})$", item.text[-9:])
    return not item.heading and bool(is_open or (is_prose and line.text[:1].islower()))


def _join(item: Line, line: Line) -> None:
    if item.text[-1:].isalnum() and (line.marker or (item.heading and ":" not in item.text)):
        item.text += "," if ":" in item.text else ":"
    item.text, line.text = f"{item.text} {line.text}".strip(), ""


def _parts(items: list[Line], section: str) -> list[_Part]:
    """The items under each heading. A heading is in its parent's section, unless it names its own."""
    parents = [Line(section=section)]
    parts: list[_Part] = [(parents[0], [])]
    methods = sum(item.section == "steps" for item in items)  # those still to come
    for at, item in enumerate(items):
        (heading, above), methods = parts[-1], methods - (item.section == "steps")
        if item.heading and not item.marker:
            is_remark = item.section in ("note", "aside") and item.heading == _LABEL
            if not is_remark and (item.section or item.heading < _LABEL):
                parents = [*(each for each in parents if each.heading < item.heading), item]
            item.section = item.section or next((x.section for x in reversed(parents) if x.section), "")
            item.reason = _HEADING
            parts.append((item, []))
        elif "a" in item.styles and not (heading.section or item.is_sentence or item.marker == "number"):
            item.reason = "a link"
        elif _ends_section(heading, above, items[at:], has_method=methods > 0):
            parents = [each for each in parents if each.section in ("", "steps")]
            parts.append((Line(heading=_LABEL, section=parents[-1].section), [item]))
        else:
            above.append(item)
    return parts


def _ends_section(heading: Line, above: list[Line], rest: list[Line], has_method: bool) -> bool:
    """Whether the steps begin or go on at `rest[0]`. `has_method` says that a heading of theirs follows."""
    item, last = rest[0], above[-1] if above else heading
    is_parted = bool(above) and (item.marker != last.marker or (item.after_gap and not item.marker))
    is_step = item.is_command and item.is_sentence
    if heading.section in ("note", "aside"):
        is_new = is_parted or (is_step and last.is_sentence and not item.marker)
        is_brief = heading.heading == _LABEL or heading.section == "note"
        return (item.number > 1 and last.marker != "number") or (is_brief and is_new)
    if heading.section != "ingredients" or (item.has_amount and not item.is_sentence):
        return False
    if item.marker == "number" or has_method:
        return item.marker == "number" and (is_step or (is_parted and not has_method))
    if is_step or (item.is_sentence and not item.is_thing and (item.after_gap or not item.marker)):
        return True
    if not is_parted or (last.after_gap and not (last.marker or last.has_amount)):  # the layout says nothing
        return item.is_command and not item.marker and (last.has_amount or " the " in item.text)
    below = list(takewhile(lambda each: not each.heading, rest[1:]))
    is_list = any(each.has_amount or (each.after_gap and each.is_sentence) for each in below[:-1])
    return item.is_command or (bool(below) and " " in item.text and not is_list)


def _steps(parts: list[_Part]) -> list[Line]:
    """The items of the parts that hold the method. The others are ingredients, or are given a reason."""
    is_named = any(heading.section == "ingredients" for heading, _ in parts)
    bodies, steps = [], list[Line]()
    for heading, items in parts:
        if heading.section in ("note", "aside"):
            for item in items:
                item.reason = f"under {heading.text.rstrip(':')!r}"
                item.is_doubtful = item.is_command and (heading.heading == _LABEL or item.marker == "number")
        elif heading.section == "ingredients":
            for item in items:
                item.section = "ingredients"
        elif rest := items[_listed(heading, items, may_fill=not is_named and items is not parts[-1][1]) :]:
            bodies.append((heading, rest))
    styles = {_style(items) for heading, items in bodies if heading.section or _style(items) == "number"}
    for heading, items in bodies:
        style, step = _style(items), None
        is_method = len(bodies) == 1 or _is_method(heading, items, styles)
        end = max((at for at, item in enumerate(items) if item.marker or not item.after_gap), default=0)
        for at, item in enumerate(items):
            if is_method and (not style or item.marker == style or (item.marker and step)):
                steps.append(step := item)
            elif step and item.is_sentence and (at <= end or items is not bodies[-1][1]):
                _join(step, item)  # a paragraph between two steps goes with the first
            else:
                item.reason, item.is_doubtful = (
                    "outside the steps",
                    bool(steps) or not _DESCRIPTION.match(item.text),
                )
    return [step for step in steps if step.text]


def _listed(heading: Line, items: list[Line], may_fill: bool) -> int:
    """Mark the list of things that opens a part as ingredients, and say where it ends."""
    before = takewhile(lambda item: not (item.is_command or item.marker == "number"), items)
    start = next((at for at, x in enumerate(before) if x.marker or x.has_amount), len(items))
    listed = items[start : start + 1]
    for item in items[start + 1 :]:
        if item.marker != listed[0].marker or (item.after_gap and not (item.marker or item.has_amount)):
            break
        listed.append(item)
    if not all(item.is_thing or item.has_amount for item in listed):
        return 0
    end = start + len(listed)
    # Under a heading of its own, such as "Labware", only amounts make it a list of ingredients.
    is_list = end < len(items) or (may_fill and (not heading.text or any(x.has_amount for x in listed)))
    if heading.section or not listed or not is_list:
        return 0
    for item in items[:end]:
        item.section, item.reason = ("ingredients", "") if item.is_thing else ("", "outside the steps")
    return end


def _style(items: list[Line]) -> str:
    markers = [item.marker for item in items]
    return "number" if "number" in markers else "bullet" if 2 * markers.count("bullet") >= len(items) else ""


def _is_method(heading: Line, items: list[Line], styles: set[str]) -> bool:
    """Whether a part holds steps. `styles` are those of the parts that surely do."""
    if heading.section or _style(items) == "number" or heading.is_command or _PART.match(heading.text):
        return True
    if styles and _style(items) not in styles:
        return bool(heading.text) and all(x.is_command and x.is_sentence and not x.marker for x in items)
    is_other = all(_DESCRIPTION.match(item.text) or "a" in item.styles for item in items)
    return _are_commands(items) or bool(heading.heading and not is_other)


def _check_one_procedure(title: Line, body: list[Line], among_steps: list[Line]) -> None:
    """Refuse a second title, if the first has steps of its own. Warn of what else is left out among them."""
    first_section = next((line for line in body if line.heading == 1), None)
    for line in among_steps:
        is_part = line.section or line.marker or line.is_command or _PART.match(line.text)
        if title.heading == 1 and line is first_section and not is_part:
            raise InputError(f"{line.text!r} begins a second procedure. Save each in a file of its own.")
        if line.section == "ingredients" and line.heading:
            line.reason = "a second list, which may be another procedure's"
        line.is_doubtful = line.reason != _HEADING
