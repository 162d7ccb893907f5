"""Muon: momentum, with each weight matrix's update made orthogonal."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched
from typing import Any

import torch
from torch import Tensor, nn

from asbm.nets.two_way import TwoWay

QUINTIC = (3.4445, -4.7750, 2.0315)
GATHERED, WIDE = (2, 3), 4
SMALLEST_MATRIX, CACHED_VALUES = 16, 1 << 20
BLOCK = 192
"""The most rows that are made orthogonal together. The cost of a row grows with their number."""
LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def hidden_matrices(module: nn.Module) -> set[Tensor]:
    """The weights that Muon suits: the linear maps between a network's hidden features.

    A network may name its other layers in ``edges``. Otherwise they are its first and its last.
    """
    found = set[Tensor]()
    for net in (net for part in module.modules() if isinstance(part, TwoWay) for net in part.nets):
        layers = [(name, x) for name, x in net.named_modules() if isinstance(x, LAYERS)]
        edges = getattr(net, "edges", ())
        for name, layer in layers if edges else layers[1:-1]:
            weight = dict(layer.named_parameters()).get("weight")  # weight norm leaves none
            is_large = weight is not None and min(weight.shape[:2]) >= SMALLEST_MATRIX
            if weight is not None and is_large and not any(word in name for word in edges):
                found.add(weight)
    return found


def orthogonalise(matrices: Tensor) -> Tensor:
    """Drive the singular values of each (rows, columns) matrix toward 1, by Newton-Schulz.

    Each iteration multiplies by a polynomial of the Gram matrix. For a wide matrix, several such
    small factors are gathered before they touch it. Too many would lose bf16's few digits.
    """
    rows, columns = matrices.shape[1:]
    if rows > columns:
        return orthogonalise(matrices.mT).mT
    a, b, c = QUINTIC
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-20)
    for iterations in GATHERED if columns >= WIDE * rows else (1,) * sum(GATHERED):
        gram, product = x @ x.mT, None
        for left in reversed(range(iterations)):
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
            factor.diagonal(dim1=1, dim2=2).add_(a)
            product = factor if product is None else factor @ product
            gram = factor @ gram @ factor if left else gram
        x = product @ x
    return x


class Muon(torch.optim.Optimizer):
    """Updates have a root mean square of about ``0.2 * lr``, like Adam's, so rates carry over.

    ``torch.optim.Muon`` takes no convolutions, and works in bf16, which many CPUs only emulate.
    """

    def __init__(
        self, groups: Iterable[dict[str, Any]], momentum: float, dtype: torch.dtype
    ) -> None:
        super().__init__(groups, {"lr": 0.0, "momentum": momentum})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                # On a CPU, a stack of large matrices would fall out of the cache.
                at_once = CACHED_VALUES // weights[0].numel() if weights[0].is_cpu else len(weights)
                for some in batched(weights, max(1, at_once)):
                    self._update(some, group["lr"], group["momentum"])

    def _update(self, weights: tuple[Any, ...], rate: float, momentum: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        velocities = [self.state[weight]["velocity"] for weight in weights]
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        views = [weight.movedim(1, -1) for weight in weights]  # channels are last
        nudges = views[0].new_empty((len(views), *views[0].shape), dtype=self.dtype)
        for nudge, gradient, velocity in zip(nudges, gradients, velocities, strict=True):
            nudge.copy_(gradient.lerp(velocity, momentum).movedim(1, -1))  # Nesterov's
        rows = len(weights[0])
        rows = max(n for n in range(1, min(rows, BLOCK) + 1) if rows % n == 0)
        blocks = nudges.view(
            -1, rows if rows >= SMALLEST_MATRIX else len(weights[0]), weights[0][0].numel()
        )
        updates, size = (
            orthogonalise(blocks).reshape(nudges.shape),
            0.2 * rate * max(blocks.shape[1:]) ** 0.5,
        )
        for view, update in zip(views, updates, strict=True):
            view.sub_(update.float(), alpha=size)
