"""The nearest of three numbers."""

from __future__ import annotations

from envbuild_probe.library import CUDA, Skipped, expect_close


def check_search(device: str) -> None:
    import faiss
    import numpy

    index = faiss.IndexFlatL2(1)
    if device == CUDA:
        if not hasattr(faiss, "StandardGpuResources"):
            raise Skipped("this faiss is built for the CPU")
        resources = faiss.StandardGpuResources()
        index = faiss.index_cpu_to_gpu(resources, 0, index)
    index.add(numpy.array([[0], [1], [3]], "float32"))
    expect_close("the nearest", index.search(numpy.array([[2.9]], "float32"), 1)[1], [[2]])
