"""A causal language model run here, through transformers."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

from clmsm_lib.errors import InputError
from clmsm_lib.tracking.llm import Messages
from clmsm_lib.training.encoders import best_device, load_model, load_tokenizer


class LocalChat:
    """Decodes greedily. A model with no chat template reads the turns as plain paragraphs."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = load_tokenizer(folder)
        try:
            self._model = load_model(folder, AutoModelForCausalLM).to(best_device()).eval()
        except ValueError:
            raise InputError(f"{folder} is not a causal language model. Name one in llm.model.") from None

    def __call__(self, messages: Messages, max_tokens: int) -> str:
        tokenizer, model = self._tokenizer, self._model
        if tokenizer.chat_template:
            ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        else:
            ids = tokenizer("".join(f"{message['content']}\n\n" for message in messages))["input_ids"]
        needed = len(ids) + max_tokens
        if needed > (limit := getattr(model.config, "max_position_embeddings", needed)):
            raise InputError(
                f"The prompt and the reply need {needed} tokens, and the model reads {limit}. "
                "Lower llm.shots or llm.tokens_per_entity."
            )
        prompt = torch.tensor([ids], device=model.device)
        output = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=max_tokens, do_sample=False
        )
        return tokenizer.decode(output[0, len(ids) :], skip_special_tokens=True)


def write_tiny_llm(tokenizer_folder: Path, folder: Path) -> None:
    """A random one-layer model over another model's vocabulary."""
    tokenizer = load_tokenizer(tokenizer_folder)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
