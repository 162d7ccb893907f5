"""What other machines need, checked without them."""

import json

import torch
from support import launch, tiny_fit
from torch import distributed

from asbm.nets import transformer
from asbm.reshape.critic import DINO
from asbm.restyle.features import TINY
from asbm.runs.folder import RunFolder
from asbm.system import hardware, processes
from asbm.system.randomness import KeyedNoise


def test_cuda_keeps_full_precision_in_fp32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    hardware.tune(torch.device("cuda"))
    assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32


def test_without_nccl_processes_use_gloo(monkeypatch):
    backends = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(distributed, "is_nccl_available", lambda: False)
    monkeypatch.setattr(distributed, "init_process_group", lambda name, **_: backends.append(name))
    for name in ("barrier", "destroy_process_group"):
        monkeypatch.setattr(distributed, name, lambda: None)
    with processes.joined():
        assert backends == ["gloo"]


def test_noise_is_copied_before_its_memory_is_freed(monkeypatch):
    to, calls = torch.Tensor.to, []
    monkeypatch.setattr(torch.Tensor, "to", lambda *a, **k: calls.append(k) or to(*a, **k))
    KeyedNoise([0]).like(torch.empty(1, 2))
    assert calls == [{}]


def test_clipping_works_where_there_are_no_foreach_kernels(frames, monkeypatch):
    from torch.nn.utils import clip_grad

    monkeypatch.setattr(clip_grad, "_device_has_foreach_support", lambda device: False)
    monkeypatch.setattr(clip_grad, "_has_foreach_support", lambda tensors, device: False)
    assert tiny_fit(*frames, method="dsbm", nfe=2, train={"clip": 1}).card.steps == 4


def test_a_checkpoint_that_has_been_read_does_not_hold_its_file(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write_checkpoint({"x": torch.ones(4096)})
    state = folder.read_checkpoint()
    with folder.checkpoint.open("r+b") as file:
        file.write(bytes(folder.checkpoint.stat().st_size))
    assert state["x"].sum() == 4096


def test_on_a_pretend_device_jobs_agree_with_the_cpu_send_bytes_and_seldom_wait(tmp_path):
    weights = map(transformer._download, (TINY, DINO))
    child = launch("tests/system/jobs_on_a_device.py", tmp_path / "model", *weights)
    output = child.communicate()[0]
    assert child.returncode == 0, output
    jobs = json.loads(output.splitlines()[-1])
    assert list(jobs) == ["restyle", "features", "reshape", "dsbm", "table"]
    for name, job in jobs.items():
        assert sum(job["waits"].values()) <= job["steps"] / 10, (name, job["waits"])
        assert job["gap"] <= (1e-4 if name == "table" else 1), name
    assert jobs["restyle"]["largest sent"] == jobs["reshape"]["largest sent"] == "torch.uint8"
