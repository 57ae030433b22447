"""The reference accepts every right answer and no wrong one, ties included."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.verify.smoke.probe.envbuild_probe.checks import reference
from envbuild.verify.smoke.probe.envbuild_probe.model import Failed, expect_close

CLOUDS = st.sampled_from(reference.batch(96))
SEEDS = st.integers(0, 1 << 16)


def shuffled(cloud, seed):
    """The order in which ties are broken."""
    return random.Random(seed).sample(range(len(cloud)), len(cloud))


@given(CLOUDS, SEEDS, st.integers(1, 20))
def test_neighbours(cloud, seed, k):
    query = cloud[seed % len(cloud)]
    order = sorted(shuffled(cloud, seed), key=lambda i: reference.squared(query, cloud[i]))
    squares = [reference.squared(query, cloud[i]) for i in order[:k]]
    reference.verify_neighbours("", cloud, query, k, order[:k], squares)
    reference.verify_neighbours("", cloud, query, k, order[:k][::-1], None)
    for wrong in ([*order[: k - 1], order[-1]], order[: k - 1], [*order[: k - 1], -1]):
        with pytest.raises(Failed):
            reference.verify_neighbours("", cloud, query, k, wrong, None)
    with pytest.raises(Failed):
        reference.verify_neighbours("", cloud, query, k, order[:k], [float("nan")] * k)


@given(CLOUDS, SEEDS, st.integers(2, 8))
def test_samples(cloud, seed, count):
    sample = [0]

    def gap(index):
        return min(reference.squared(cloud[index], cloud[chosen]) for chosen in sample)

    while len(sample) < count:
        sample.append(max(shuffled(cloud, seed), key=gap))
    reference.verify_sample("", cloud, count, sample)
    nearest = min(set(range(len(cloud))) - set(sample), key=gap)
    with pytest.raises(Failed):
        reference.verify_sample("", cloud, count + 1, [*sample, nearest])


def test_no_point_lies_where_pointnet2_refuses_to_sample():
    points = [point for cloud in reference.batch(reference.POINTS) for point in cloud]
    assert min(reference.squared(point, [0, 0, 0]) for point in points) > 1e-3


@pytest.mark.parametrize("got", [[1], [1, 2, 3], [[1], [2]], [1, 2.01], [1, float("nan")], 1])
def test_comparison_misses_no_difference(got):
    with pytest.raises(Failed):
        expect_close("it", got, [1, 2])
