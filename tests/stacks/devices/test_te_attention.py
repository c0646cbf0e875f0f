import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from transformer_engine.jax.flax import DotProductAttention

os.environ["NVTE_FUSED_ATTN"] = "1"


# Transformer Engine only warns when it has no fused kernel and computes with plain JAX instead.
@pytest.mark.filterwarnings("error:Fused attention is not enabled")
def test_fused_causal_attention_agrees_with_plain_jax():
    batch, length, heads, width = 2, 128, 4, 64
    inputs = jax.random.normal(jax.random.key(0), (3, batch, length, heads, width), jnp.bfloat16)
    attention = DotProductAttention(
        head_dim=width,
        num_attention_heads=heads,
        num_gqa_groups=heads,
        attn_mask_type="causal",
        transpose_batch_sequence=False,
    )
    fused, _ = attention.init_with_output(jax.random.key(1), *inputs, deterministic=True)
    expected = jax.nn.dot_product_attention(*inputs.astype(jnp.float32), is_causal=True)
    np.testing.assert_allclose(np.asarray(fused, np.float32), expected, atol=0.05)
