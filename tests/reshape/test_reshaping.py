import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import save_folder, scenes, stir
from torch.nn import functional as F

import asbm
from asbm.api.running import plan
from asbm.bridges import Space
from asbm.bridges.method import Moment
from asbm.bridges.pairs import BOTH, Direction, Pairs
from asbm.nets import UNet
from asbm.nets.settings import NetSettings
from asbm.reshape.critic import DINO
from asbm.reshape.objective import OTHER, ReshapeObjective
from asbm.reshape.sampler import Reshaper, displace
from asbm.reshape.settings import ReshapeSettings
from asbm.reshape.spectrum import Spectrum, SpectrumNoise
from asbm.runs.export import GivenNoise
from asbm.system.randomness import KeyedNoise
from asbm.training import TrainSettings, train
from dsbm.reshape import ReshapeDiffusion

NET = NetSettings(shared=True, channels=(8,), blocks=1, embedding=8)
SMALL = {"net": {"channels": [8]}, "reshape": {"view": 32}, "train": {"batch_size": 2}}


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_the_noise_has_the_square_of_the_covariance_of_the_data_at_unit_pixel_variance():
    mixers = [normal(n, n, seed=n) for n in (2, 3, 4)]
    images = torch.einsum("ai,bj,ck,nijk->nabc", *mixers, normal(40_000, 2, 3, 4))
    (spectrum := Spectrum((2, 3, 4))).measure(images)
    factor = SpectrumNoise(GivenNoise(torch.eye(24)), spectrum).like(images[:24]).flatten(1)
    first, second, third = (m @ m.T for m in mixers)
    wanted = torch.kron(first, torch.kron(second, third))
    wanted = wanted @ wanted
    wanted /= wanted.diagonal().mean()
    assert (factor.T @ factor - wanted).norm() < 0.03 * wanted.norm()


@given(st.floats(0.01, 4), st.floats(0.5, 2), st.integers(1, 6), st.sampled_from(BOTH))
def test_untrained_it_is_the_exact_gaussian_bridge_at_any_number_of_steps(epsilon, sd, nfe, way):
    sets = normal(2000, 1, 2, 2) - 1, sd * normal(2000, 1, 2, 2, seed=1) + 2
    (chain := Reshaper(NET, Space((1, 2, 2)), epsilon, nfe)).measure(sets)
    x, real = sets[way], sets[way.opposite]
    with torch.no_grad():
        y = chain(x, (way,), KeyedNoise([5], len(x)))
    cross = (np.sqrt(4 * float(x.var() * real.var()) + epsilon**2) - epsilon) / 2
    assert float(((x - x.mean()) * y).mean()) == pytest.approx(cross, abs=0.05 * sd)
    assert float(y.var()) == pytest.approx(float(real.var()), rel=0.06)
    assert float(y.mean()) == pytest.approx(float(real.mean()), abs=0.06 * sd)


def test_the_flow_between_gaussians_is_the_optimal_map():
    x, target = normal(500, 1, 2, 2), 2 * normal(500, 1, 2, 2, seed=1) + 3
    (diffusion := ReshapeDiffusion(NET, Space((1, 2, 2)), 0.5, 4)).measure((x, target))
    with torch.no_grad():
        *_, y = diffusion.flow(x, (Direction.FORWARD,), 40)
    assert (y - target.mean() - (x - x.mean()) * target.std() / x.std()).abs().max() < 0.1


def test_a_displacement_of_whole_pixels_moves_them_unchanged():
    x, shift = normal(1, 3, 32, 48), torch.tensor([2 / 24, -1 / 16])
    moved = displace(x, shift[None, :, None, None].expand(1, 2, 32, 48))
    assert torch.allclose(moved[:, :, 1:, :-2], x[:, :, :-1, 2:], atol=1e-4)


def objective_on_pixels(sampler):
    """Its features are fixed random mixtures of a patch's pixels, which is enough for stripes."""
    objective = ReshapeObjective(sampler, ReshapeSettings(view=32, restraint=0.02))
    kernels = normal(DINO.width, 1, 16, 16)

    def tokens(images):
        patches = F.conv2d(images, kernels, stride=16).flatten(2).mT
        return [torch.cat([patches.mean(1, keepdim=True), patches], dim=1)] * 3

    objective.transformer = tokens
    return objective


