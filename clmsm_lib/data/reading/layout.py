"""A text's lines, sorted into a title, ingredients, steps, and what is left out.

Headings, numbers and position decide. A line's words count only where those say nothing.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from clmsm_lib.data.files import visible
from clmsm_lib.data.plaintext import numbered, sentences
from clmsm_lib.data.reading import ANY
from clmsm_lib.data.reading.marks import DESCRIPTION, LABEL, PART, are_commands, read_marks
from clmsm_lib.data.reading.markup import PAGE, Line, html_lines, markdown_lines
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure

_WIDEST = 130  # no editor wraps lines at more
_NEAR = 100  # how many lines are looked at, to find where a list ends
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
    title, lines = read_marks(html_lines(text) if PAGE.match(text) else markdown_lines(text), title_line)
    body = _last_copy(title, [line for line in lines if not line.reason and line is not title])
    steps = _steps(_without_ingredients(_parts(_without_notes(body), section)))
    if steps:
        _check_one_procedure(title, body, lines[lines.index(steps[0]) : lines.index(steps[-1])])
    if not title.heading and (title.is_sentence or title.is_command or title.is_doubtful):
        title.reason, title.is_doubtful = "taken for the title", True
    texts = [step.text for step in steps]
    if len(steps) == 1:
        texts = numbered(f"1. {texts[0]}" if steps[0].marker == "number" else texts[0])
        texts = texts if texts[1:] else sentences(texts[0])
    listed = tuple(line.text for line in lines if line.section == "ingredients" and not line.reason)
    left_out = [
        LeftOut(line.text, line.reason, line.is_doubtful) for line in lines if line.reason and line.text
    ]
    if listed and not steps and not lines[-1].reason:
        left_out.append(LeftOut(listed[-1], "among the ingredients. Put a heading above the steps"))
    return Procedure(tuple(texts), title.text.rstrip(":"), listed), left_out


def _last_copy(title: Line, lines: list[Line]) -> list[Line]:
    """A page may hold itself twice, for narrow and for wide screens, with the title above each copy."""
    starts = [at + 1 for at, line in enumerate(lines) if line.heading and line.text == title.text]
    if not starts or not {"ingredients", "steps"} <= {line.section for line in lines[starts[-1] :]}:
        return lines
    for line in lines[: starts[-1]]:
        line.reason = "above the repeated title"
    return lines[starts[-1] :]


def _without_notes(lines: list[Line]) -> list[Line]:
    note, has_steps = list[Line](), any(line.section == "steps" for line in lines)
    for line in lines:
        if line.section in ("note", "aside"):
            note, line.reason = [line], _HEADING
        elif note and not _ends_note(note[0], note[-1], line, has_steps):
            note.append(line)
            line.reason = f"under {note[0].text.rstrip(':')!r}"
            line.is_doubtful = line.is_command and (note[0].heading == LABEL or line.marker == "number")
        else:
            note, has_steps = (
                [],
                has_steps or line.marker == "number" or (line.is_command and line.is_sentence),
            )
    return [line for line in lines if not line.reason]


def _ends_note(heading: Line, last: Line, line: Line, has_steps: bool) -> bool:
    """One note is one paragraph. A section of them ends at a heading, or where the steps begin or go on."""
    if line.heading:
        return bool(line.section or line.marker) or line.heading <= heading.heading
    if line.number > 1 and last.marker != "number" and last.depth < 2:
        return True
    is_new_list = last is not heading and line.marker not in ("", last.marker)
    is_new = is_new_list or (last is not heading and line.after_gap and not line.marker)
    if heading.section == "note":
        return is_new or (last.is_sentence and line.is_command and not last.marker)
    may_be_steps = (is_new and not has_steps) or (is_new_list and heading.heading == LABEL)
    return may_be_steps and (line.is_command or line.marker == "number")


def _parts(lines: list[Line], section: str) -> list[_Part]:
    """The lines under each heading. A heading is in its parent's section, unless it names its own."""
    parents, listed = [Line(section=section)], list[Line]()
    parts: list[_Part] = [(parents[0], [])]
    last_method = max((at for at, line in enumerate(lines) if line.section == "steps"), default=0)
    for at, line in enumerate(lines):
        section = parts[-1][0].section
        if line.heading and not line.marker:
            if line.section or line.heading < LABEL:
                parents, listed = [*(each for each in parents if each.heading < line.heading), line], []
            line.section = next((each.section for each in reversed(parents) if each.section), "")
            line.reason = _HEADING
            parts.append((line, []))
        elif "a" in line.styles and not (section or line.is_sentence or line.marker == "number"):
            line.reason = "a link"
        elif section == "ingredients" and _ends_list(
            listed[-_NEAR:], lines[at : at + _NEAR], at < last_method
        ):
            parents = [each for each in parents if each.section != "ingredients"]
            parts.append((Line(heading=LABEL, section=parents[-1].section), [line]))
        else:
            parts[-1][1].append(line)
            listed.append(line)
    return parts


