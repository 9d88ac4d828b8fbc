"""Loading, reading with and saving encoders. Only their weights are read, and no code of theirs is run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, lacks_weights, write_json

WEIGHTS_ALONE = {"weights_only": True, "trust_remote_code": False, "use_kernels": False}
"""For `from_pretrained`, which on a GPU would otherwise download kernels from the Hub and run them."""


@contextmanager
def quietly() -> Iterator[None]:
    """Loading a model with a new head is routine here, and transformers would report it each time.

    Its import takes seconds, and `track` can do without it, so this module imports it only where it is used.
    """
    from transformers import logging

    level, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if shows_bars:
            logging.enable_progress_bar()


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Around whatever reads a model's folder: each library has its own error for a missing or cut file."""
    try:
        if lacks_weights(folder):
            raise OSError("a file of weights is missing")
        yield
    except (
        OSError,
        ValueError,
        LookupError,
        EOFError,
        RuntimeError,
        SafetensorError,
        UnpicklingError,
    ) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{folder} is damaged, or is no model that can be loaded ({cause}). Copy or download it again."
        ) from None


def load_tokenizer(folder: Path) -> Any:
    from transformers import AutoTokenizer

    with loading(folder), quietly():
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one, in silence
            raise OSError("its tokenizer's vocabulary is missing")
        if (folder / MANIFEST).exists() and not (folder / "tokenizer_config.json").exists():
            raise OSError("tokenizer_config.json is missing")
    return tokenizer


def count_layers(folder: Path) -> int:
    from transformers import AutoConfig

    with loading(folder):
        return AutoConfig.from_pretrained(folder, trust_remote_code=False).num_hidden_layers


def load_model(folder: Path, kind: Any = None, **options: Any) -> Any:
    """Load as `kind` (one of transformers' `Auto` classes), in fp32 unless `options` name a `dtype`."""
    from transformers import AutoModel

    with loading(folder), quietly():
        return (kind or AutoModel).from_pretrained(
            folder, **{"dtype": torch.float32, **options}, **WEIGHTS_ALONE
        )


def load_answerer(folder: Path) -> Any:
    """With a head for the two ends of a span, even if it was a classifier of more or fewer labels."""
    from transformers import AutoModelForQuestionAnswering

    return load_model(folder, AutoModelForQuestionAnswering, num_labels=2)


def first_position(encoder: Any) -> int:
    """RoBERTa, MPNet and their kin number positions from after their padding index; the others from 0."""
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def window(encoder: Any) -> int:
    """The most tokens that the encoder reads at once."""
    return encoder.config.max_position_embeddings - first_position(encoder)


def last_hidden(encoder: Any, sequences: Sequence[Sequence[int] | np.ndarray]) -> tuple[Tensor, Tensor]:
    """One pass over token sequences of any lengths: their vectors [S, T, H], and which are real [S, T]."""
    rows = [torch.tensor(each, dtype=torch.long) for each in sequences]
    ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(encoder.device)
    real = ids >= 0
    output = encoder(input_ids=ids.where(real, encoder.config.pad_token_id or 0), attention_mask=real.long())
    return output.last_hidden_state, real


@quietly()
def save_encoder(model: Any, tokenizer: Any, folder: Path) -> None:
    """Save for `AutoModel.from_pretrained`, and for `SentenceTransformer` with first-token pooling."""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    write_json(folder / "modules.json", modules)
    write_json(
        folder / "1_Pooling/config.json", {"word_embedding_dimension": model.config.hidden_size, **pooling}
    )
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": window(model.base_model)})


def load_weights(
    model: nn.Module, path: Path, kind: str, is_stored: Callable[[str], bool] = lambda name: True
) -> None:
    """Fill `model`, and make it ready to predict. The file must hold each weight that `is_stored`."""
    try:
        found = model.eval().load_state_dict(load_file(path), strict=False)
        is_whole = not found.unexpected_keys and not any(map(is_stored, found.missing_keys))
    except (OSError, RuntimeError, SafetensorError):
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is missing or damaged. Copy or train the {kind} again.")
