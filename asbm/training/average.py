"""The exponential moving average of a module."""

import copy

import torch
from torch import nn


class MovingAverage[Module: nn.Module]:
    """``module`` is the averaged copy, in eval mode. Buffers, such as batch norm's, follow too."""

    def __init__(self, live: Module) -> None:
        self.module = copy.deepcopy(live).eval().requires_grad_(False)
        self._weights = list(zip(self.module.parameters(), live.parameters(), strict=True))
        # By name, because a module may replace a buffer and not change it in place.
        self._buffers = [
            (mine, theirs, name)
            for mine, theirs in zip(self.module.modules(), live.modules(), strict=True)
            for name, _ in theirs.named_buffers(recurse=False)
        ]

    @torch.no_grad()
    def update(self, decay: float) -> None:
        """A weight without a gradient has not moved, and its average waits with it."""
        moved = [pair for pair in self._weights if pair[1].grad is not None]
        if not moved:
            return
        torch._foreach_lerp_([old for old, _ in moved], [new for _, new in moved], 1 - decay)
        for mine, theirs, name in self._buffers:
            old, new = getattr(mine, name), getattr(theirs, name)
            if new.is_floating_point() and new.shape == old.shape:
                # An attention mask's infinities must not become NaN.
                torch.where(old.isfinite(), old.lerp(new, 1 - decay), new, out=old)
            else:
                setattr(mine, name, new.clone())
