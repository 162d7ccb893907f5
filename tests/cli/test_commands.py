import shutil

import pytest
from support import launch, noise_images, save_folder, tiny_keys


@pytest.fixture
def train(folders, tmp_path, command):
    data = ["--source", folders[0], "--target", folders[1], "--out", tmp_path / "run", "--steps", 4]
    return lambda *more: command("train", *data, *tiny_keys(more), *more)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("method", ["asbm", "dsbm"])
def test_folders_in_model_out_folder_translated(train, command, folders, tmp_path, method):
    status, text = train("--method", method)
    assert status == 0 and "9 to train" in text
    for pattern in ("config.yaml", "metrics.jsonl", "tensorboard/events*", "previews/*.png"):
        assert any(path.stat().st_size for path in (tmp_path / "run").glob(pattern))
    assert (
        command(
            "translate", tmp_path / "run", folders[1], tmp_path / "out", "--backward", "--nfe", 2
        )[0]
        == 0
    )
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        path.name for path in folders[1].iterdir()
    }


def test_a_finished_run_is_left_alone_and_a_changed_one_is_refused(
    train, command, folders, tmp_path
):
    run = tmp_path / "run"
    train("epsilon=2")
    before = snapshot(run)
    assert "already finished" in train("epsilon=2.0", "train.checkpoint_seconds=5")[1]
    assert "already finished" in command("train", "--config", run / "config.yaml", "--out", run)[1]
    assert train() == (
        2,
        f"error: {run} holds a different run:\n  epsilon: 2.0 -> 1.0\n"
        "Repeat its command to resume it, or choose another --out. "
        f"To train its model on, give a new --out and start.weights={run}.\n",
    )
    save_folder(folders[0], noise_images(1, seed=8))
    assert "training data has changed" in train("epsilon=2")[1]
    assert snapshot(run) == before
    save_folder(folders[0], noise_images(9))
    (run / "model.safetensors").unlink()
    train("epsilon=2")
    assert (run / "model.safetensors").read_bytes() == before[run / "model.safetensors"]
    (run / "checkpoint.pt").unlink()
    assert "no checkpoint to resume" in train("epsilon=2")[1]


def test_mistakes_give_one_line_and_status_2(train, command, folders, tmp_path, image_model):
    image_model.save(model := tmp_path / "m.safetensors")
    shutil.copy(model, whole := tmp_path / "whole.safetensors")
    model.write_bytes(model.read_bytes()[:-10])
    (tmp_path / "empty").mkdir()
    for (status, text), cause in (
        (train("train.bach_size=2"), "Did you mean 'train.batch_size'?"),
        (train("--source", tmp_path / "empty"), "No images in"),
        (train("--source", tmp_path / "absent"), "does not exist"),
        (train("--config", "absent.yaml"), "No config file"),
        (train("--out", folders[0] / "run"), "inside the data"),
        (train("epsilon"), "key=value"),
        (command("translate", model, folders[0], tmp_path / "out"), "cut off"),
        (command("translate", whole, folders[0], tmp_path / "out", "--ode"), "Only a DSBM"),
        (command("eval", whole), "--source and --target"),
    ):
        assert status == 2 and cause in text and text.count("\n") == 1, text
    assert not (tmp_path / "run").exists() and not (tmp_path / "out").exists()


def test_help_needs_no_torch():
    text = launch("-X", "importtime", "translate.py", "--help").communicate()[0]
    assert "--backward" in text and " torch" not in text and " numpy" not in text
