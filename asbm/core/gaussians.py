"""Closed forms for Gaussians, on covariance matrices in float64."""

import torch
from torch import Tensor


def power(matrix: Tensor, exponent: float) -> Tensor:
    """Of symmetric matrices whose eigenvalues are not negative."""
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values[..., None, :].clamp(min=1e-30) ** exponent) @ vectors.mT


def bridge_slope(start: Tensor, end: Tensor, epsilon: float = 0) -> Tensor:
    """The symmetric ``G`` with ``E[end | start] = G start``, on the bridge between two Gaussians.

    ``G = S^-½ ((S^½ E S^½ + epsilon² / 4)^½ - epsilon / 2) S^-½``. At 0 it is the optimal map.
    """
    root, inverse_root = power(start, 0.5), power(start, -0.5)
    half = epsilon / 2 * torch.eye(len(start), dtype=start.dtype)
    return inverse_root @ (power(root @ end @ root + half @ half, 0.5) - half) @ inverse_root
