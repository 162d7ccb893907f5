"""Ways to pair samples: by plain or entropic optimal transport, and from a replay buffer."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

SINKHORN_ROUNDS, SINKHORN_SWEEPS, SINKHORN_TOLERANCE = 8, 16, 0.01
LEAST_LOG_WEIGHT = -40


def optimal_partners(source: Tensor, target: Tensor) -> Tensor:
    """The order of ``target`` that minimises the summed squared distance to ``source``."""
    affinity = _affinity(source, target).numpy()
    return torch.from_numpy(linear_sum_assignment(affinity, maximize=True)[1])


def entropic_plan(source: Tensor, target: Tensor, epsilon: float) -> Tensor:
    """The bridge between two equally large samples: row i is the law of source i's partner."""
    logits = _affinity(source, target) / epsilon
    plan = _weights(logits + _potential(logits))
    return plan.div_(plan.sum(1, keepdim=True))


def plan_noise(sources: Tensor, target: Tensor, epsilon: float) -> float:
    """The variance of a plan's log weights from one sample to the next, and so about its bias.

    ``sources`` is twice as large as ``target``. The noise is high where a row has few likely
    partners, and where chance must push mass between clusters that the bridge keeps apart.
    """
    first, second = map(_potential, (_affinity(sources, target) / epsilon).chunk(2))
    return float((first - second).var(correction=0)) / 2


def _potential(logits: Tensor) -> Tensor:
    """What to add to each column so that the rows' softmaxes use all columns equally.

    Sinkhorn's sweeps are cheap products. Each round folds their scalings into the logarithms,
    where a small epsilon cannot overflow them.
    """
    potential = -logits.amax(0)
    for _ in range(SINKHORN_ROUNDS):
        weights, columns = _weights(logits + potential), torch.ones_like(potential)
        for _ in range(SINKHORN_SWEEPS):
            previous, columns = columns, 1 / (1 / (weights @ columns) @ weights)
        potential += columns.log()
        if (columns / previous - 1).abs().mean() < SINKHORN_TOLERANCE:
            break
    return potential


def _weights(logits: Tensor) -> Tensor:
    """In place, with each row's largest at 1. The floor keeps out slow subnormal numbers."""
    return logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=LEAST_LOG_WEIGHT).exp_()


def _affinity(source: Tensor, target: Tensor) -> Tensor:
    """Minus half the squared distances, but for terms that no coupling can change."""
    a, b = source.flatten(1), target.flatten(1)
    return (a - a.mean(0)) @ (b - b.mean(0)).T  # centring keeps the digits


class ReplayBuffer:
    """The latest ``capacity`` generated pairs of one direction, in a ring."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0
        self.ring = torch.empty(0)  # (start, end or rival; slot, *sample shape)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, *members: Tensor) -> None:
        new = torch.stack(members)[:, -self.capacity :]
        if not self.added:
            self.ring = new.new_zeros(len(new), self.capacity, *new.shape[2:])
        slots = torch.arange(self.added, self.added + new.shape[1], device=new.device)
        self.ring[:, slots % self.capacity] = new
        self.added += new.shape[1]

    def sample(self, count: int) -> tuple[Tensor, ...]:
        """Draw ``count`` pairs, with no repeats unless the buffer holds fewer."""
        order = torch.randperm(len(self), device=self.ring.device)
        slots = order[torch.arange(count, device=order.device) % len(self)]
        return self.ring[:, slots].unbind()
