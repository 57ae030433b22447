"""A kernel that is compiled at run time."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path

from envbuild_probe.library import expect_close

SOURCE = """
import warp

@warp.kernel
def square(values: warp.array(dtype=int)):
    values[warp.tid()] = warp.tid() * warp.tid()
"""


def check_kernel(device: str) -> None:
    import warp

    warp.config.kernel_cache_dir = str(Path("kernels").resolve())
    warp.init()
    Path("squares.py").write_text(SOURCE)  # Warp reads a kernel from its file
    sys.path.insert(0, str(Path.cwd()))
    values = warp.zeros(10, dtype=int, device=device)
    warp.launch(import_module("squares").square, 10, [values], device=device)
    expect_close("the sum of squares", values.numpy().sum(), 285)
