"""Finding and loading encoders. Only their weights are read, and no code of theirs is run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import normalizers, pre_tokenizers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from clmsm_lib import shipped
from clmsm_lib.errors import InputError
from clmsm_lib.progress import note
from clmsm_lib.storage import MANIFEST, lacks_weights, write_json

_MODEL_FILES = ["*.json", "*.txt", "*.jinja"]
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_LAYER = re.compile(r"\blayers?\.(\d+)\.")
WEIGHTS_ALONE = {"weights_only": True, "trust_remote_code": False, "use_kernels": False}
"""For `from_pretrained`, which on a GPU would otherwise download kernels from the Hub and run them."""
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "runs/*"]
_LEVELS = 1 << 16  # of dropout's random numbers

disable_progress_bars()
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def _transformers() -> Any:
    """Its import takes seconds, and `track` can do without it."""
    import transformers

    # Loading a model with a new head is routine here, and transformers reports each time.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def locate_model(name: str) -> Path:
    """The folder of a model: `name` itself, or its copy from the Hugging Face Hub, at any pinned revision."""
    if Path(name).expanduser().is_dir():
        if not _is_model(Path(name).expanduser()):
            raise InputError(
                f"{name} is damaged, or is no model's folder: it needs config.json, and its weights."
            )
        return Path(name).expanduser()
    pinned = shipped.REVISIONS.get(name)
    if folder := _snapshot(name, pinned, local=True):
        return folder
    note(f"Downloading {name}")
    if folder := _snapshot(name, pinned, local=False):
        return folder
    if folder := _snapshot(name, None, local=True):
        note(f"Revision {pinned} of {name} cannot be downloaded. Using the cached {folder.name} instead.")
        return folder
    raise InputError(
        f"{name!r} is neither a folder nor a model that could be downloaded. "
        "Check the name and the connection: a model is downloaded once, at its first use."
    )


def _snapshot(name: str, revision: str | None, local: bool) -> Path | None:
    """PyTorch's own weights are downloaded only for a model that has no safetensors."""
    for weights in _WEIGHT_FILES:
        files: dict[str, Any] = {
            "allow_patterns": [*_MODEL_FILES, weights],
            "ignore_patterns": _OTHER_RUNTIMES,
        }
        # The hub's errors come from several HTTP libraries, and share no base class.
        with suppress(Exception):
            folder = Path(snapshot_download(name, revision=revision, local_files_only=local, **files))
            if _is_model(folder):
                return folder
    return None


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(any(folder.glob(name)) for name in _WEIGHT_FILES)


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
    with loading(folder):
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one, in silence
            raise OSError("its tokenizer's vocabulary is missing")
        if (folder / MANIFEST).exists() and not (folder / "tokenizer_config.json").exists():
            raise OSError("tokenizer_config.json is missing")
    return tokenizer


def count_layers(folder: Path) -> int:
    with loading(folder):
        return _transformers().AutoConfig.from_pretrained(folder, trust_remote_code=False).num_hidden_layers


def load_model(folder: Path, kind: Any = None, **options: Any) -> Any:
    """Load as `kind` (one of transformers' `Auto` classes), in fp32 unless `options` name a `dtype`."""
    plain = _transformers().AutoModel
    with loading(folder):
        return (kind or plain).from_pretrained(folder, **{"dtype": torch.float32, **options}, **WEIGHTS_ALONE)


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


def best_device() -> torch.device:
    """A GPU that torch has no kernels for is refused here, since torch only warns until the first kernel."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    major, minor = torch.cuda.get_device_capability()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none under ROCm
    # Machine code (sm) runs on later GPUs of its own major version, and PTX (compute) on all later ones.
    oldest = [
        (int(first), int(last)) for kind, first, last in built if kind == "compute" or int(first) == major
    ]
    if built and not any(each <= (major, minor) for each in oldest):
        raise InputError(
            f"torch {torch.__version__} has no kernels for this {torch.cuda.get_device_name()}, of compute "
            f"capability {major}.{minor}. Install a build that has, such as CUDA 12.6's for a V100 (see "
            "docs/reproducing.md), or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."
        )
    return torch.device("cuda")


def write_tiny_encoder(texts: Iterable[str], folder: Path) -> None:
    """A random two-layer BERT whose vocabulary is the words and characters of `texts`."""
    normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    words = {word for text in texts for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}
    characters = {*"".join(words), *"abcdefghijklmnopqrstuvwxyz0123456789?"}
    pieces = sorted(words | characters | {f"##{character}" for character in characters})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers = _transformers()
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)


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


def add_adapters(encoder: Any, rank: int, frozen_layers: int) -> None:
    """Low-rank adapters (LoRA) on each linear map above the lowest `frozen_layers`. Only they train."""
    from peft import LoraConfig, inject_adapter_in_model

    targets = [
        name
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and (layer := _LAYER.search(name)) and int(layer[1]) >= frozen_layers
    ]
    if not targets:
        raise InputError(f"The encoder has no layer above its lowest {frozen_layers}. Lower frozen_layers.")
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), encoder)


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


def dropout(values: Tensor, rate: float) -> Tensor:
    """Ordinary dropout, from 16 random bits an element. torch's seed decides the mask.

    On a CPU, drawing torch's own random numbers takes longer than the rest of dropout.
    """
    if values.device.type != "cpu" or rate == 0 or torch.compiler.is_compiling():
        return nn.functional.dropout(values, rate)
    size, dropped = values.numel(), round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(size // 4 + 1)
    kept = bits.view(np.uint16)[:size] >= dropped
    scale = np.multiply(kept, _LEVELS / (_LEVELS - dropped), dtype=np.float32)
    return values * torch.from_numpy(scale).view(values.shape).to(values.dtype)


class _Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def set_dropout(model: nn.Module, in_attention: bool, anywhere: bool = True) -> None:
    """Give a model the cheap dropout, and none over attention weights unless `in_attention`."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Dropout):
                over_weights = type(module).__name__.endswith("SelfAttention")
                replacement = _Dropout(child.p * (anywhere and (in_attention or not over_weights)))
                setattr(module, name, replacement.train(child.training))
