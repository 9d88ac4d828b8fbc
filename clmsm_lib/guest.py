"""Leaving the caller's process as it was found."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def keeping_random_states() -> Iterator[None]:
    """Put back the global generators of Python, numpy and torch after the block. It is a decorator too."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with _keeping_torchs_states():
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


@contextmanager
def _keeping_torchs_states() -> Iterator[None]:
    """Scoring and reading need no torch, so it is not imported for this."""
    if "torch" in sys.modules:
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        with torch.random.fork_rng(devices=range(gpus)):
            yield
        return
    try:
        yield
    finally:
        if "torch" in sys.modules:  # a caller who imports it later must not inherit our seed
            sys.modules["torch"].seed()
