"""Llama 3 8B and Mixtral 8x7B from Transformers, and tiny models of the same kinds."""

from __future__ import annotations

from typing import Any

import transformers

_TINY = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
# The rest of Mixtral 8x7B's sizes, and of Llama 3 8B's, are the library's defaults.
_LLAMA_3_8B = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
LENGTHS = {"tiny": 32, "full": 2048}


def build(name: str, size: str, **options: Any) -> Any:
    if name == "llama":
        config = transformers.LlamaConfig(**(_TINY if size == "tiny" else _LLAMA_3_8B))
    else:
        config = transformers.MixtralConfig(
            **({**_TINY, "num_local_experts": 4} if size == "tiny" else {})
        )
    config.use_cache = False
    return transformers.AutoModelForCausalLM.from_config(config, **options)
