"""A 3 x 3 x 3 block of ones, and what a sparse convolution with a kernel of ones makes of it."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import expect, expect_close

# Each site: its cloud, then x, y and z.
BLOCK = [[0, x, y, z] for x in range(3) for y in range(3) for z in range(3)]


def expect_block_sums(sites: Sequence[Sequence[int]], sums: Sequence[Sequence[float]]) -> None:
    """Each site counts the neighbours that it has: 27 in the centre and 8 in a corner."""
    expect(sorted(map(list, sites)) == [site[1:] for site in BLOCK], "the sites have changed")
    inner = [list(site).count(1) for site in sites]
    expect_close("the sums", sums, [[3**axes * 2 ** (3 - axes)] for axes in inner], tolerance=0.01)
