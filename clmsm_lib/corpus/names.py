"""What makes two dish names similar (section 2.4): their embeddings, and the roots of their noun chunks.

Both are slow for a million names, so they are computed in shards, which an interrupted run finds again.
Names that are too many to search exactly are shared among several processes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.config import Speed
from clmsm_lib.corpus.neighbours import EXACT_LIMIT
from clmsm_lib.data.files import read_json
from clmsm_lib.data.spacy_model import load_parser
from clmsm_lib.errors import InputError
from clmsm_lib.progress import bar
from clmsm_lib.storage import RESUMABLE, digest_of, replacing
from clmsm_lib.training.memory import keep_freed_memory

SHARD = 8192
_MOST_PROCESSES = 8  # each takes up to 1 GB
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
    pipeline, roots = _bulk_parser(), {}
    sentences = pipeline.pipe((f"{_FRAME}{each}." for each in distinct), disable=["lemmatizer"])
    lemmas_of = pipeline.get_pipe("lemmatizer").lemmatize  # only the heads need theirs
    for phrase, parsed in zip(distinct, sentences, strict=True):
        heads = [chunk.root for chunk in parsed.noun_chunks if chunk.root.idx >= len(_FRAME)]
        if heads:
            roots[phrase] = (heads[-1].lemma_ or lemmas_of(heads[-1])[0]).lower()
        else:
            roots[phrase] = phrase.rpartition(" ")[2]
    return [roots[phrase] for phrase in phrases]


@cache
def _bulk_parser() -> Any:
    """On large batches, numpy's matrix products are twice as fast as those that spaCy brings."""
    from thinc.api import NumpyOps

    pipeline = load_parser()
    for layer in pipeline.get_pipe("tok2vec").model.walk():
        layer.ops = NumpyOps(use_blis=False)
    return pipeline


def write_roots(names: Sequence[str], folder: Path) -> None:
    with (folder / _ROOTS).open("w", encoding="utf-8", newline="\n") as file:
        for shard in _shards(names, noun_roots, folder, "Parsing names", len(names) > EXACT_LIMIT):
            file.writelines(f"{root}\n" for root in shard)


def read_roots(folder: Path) -> list[str]:
    return (folder / _ROOTS).read_text(encoding="utf-8").split("\n")[:-1]


@dataclass
class _Embedder:
    """It loads its model when it is first called, so it is small enough to send to another process."""

    encoder: Path
    speed: Speed

    @cached_property
    def _model(self) -> Any:
        return sentence_model(self.encoder)

    def __call__(self, names: Sequence[str]) -> np.ndarray:
        """Names of one length share a batch, since padding them would add half as much work again."""
        from clmsm_lib.training.devices import mixed_precision

        options = {"batch_size": 256, "normalize_embeddings": True, "show_progress_bar": False}
        lengths = np.array([len(ids) for ids in self._model.tokenizer(list(names))["input_ids"]])
        groups = [np.flatnonzero(lengths == length).tolist() for length in np.unique(lengths)]
        with mixed_precision(self.speed, self._model):
            vectors = [self._model.encode([names[at] for at in own], **options) for own in groups]
        return np.concatenate(vectors)[np.concatenate(groups).argsort()].astype(np.float16)


def write_vectors(names: Sequence[str], encoder: Path, folder: Path) -> None:
    """Unit vectors from a sentence-transformers model, in half precision: [names, width].

    Names that are too many to search exactly are also embedded less exactly, in bf16, on a CPU that has it.
    """
    from clmsm_lib.training.devices import best_device, cpu_has_bf16

    many_on_cpu = len(names) > EXACT_LIMIT and best_device().type == "cpu"
    speed = Speed(precision="bf16" if many_on_cpu and cpu_has_bf16() else "fp32")
    with (folder / _VECTORS).open("wb") as file:
        for shard in _shards(names, _Embedder(encoder, speed), folder, "Embedding names", many_on_cpu):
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
    names: Sequence[str], compute: Callable[..., Any], folder: Path, description: str, in_parallel: bool
) -> Iterator[np.ndarray]:
    from joblib import Parallel, cpu_count, delayed

    kept = folder.resolve() / RESUMABLE

    def shard(some: Sequence[str]) -> np.ndarray:
        path = kept / f"{digest_of([description, some])[:32]}.npy"
        if not path.exists():
            with replacing(path) as unfinished:
                np.save(unfinished, compute(some))
        return np.load(path)

    processes = min(cpu_count(), _MOST_PROCESSES) if in_parallel else 1
    pool = Parallel(processes, return_as="generator", initializer=keep_freed_memory, idle_worker_timeout=10)
    starts = range(0, len(names), SHARD)
    shards = pool(delayed(shard)(names[start : start + SHARD]) for start in starts)
    yield from bar(shards, description, total=len(starts))
