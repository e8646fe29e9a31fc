"""Shoal's lstm and gpt at their default sizes, in PyTorch."""

# The type checker runs without PyTorch, and so cannot see nn.Module.
# mypy: allow-subclassing-any

from dataclasses import dataclass

import torch
from torch import Tensor, nn

# The characters of tinyshakespeare.txt, and Shoal's token 0.
TOKENS = 66


class Lstm(nn.Module):
    def __init__(self, embedding: int = 64, width: int = 256) -> None:
        super().__init__()
        self.embed = nn.Embedding(TOKENS, embedding)
        self.lstm = nn.LSTM(embedding, width)
        self.head = nn.Linear(width, TOKENS)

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
    def __init__(self, length: int, layers: int = 3, width: int = 128, heads: int = 4) -> None:
        super().__init__()
        self.embed = nn.Embedding(TOKENS, width)
        self.positions = nn.Parameter(0.1 * torch.randn(length, width))
        blocks = [Block(width, heads) for _ in range(layers)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, TOKENS))

    def forward(self, tokens: Tensor) -> Tensor:
        scores: Tensor = self.layers(self.embed(tokens) + self.positions)
        return scores


@dataclass(frozen=True)
class TextCase:
    network: nn.Module
    batch_shape: tuple[int, int]  # In the order of axes that the network is fastest with.


def make_text_case(name: str, batch_size: int) -> TextCase:
    if name == "lstm":
        return TextCase(Lstm(), (128, batch_size))
    return TextCase(Gpt(64), (batch_size, 64))
