"""Shoal's lstm and gpt, in PyTorch."""

# The type checker runs without PyTorch, and so cannot see nn.Module.
# mypy: allow-subclassing-any

import torch
from torch import Tensor, nn


class Lstm(nn.Module):
    """Takes time first, which is faster."""

    def __init__(self, tokens: int, embedding: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(tokens, embedding)
        self.lstm = nn.LSTM(embedding, width)
        self.head = nn.Linear(width, tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.head(self.lstm(self.embed(tokens))[0])
        return scores


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        wide = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        self.mlp = nn.Sequential(nn.LayerNorm(width), *wide)

    def forward(self, stream: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(stream).chunk(3, dim=2)
        )
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        stream = stream + self.out(mixed.transpose(1, 2).flatten(2))
        stream = stream + self.mlp(stream)
        return stream


class Gpt(nn.Module):
    def __init__(self, tokens: int, length: int, layers: int, width: int, heads: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(tokens, width)
        self.positions = nn.Parameter(0.1 * torch.randn(length, width))
        blocks = [Block(width, heads) for _ in range(layers)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, tokens))

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.layers(self.embed(tokens) + self.positions)
        return scores
