"""The few-step Markov chain: each step guesses an ``end`` and takes a bridge step toward it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from asbm.adversarial.settings import AdversarialSettings
from asbm.core.bridge import BrownianBridge
from asbm.core.method import Sampler, Space
from asbm.core.pairs import Directions
from asbm.core.randomness import Noise
from asbm.nets.predictor import Guess, Predictor
from asbm.nets.settings import NetSettings

IMAGE_LATENT = 100


class Chain(Sampler):
    """Translate in ``nfe`` calls of the generator ``G(x, z, t)``."""

    def __init__(
        self,
        settings: AdversarialSettings,
        net: NetSettings,
        space: Space,
        epsilon: float,
        nfe: int,
    ) -> None:
        super().__init__()
        self.space, self.nfe = space, nfe
        self.bridge = BrownianBridge(epsilon)
        self.latent = settings.latent or (IMAGE_LATENT if space.is_image else space.shape[0])
        self.generator = Predictor(net, space, epsilon, nfe, self.latent)

    def draw_end(
        self, x: Tensor, t: Tensor, directions: Directions, noise: Noise
    ) -> tuple[Tensor, Guess]:
        """One sample of ``end`` for each state ``x`` at its time ``t`` (N,)."""
        z = noise.latent(x, self.latent)
        out, guess = self.generator(x, t, directions, z)
        if self.space.bounded:
            return out.tanh(), guess
        if z.shape == out.shape:
            out = out + z  # so the chain starts as the Gaussian guess, spread and all
        return guess.mean.addcmul(guess.deviation, out), guess

    def states(
        self, start: Tensor, directions: Directions, noise: Noise, nfe: int | None = None
    ) -> Iterator[Tensor]:
        nfe = nfe or self.nfe
        times = torch.arange(nfe + 1, device=start.device) / nfe
        x = start
        for n in range(nfe):
            end, _ = self.draw_end(x, times[n].expand(x.shape[0]), directions, noise)
            last = n == nfe - 1
            x = end if last else self.bridge.step(x, end, times[n], times[n + 1], noise.like(x))
            yield x