def _ends_list(listed: list[Line], rest: list[Line], has_method: bool) -> bool:
    """Whether steps begin at `rest[0]`, after ingredients. `has_method` says that their heading follows."""
    line, last = rest[0], listed[-1] if listed else Line(depth=rest[0].depth)
    if line.depth > 1 or (line.has_amount and not line.is_sentence) or _continues(last, line):
        return False
    if has_method:
        return line.marker == "number" and line.is_command and line.is_sentence
    is_parted = bool(listed) and (line.marker != listed[0].marker or (line.after_gap and not last.after_gap))
    if line.marker and not is_parted:
        return line.is_command and line.is_sentence
    if line.marker == "number" or (line.is_sentence and not line.is_thing):
        return True
    below = takewhile(lambda each: not each.heading, rest[1:])
    if any(x.has_amount or x.number == 1 or (x.after_gap and x.is_sentence and " " in x.text) for x in below):
        return line.is_command and is_parted  # the list goes on, or the steps begin further down
    names_a_thing = any(each.text.endswith(f" {line.text.rpartition(' ')[2]}") for each in listed)
    return line.is_command or (" " in line.text and (is_parted or names_a_thing))


def _continues(item: Line, line: Line) -> bool:
    return bool(item.marker and not line.marker and not line.after_gap and line.text[:1].islower())


def _without_ingredients(parts: list[_Part]) -> list[_Part]:
    """Mark the ingredients, and give the parts that still have lines, joined into items."""
    is_named, rest = any(heading.section == "ingredients" for heading, _ in parts), []
    for heading, lines in parts:
        end = len(lines) if heading.section == "ingredients" else 0
        if not heading.section:
            end = _end_of_unnamed_list(heading, lines, may_fill=not is_named and lines is not parts[-1][1])
        _mark_ingredients(lines[:end])
        if lines[end:]:
            rest.append((heading, _items(lines[end:])))
    return rest


def _mark_ingredients(lines: list[Line]) -> None:
    """Prose around the list, and whatever stands under one of its items, are remarks."""
    item = Line()
    for line in lines:
        is_under = 0 < item.depth < line.depth or (item.marker, line.marker) == ("number", "bullet")
        is_prose = line.is_sentence and not (line.is_thing or line.has_amount or line.marker)
        if _continues(item, line):
            _join(item, line)
        elif line.text.endswith(":"):
            item, line.reason = Line(), _HEADING
        elif is_under or is_prose:
            line.reason = "a remark on the ingredients"
            line.is_doubtful = (is_prose or not line.is_sentence) and not DESCRIPTION.match(line.text)
        else:
            item, line.section = line, "ingredients"


def _end_of_unnamed_list(heading: Line, lines: list[Line], may_fill: bool) -> int:
    """A list of things above the steps needs no heading. Under one such as "Labware", it needs amounts."""
    before = list(takewhile(lambda line: not (line.is_command or line.marker == "number"), lines))
    start = next((at for at, line in enumerate(before) if line.marker or line.has_amount), None)
    if start is None or (start > 1 and _leads_into_list(lines[start - 1])):
        return 0
    end = start
    for line in before[start:]:
        goes_on = line.marker or line.has_amount or not line.after_gap
        if not goes_on or (line.is_sentence and not (line.marker and line.is_thing)):
            break
        end += 1
    has_amounts = 2 * sum(line.has_amount for line in lines[start:end]) > end - start
    if end == len(lines):
        return end if may_fill and (has_amounts or not heading.text or PART.match(heading.text)) else 0
    is_parted = lines[end].after_gap or lines[end].marker != lines[start].marker
    is_whole = end > start and lines[end].depth <= lines[start].depth
    return end if is_whole and (is_parted or has_amounts) else 0


