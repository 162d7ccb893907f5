"""Ways to pair samples: by optimal transport, and from a buffer of generated pairs."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


def optimal_partners(source: Tensor, target: Tensor) -> Tensor:
    """The order of ``target`` that minimises the summed squared distance to ``source``."""
    a, b = source.flatten(1), target.flatten(1)
    # Shifting either set changes every assignment's cost alike, and centring keeps the digits.
    affinity = (a - a.mean(0)) @ (b - b.mean(0)).T
    return torch.from_numpy(linear_sum_assignment(affinity.numpy(), maximize=True)[1])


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
