"""Three samples of nine points on a line."""

from __future__ import annotations

from envbuild_probe.library import cpu_only, expect_close


@cpu_only
def check_sampling(device: str) -> None:
    import fpsample
    import numpy

    line = numpy.array([[step, 0, 0] for step in range(9)], "float32")
    expect_close("the samples", fpsample.fps_sampling(line, 3, start_idx=0), [0, 8, 4])
