"""The options that commands share, and the printing of a command's summary."""

import json
import os
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clmsm_lib.api.views import printable

if TYPE_CHECKING:
    from clmsm_lib.pipeline.run import Run


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _use_data_folder(folder: Path | None) -> None:
    if folder:
        os.environ["CLMSM_DATA"] = str(folder.resolve())


Profile = Annotated[str, Option(envvar="CLMSM_PROFILE", help="smoke, quick, cpu, paper, or a TOML file.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
DataFolder = Annotated[Path | None, Option(callback=_use_data_folder, help="Look here first (CLMSM_DATA).")]
Shape = Annotated[Format, Option("--format")]


def open_run(profile: str, overrides: list[str] | None, encoder: str | None = None) -> "Run":
    from clmsm_lib.pipeline.run import Run

    opened = Run.open(profile, overrides or [])
    return opened.changed(encoder=encoder) if encoder else opened


def print_summary(result: Mapping[str, Any], shape: Format, as_text: tuple[str, ...] = ()) -> None:
    """JSON holds everything; text holds the keys in `as_text`, if any are named."""
    if shape is Format.JSON:
        print(json.dumps(result))
    else:
        print(*_lines({key: result[key] for key in as_text if key in result} or result), sep="\n")


def _lines(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in values.items():
        if not isinstance(value, Mapping):
            yield printable(f"{indent}{key}: {value}")
        elif value:
            yield from (printable(f"{indent}{key}:"), *_lines(value, indent + "  "))
