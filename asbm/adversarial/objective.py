"""The discrete Markov projection: make each step of the chain look like the pairs' own."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from asbm.adversarial import losses
from asbm.adversarial.chain import Chain
from asbm.adversarial.critics import build_critic
from asbm.adversarial.settings import AdversarialSettings
from asbm.core.bridge import per_row
from asbm.core.method import Moment, Objective
from asbm.core.pairs import Directions, Pairs
from asbm.core.randomness import FreshNoise, derive_seed
from asbm.nets.predictor import Guess
from asbm.nets.settings import NetSettings

NOISE = FreshNoise()
KERNEL_DRAWS, KERNEL_POWER, LEAST_BLUR = 4, 0.5, 0.01


@dataclass(frozen=True)
class Batch:
    """Bridge states ``x`` at times ``t`` (N,), each with its real end and a generated one."""

    directions: Directions
    x: Tensor
    t: Tensor
    guess: Guess
    real: Tensor
    fake: Tensor

    def detached(self, rows: Tensor) -> "Batch":
        x, t, real, fake = (y.detach()[rows] for y in (self.x, self.t, self.real, self.fake))
        guess = Guess(self.guess.whitened[rows], self.guess.mean[rows], self.guess.deviation[rows])
        return Batch(self.directions, x, t, guess, real, fake)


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
        steps = _spread_steps(pairs, moment, chain.nfe)
        t = steps.to(pairs.end.device) / chain.nfe
        x = chain.bridge.sample(
            pairs.start, pairs.end, per_row(t, pairs.end), NOISE.like(pairs.end)
        )
        with torch.set_grad_enabled(trains_generator):
            fake, guess = chain.draw_end(x, t, pairs.directions, NOISE)
        batch = Batch(pairs.directions, x, t, guess, pairs.end, fake)
        terms: dict[str, Tensor] = {}
        if trains_generator and settings.anchor != "none":
            terms[settings.anchor] = self._anchor(batch)
        loss = sum(terms.values(), x.new_zeros(()))

        # Bridge noise hides the earlier steps' faults from a critic, and mostly from the output.
        judged_steps = math.ceil(settings.critic_rows * chain.nfe)
        rows = (steps >= chain.nfe - judged_steps).nonzero()[:, 0].to(x.device)
        if with_critic and len(rows):
            # Each judged row weighs the same, however many this part of the batch happens to have.
            weight, scale = len(rows) * chain.nfe / (len(x) * judged_steps), moment.loss_scale
            judged = batch.detached(rows)
            trains_critic = moment.turn < settings.critic_steps
            penalised = trains_critic and settings.r1 and moment.step % settings.r1_interval == 0
            judged.fake.requires_grad_(trains_generator)
            real_view, fake_view = self._views(judged)
            real_score = self._score(real_view.requires_grad_(bool(penalised)), judged)
            scores = (real_score, self._score(fake_view, judged), settings.loss == "relativistic")
            if trains_generator:
                verdict = terms["generator"] = weight * losses.generator_loss(*scores).mean()
                push = (
                    torch.autograd.grad(verdict * scale, judged.fake, retain_graph=True)[0] / scale
                )
                if settings.anchor != "none":
                    (pull,) = torch.autograd.grad(loss, fake, retain_graph=True)
                    push = self._balance(push, pull[rows], moment)
                loss = loss + (fake[rows] * push).sum()
            if trains_critic:
                terms["critic"] = weight * losses.critic_loss(*scores).mean()
                loss = loss + terms["critic"]
            if penalised:
                terms["r1"] = weight * losses.r1_penalty(real_score, real_view, scale).mean()
                loss = loss + settings.r1 * terms["r1"]
        if not loss.requires_grad:  # on a critic's turn, a small part may have no row to judge
            loss = 0 * next(self.critic.parameters()).sum()
        return loss, {name: value.detach() for name, value in terms.items()}

    def _anchor(self, batch: Batch) -> Tensor:
        """A loss that needs no critic: fast and stable, but blind to fine detail."""
        if self.settings.anchor == "regression":
            return (batch.fake - batch.real).square().mean()
        unit = batch.guess.deviation
        others, power, blur = 1, 1.0, unit.new_full((), 1e-8)
        if self.settings.anchor == "kernel":
            # What the step's own noise will hide does not matter.
            share, variance = self.sampler.bridge.transition(batch.t, self._next(batch.t))
            hidden = variance / (share.square() * unit.square().flatten(1).mean(1))
            others, power, blur = KERNEL_DRAWS - 1, KERNEL_POWER, LEAST_BLUR + hidden[:, None]
        x, t = (part.repeat_interleave(others, dim=0) for part in (batch.x, batch.t))
        more, _ = self.sampler.draw_end(x, t, batch.directions, NOISE)
        draws = torch.cat([batch.fake[:, None], more.unflatten(0, (-1, others))], dim=1)
        return losses.kernel_score(draws / unit[:, None], batch.real / unit, power, blur).mean()

    def _next(self, t: Tensor) -> Tensor:
        return (t + 1 / self.sampler.nfe).clamp(max=1)

    def _views(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The real and the fake next state, as the critic sees them.

        The increment view is an invertible map of the next state, given ``x``, to unit scale.
        """
        bridge, x, guess, t = self.sampler.bridge, batch.x, batch.guess, per_row(batch.t, batch.x)
        t_next, noise = self._next(t), NOISE.like(x)
        real, fake = (bridge.step(x, end, t, t_next, noise) for end in (batch.real, batch.fake))
        if self.settings.critic_view == "state":
            return real, fake
        share, variance = bridge.transition(t, t_next)
        origin = (1 - share) * x if self.sampler.space.bounded else x.lerp(guess.mean, share)
        scale = ((share * guess.deviation).square() + variance).rsqrt()
        return (real - origin) * scale, (fake - origin) * scale

    def _score(self, view: Tensor, batch: Batch) -> Tensor:
        context = batch.guess.whitened if self.settings.critic_view == "increment" else batch.x
        return self.critic(torch.cat([view, context], dim=1), batch.t, batch.directions)

    def _balance(self, push: Tensor, pull: Tensor, moment: Moment) -> Tensor:
        """The critic's gradient, held to a share of the anchor's that grows with training.

        It is never scaled up: a critic that sees no difference would then add only noise.
        """
        start, (first, last) = self.settings.critic_start, self.settings.critic_share
        share = first * (last / first) ** ((moment.progress - start) / max(1 - start, 1e-9))
        return push * (share * pull.norm() / (push.norm() + 1e-20)).clamp(max=1)


def _spread_steps(pairs: Pairs, moment: Moment, nfe: int) -> Tensor:
    """Each row's step, on the host. Steps take turns along the whole batch, however it is cut."""
    offset = pairs.first + derive_seed(moment.step, moment.turn) % nfe
    steps = (offset + torch.arange(len(pairs.end) // len(pairs.directions))) % nfe
    return steps.repeat(len(pairs.directions))
