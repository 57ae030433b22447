"""The habits of KNN_CUDA: at import it makes a folder, demands a GPU and compiles there."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

__version__ = "0.2"

sources = Path(__file__).parent / "csrc"
(sources / "_ext/fill").mkdir(parents=True, exist_ok=True)
assert torch.cuda.is_available(), "no GPU"
fill = load(
    name="fill",
    sources=[str(sources / "binding.cpp"), str(sources / "fill.cu")],
    extra_cuda_cflags=["-O2", "-gencode=arch=compute_30,code=sm_30"],
    build_directory=str(sources / "_ext/fill"),
)
