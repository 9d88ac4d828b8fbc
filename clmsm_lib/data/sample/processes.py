"""Processes from science, cooking, the laboratory and repair, with model-labelled grids."""

import tomllib
from pathlib import Path

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Grid, Procedure, Track


def sample_processes(split: str) -> list[Grid]:
    """The grids of `train`, `dev` or `test`. No topic is in two splits."""
    records = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["processes"]
    grids = [
        Grid(
            Procedure(tuple(record["steps"]), record["title"], id=record["id"], topic=record["topic"]),
            tuple(Track(name, tuple(states)) for name, states in record["states"].items()),
        )
        for record in records
        if record["split"] == split
    ]
    if not grids:
        raise InputError(f"The sample has no split {split!r}. Choose train, dev or test.")
    return grids
