"""The terms of the adversarial objective. Each returns one value for each row, or each score."""

import torch
from torch import Tensor
from torch.nn import functional as F


def critic_loss(real: Tensor, fake: Tensor, relativistic: bool) -> Tensor:
    """The logistic loss on the critic's scores, or on their difference."""
    return F.softplus(fake - real) if relativistic else F.softplus(-real) + F.softplus(fake)


def generator_loss(real: Tensor, fake: Tensor, relativistic: bool) -> Tensor:
    """The non-saturating loss."""
    return F.softplus(real.detach() - fake if relativistic else -fake)


def r1_penalty(scores: Tensor, inputs: Tensor, loss_scale: Tensor | float = 1) -> Tensor:
    """Half the squared norm of the critic's gradient at ``inputs``."""
    scale = loss_scale / len(scores)  # the scale is fitted to a batch's mean, and this is a sum
    (gradient,) = torch.autograd.grad(scale * scores.mean(1).sum(), inputs, create_graph=True)
    return (gradient / scale).square().flatten(1).sum(1) / 2


def kernel_score(draws: Tensor, real: Tensor, power: float, blur: Tensor | float) -> Tensor:
    """``E d(g, y) - E d(g, g') / 2`` from ``draws`` (N, K, ...): least when g has the law of y.

    Here ``d(a, b) = (|a - b|^2 + blur)^(power / 2)``, for any power between 0 and 2. Power 1
    without blur is the energy score.
    """
    errors = (draws - real[:, None]).flatten(2)
    first, second = torch.triu_indices(errors.shape[1], errors.shape[1], 1, device=errors.device)

    def distance(gaps: Tensor) -> Tensor:
        return (gaps.square().sum(2) + blur).pow(power / 2).mean(1)

    return distance(errors) - distance(errors[:, first] - errors[:, second]) / 2
