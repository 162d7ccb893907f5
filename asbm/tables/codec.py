"""Between a table's rows and the vectors that the bridge moves."""

import numpy as np
import torch
from torch import Tensor

from asbm.bridges.method import Sampler
from asbm.bridges.pairs import BOTH, Directions
from asbm.data.codec import Codec
from asbm.system.randomness import KeyedNoise, Noise
from asbm.tables.rows import BLOCK_VALUES
from asbm.tables.scaling import TableScaling
from asbm.tables.support import Quantiles, category_offsets
from asbm.training.samples import Samples

ONE_HOT = 2**0.5
"""So that two categories are as far apart as the two values of a standardised flag."""
CALIBRATION_CALLS, CALIBRATION_VALUES, FEWEST_ROWS = 4 * 16_384, 50_000_000, 2048


class TableCodec(Codec):
    """A vector is the scaled numbers, or their principal components, and then one-hot categories.

    A blank is encoded as its domain's mean. What the components leave out is decoded as noise.
    """

    scaling: TableScaling
    mean: Tensor
    deviation: Tensor
    steps: Tensor
    typical: Tensor
    axes: Tensor
    rest: Tensor
    offsets: Tensor

    def __init__(self, scaling: TableScaling) -> None:
        super().__init__()
        self.scaling, self.space, self.learned = scaling, scaling.space, bool(scaling.components)
        size, dtype = len(scaling.mean), torch.float32 if self.learned else torch.float64
        for name in ("mean", "deviation", "steps"):
            values = torch.tensor(getattr(scaling, name) or [0] * size, dtype=dtype)
            self.register_buffer(name, values, persistent=False)
        names = [name for name in scaling.columns if name in scaling.categories]
        self.counts = [len(scaling.categories[name]) for name in names]
        self.order = [*scaling.numeric, *map(scaling.columns.index, names)]
        if scaling.fills_blanks:
            self.register_buffer("typical", torch.zeros(2, size + sum(self.counts)))
        if scaling.components:
            self.register_buffer("axes", torch.zeros(size, scaling.components))
            self.register_buffer("rest", torch.zeros(2, 2, size))  # side; mean or deviation
        if self.counts:
            self.register_buffer("offsets", torch.zeros(2, sum(self.counts)))
        self.shares = torch.zeros(2, sum(self.counts))
        self.quantiles = None
        if scaling.constrained:
            self.quantiles = Quantiles(len(scaling.constrained), 16 if self.learned else 32, dtype)

    def units(self, side: int) -> object:
        return self.scaling.mean, self.scaling.deviation, self.scaling.log_unit

    @property
    def meaning(self) -> object:
        return self.scaling.columns, self.scaling.categories, self.scaling.labels

    def spread_out(self, x: Tensor) -> Tensor:
        """The scaled numbers and then the one-hot categories, with NaN for a blank."""
        x, size = x.to(self.mean.dtype), len(self.mean)
        x = x[:, self.order] if self.counts else x
        numbers, unit = x[:, :size], self.scaling.log_unit
        numbers = (numbers / unit).clamp(min=0).log1p() if unit else numbers
        gain = torch.where(self.deviation > 0, 1 / self.deviation, 0)
        parts = [(numbers - self.mean).mul_(gain).float()]
        for i, count in enumerate(self.counts, start=size):
            codes = x[:, i, None].float()
            parts.append(ONE_HOT * (codes == torch.arange(count)) + 0 * codes)
        return torch.cat(parts, dim=1) if self.counts else parts[0]

    def encode(self, x: Tensor, side: int) -> Tensor:
        y, size = self.spread_out(x), len(self.mean)
        if self.scaling.fills_blanks:
            y = torch.where(y.isnan(), self.typical[side], y)
        return torch.cat([y[:, :size] @ self.axes, y[:, size:]], dim=1) if self.learned else y

    def decode(self, y: Tensor, side: int, noise: Noise, t: float = 1) -> Tensor:
        """On the way, the two domains' own decodings are blended."""
        width = y.shape[1] - sum(self.counts)
        numbers = self._numbers(y[:, :width], side, noise, t)
        kept, x = self.scaling.constrained, None
        if len(kept) < len(self.mean):
            x = numbers.to(self.mean.dtype) * self.deviation + self.mean
            x = x.expm1() * self.scaling.log_unit if self.scaling.log_unit else x
        if self.quantiles:
            own = numbers if x is None else numbers[:, list(kept)]
            valid = self.quantiles(own, side)
            valid = valid if t == 1 else self.quantiles(own, 1 - side).lerp(valid, t)
            x = valid if x is None else x.index_copy(1, torch.tensor(kept), valid)
        assert x is not None or self.counts
        x = numbers.to(self.mean.dtype) if x is None else x
        if any(self.scaling.steps):
            x = torch.where(
                self.steps > 0, (x / self.steps.clamp(min=1)).round() * self.steps + 0, x
            )
        if not self.counts:
            return x
        allowed = self.offsets if t == 1 else self.offsets.clamp(min=-ONE_HOT)
        scores = (y[:, width:] + t * allowed[side] + (1 - t) * allowed[1 - side]).split(
            self.counts, dim=1
        )
        codes = torch.stack([part.argmax(1) for part in scores], dim=1)
        return torch.cat([x, codes.to(x.dtype)], dim=1)[:, np.argsort(self.order).tolist()]

    @torch.no_grad()
    def calibrate(
        self, sampler: Sampler, sets: tuple[Samples, Samples], directions: Directions
    ) -> None:
        """Fit the quantile maps and the categories' offsets to translations of training rows."""
        if not (self.quantiles or self.counts):
            return
        count = max(
            FEWEST_ROWS,
            min(CALIBRATION_CALLS // sampler.nfe, CALIBRATION_VALUES // max(1, len(self.mean))),
        )
        device, rng = next(sampler.parameters()).device, np.random.default_rng(0)
        for d in BOTH:
            samples, side = sets[d if d in directions else d.opposite], d.opposite
            indices = np.resize(rng.permutation(len(samples)), count)
            y, noise = samples.take(indices, rng), KeyedNoise([0], count)
            if d in directions:
                labels = (
                    None if samples.labels is None else samples.labels[indices.tolist()].to(device)
                )
                y = sampler(y.to(device), (d,), noise, None, labels).cpu().nan_to_num()
            y, scores = y.tensor_split([y.shape[1] - sum(self.counts)], dim=1)
            kept, size = torch.tensor(self.scaling.constrained), BLOCK_VALUES // count
            for first in range(0, len(kept), size):
                assert self.quantiles
                part = slice(first, first + size)
                self.quantiles.calibrate(
                    side, part, self._numbers(y, side, noise, 1, kept[part]).T.contiguous()
                )
            if self.counts:
                parts = (x.split(self.counts, dim=-1) for x in (scores, self.shares[side]))
                self.offsets[side] = torch.cat([*map(category_offsets, *parts)])

    def _numbers(
        self, y: Tensor, side: int, noise: Noise, t: float, columns: Tensor | slice = slice(None)
    ) -> Tensor:
        """Those scaled ``columns``, from the numeric part of a vector."""
        if not self.learned:
            return y[:, columns]
        mean, deviation = self.rest[1 - side].lerp(self.rest[side], t)[:, columns]
        return mean.addmm(y, self.axes[columns].T).addcmul_(deviation, noise.latent(y, len(mean)))
