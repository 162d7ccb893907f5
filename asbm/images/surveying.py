"""Feeding a new restyle run's survey with as many images as its budget affords."""

import logging
import math

import numpy as np

from asbm.bridges.pairs import BOTH
from asbm.data.domains import Domains
from asbm.images.domains import Pixels
from asbm.restyle.features import TOKENS_ACROSS, tokens_across
from asbm.restyle.objective import RestyleObjective
from asbm.restyle.survey import fit_closed_form, fit_curves, measure_critics, swatches_of
from asbm.training.samples import batches_of
from asbm.training.settings import TrainSettings

log = logging.getLogger("asbm")

# For the default budget: five minutes, which on a CPU is about this many steps.
STEPS, CROPS, CURVE_STEPS, VALUES = 1000, 1024, 800, 1024 * 3 * 256 * 256
LONGEST_SIDE = 512


def survey(
    domains: Domains, objective: RestyleObjective, train: TrainSettings, has_curves: bool
) -> None:
    log.info("Measuring both sets, and fitting the colour map and the tone curves.")
    sampler = objective.sampler
    effort = min(4, train.minutes / 5 if train.minutes else (train.steps or STEPS) / STEPS)
    # A small crop gives few tokens, and too few would make chance look like evidence.
    more = (TOKENS_ACROSS / tokens_across(min(sampler.space.shape[1:]))) ** 2
    crops = max(32, round(CROPS * effort * (more if objective.settings.features else 1)))
    early = min(1, 5 * effort)
    swatches = []
    for samples in domains.train:
        assert isinstance(samples, Pixels)
        # Whole images, since random crops slight the borders and add luck of their own.
        affordable = max(16, int(VALUES * early) // samples.whole(0, LONGEST_SIDE).numel())
        chosen = np.random.default_rng(0).permutation(len(samples))[:affordable]
        images = (samples.whole(index, LONGEST_SIDE) for index in chosen.tolist())
        swatches.append(swatches_of(images, len(chosen)))
    fit_closed_form(
        sampler,
        swatches,
        [batches_of(domains.train[d], max(32, round(CROPS * early))) for d in BOTH],
    )
    if not has_curves:
        fit_curves(sampler, swatches, math.ceil(CURVE_STEPS * early))
    measure_critics(objective, lambda side, *how: batches_of(domains.train[side], *how), crops)
    if not objective.evidence.any():
        log.info(
            "After the tone curves, the sets differ no more than two halves of one set do. "
            "The network has nothing left to learn, so you may stop now, with Ctrl-C."
        )
