from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asbm.bridges.method import Space
from asbm.bridges.pairs import BOTH, Direction
from asbm.nets import MLP, NetSettings, UNet
from asbm.nets.predictor import Preconditioner, Predictor
from asbm.nets.transformer import resized
from asbm.nets.two_way import place


def stirred(settings, shape):
    torch.manual_seed(0)
    net = Predictor(
        partial(UNet if shape[1:] else MLP, settings=settings),
        Space(shape),
        1,
        settings.shared,
        latent=2,
    )
    for weight in net.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return net


@given(st.floats(0.05, 10), st.floats(0.01, 0.99))
def test_unit_gaussians_give_appendix_j_as_corrected(epsilon, t):
    guess = Preconditioner(Space((1,)), epsilon)(
        torch.ones(1, 1), torch.tensor([t]), (Direction.FORWARD,)
    )
    v = 1 + (epsilon - 2) * t * (1 - t)
    assert guess.whitened**2 == pytest.approx(1 / v, rel=1e-4)
    assert (guess.mean - 1) / (1 - t) == pytest.approx(((2 - epsilon) * t - 1) / v, abs=1e-4)
    assert (guess.deviation / (1 - t)) ** 2 == pytest.approx(
        (1 - t + epsilon * t) / (v * (1 - t)), rel=1e-4
    )


def test_the_guess_is_the_least_squares_fit_for_any_means_and_scales():
    torch.manual_seed(0)
    source, target = 5 + 3 * torch.randn(200_000, 1), -2 + 0.5 * torch.randn(200_000, 1)
    preconditioner = Preconditioner(Space((1,)), 2)
    preconditioner.measure(source, target)
    x = 0.7 * target + 0.3 * source + (2 * 0.21) ** 0.5 * torch.randn_like(source)
    guess = preconditioner(x, torch.full((len(x),), 0.3), (Direction.BACKWARD,))
    residual = (source - guess.mean) / guess.deviation
    joint = torch.cat([residual, guess.whitened], 1)
    torch.testing.assert_close(joint.T @ joint / len(x), torch.eye(2), atol=0.02, rtol=0)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("shape", [(3,), (2, 11, 7)])
def test_batching_and_direction_do_not_mix_rows(shared, shape):
    net = stirred(
        NetSettings(shared=shared, channels=(8, 16), patch=2, attention=(2,), width=8), shape
    )
    x, t, z = torch.randn(6, *shape), torch.rand(6), torch.randn(6, 2)
    together, _ = net(x, t, BOTH, z)
    apart = [net(x[[i]], t[[i]], (Direction(i // 3),), z[[i]])[0] for i in range(6)]
    torch.testing.assert_close(together, torch.cat(apart), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(together[3:], net(x[3:], t[3:], (Direction.FORWARD,), z[3:])[0])
    net.backbone.max_rows = 2
    with torch.no_grad():
        torch.testing.assert_close(net(x, t, BOTH, z)[0], together, atol=1e-4, rtol=1e-4)


def test_recomputed_activations_give_the_same_gradients():
    gradients = []
    for recompute in (False, True):
        settings = NetSettings(
            shared=True, channels=(8, 16), dropout=0.2, checkpoint_activations=recompute
        )
        net = stirred(settings, (1, 8, 8))
        net(torch.randn(2, 1, 8, 8), torch.rand(2), BOTH, torch.randn(2, 2))[
            0
        ].square().sum().backward()
        gradients.append([weight.grad for weight in net.parameters()])
    torch.testing.assert_close(*gradients)


def test_bf16_stays_close_to_fp32_and_returns_it():
    net = stirred(NetSettings(channels=(8, 16), attention=(4,)), (3, 8, 8))
    inputs = torch.randn(2, 3, 8, 8), torch.rand(2), BOTH, torch.randn(2, 2)
    exact = net(*inputs)[0]
    place(net, (3, 8, 8), torch.device("cpu"), torch.bfloat16)
    assert not torch.equal(net(*inputs)[0], exact)
    torch.testing.assert_close(net(*inputs)[0], exact, atol=0.03, rtol=0.03)


@pytest.mark.parametrize("size", [(20, 70), (64, 33)])
def test_resizing_for_a_transformer_is_torchs_antialiased_one(size):
    x = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    wanted = torch.nn.functional.interpolate(x, (32, 32), mode="bilinear", antialias=True)
    assert torch.allclose(resized(x, 32), wanted, atol=1e-5)
