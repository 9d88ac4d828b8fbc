"""Streaming a JSON array of any size.

The standard decoder reads one item at a time from a sliding window. Unlike an event parser, it names the
line of an error, accepts the `NaN` that pandas writes, and refuses deep nesting at once.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clmsm_lib.data.files import MAX_ITEM_CHARACTERS, open_text
from clmsm_lib.errors import InputError

_WINDOW = 1 << 20
_MARGIN = 16  # a value that stops this near the window's end may go on beyond it
_GAP = re.compile(r"[\s,]*")


def json_items(path: Path) -> Iterator[tuple[int, Any]]:
    """The items of a file's array, or else its top-level values, each with the line on which it starts."""
    decode = json.JSONDecoder(strict=False).raw_decode
    text, start, line, in_array, is_whole = "", 0, 1, False, False
    with open_text(path) as stream:
        while True:
            end = _GAP.match(text, start).end()  # type: ignore[union-attr]
            line, start = line + text.count("\n", start, end), end
            if text.startswith("]" if in_array else "[", start):
                in_array, start = not in_array, start + 1
                continue
            if is_whole and start == len(text):
                if in_array:
                    raise InputError(f"{path}, line {line}: the array never ends. Save or download it again.")
                return
            try:
                value, end = decode(text, start)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + _MARGIN > len(text)
                if is_whole or not is_cut:
                    line += text.count("\n", start, error.pos)
                    raise InputError(
                        f"{path}, line {line}: not valid JSON ({error.msg}). Correct that line, or use "
                        "JSON Lines (.jsonl), in which a bad record is skipped."
                    ) from None
            except (RecursionError, ValueError):
                raise InputError(
                    f"{path}, line {line}: a value is nested too deeply or is too long. Remove it."
                ) from None
            else:
                if is_whole or end + _MARGIN <= len(text):
                    yield line, value
                    line, start = line + text.count("\n", start, end), end
                    continue
            if len(text) - start > MAX_ITEM_CHARACTERS:
                raise InputError(
                    f"{path}, line {line}: one value holds over {MAX_ITEM_CHARACTERS:,} characters. "
                    "Save the records as a top-level array, or as JSON Lines."
                )
            more = stream.read(max(_WINDOW, len(text) - start))
            text, start, is_whole = text[start:] + more, 0, not more
