"""The discrete Markov projection: make each step of the chain look like the pairs' own."""

import torch
from torch import Tensor

from asbm.adversarial import losses
from asbm.adversarial.chain import Chain
from asbm.adversarial.critics import build_critic
from asbm.adversarial.settings import AdversarialSettings
from asbm.core.bridge import per_row
from asbm.core.method import Moment, Objective
from asbm.core.pairs import Directions, Pairs
from asbm.core.randomness import FreshNoise
from asbm.nets.predictor import Guess
from asbm.nets.settings import NetSettings

NOISE = FreshNoise()


class AdversarialObjective(Objective):
    """The critic's loss and the generator's, summed so that each reaches only its own weights.

    The critic sees a detached fake. Its verdict returns to the generator as a fixed gradient at
    the generator's output, so one generator pass and one backward pass serve both updates.
    """

    sampler: Chain

    def __init__(self, sampler: Chain, settings: AdversarialSettings, net: NetSettings) -> None:
        super().__init__()
        self.sampler, self.settings = sampler, settings
        self.critic = build_critic(settings, net, sampler.space, sampler.nfe)
        self.turns = settings.critic_steps + (not settings.shared_pass)

    def forward(self, pairs: Pairs, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        settings, chain = self.settings, self.sampler
        with_critic = moment.progress >= settings.critic_start
        trains_generator = moment.turn == self.turns - 1 or not with_critic
        t = _spread_steps(pairs.start, chain.nfe) / chain.nfe
        x = chain.bridge.sample(
            pairs.start, pairs.end, per_row(t, pairs.end), NOISE.like(pairs.end)
        )
        with torch.set_grad_enabled(trains_generator):
            fake, guess = chain.draw_end(x, t, pairs.directions, NOISE)
        terms: dict[str, Tensor] = {}
        if trains_generator and settings.anchor != "none":
            terms[settings.anchor] = self._anchor(fake, guess, x, t, pairs)
        loss = sum(terms.values(), x.new_zeros(()))

        if with_critic:
            judged = fake.detach().requires_grad_(trains_generator)
            real_view, fake_view = self._views(pairs.end, judged, guess, x, t)
            trains_critic = moment.turn < settings.critic_steps
            penalised = trains_critic and settings.r1 and moment.step % settings.r1_interval == 0
            context = guess.whitened if settings.critic_view == "increment" else x
            real_score, fake_score = (
                self._score(view, context, t, pairs.directions)
                for view in (real_view.requires_grad_(bool(penalised)), fake_view)
            )
            scores = (real_score, fake_score, settings.loss == "relativistic")
            if trains_generator:
                verdict = losses.generator_loss(*scores)
                (push,) = torch.autograd.grad(verdict.sum(), judged, retain_graph=True)
                loss = loss + (fake * self._balance(push, loss, fake, moment)).sum()
                terms["generator"] = verdict.mean()
            if trains_critic:
                terms["critic"] = losses.critic_loss(*scores).mean()
                loss = loss + terms["critic"]
            if penalised:
                terms["r1"] = losses.r1_penalty(real_score, real_view).mean()
                loss = loss + settings.r1 * terms["r1"]
        return loss, {name: value.detach() for name, value in terms.items()}

    def _anchor(self, fake: Tensor, guess: Guess, x: Tensor, t: Tensor, pairs: Pairs) -> Tensor:
        """A loss that needs no critic: fast and stable, but blind to fine detail."""
        if self.settings.anchor == "regression":
            return (fake - pairs.end).square().mean()
        other, _ = self.sampler.draw_end(x, t, pairs.directions, NOISE)
        return losses.energy_score(*(y / guess.deviation for y in (fake, other, pairs.end))).mean()

    def _views(
        self, real: Tensor, fake: Tensor, guess: Guess, x: Tensor, t: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The real and the fake next state, as the critic sees them.

        The increment view is an invertible map of the next state, given ``x``, to unit scale.
        """
        bridge, t = self.sampler.bridge, per_row(t, x)
        t_next = (t + 1 / self.sampler.nfe).clamp(max=1)
        noise = NOISE.like(x)
        real, fake = (bridge.step(x, end, t, t_next, noise) for end in (real, fake))
        if self.settings.critic_view == "state":
            return real, fake
        share, variance = bridge.transition(t, t_next)
        origin = (1 - share) * x if self.sampler.space.bounded else x.lerp(guess.mean, share)
        scale = ((share * guess.deviation).square() + variance).rsqrt()
        return (real - origin) * scale, (fake - origin) * scale

    def _score(self, view: Tensor, context: Tensor, t: Tensor, directions: Directions) -> Tensor:
        return self.critic(torch.cat([view, context], dim=1), t, directions)

    def _balance(self, push: Tensor, anchor: Tensor, fake: Tensor, moment: Moment) -> Tensor:
        """The critic's mean gradient, held to a share of the anchor's that grows with training.

        It is never scaled up: a critic that sees no difference would then add only noise.
        """
        push = push / len(push)
        if self.settings.anchor == "none":
            return push
        (pull,) = torch.autograd.grad(anchor, fake, retain_graph=True)
        start, (first, last) = self.settings.critic_start, self.settings.critic_share
        share = first * (last / first) ** ((moment.progress - start) / max(1 - start, 1e-9))
        return push * (share * pull.norm() / (push.norm() + 1e-20)).clamp(max=1)


def _spread_steps(x: Tensor, nfe: int) -> Tensor:
    """A uniformly random step for each row, with every step as common as the batch allows."""
    offset = torch.randint(nfe, (1,), device=x.device)
    return (torch.arange(len(x), device=x.device) + offset) % nfe
