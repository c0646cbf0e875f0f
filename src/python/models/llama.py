"""A Llama-style decoder: RMSNorm, rotary positions, grouped-query attention and SwiGLU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

Dense = partial(nn.Dense, use_bias=False)


@dataclass(frozen=True)
class Config:
    vocabulary: int = 64
    width: int = 64
    layers: int = 2
    heads: int = 4
    key_value_heads: int = 2


def rotate(x: jax.Array) -> jax.Array:
    """Rotary position embedding of a (batch, position, head, feature) array."""
    half = x.shape[-1] // 2
    angles = jnp.outer(jnp.arange(x.shape[1]), 10_000.0 ** (-jnp.arange(half) / half))[:, None]
    sin, cos = jnp.sin(angles), jnp.cos(angles)
    first, second = x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


class Block(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        config = self.config
        size = config.width // config.heads

        def heads(name: str, count: int, inputs: jax.Array) -> jax.Array:
            projected: jax.Array = Dense(count * size, name=name)(inputs)
            return projected.reshape(*inputs.shape[:2], count, size)

        normed = nn.RMSNorm()(x)
        attended = jax.nn.dot_product_attention(
            rotate(heads("query", config.heads, normed)),
            rotate(heads("key", config.key_value_heads, normed)),
            heads("value", config.key_value_heads, normed),
            is_causal=True,
        )
        x += Dense(config.width, name="out")(attended.reshape(x.shape))

        normed = nn.RMSNorm()(x)
        gate = nn.silu(Dense(4 * config.width, name="gate")(normed))
        x += Dense(config.width, name="down")(gate * Dense(4 * config.width, name="up")(normed))
        return x


class Llama(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        """Logits for the token after each of a (batch, position) array of tokens."""
        x = nn.Embed(self.config.vocabulary, self.config.width)(tokens)
        for _ in range(self.config.layers):
            x = Block(self.config)(x)
        logits: jax.Array = Dense(self.config.vocabulary, name="logits")(nn.RMSNorm()(x))
        return logits
