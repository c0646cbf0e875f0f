"""A small causal language model, and data that it can learn in a few steps."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import nn

VOCABULARY = 64
LENGTH = 32


class Decoder(nn.Module):
    def __init__(self, width: int = 64, layers: int = 2) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(LENGTH, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 4, 4 * width, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.logits = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, VOCABULARY))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each token from those before it."""
        hidden = self.tokens(batch[:, :-1]) + self.positions.weight
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, device=batch.device)
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits = self.logits(hidden)
        return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def batches(size: int, seed: int) -> Iterator[torch.Tensor]:
    """Each token is the one before it plus a fixed stride."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        first = torch.randint(VOCABULARY, (size, 1), generator=generator)
        yield (first + 7 * torch.arange(LENGTH + 1)) % VOCABULARY
