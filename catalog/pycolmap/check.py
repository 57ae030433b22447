"""One point through a pinhole camera."""

from __future__ import annotations

from envbuild_probe.library import Skipped, cpu_only, expect_close


@cpu_only
def check_projection(device: str) -> None:
    import numpy
    import pycolmap

    if not hasattr(getattr(pycolmap, "Camera", None), "img_from_cam"):
        raise Skipped("this pycolmap has another interface")
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", width=100, height=100, params=[100, 50, 50])
    expect_close("the pixel", camera.img_from_cam(numpy.array([[0.1, 0.2, 1]])), [[60, 70]])
