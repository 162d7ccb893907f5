from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asbm.core.couplings import ReplayBuffer, optimal_partners


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([0, 1000]))
def test_minibatch_ot_equals_brute_force(seed, count, offset):
    a, b = offset + torch.randn(2, count, 2, 3, generator=torch.Generator().manual_seed(seed))
    best = min(float((a - b[list(order)]).square().sum()) for order in permutations(range(count)))
    assert float((a - b[optimal_partners(a, b)]).square().sum()) == pytest.approx(best, rel=1e-5)


@given(st.integers(1, 9), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_the_buffer_holds_the_latest_pairs_whole(capacity, sizes):
    buffer, numbers = ReplayBuffer(capacity), torch.arange(float(sum(sizes)))
    for part in numbers.split(sizes):
        buffer.add(part, -part)
    start, end = buffer.sample(len(buffer))
    assert sorted(start.tolist()) == numbers[-capacity:].tolist()
    assert torch.equal(end, -start)
