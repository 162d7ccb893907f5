"""Filling the blanks of training rows, so that the bridge learns from whole, valid ones."""

import numpy as np
import torch
from torch import Tensor

from asbm.tables.rows import blocks

DONORS, NEIGHBOURS = 2048, 8


def filled(values: np.ndarray, encoded: Tensor) -> np.ndarray:
    """Each blank takes its value from one of the most similar rows that has one.

    A mean in its place would teach the model a value that never occurs.
    """
    blank, rng = np.isnan(values), np.random.default_rng(0)
    result, donors = values.copy(), rng.permutation(len(values))[:DONORS]
    for rows in blocks(np.flatnonzero(blank.any(1)), len(donors)):
        distances = torch.cdist(encoded[rows], encoded[torch.from_numpy(donors)])
        near = donors[distances.topk(min(NEIGHBOURS, len(donors)), largest=False).indices.numpy()]
        for neighbours in rng.permuted(near, axis=1).T:
            result[rows] = np.where(np.isnan(result[rows]), values[neighbours], result[rows])
    for column in np.flatnonzero(np.isnan(result).any(0) & ~blank.all(0)):
        left = np.isnan(result[:, column])
        result[left, column] = rng.choice(values[~blank[:, column], column], left.sum())
    return result
