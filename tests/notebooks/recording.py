"""A pytest plugin that gives nbval something to compare with under the `smoke` profile.

The notebooks are committed with their outputs on real data, which tests cannot download or wait for. So each
cell's text under `smoke` is recorded in this folder, and nbval holds the cell to that. Numbers may differ by
rounding. In a cell tagged `trained` only the words count, since another processor's rounding can flip a
trained model's answer. A cell tagged `nbval-check-output` is the same under every profile, so it is held to
the notebook's own output. A cell with no record fails. After adding a cell, or changing what one prints,
record again:

    CLMSM_PROFILE=smoke pytest --nbval --nbval-current-env --record-outputs notebooks
"""

import json
import os
import re
from pathlib import Path

import pytest
from nbformat.v4 import new_output

NUMBER = re.compile(r"[-+]?\d[\d,]*(?:\.\d+)?")
BUILDING = re.compile(r"Building [\w-]+")  # which shows only when the cache lacks a stage


def record_of(notebook):
    return Path(__file__).with_name(f"{notebook.stem}.json")


def text_of(outputs):
    texts = (each.get("text") or each.get("data", {}).get("text/plain", "") + "\n" for each in outputs)
    lines = (" ".join(line.split()) for line in "".join(texts).splitlines())
    return [line for line in lines if line and not BUILDING.fullmatch(line)]


def agree(found, recorded, only_words):
    texts = ["\n".join(lines) for lines in (found, recorded)]
    ours, theirs = ([float(each.replace(",", "")) for each in NUMBER.findall(text)] for text in texts)
    same_words = len({NUMBER.sub("#", text) for text in texts}) == 1
    return same_words and (only_words or ours == pytest.approx(theirs, abs=0.011))


def pytest_addoption(parser):
    parser.addoption("--record-outputs", action="store_true", help="record what tests compare with")


def pytest_collection_modifyitems(config, items):
    if os.environ.get("CLMSM_PROFILE") != "smoke":
        return
    records = {}
    for item in (each for each in items if hasattr(each, "cell")):
        file, tags = record_of(item.path), item.cell.metadata.get("tags", ())
        if not {"nbval-check-output", "nbval-ignore-output"} & set(tags):
            is_kept = file.exists() and not config.option.record_outputs
            record = records.setdefault(file, json.loads(file.read_text("utf-8")) if is_kept else {})
            hold_to_record(item, record, "trained" in tags, file if config.option.record_outputs else None)


def hold_to_record(item, record, only_words, recording_into):
    compare = item.compare_outputs

    def compare_with_record(outputs, _):
        found = text_of(outputs)
        if recording_into:
            record[item.cell.id] = found
            recording_into.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", "utf-8")
        if item.cell.id not in record:
            pytest.fail(f"Cell {item.cell.id} has no record. Make one with --record-outputs.", pytrace=False)
        recorded = record[item.cell.id]
        both = ([new_output("stream", text="\n".join(lines))] for lines in (found, recorded))
        return agree(found, recorded, only_words) or compare(*both)

    item.compare_outputs, item.options["check"] = compare_with_record, True
    item.cell.execution_count = item.cell.execution_count or 1  # or nbval takes it for a cell not to compare
