"""A trained aligner's folder: its head, its action finder, and its encoder or that encoder's name."""

from pathlib import Path

from safetensors.torch import save_file

from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.alignment.finder import ActionFinder
from clmsm_lib.alignment.matching import Matcher
from clmsm_lib.alignment.pairwise import PairwiseModel
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.training.encoders import locate_model
from clmsm_lib.training.weights import load_weights

FORMAT, FINDER_FORMAT, VERSION = "aligner", "action finder", 1
ACTIONS, _ENCODER, _HEAD = "actions", "encoder", "head.safetensors"


def save_matcher(matcher: Matcher, folder: Path, base: str | None, data: str) -> None:
    """`base` names the encoder. Without a name, the encoder is stored too."""
    for head, place, kind in (
        (matcher.aligner, folder, FORMAT),
        (matcher.finder, folder / ACTIONS, FINDER_FORMAT),
    ):
        write_versioned(place / MANIFEST, kind, VERSION, {"base": base, "data": data})
        save_file(head.state_dict(), place / _HEAD)
    if base is None:
        matcher.encoder.save(folder / _ENCODER)


def load_matcher(folder: Path) -> Matcher:
    base = read_versioned(folder / MANIFEST, FORMAT, VERSION).get("base")
    if not (folder / ACTIONS).is_dir() or not (base or (folder / _ENCODER).is_dir()):
        raise InputError(f"{folder} lacks its action finder or its encoder. Copy or train the aligner again.")
    read_versioned(folder / ACTIONS / MANIFEST, FINDER_FORMAT, VERSION)
    encoder = FrozenEncoder(locate_model(str(base or folder / _ENCODER)), by_sentence=True)
    matcher = Matcher(encoder, ActionFinder(encoder.width), PairwiseModel(encoder.width))
    load_weights(matcher.finder, folder / ACTIONS / _HEAD, FORMAT)
    load_weights(matcher.aligner, folder / _HEAD, FORMAT)
    return matcher
