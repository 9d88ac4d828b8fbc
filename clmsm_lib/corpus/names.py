"""What makes two dish names similar (section 2.4): their embeddings, and the roots of their noun chunks.

Both are slow for a million names, so they are computed in shards, which an interrupted run finds again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.data.files import read_json
from clmsm_lib.data.spacy_model import parser
from clmsm_lib.errors import InputError
from clmsm_lib.progress import bar
from clmsm_lib.storage import RESUMABLE, digest_of, replacing

SHARD = 8192
_VECTORS, _ROOTS = "vectors.npy", "roots.txt"
_ACCOMPANIMENT = re.compile(r" (?:with|w|in|on|over|for|from|without|a la|alla|al|au|aux|en|con) .*")
_PLAIN_MODULE = re.compile(
    r"sentence_transformers\.[a-z_.]+\.(?:Transformer|Pooling|Normalize|Dense)|torch\.nn\.modules\.[a-z]+\.\w+"
)
_FRAME = "Serve the "
"""A bare title is often parsed as a clause ("lemon cream puffs"); after a verb it is a noun phrase."""


def noun_roots(names: Sequence[str]) -> list[str]:
    """The lemma of each dish's head: "pear" for "roasted pears with almond crunch".

    What a dish is served with, in or on is cut off, and the head is the root of the last chunk that remains.
    Where spaCy finds no chunk, as in "chocolate frosting", the last word stands in.
    """
    phrases = [_ACCOMPANIMENT.sub("", name) for name in names]
    distinct = list(dict.fromkeys(phrases))
    roots = {}
    for phrase, parsed in zip(distinct, parser().pipe(f"{_FRAME}{each}." for each in distinct), strict=True):
        heads = [chunk.root for chunk in parsed.noun_chunks if chunk.root.idx >= len(_FRAME)]
        roots[phrase] = heads[-1].lemma_.lower() if heads else phrase.rpartition(" ")[2]
    return [roots[phrase] for phrase in phrases]


def write_roots(names: Sequence[str], folder: Path) -> None:
    with (folder / _ROOTS).open("w", encoding="utf-8", newline="\n") as file:
        for shard in _shards(names, lambda some: np.array(noun_roots(some)), folder, "Parsing names"):
            file.writelines(f"{root}\n" for root in shard)


def read_roots(folder: Path) -> list[str]:
    return (folder / _ROOTS).read_text(encoding="utf-8").split("\n")[:-1]


def write_vectors(names: Sequence[str], encoder: Path, folder: Path) -> None:
    """Unit vectors from a sentence-transformers model, in half precision: [names, width]."""
    model = cache(lambda: sentence_model(encoder))

    def embed(some: Sequence[str]) -> np.ndarray:
        """Names of one length share a batch, since padding them would add half as much work again."""
        options = {"batch_size": 256, "normalize_embeddings": True, "show_progress_bar": False}
        lengths = np.array([len(ids) for ids in model().tokenizer(list(some))["input_ids"]])
        groups = [np.flatnonzero(lengths == length).tolist() for length in np.unique(lengths)]
        vectors = np.concatenate([model().encode([some[at] for at in own], **options) for own in groups])
        return vectors[np.concatenate(groups).argsort()].astype(np.float16)

    with (folder / _VECTORS).open("wb") as file:
        for shard in _shards(names, embed, folder, "Embedding names"):
            if not file.tell():
                header = np.lib.format.header_data_from_array_1_0(shard)
                np.lib.format.write_array_header_1_0(file, {**header, "shape": (len(names), shard.shape[1])})
            file.write(shard.tobytes())


def sentence_model(folder: Path) -> Any:
    """A folder's `modules.json` names classes to import, so only the library's plain ones are allowed."""
    from sentence_transformers import SentenceTransformer

    from clmsm_lib.training import encoders
    from clmsm_lib.training.devices import best_device

    with encoders.loading(folder):
        modules = read_json(folder / "modules.json") if (folder / "modules.json").exists() else []
        classes = [str(module["type"]) for module in modules]
        dense = (folder / each["path"] / "config.json" for each in modules if each["type"].endswith("Dense"))
        classes += [str(read_json(config)["activation_function"]) for config in dense]
    if own := [name for name in classes if not _PLAIN_MODULE.fullmatch(name)]:
        raise InputError(f"{folder} asks to run the code of {own[0]}. Choose another triplets.name_encoder.")
    encoders.load_tokenizer(folder)  # it refuses a damaged one
    with encoders.loading(folder), encoders.quietly():
        safely: dict[str, Any] = {"trust_remote_code": False, "model_kwargs": {**encoders.WEIGHTS_ALONE}}
        device = str(best_device())
        return SentenceTransformer(str(folder), device=device, local_files_only=True, **safely)


def read_vectors(folder: Path) -> np.ndarray:
    return np.load(folder / _VECTORS, mmap_mode="r")


def _shards(
    names: Sequence[str], compute: Callable[[Sequence[str]], np.ndarray], folder: Path, description: str
) -> Iterator[np.ndarray]:
    for start in bar(range(0, len(names), SHARD), description):
        some = names[start : start + SHARD]
        path = folder / RESUMABLE / f"{digest_of([description, some])[:32]}.npy"
        if not path.exists():
            with replacing(path) as unfinished:
                np.save(unfinished, compute(some))
        yield np.load(path)
