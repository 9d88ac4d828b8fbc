"""The file that `--out` names. It is replaced only while it is as clmsm wrote it.

The digest of each file that was written is kept in the cache, under the file's path.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from clmsm_lib.errors import InputError
from clmsm_lib.storage import cache_folder, check_not_input, digest_of, digest_of_path, replacing, write_text


def check_output(out: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a place that cannot be written, an input, or a file that holds someone's work."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file with --out.")
    if out.exists() and not os.access(out, os.W_OK):
        raise InputError(f"{out} is read-only. Choose another --out.")
    if _is_stream(out):
        return
    check_not_input(out, inputs)
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, out.resolve().parents))).close()
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    if not out.exists() or not out.stat().st_size:
        return
    remedy = "Choose another --out, or delete the file if you do not need it."
    if not (record := _digest_file(out)).is_file():
        raise InputError(f"{out} exists, and clmsm has no record of writing it. {remedy}")
    if record.read_text() != digest_of_path(out):
        raise InputError(f"{out} has been edited since clmsm wrote it. {remedy}")


def write_output(out: Path, text: str) -> None:
    """Write the file in one step, with the permissions that it had, and keep its digest."""
    check_output(out)  # it may have been edited while the work was done
    if _is_stream(out):
        out.write_text(text, encoding="utf-8")
        return
    with replacing(out.resolve()) as unfinished:
        unfinished.touch()
        if out.exists():
            shutil.copymode(out, unfinished)
        unfinished.write_text(text, encoding="utf-8", newline="\n")
        digest = digest_of_path(unfinished)
    with suppress(OSError):  # with a read-only cache, the file will count as edited
        write_text(_digest_file(out), digest)


def _is_stream(out: Path) -> bool:
    """Whether it is a pipe or a device, which is written to and never replaced."""
    return out.exists() and not out.is_file()


def _digest_file(out: Path) -> Path:
    return cache_folder() / "written" / digest_of(str(out.resolve()))