def test_training_moves_what_no_colour_map_could():
    torch.manual_seed(0)
    band = torch.zeros(1, 1, 8, 8)
    band[:, :, :4] = 1
    source, target = (x + 0.1 * normal(200, 1, 8, 8) - 0.5 for x in (band, band.mT))
    objective = objective_on_pixels(Reshaper(NET, Space((1, 8, 8)), 0.01, 2))
    settings = TrainSettings(steps=120, batch_size=8, rate=1e-2, betas=(0.5, 0.99), ema=0.9)
    schedule = asbm.bridges.ScheduleSettings(first_steps=0)
    chain = train(objective, source, target, settings, schedule)
    before = F.mse_loss(source.mean(0), target.mean(0))
    assert F.mse_loss(chain.translate(source).mean(0), target.mean(0)) < before / 2
    assert F.mse_loss(chain.translate(target, True).mean(0), source.mean(0)) < before / 2


def test_the_critic_learns_only_from_its_own_loss():
    """At a logit of 0 each term pulls by a half. The generator's would cancel that of the fakes."""
    objective = objective_on_pixels(Reshaper(NET, Space((1, 8, 8)), 0.01, 2))
    for judge in objective.critics:
        for weight in judge.scores.parameters():
            weight.data.zero_()
    x = normal(4, 1, 8, 8)
    loss, terms = objective(Pairs(BOTH, x, x), Moment())
    loss.backward()
    assert float(terms["critic"]) == pytest.approx((2 + OTHER) * np.log(2))
    pulls = [float(judge.scores.bias.grad.sum()) for judge in objective.critics]
    assert sum(pulls) == pytest.approx(OTHER / 2)


@pytest.mark.parametrize(
    ("keys", "side", "wanted"),
    [
        ({}, 32, True),
        ({"method": "dsbm"}, 32, True),
        ({}, 16, False),
        ({"reshape": {"features": False}}, 32, False),
        ({"schedule": {"kind": "iterative"}}, 32, False),
        ({"preset": "none"}, 32, False),
    ],
)
def test_photographs_get_the_features_and_the_run_says_so(keys, side, wanted):
    sets = scenes(4, (side, side)), scenes(4, (side, side), seed=1)
    config, _, lines = plan({"recipe": "reshape"} | keys, sets)
    assert config.reshape.features == wanted == ("reshape.features=false" in " ".join(lines))


def test_drawings_on_a_blank_ground_do_not():
    drawings = np.where(scenes(4) > 150, scenes(4), 0).astype(np.uint8)
    assert not plan({"recipe": "reshape"}, (drawings, drawings))[0].reshape.features


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"reshape": {"features": True}, "asbm": {"r1": 3}}, "nothing reads asbm.r1"),
        ({"reshape": {"features": False, "view": 32}}, "reshape.features=true reads reshape.view"),
        ({"reshape": {"features": True}, "net": UNet}, "our own network"),
    ],
)
def test_what_would_be_ignored_is_refused(keys, cause):
    with pytest.raises(asbm.InputError, match=cause):
        asbm.fit(scenes(4), scenes(4, seed=1), steps=1, **keys)


def test_a_run_is_saved_whole_goes_on_from_its_weights_and_exports(tmp_path, command):
    a, b = (save_folder(tmp_path / str(n), scenes(6, (32, 40), seed=n)) for n in (0, 1))
    model = stir(asbm.fit(a, b, nfe=2, steps=1, config="reshape", **SMALL))
    model.save(file := tmp_path / "model.safetensors")
    x = scenes(2, (32, 40), seed=2)
    y = model.translate(x)
    assert np.array_equal(asbm.load(file).translate(x), y)
    assert np.abs(model.translate(x, seed=1) - y.astype(float)).mean() > 2
    keys = {"start": {"weights": file}, "train": {"rate": 1e-9, "batch_size": 2}}
    assert np.abs(asbm.fit(a, b, steps=1, **keys).translate(x) - y.astype(float)).max() <= 1
    status, text = command("export", file, tmp_path / "forward.onnx")
    assert status == 0 and "matches" in text, text
