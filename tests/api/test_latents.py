import numpy as np
import pytest
import torch
from support import save_folder, scenes, tiny_fit, tiny_keys

import asbm
from asbm.api.running import plan
from asbm.nets import autoencoder


@pytest.fixture(autouse=True)
def small_autoencoder(monkeypatch):
    def seeded():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return autoencoder.ImageAutoencoder((8, 8)).network

    monkeypatch.setattr(autoencoder, "WIDTHS", (32,) * 4)
    monkeypatch.setattr(autoencoder, "_trained", seeded)


def test_each_image_and_its_mirror_are_encoded_once(monkeypatch):
    images, data = scenes(6, (16, 16)), {"autoencoder": True, "flip": True, "validation": 0}
    _, inputs, _ = plan({"data": data, "train": {"device": "cpu"}}, (images, images))
    x = torch.from_numpy(images[2:3]).permute(0, 3, 1, 2) / 127.5 - 1
    wanted = torch.cat([inputs.own.codec.encode(view) for view in (x, x.flip(3))]).flatten(1)
    monkeypatch.delattr(autoencoder.ImageAutoencoder, "encode")
    drawn = inputs.sets[0].take(np.full(20, 2), np.random.default_rng(0)).flatten(1)
    gaps, views = (drawn[:, None] - wanted).abs().amax(2).min(1)
    assert gaps.max() < 1e-3 and set(views.tolist()) == {0, 1}


def test_the_commands_train_and_translate_with_no_second_download(tmp_path, command, monkeypatch):
    images = scenes(8, (20, 28))  # sides that the autoencoder's stride does not divide
    folder, run = save_folder(tmp_path / "a", images), tmp_path / "run"
    keys = ["data.autoencoder=true", *tiny_keys("asbm")]
    status, text = command(
        "train", "--source", folder, "--target", folder, "--out", run, "--steps", 4, *keys
    )
    assert status == 0 and "Recipe: reshape" in text, text
    trained = autoencoder._trained().state_dict()
    monkeypatch.delattr(autoencoder, "_trained")
    assert command("translate", run, folder, tmp_path / "out")[0] == 0
    model = asbm.load(run, "cpu")
    kept = model.sampler.codec.network.state_dict()
    assert all(torch.equal(kept[name], weight) for name, weight in trained.items())
    assert model.card.latent == (4, 3, 4) and model.translate(images).shape == images.shape


@pytest.mark.parametrize(
    ("x", "settings", "cause"),
    [
        (scenes(4, channels=1), {}, "colour images"),
        (np.eye(8), {}, "colour images"),
        (scenes(4), {"config": "restyle"}, "reshape"),
    ],
)
def test_what_the_autoencoder_cannot_take_is_refused(x, settings, cause):
    with pytest.raises(asbm.InputError, match=cause):
        tiny_fit(x, x, data={"autoencoder": True}, **settings)
