"""The loss for photographs: the bridge as a control problem, with a critic for its end."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from asbm.bridges.method import Moment, Objective
from asbm.bridges.pairs import Pairs, row_directions
from asbm.nets.transformer import BLOCKS, Transformer
from asbm.reshape.critic import DINO, TokenCritic, random_view
from asbm.reshape.sampler import Reshaper
from asbm.reshape.settings import ReshapeSettings
from asbm.system.randomness import FreshNoise

MOST_STEPS, OVERFLOW = 4, 10
GROWTH = ((0.4, 1), (0.6, 2))
"""Until these shares of the budget, a chain has this few steps, which cost less to train."""
OTHER = 1
"""The weight of the other domain's real images as fakes. Without them the critic turns to the
generator's flaws, and forgets how the domains differ."""


class ReshapeObjective(Objective):
    """A bridge is the drift of least energy that brings real starts to the target's law.

    So the loss is the critic's verdict on the end, taken back through every step, plus a price on
    the correction's energy. A batch needs both directions: each one's starts are the other's real.
    """

    sampler: Reshaper
    transformer: Transformer
    makes_pairs = True

    def __init__(self, sampler: Reshaper, settings: ReshapeSettings) -> None:
        super().__init__()
        self.sampler, self.settings = sampler, settings
        self.critics = nn.ModuleList(TokenCritic(DINO.width, settings.view) for _ in BLOCKS)

    def forward(self, pairs: Pairs, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        chain, start, times = self.sampler, pairs.start.contiguous(), self._times(moment)
        steps = list(chain.walk(start, pairs.directions, FreshNoise(), times))
        end = steps[-1][0]
        shown = F.hardtanh(end) if chain.space.bounded else end
        terms = self._adversarial(start, shown, row_directions(pairs.directions, start))
        energy = torch.stack([correction.square().mean() for _, correction in steps]).mean()
        terms["energy"] = energy / chain.deviation**2
        loss = terms["generator"] + terms["critic"] + self.settings.restraint * terms["energy"]
        loss = loss + OVERFLOW * F.mse_loss(end, shown.detach())
        return loss, {name: value.detach() for name, value in terms.items()}

    def _times(self, moment: Moment) -> list[float]:
        most = MOST_STEPS if self.sampler.continuous else self.sampler.nfe
        steps = min([most, *(count for share, count in GROWTH if moment.progress < share)])
        jitter = (torch.rand(steps - 1) - 0.5) * self.sampler.continuous
        return [0, *((torch.arange(1, steps) + jitter) / steps).tolist(), 1]

    def _adversarial(self, real: Tensor, made: Tensor, domains: Tensor) -> dict[str, Tensor]:
        """The non-saturating losses. Each reaches only its own player's weights."""
        with torch.no_grad():
            real_blocks = self.transformer(random_view(real, self.settings.view))
        made_blocks = self.transformer(random_view(made, self.settings.view))
        generator, critic = real.new_zeros(()), real.new_zeros(())
        for judge, true, false in zip(self.critics, real_blocks, made_blocks, strict=True):
            deviation, mean = torch.std_mean(true, dim=(0, 1))
            true, false = ((tokens - mean) / (deviation + 1e-3) for tokens in (true, false))
            fixed = {name: weight.detach() for name, weight in judge.named_parameters()}
            generator += F.softplus(-functional_call(judge, fixed, (false, 1 - domains))).mean()
            critic += F.softplus(-judge(true, domains)).mean()
            critic += OTHER * F.softplus(judge(true, 1 - domains)).mean()
            critic += F.softplus(judge(false.detach(), 1 - domains)).mean()
        return {"generator": generator / len(BLOCKS), "critic": critic / len(BLOCKS)}
