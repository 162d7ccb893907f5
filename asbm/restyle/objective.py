"""The restyle loss: hold real starts' ends to the target, and project onto a Markov chain."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asbm.bridges.brownian import per_row
from asbm.bridges.method import Moment, Objective
from asbm.bridges.pairs import Direction, Directions, Pairs, opposites, row_directions
from asbm.nets.transformer import BLOCKS, Transformer
from asbm.restyle.critic import MomentCritic
from asbm.restyle.features import NEIGHBOURS, TINY, patches, tokens
from asbm.restyle.sampler import Restyler
from asbm.restyle.settings import RestyleSettings
from asbm.system.randomness import FreshNoise

NOISE = FreshNoise()
MEMORY = 1600
"""Images in the critics' running moments. With fewer, chance outweighs what the domains mean."""
SHORTEST_MEMORY, RUN_SHARE = 300, 0.65
"""A short run remembers this share of its images. With a stale gap it would overshoot."""
MOST_STEPS = 4
PROJECTION, PIXELS, OVERFLOW = 0.25, 0.3, 1.0


class RestyleObjective(Objective):
    """It makes its own pairs, from real starts.

    On the bridge, the end that any step predicts has the target's law, so the critics leave the
    bridge in place. The opposite direction then regresses from that end back to the real start.
    """

    sampler: Restyler
    makes_pairs = True
    evidence: Tensor
    """For each direction, the share of the critics' first gap that is beyond chance."""

    def __init__(self, sampler: Restyler, settings: RestyleSettings) -> None:
        super().__init__()
        self.sampler, self.settings = sampler, settings
        self.transformer: Transformer | None = None
        sizes = [NEIGHBOURS * sampler.space.shape[0]] + [TINY.width] * len(
            BLOCKS
        ) * settings.features
        self.critics = nn.ModuleList(nn.ModuleList(map(MomentCritic, sizes)) for _ in range(2))
        self.register_buffer("evidence", torch.ones(2))

    def critics_of(self, direction: Direction) -> list[MomentCritic]:
        return [x for x in self.critics[direction].children() if isinstance(x, MomentCritic)]

    def features(self, images: Tensor) -> list[Tensor]:
        """Rows for each critic."""
        return [patches(images), *(tokens(self.transformer, images) if self.transformer else ())]

    def forward(self, pairs: Pairs, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        chain, directions, times = self.sampler, pairs.directions, self._times(moment)
        with torch.no_grad():
            x = chain.toned(pairs.start, directions)
            x = [x, *chain.walk(x, directions, NOISE, times)][-1]
        t = x.new_full(x.shape[:1], times[-1])
        end, correction = chain.predict_end(x, t, directions, NOISE)
        shown = F.hardtanh(end) if chain.space.bounded else end
        terms = {
            "critic": self._critic(shown, directions, moment.steps),
            "projection": self._projection(shown.detach(), pairs, times[-1]),
            "correction": (correction.square().mean() / chain.reach**2 + 1e-8).sqrt(),
        }
        # A step's correction reaches its end only by 1 - t.
        loss = terms["critic"] + OVERFLOW * F.mse_loss(end, shown.detach())
        loss = loss / max(1 - times[-1], 1 / MOST_STEPS) + PROJECTION * terms["projection"]
        loss = loss + self.settings.restraint * terms["correction"]
        return loss, {name: value.detach() for name, value in terms.items()}

    def _times(self, moment: Moment) -> list[float]:
        """A walk from 0 to the time that this step trains. The times take turns."""
        parts = MOST_STEPS if self.sampler.continuous else self.sampler.nfe
        place = moment.step % parts + (float(torch.rand(())) if self.sampler.continuous else 0)
        steps = min(MOST_STEPS, moment.step % parts + self.sampler.continuous)
        return [n / max(steps, 1) * place / parts for n in range(steps + 1)]

    def _critic(self, ends: Tensor, directions: Directions, steps: float) -> Tensor:
        count = len(ends) / len(directions)
        share = min(1, count / min(MEMORY, max(SHORTEST_MEMORY, RUN_SHARE * count * steps)))
        total = ends.new_zeros(())
        for level, rows in enumerate(self.features(ends)):
            for direction, own in zip(directions, rows.chunk(len(directions)), strict=True):
                weight = 1 if level else PIXELS if self.transformer else len(BLOCKS)
                total = total + weight * self.evidence[direction] * self.critics_of(direction)[
                    level
                ](own, share)
        return total / len(directions)

    def _projection(self, made: Tensor, pairs: Pairs, time: float) -> Tensor:
        chain, back = self.sampler, opposites(pairs.directions)
        real, t = pairs.start.contiguous(), made.new_full(made.shape[:1], time)
        noise = chain.reference(NOISE).like(made)
        x = chain.bridge.sample(chain.toned(made, back), real, per_row(t, made), noise)
        errors = (chain.predict_end(x, t, back)[0] - real).square().mean((1, 2, 3))
        # A direction that is already right must not be taught the other's errors.
        error = (errors * (2 * self.evidence[row_directions(back, x)]).clamp(max=1)).mean()
        return error / (chain.reach * max(1 - time, 1 / MOST_STEPS)) ** 2
