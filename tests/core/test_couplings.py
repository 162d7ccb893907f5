from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asbm.core.couplings import ReplayBuffer, entropic_plan, optimal_partners, plan_noise


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([0, 1000]))
def test_minibatch_ot_equals_brute_force(seed, count, offset):
    a, b = offset + torch.randn(2, count, 2, 3, generator=torch.Generator().manual_seed(seed))
    best = min(float((a - b[list(order)]).square().sum()) for order in permutations(range(count)))
    assert float((a - b[optimal_partners(a, b)]).square().sum()) == pytest.approx(best, rel=1e-5)


@given(st.integers(0, 1000), st.integers(1, 30), st.floats(0.3, 10), st.sampled_from([0, 1000]))
def test_the_entropic_plan_has_even_margins_and_the_gibbs_form(seed, count, epsilon, offset):
    a, b = torch.rand(2, count, 3, generator=torch.Generator().manual_seed(seed))
    plan = entropic_plan(a + offset, b, epsilon)
    for margin in (plan.sum(0), plan.sum(1)):
        torch.testing.assert_close(margin, torch.ones(count), atol=0.01, rtol=0)
    # These two facts determine it: what is left beside the cost is a row's term and a column's.
    rest = plan.log() + torch.cdist(a, b).square() / (2 * epsilon)
    assert (rest - rest[:1] - rest[:, :1] + rest[0, 0]).abs().max() < 0.01


@pytest.mark.parametrize("epsilon", [1e-6, 1e6])
def test_the_entropic_plan_stays_finite_among_outliers(epsilon):
    a, b = torch.empty(2, 200, 2).cauchy_(generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(entropic_plan(a, b, epsilon).sum(1), torch.ones(200))


def test_a_plan_is_noisy_with_few_partners_or_far_clusters():
    x = torch.randn(1536, 2, generator=torch.Generator().manual_seed(0))
    clusters = x + 8 * x.roll(1, 0).sign()
    assert plan_noise(x[:1024], x[1024:], 1) < 0.02
    assert plan_noise(x[:1024], x[1024:], 0.01) > 1
    assert plan_noise(clusters[:1024], clusters[1024:], 1) > 1


@given(st.integers(1, 9), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_the_buffer_holds_the_latest_pairs_whole(capacity, sizes):
    buffer, numbers = ReplayBuffer(capacity), torch.arange(float(sum(sizes)))
    for part in numbers.split(sizes):
        buffer.add(part, -part)
    start, end = buffer.sample(len(buffer))
    assert sorted(start.tolist()) == numbers[-capacity:].tolist()
    assert torch.equal(end, -start)
