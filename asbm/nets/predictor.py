"""The network that both families train: given the bridge's state, where does it end?"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asbm.core.bridge import per_row
from asbm.core.method import Space
from asbm.core.pairs import Direction, Directions, labels
from asbm.nets.mlp import MLP
from asbm.nets.settings import NetSettings
from asbm.nets.two_way import TwoWay
from asbm.nets.unet import UNet


@dataclass(frozen=True)
class Guess:
    """The state at unit variance, and the mean and deviation of ``end`` given the state."""

    whitened: Tensor
    mean: Tensor
    deviation: Tensor


class Preconditioner(nn.Module):
    """What the state says about ``end`` if the two domains are independent diagonal Gaussians.

    With domain variances ``a`` and ``b``, the state has variance
    ``V = (1 - t)^2 a + t^2 b + epsilon t (1 - t)``, the slope of ``end`` on it is ``t b / V``,
    and ``b (1 - t^2 b / V)`` is left unexplained. For unit variances these give ``c_in``,
    ``c_skip`` and ``c_out`` of the α-DSBM paper's Appendix J.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, space: Space, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        shape = (2, 2, space.shape[0])  # direction, start or end, column
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def measure(self, source: Tensor, target: Tensor) -> None:
        """Take the moments of each column, or colour channel, from a sample of each domain."""
        for side, x in enumerate((source, target)):
            variance, mean = torch.var_mean(x.transpose(0, 1).flatten(1), dim=1, correction=0)
            for direction, place in ((side, 0), (1 - side, 1)):
                self.mean[direction, place] = mean
                self.variance[direction, place] = variance
        # A constant column would otherwise divide zero by zero.
        self.variance.clamp_(min=1e-6 * float(self.variance.median()) + 1e-12)

    def forward(self, x: Tensor, t: Tensor, directions: Directions) -> Guess:
        rows, t = labels(directions, x), per_row(t, x)
        spread_out = (rows, ..., *[None] * (x.ndim - 2))
        start_mean, end_mean = self.mean[spread_out].unbind(1)
        start_variance, end_variance = self.variance[spread_out].unbind(1)
        unrelated = (1 - t) * ((1 - t) * start_variance + self.epsilon * t)
        variance = unrelated + t * t * end_variance
        centred = x - start_mean.lerp(end_mean, t)
        return Guess(
            whitened=centred * variance.rsqrt(),
            mean=end_mean.addcmul(t * end_variance / variance, centred),
            deviation=(end_variance * unrelated / variance).sqrt(),
        )


class Predictor(nn.Module):
    """A backbone and its preconditioner: the generator with a latent, the drift network without.

    With ``remembers``, the backbone also sees where the path started, so it is not Markov.
    """

    def __init__(
        self,
        settings: NetSettings,
        space: Space,
        epsilon: float,
        resolution: int,
        latent: int = 0,
        remembers: bool = False,
    ) -> None:
        super().__init__()
        size = space.shape[0] * (1 + remembers)

        def backbone() -> nn.Module:
            if space.is_image:
                return UNet(settings, (size, *space.shape[1:]), resolution, latent)
            return MLP(size + latent, size, settings.width, settings.depth, resolution)

        self.preconditioner = Preconditioner(space, epsilon)
        self.backbone = TwoWay(backbone, settings.shared)

    def forward(
        self,
        x: Tensor,
        t: Tensor,
        directions: Directions,
        z: Tensor | None = None,
        start: Tensor | None = None,
    ) -> tuple[Tensor, Guess]:
        """The backbone's raw output for states ``x`` at times ``t`` (N,), and the guess."""
        guess = self.preconditioner(x, t, directions)
        if start is None:
            return self.backbone(guess.whitened, t, directions, z), guess
        memory = self.preconditioner(start, torch.zeros_like(t), directions).whitened
        out = self.backbone(torch.cat([guess.whitened, memory], dim=1), t, directions, z)
        return out[:, : x.shape[1]], guess

    def adopt(self, direction: Direction, other: "Predictor") -> None:
        """Make one of this predictor's two networks a copy of ``other``'s forward one."""
        self.backbone.nets[direction].load_state_dict(other.backbone.nets[0].state_dict())
        for name, moments in other.preconditioner.named_buffers():
            self.preconditioner.get_buffer(name)[direction] = moments[Direction.FORWARD]