def _steps(parts: list[_Part]) -> list[Line]:
    """The items of the parts that hold the method. The others are joined to them, or given a reason."""
    styles = {_style(items) for heading, items in parts if heading.section or _style(items) == "number"}
    steps: list[Line] = []
    for heading, items in parts:
        style, step = _style(items), None
        is_method = len(parts) == 1 or _is_method(heading, items, styles)
        end = max((at for at, item in enumerate(items) if item.marker or not item.after_gap), default=0)
        for at, item in enumerate(items):
            if is_method and (not style or item.marker == style or (item.marker and step)):
                steps.append(step := item)
            elif step and item.is_sentence and (at <= end or items is not parts[-1][1]):
                _join(step, item)  # a paragraph between two steps goes with the first
            else:
                item.reason = "outside the steps"
                item.is_doubtful = bool(steps) or (" " in item.text and not DESCRIPTION.match(item.text))
    return [step for step in steps if step.text]


def _style(items: list[Line]) -> str:
    markers = [item.marker for item in items]
    return "number" if "number" in markers else "bullet" if 2 * markers.count("bullet") >= len(items) else ""


def _is_method(heading: Line, items: list[Line], styles: set[str]) -> bool:
    """Whether a part holds steps. `styles` are those of the parts that surely do."""
    if heading.section or _style(items) == "number" or heading.is_command or PART.match(heading.text):
        return True
    if styles and _style(items) not in styles:
        return bool(heading.text) and all(x.is_command and x.is_sentence and not x.marker for x in items)
    is_other = all(DESCRIPTION.match(item.text) or "a" in item.styles for item in items)
    return are_commands(items) or bool(heading.heading and not is_other)


def _items(lines: list[Line]) -> list[Line]:
    """Each line with its wrapped rest, and with whatever stands under it."""
    items, texts = lines[:1], [line.text for line in lines]
    width = max(map(len, texts))
    is_wrapped = width <= _WIDEST and any(map(_wraps, lines, lines[1:]))
    is_paragraph = not any(line.marker or line.after_gap or line.heading for line in lines[1:])
    prose = [at for at, line in enumerate(lines) if line.is_sentence and not line.marker]
    leads = {line for line in lines if (prose or line.marker) and _leads_into_list(line)}
    for at, line in enumerate(lines[1:]):
        item = items[-1]
        if line.heading or item.heading:  # all that is under "Step 1" belongs to it
            belongs = not line.heading and line.marker != "number"
        elif line.marker and item in leads and not item.marker:
            is_inside_prose = line.marker == "bullet" and prose[0] < at < prose[-1]
            belongs = is_inside_prose or not (line.is_command or line.is_sentence)
        elif line.marker:
            is_under = line.depth > item.depth > 0 or (item.marker == "number" and not line.after_gap)
            belongs = line.marker == "bullet" and (is_under or (item in leads and line.is_thing))
        elif item.marker:
            belongs = line.depth > 0 if line.after_gap else not item.is_sentence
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
    return not (PART.match(line.text) or re.search(r"(?i)\b(?:need|steps)", line.text))


def _wraps(item: Line, line: Line) -> bool:
    """Whether `line` is plainly the rest of a sentence."""
    if line.after_gap or line.marker or line.heading or item.is_sentence or item.text.endswith(":"):
        return False
    is_prose = item.text[:1].isupper() and (line.is_sentence or ". " in line.text or len(item.text) > 60)
    is_open = re.search(rf"(?:,|\b{ANY['open_ends']})$", item.text[-9:])
    return bool(is_open or (is_prose and line.text[:1].islower()))


def _join(item: Line, line: Line) -> None:
    if item.text[-1:].isalnum() and (line.marker or (item.heading and ":" not in item.text)):
        item.text += "," if ":" in item.text else ":"
    item.text, line.text = f"{item.text} {line.text}".strip(), ""


def _check_one_procedure(title: Line, body: list[Line], among_steps: list[Line]) -> None:
    """Refuse a second title, if the first has steps of its own. Warn of what else is left out among them."""
    first_section = next((line for line in body if line.heading == 1), None)
    for line in among_steps:
        is_part = line.section or line.marker or line.is_command or PART.match(line.text)
        if title.heading == 1 and line is first_section and not is_part:
            raise InputError(f"{line.text!r} begins a second procedure. Save each in a file of its own.")
        if line.section == "ingredients" and line.heading:
            line.reason = "a second list, which may be another procedure's"
        line.is_doubtful = line.reason != _HEADING
