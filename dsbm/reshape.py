"""The drift for reshaping photographs, learned at all times and followed in many small steps."""

from collections.abc import Iterator

from torch import Tensor

from asbm.bridges.pairs import Directions, opposites
from asbm.reshape.sampler import Reshaper
from dsbm.solvers import euler


class ReshapeDiffusion(Reshaper):
    continuous = True

    def flow(
        self, start: Tensor, directions: Directions, steps: int, labels: Tensor | None = None
    ) -> Iterator[Tensor]:
        """The score is the Gaussian bridge's."""

        def velocity(x: Tensor, t: float) -> Tensor:
            forward = (self.gaussian_end(x, t, directions)[0] - x) / (1 - t)
            back = (self.gaussian_end(x, 1 - t, opposites(directions))[0] - x) / t
            return (forward - back) / 2 + self.correction(x, t, 1 / steps, directions)

        return euler(velocity, start, steps)
