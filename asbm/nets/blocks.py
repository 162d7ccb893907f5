"""The layers of the U-Net. All take (N, C, H, W) features and the conditioning vector."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_CHANNELS = 64


def zeroed[Layer: (nn.Conv2d, nn.Linear)](layer: Layer) -> Layer:
    """Start a layer at zero, so that the residual branch that it ends starts silent."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def group_norm(channels: int, affine: bool = True) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(channels, min(32, max(1, channels // 8))), channels, affine=affine)


class ResidualBlock(nn.Module):
    """Two convolutions after an adaptive group norm, which is how the conditioning enters."""

    def __init__(self, channels: int, embedding: int, dropout: float) -> None:
        super().__init__()
        self.norm = group_norm(channels, affine=False)
        self.modulation = nn.Linear(embedding, 2 * channels)
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.dropout = nn.Dropout(dropout)
        self.second = zeroed(nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[:, :, None, None].chunk(2, dim=1)
        h = F.silu((self.norm(x) * (1 + scale)).add_(shift), inplace=not torch.is_grad_enabled())
        h = F.silu(self.first(h), inplace=not torch.is_grad_enabled())
        return self.second(self.dropout(h)).add_(x)


class Attention(nn.Module):
    """Self-attention over all positions, on the fused kernel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = math.gcd(channels, max(1, channels // HEAD_CHANNELS))
        self.norm = group_norm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.out = zeroed(nn.Linear(channels, channels))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.out(mixed).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


def choose_attention(network: nn.Module, device: torch.device) -> None:
    """For a timm network. On a CPU the fused kernel is slower, and five times so going backward."""
    for part in network.modules():
        if hasattr(part, "fused_attn"):
            part.fused_attn = device.type != "cpu"  # type: ignore[assignment]
