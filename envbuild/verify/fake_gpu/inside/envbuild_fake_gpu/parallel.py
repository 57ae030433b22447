"""Run DataParallel, DistributedDataParallel and data loaders on the fake GPU."""

from __future__ import annotations

import functools
import sys
from types import SimpleNamespace
from typing import Any

import torch

from . import places


def _scatter_to_first_gpu(gpus: Any, chunk_sizes: Any, dim: int, tensor: Any) -> tuple[Any]:
    """Give the whole batch to one GPU, so that DataParallel needs no replica and no gather."""
    return (tensor.cuda(gpus[0]),)


def _load_without_pinning() -> None:
    """Keep data loaders from starting a thread that asks the driver for pinned memory."""
    loader = torch.utils.data.DataLoader
    create = loader.__init__

    @functools.wraps(create)
    def create_unpinned(self: Any, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        self.pin_memory = False

    loader.__init__ = create_unpinned


def _use_gloo_for_nccl() -> None:
    """Run process groups on gloo, which is the CPU's counterpart of NCCL."""
    distributed = torch.distributed
    init_group, new_group = distributed.init_process_group, distributed.new_group
    barrier = distributed.barrier

    def init_process_group(backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device_id", None)
        return init_group("gloo", *args, **kwargs)

    def new_gloo_group(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("backend", None)
        return new_group(*args, **kwargs)

    def barrier_without_devices(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("device_ids", None)
        with torch._C.DisableTorchFunction():
            return barrier(*args, **kwargs)

    for module in (distributed, distributed.distributed_c10d):
        module.init_process_group = init_process_group
        module.new_group = new_gloo_group
        module.barrier = barrier_without_devices
    distributed.is_nccl_available = lambda: True


def _wrap_as_cpu_modules() -> None:
    """Let DistributedDataParallel see the CPU's model, and move the inputs for it."""
    wrapper = torch.nn.parallel.DistributedDataParallel
    create, forward = wrapper.__init__, wrapper.forward

    @functools.wraps(create)
    def create_on_cpu(
        self: Any,
        module: Any,
        device_ids: Any = None,
        output_device: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        with torch._C.DisableTorchFunction():
            create(self, module, None, None, *args, **kwargs)
        self.fake_gpu = device_ids[0] if device_ids else None

    @functools.wraps(forward)
    def forward_on_gpu(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.fake_gpu is not None:
            args, kwargs = places.map_tensors(lambda x: x.to(self.fake_gpu), (args, kwargs))
        return forward(self, *args, **kwargs)

    wrapper.__init__, wrapper.forward = create_on_cpu, forward_on_gpu
    # The synchronised statistics have only CUDA kernels, so each process keeps its own.
    torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward
    torch.nn.SyncBatchNorm._specify_ddp_gpu_num = lambda *args: None
    wrapper._passing_sync_batchnorm_handle = lambda *args: None


def install() -> None:
    """Change torch's helpers for parallel work."""
    scatter_gather: Any = sys.modules["torch.nn.parallel.scatter_gather"]
    scatter_gather.Scatter = SimpleNamespace(apply=_scatter_to_first_gpu)
    _load_without_pinning()
    if torch.distributed.is_available():
        _use_gloo_for_nccl()
        _wrap_as_cpu_modules()
