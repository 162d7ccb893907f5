"""A small learned critic on the tokens of a frozen, self-supervised vision transformer."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asbm.nets.transformer import PATCH, Pretrained, resized

DINO = Pretrained("vit_small_patch16_224.dino", 384, 87, "reshape")
HIDDEN, CLOSE_ZOOM, SLIGHT_ZOOM, JITTER = 128, 0.45, 0.15, 0.1


def random_view(images: Tensor, side: int) -> Tensor:
    """Each image zoomed, shifted and tinted at random, so no fixed pattern fools the critic.

    A close view shows eyes and noses, which a few tokens of the whole image would miss. An image
    that is smaller than the view has no more to show.
    """
    count, channels = images.shape[:2]
    if max(images.shape[2:]) > 2 * side:
        images = resized(images, 2 * side)
    most = CLOSE_ZOOM if max(images.shape[2:]) >= side else SLIGHT_ZOOM
    zoom = most * torch.rand(count, 1, 1, device=images.device)
    shift = zoom * (2 * torch.rand(count, 2, 1, device=images.device) - 1)
    affine = torch.cat([(1 - zoom) * torch.eye(2, device=images.device), shift], dim=2)
    grid = F.affine_grid(affine, [count, channels, side, side], align_corners=False)
    view = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    gain, offset = JITTER * (2 * torch.rand(2, count, channels, 1, 1, device=images.device) - 1)
    return offset.addcmul(1 + gain, view)


class TokenCritic(nn.Module):
    """Scores each token of one block, given its place and the whole image's mean token."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.own, self.whole = nn.Linear(width, HIDDEN), nn.Linear(width, HIDDEN, bias=False)
        self.places = nn.Parameter(torch.zeros(1 + (side // PATCH) ** 2, HIDDEN))
        self.scores = nn.Linear(HIDDEN, 2)

    def forward(self, tokens: Tensor, domains: Tensor) -> Tensor:
        """The logits (N, tokens) that each image is a real one of its row of ``domains`` (N,)."""
        hidden = self.own(tokens) + self.whole(tokens.mean(1, keepdim=True)) + self.places
        source, target = self.scores(F.leaky_relu(hidden, 0.2)).unbind(2)
        return torch.where(domains[:, None] == 0, source, target)
