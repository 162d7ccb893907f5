"""Feature networks with seeded weights in local files, so that nothing is downloaded."""

import pytest
import timm
import torch
import torchvision
from torch import nn

from asbm.evaluation import networks


class SmallInception(nn.Module):
    """Has the interface of the TorchScript file that clean-fid loads."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 32, 9, 7), nn.ReLU(), nn.AdaptiveAvgPool2d(8))
        nn.init.kaiming_normal_(self.layers[0].weight)

    def forward(self, x, return_features: bool = False):
        return self.layers(x / 128 - 1)


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    torch.jit.script(SmallInception()).save(folder / networks.INCEPTION_FILE)
    torch.save(timm.create_model("resnet18").state_dict(), folder / "resnet18.pt")
    alex = torchvision.models.alexnet().state_dict()
    torch.save({key: x for key, x in alex.items() if "features" in key}, folder / "alex.pt")
    return folder


@pytest.fixture
def small(weights):
    return {"weights": weights / networks.INCEPTION_FILE, "lpips": "none"}
