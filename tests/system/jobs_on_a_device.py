"""Runs the main jobs on the pretend device, and prints what made the host wait, as JSON."""

import json
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from pretend_device import DEVICE, Pretend, sent, waits

from asbm.nets import transformer
from asbm.system import hardware

hardware.pick_device = lambda name="auto": torch.device("cpu") if name == "cpu" else DEVICE
transformer.BLOCKS = (0,)  # each operator is slow here

from support import scenes  # noqa: E402

import asbm  # noqa: E402
from asbm.api.assembly import build_trainer  # noqa: E402
from asbm.api.running import plan  # noqa: E402
from asbm.images import validation  # noqa: E402
from asbm.restyle import survey  # noqa: E402
from asbm.runs.reading import merge  # noqa: E402

validation.SURVEY_SHARE, survey.SWATCH_VALUES = 1, 20_000

STEPS, (MODEL, TINY, DINO) = 24, sys.argv[1:]
IMAGES = scenes(400, (16, 16)), 255 - scenes(400, (16, 16), seed=1) // 2
TABLES = tuple(np.random.default_rng(0).normal(size=(2, 300, 12)) + np.arange(2)[:, None, None])
NARROW = {"net.channels": [16], "net.width": 16, "data.validation": 0, "nfe": 2}
# As many images in a plan as the defaults have at 256 px.
RESHAPE = {"recipe": "reshape", "data.flip": True, "schedule.ot_batch": 341}
JOBS = {
    "restyle": (IMAGES, {"recipe": "restyle", "restyle.weights": TINY}),
    "features": (IMAGES, {"reshape": {"features": True, "weights": DINO, "view": 32}}),
    "reshape": (IMAGES, RESHAPE | {"asbm.critic_channels": [8]}),
    "dsbm": (IMAGES, RESHAPE | {"method": "dsbm", "schedule.pair_nfe": 2}),
    "table": (TABLES, {"train.batch_size": 32}),
}


def outcome(sets, keys):
    request = merge(merge({}, NARROW), keys)
    trainer = build_trainer(*plan(merge(request, {"train.steps": 20}), sets)[:2])
    stage = trainer.budget.stages[-1]
    sent.clear()
    trainer.step(stage)
    waits.clear()
    for _ in range(STEPS if keys.get("asbm.critic_channels") else 4):
        trainer.step(stage)
    found = {"waits": Counter(waits), "steps": trainer.position.step - 1}
    found["largest sent"] = str(max(sent, key=lambda copy: copy[1])[0]) if sent else None
    model = asbm.fit(*sets, steps=4, verbose=False, **request)
    assert next(model.sampler.parameters()).device == DEVICE
    there = model.translate(sets[0][:4]).astype(float)
    model.save(MODEL)
    here = asbm.load(MODEL, "cpu", "fp32").translate(sets[0][:4])
    return found | {"gap": np.abs(there - here).max()}


torch.cpu._is_avx512_bf16_supported = lambda: False
with Pretend():
    x = torch.ones(2, device=DEVICE)
    x.sum().item(), torch.ones(2).to(DEVICE), x[x > 0]
    assert len(waits) == 3
    for wrong in (lambda: x + torch.ones(2), x.double):
        with pytest.raises(RuntimeError):
            wrong()
    print(json.dumps({name: outcome(*job) for name, job in JOBS.items()}))
