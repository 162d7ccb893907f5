import gzip
from pathlib import Path

import numpy as np
import pytest
import torch
from support import noise_images, save_celeba, save_folder, tiny_keys

import asbm
from asbm.bridges.method import Space
from asbm.runs.families import build_sampler
from asbm.runs.folder import RunFolder
from asbm.runs.reading import merge, parse_overrides, read_config, shipped
from asbm.runs.recipes import resolve
from asbm.runs.schema import validate


def from_text(tmp_path, text, *overrides):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    return validate(merge(read_config(tmp_path / "c.yaml"), parse_overrides(overrides)))


def test_a_config_as_typed(tmp_path):
    text = (
        "\ufeffseed: 010\r\ntrain:\r\n  rate: 1e-4\r\n  steps: 1e5\r\ndata.source: ~/a\r\nnet:\r\n"
    )
    config = from_text(tmp_path, text, "data.columns=[no, 1]", "data.target=b #2", "data.flip=yes")
    assert (config.seed, config.train.rate, config.train.steps) == (10, 1e-4, 100_000)
    assert (config.data.source, config.data.target.name) == (Path.home() / "a", "b #2")
    assert config.data.columns == ("no", "1") and config.data.flip is True


def test_a_later_budget_replaces_an_earlier_one(tmp_path):
    train = from_text(tmp_path, "train: {steps: 10}", "train.minutes=2").train
    assert (train.steps, train.minutes) == (None, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epsilom: 1", "Did you mean 'epsilon'"),
        ("batch_size: 1", "Did you mean 'train.batch_size'"),
        ("trian: {rate: 1}", "Did you mean 'train'"),
        ("random_state: 1", "Did you mean 'seed'"),
        ("n_jobs: 1", "'n_jobs'. docs/configuration.md"),
        ("epsilon: .nan", "'epsilon'"),
        ("epsilon: inf", "finite"),
        ("epsilon: 0,5", "'0,5'"),
        ("epsilon: 1\nepsilon: 2", "set twice"),
        ("train.rate: 1\ntrain: {rate: 2}", "set twice"),
        ("train:\n\trate: 1", "line 2"),
        ("- a", "not a config"),
        ("seed: &a [1]\nnfe: *a", "alias"),
        ("{net: {shared: true}, schedule: {kind: iterative}}", "net.shared=false"),
        ("{unbalanced: 1, data: {labels: type}}", "no labels"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, text, cause):
    with pytest.raises(asbm.InputError, match=cause):
        from_text(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("celeba128_asbm", 38, 44), ("celeba128_asbm_online", 1.25, 1.35), ("celeba128_dsbm", 37, 39)],
)
def test_the_celeba_networks_have_their_stated_size(name, least, most):
    space = Space((3, 128, 128), True)
    config = resolve(read_config(name), space, torch.device("cpu"))
    with torch.device("meta"):
        sampler = build_sampler(config, space)
    each = sum(weight.numel() for weight in sampler.parameters()) / (1 if config.net.shared else 2)
    assert least <= each / 1e6 <= most


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """A few samples of each public data set, laid out as the configs expect."""
    root = tmp_path_factory.mktemp("downloads") / "data"
    save_celeba(root, 8)
    for kind in ("cat", "wild"):
        save_folder(root / "afhq" / "train" / kind, noise_images(3))
    (root / "mnist").mkdir()
    for prefix in ("train", "t10k", "emnist-letters-train", "emnist-letters-test"):
        for name, array in (
            ("images-idx3", noise_images(10, (28, 28))[..., 0]),
            ("labels-idx1", np.arange(10)),
        ):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            data = gzip.compress(header + array.astype(np.uint8).tobytes())
            (root / "mnist" / f"{prefix}-{name}-ubyte.gz").write_bytes(data)
    return root.parent


@pytest.mark.parametrize("name", shipped("configs"))
@pytest.mark.usefixtures("hasty")
def test_every_shipped_config_trains_when_narrowed(name, downloads, tmp_path, monkeypatch, command):
    monkeypatch.chdir(downloads)
    smaller = ["schedule.rounds=1", "nfe=2", "net.attention=[4]"]
    if "data" not in read_config(name):
        smaller += [f"data.{side}=data/afhq/train/cat" for side in ("source", "target")]
    elif "image_size" in read_config(name)["data"]:
        smaller.append("data.image_size=8")
    keys = [*smaller[3:], "epsilon=1"] if name == "restyle" else [*tiny_keys(name), *smaller]
    status, text = command("train", "--config", name, "--steps", 4, "--out", tmp_path, *keys)
    assert status == 0, text
    model = asbm.load(tmp_path)
    assert RunFolder(tmp_path).read_checkpoint()["position"]["step"] == 4
    assert model.card.config["epsilon"] == float(read_config(name).get("epsilon", 1))


def test_without_an_anchor_the_critic_teaches_every_step_from_the_start():
    space, device = Space((3, 32, 32), True), torch.device("cpu")
    alone = resolve({"asbm": {"anchor": "none"}}, space, device).asbm
    assert (alone.critic_rows, alone.critic_start) == (1, 0)
    with pytest.raises(asbm.InputError, match="for the other rows"):
        resolve({"asbm": {"anchor": "none", "critic_rows": 0.5}}, space, device)


@pytest.mark.parametrize(
    ("coupling", "rehearsed"), [("ot", True), ("independent", False), ("paired", False)]
)
def test_only_optimal_transport_pairs_are_rehearsed_unasked(coupling, rehearsed):
    request = {"schedule": {"coupling": coupling}}
    config = resolve(request, Space((3, 32, 32), True), torch.device("cpu"))
    assert bool(config.schedule.rehearsal) == rehearsed


@pytest.mark.parametrize("channels", [13, 100])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_default_network_does_not_grow_with_the_square_of_the_channels(channels, device):
    space = Space((channels, 128, 128), True)
    config = resolve({}, space, torch.device(device))
    with torch.device("meta"):
        sampler = build_sampler(config, space)
    assert sum(w.numel() for w in sampler.parameters()) < {"cpu": 15e6, "cuda": 90e6}[device]
