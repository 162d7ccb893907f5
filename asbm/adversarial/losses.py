"""The terms of the adversarial objective. Each returns one value for each row."""

import torch
from torch import Tensor
from torch.nn import functional as F


def critic_loss(real: Tensor, fake: Tensor, relativistic: bool) -> Tensor:
    """The logistic loss on the critic's scores, or on their difference."""
    return F.softplus(fake - real) if relativistic else F.softplus(-real) + F.softplus(fake)


def generator_loss(real: Tensor, fake: Tensor, relativistic: bool) -> Tensor:
    """The non-saturating loss."""
    return F.softplus(real.detach() - fake if relativistic else -fake)


def r1_penalty(scores: Tensor, inputs: Tensor) -> Tensor:
    """Half the squared norm of the critic's gradient at ``inputs``."""
    (gradient,) = torch.autograd.grad(scores.sum(), inputs, create_graph=True)
    return gradient.square().flatten(1).sum(1) / 2


def energy_score(first: Tensor, second: Tensor, real: Tensor) -> Tensor:
    """``E|g - y| - E|g - g'| / 2`` from two samples: least when ``g`` has the law of ``y``."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return ((a - b).square().flatten(1).sum(1) + 1e-8).sqrt()

    return (distance(first, real) + distance(second, real) - distance(first, second)) / 2
