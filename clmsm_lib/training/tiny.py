"""Small random models, for tests that download nothing."""

from collections.abc import Iterable
from pathlib import Path

import torch
import transformers
from tokenizers import normalizers, pre_tokenizers

from clmsm_lib.training.encoders import load_tokenizer, quietly


@quietly()
def write_tiny_encoder(texts: Iterable[str], folder: Path) -> None:
    """A random two-layer BERT whose vocabulary is the words and characters of `texts`."""
    normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    words = {word for text in texts for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}
    characters = {*"".join(words), *"abcdefghijklmnopqrstuvwxyz0123456789?"}
    pieces = sorted(words | characters | {f"##{character}" for character in characters})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)


@quietly()
def write_tiny_llm(tokenizer_folder: Path, folder: Path) -> None:
    """A random one-layer model over another model's vocabulary."""
    tokenizer = load_tokenizer(tokenizer_folder)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
