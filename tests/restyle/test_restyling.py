"""The recipe from end to end, on pictures whose right translation is known."""

import os
import signal
from functools import partial
from itertools import count

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
import torch
from scipy import ndimage
from support import blobs, same_weights, save_folder, scenes, stir

import asbm
from asbm.bridges.pairs import Direction
from asbm.images import surveying, tiles
from asbm.nets import transformer
from asbm.nets.transformer import _download
from asbm.restyle.colours import Colours
from asbm.restyle.features import TINY
from asbm.restyle.smooth import Patterns
from asbm.runs.export import GivenNoise
from asbm.training.learner import Learner

SMALL = {"net": {"channels": [8, 16]}, "restyle": {"features": False}}
fit = partial(asbm.fit, **SMALL)


def tint(images):
    x = images / 255
    return (255 * (0.1 + 0.8 * x ** [0.5, 1, 1.8])).round().astype(np.uint8)


def psnr(a, b):
    return 10 * np.log10(255**2 / np.square(a.astype(float) - b).mean())


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.fixture(scope="module")
def tinted():
    return fit(scenes(60), tint(scenes(60, seed=1)), steps=60)


def test_a_nonlinear_tint_is_learned_both_ways_and_at_another_size(tinted):
    x = scenes(4, (75, 101), seed=2)
    best_affine = np.linalg.lstsq(
        rows := np.c_[x.reshape(-1, 3), np.ones(x.size // 3)], tint(x).reshape(-1, 3)
    )[0]
    assert psnr(tinted.translate(x), tint(x)) > psnr(rows @ best_affine, tint(x).reshape(-1, 3)) + 1
    assert psnr(tinted.translate(tint(x), backward=True), x) > 30
    assert tinted.card.verdict.startswith("Better than doing nothing")
    assert "better than the closed-form colour map" in tinted.card.verdict


def test_a_blur_is_learned_and_undone():
    blur = partial(ndimage.gaussian_filter, sigma=(0, 1, 1, 0))
    x, model = scenes(4, seed=2), fit(scenes(60), blur(scenes(60, seed=1)), steps=60)
    assert psnr(model.translate(x), blur(x)) > psnr(x, blur(x)) + 3
    assert psnr(model.translate(blur(x), backward=True), x) > psnr(blur(x), x) + 1


def test_begun_from_the_identity_the_network_alone_learns_a_change_of_colour(monkeypatch):
    def fade(images):
        return (images * [0.8, 0.7, 0.9] + [45, 30, 0]).astype(np.uint8)

    monkeypatch.setattr(surveying, "CURVE_STEPS", 0)
    monkeypatch.setattr(surveying, "fit_closed_form", lambda *given: None)
    monkeypatch.setattr(Colours, "map_to", lambda *given: (torch.eye(3), torch.zeros(3)))
    x, model = scenes(8, seed=2), fit(scenes(200), fade(scenes(200, seed=1)), steps=150)
    for given, wanted, backward in ((x, fade(x), False), (fade(x), x, True)):
        assert psnr(model.translate(given, backward), wanted) > psnr(given, wanted) + 3


@pytest.mark.parametrize("method", ["asbm", "dsbm"])
def test_a_gaussian_pair_gets_its_exact_bridge(method):
    """Smooth patterns of variances 1 and 4 at epsilon 1, and fine detail that has no noise."""
    source, target, x = np.random.default_rng(0).normal(size=(3, 4000, 8, 8, 1)).astype("f") / 4
    settings = {"restyle": {"features": False, "cell": 4}, "nfe": {"asbm": 4, "dsbm": 50}[method]}
    settings["net"] = {"channels": [4]}
    model = fit(source, 1 + 2 * target, method, 1, steps=30, scale="none", **settings)
    y = model.translate(x) - 1
    a, b = (Patterns(4).coefficients(torch.tensor(v).permute(0, 3, 1, 2)) for v in (x, y))
    assert float((a * b).mean() / a.var()) == pytest.approx((17**0.5 - 1) / 2, rel=0.03)
    assert float(b.var()) == pytest.approx(4, rel=0.04)
    assert y.var() == pytest.approx(4 / 16, rel=0.03)
    if method == "dsbm":
        np.testing.assert_allclose(model.translate(x[:9], ode=True), 1 + 2 * x[:9], atol=0.1)


def test_raising_epsilon_varies_the_outputs_smoothly(tinted):
    x = scenes(4, seed=2)
    varied = fit(scenes(20), tint(scenes(20, seed=1)), epsilon=3, steps=2)
    little, much = (
        m.translate(x, seed=0).astype(float) - m.translate(x, seed=1) for m in (tinted, varied)
    )
    assert 0.2 < little.std() < 3 and much.std() > 8
    assert np.diff(much, axis=1).std() < 0.2 * much.std()


@pytest.mark.parametrize("backward", [False, True])
def test_bright_objects_become_dark_ones_in_place(backward, tmp_path):
    fit(blobs(24), 240 - blobs(24, seed=1), steps=8).save(path := tmp_path / "m.safetensors")
    x = blobs(4, seed=2)
    given, wanted = (240 - x, x) if backward else (x, 240 - x)
    assert correlation(asbm.load(path).translate(given, backward), wanted) > 0.97


@pytest.mark.parametrize(
    ("dtype", "channels", "top"), [("uint16", 1, 4000), ("float32", 2, 0.01), ("uint16", 13, 900)]
)
def test_deep_and_many_channel_images_of_a_few(dtype, channels, top):
    def made(count, seed, gain):
        x = scenes(count, seed=seed, channels=channels) / 255
        return (top * x**gain).astype(dtype)

    model = asbm.fit(made(24, 0, 1), made(24, 1, 1.5), steps=3, net=SMALL["net"])
    y = model.translate(made(2, 2, 1))
    assert (y.dtype, y.shape) == (dtype, (2, 32, 32, channels))
    assert np.abs(y - made(2, 2, 1.5).astype(float)).mean() < 0.04 * top


def test_a_grey_domain_against_a_colour_one():
    model = fit(scenes(24, channels=1), scenes(24, seed=1), steps=8)
    grey, colour = scenes(2, seed=2, channels=1), scenes(2, seed=3)
    assert correlation(model.translate(grey).mean(3), grey) > 0.95
    assert correlation(model.translate(colour, backward=True), colour.mean(3)) > 0.95


def test_tiles_give_what_the_whole_image_gives(monkeypatch):
    model = stir(fit(scenes(9), scenes(9, seed=1), epsilon=0, steps=1), 0.02)
    x = scenes(1, (150, 211), seed=2)
    whole = model.translate(x)
    monkeypatch.setattr(tiles, "RESTYLE_VALUES", 3 * 48 * 48)
    monkeypatch.setattr(tiles, "RESTYLE_OVERLAP", 48)
    difference = np.abs(model.translate(x).astype(int) - whole)[:, :-32, :-32]
    assert np.abs(whole.astype(int) - x).mean() > 2 and difference.max() <= 2


def test_weights_that_score_worse_than_the_start_are_never_the_model(tmp_path, monkeypatch, caplog):
    update = Learner.update

    def ruin(self, step):
        update(self, step)
        for weight in self.average.parameters():
            weight += torch.randn_like(weight)

    monkeypatch.setattr(Learner, "update", ruin)
    x, source, target = scenes(4, seed=2), scenes(30), tint(scenes(30, seed=1))
    for _ in range(2):  # the second time, only the ruined checkpoint is left
        model = fit(source, target, steps=3, out=tmp_path)
        assert model.card.steps == 0 and psnr(model.translate(x), tint(x)) > psnr(x, tint(x)) + 6
        assert asbm.load(tmp_path / "best.safetensors").card.steps == 0
        (tmp_path / "model.safetensors").unlink()
    assert "did not improve" in model.card.verdict


@pytest.mark.parametrize("method", ["asbm", "dsbm"])
@pytest.mark.usefixtures("hasty")
def test_a_stopped_run_resumes_bit_for_bit(method, tmp_path, monkeypatch):
    run = partial(
        asbm.fit, scenes(9), tint(scenes(9, seed=1)), method, nfe=4, net=SMALL["net"], steps=4
    )
    run(out=tmp_path / "alone")
    update, calls = Learner.update, count()
    monkeypatch.setattr(
        Learner,
        "update",
        lambda *given: (update(*given), next(calls) == 1 and os.kill(os.getpid(), signal.SIGTERM)),
    )
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "stopped")
    run(out=tmp_path / "stopped")
    assert same_weights(tmp_path / "alone", tmp_path / "stopped")
    assert asbm.load(tmp_path / "alone").card.steps == 4


@pytest.mark.parametrize("key", ["weights", "pairs"])
def test_a_run_goes_on_from_an_earlier_model(key, tinted, tmp_path):
    tinted.save(path := tmp_path / "m.safetensors")
    more = asbm.fit(scenes(60), tint(scenes(60, seed=1)), steps=1, start={key: path})
    x = scenes(2, seed=2)
    assert psnr(more.translate(x), tinted.translate(x)) > 45


@pytest.mark.usefixtures("hasty")
def test_the_download_is_announced_and_offline_there_is_a_way_on(monkeypatch, caplog, tmp_path):
    def offline(*arguments):
        assert "huggingface.co/timm/vit_tiny" in caplog.text and "MB" in caplog.text
        raise ConnectionError

    (local := tmp_path / "local.safetensors").symlink_to(transformer._download(TINY))
    monkeypatch.setattr(transformer, "_download", _download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    run = partial(asbm.fit, scenes(9), scenes(9, seed=1), steps=1, out=tmp_path / "run")
    with pytest.raises(asbm.InputError, match=r"restyle.weights=FILE.*restyle.features=false") as e:
        run()
    assert isinstance(e.value.__cause__, ConnectionError)
    with pytest.raises(asbm.InputError, match="is not the model"):
        run(restyle={"weights": __file__})
    run(restyle={"weights": local})
    local.unlink()
    assert b"local.safe" not in (tmp_path / "run/model.safetensors").read_bytes()
    assert asbm.load(tmp_path / "run").translate(scenes(1)).shape == (1, 32, 32, 3)


@pytest.mark.usefixtures("hasty")
def test_an_inverted_restyler_exports(tmp_path, command):
    source, target = (
        save_folder(tmp_path / n, x) for n, x in (("a", blobs(9)), ("b", 240 - blobs(9)))
    )
    status, text = command(
        "train",
        "--source",
        source,
        "--target",
        target,
        "--steps",
        1,
        "--out",
        tmp_path / "run",
        "restyle.features=false",
        "net.channels=[8]",
        "nfe=2",
    )
    assert (
        status == 0
        and "Recipe: restyle, because" in text
        and "inverted" in text
        and "Verdict:" in text
    )
    model = stir(asbm.load(tmp_path / "run"), 0.01)
    model.save(tmp_path / "m.safetensors")
    status, text = command("export", tmp_path / "m.safetensors", tmp_path / "m.onnx")
    assert status == 0, text
    session, x = onnxruntime.InferenceSession(tmp_path / "m.onnx"), blobs(3, seed=5)
    noise = torch.randn(3, session.get_inputs()[1].shape[1])
    y = model.sampler(model.scaling.encode(x, 0), (Direction.FORWARD,), GivenNoise(noise))
    inputs = {"x": (x.transpose(0, 3, 1, 2) / 255).astype("f"), "noise": noise.numpy()}
    found = 255 * session.run(["y"], inputs)[0].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(found, model.scaling.decode(y, 1), atol=0.51)
