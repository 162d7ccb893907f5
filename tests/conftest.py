import functools
import os

import cleanfid.features
import hypothesis
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from support import SmallInception, noise_images, save_folder, small_inception, stir, tiny_fit

from asbm.cli import main
from asbm.nets import transformer

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)
torch.cpu._is_avx512_bf16_supported = lambda: False  # so that all CPUs give the same results


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ASBM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def seeded_features(tmp_path_factory):
    """The critics' networks get seeded weights, so that nothing is downloaded."""

    @functools.cache
    def seeded(which):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            weights = timm.create_model(which.name).state_dict()
        safetensors.torch.save_file(weights, path := tmp_path_factory.mktemp("vit") / "weights")
        return path

    transformer._download = seeded


@pytest.fixture
def hasty(monkeypatch):
    """A restyle run measures far fewer pixels. That saves seconds, where accuracy is not tested."""
    monkeypatch.setattr("asbm.images.validation.SURVEY_SHARE", 1)
    monkeypatch.setattr("asbm.restyle.survey.SWATCH_VALUES", 20_000)


@pytest.fixture
def command(capsys):
    """Run the asbm command, and give its status and all that it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def folders(tmp_path):
    return tuple(
        save_folder(tmp_path / f"train{s}", noise_images(9, seed=i)) for i, s in enumerate("AB")
    )


@pytest.fixture(scope="session")
def image_model():
    return stir(tiny_fit(noise_images(9), noise_images(9, seed=1)))


@pytest.fixture(scope="session")
def frames():
    rng = np.random.default_rng(0)
    return tuple(
        pd.DataFrame(rng.normal(shift, [1, 20, 0.01], (40, 3)).round(4), columns=["a", "b", "c"])
        for shift in (0, 2)
    )


@pytest.fixture(scope="session")
def table_model(frames):
    return stir(tiny_fit(*frames))


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Feature networks with seeded weights in local files, so that nothing is downloaded."""
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    torch.save(small_inception().state_dict(), folder / "inception.pt")
    cleanfid.features.InceptionV3 = SmallInception
    torch.save(timm.create_model("resnet18").state_dict(), folder / "resnet18.pt")
    alex = torchvision.models.alexnet().state_dict()
    torch.save({key: x for key, x in alex.items() if "features" in key}, folder / "alex.pt")
    return folder


@pytest.fixture
def small(weights):
    return {"weights": weights / "inception.pt", "lpips": "none"}
