"""Stand in for `torch.cuda`: devices, streams, events, memory, generators and tensor types."""

from __future__ import annotations

import abc
import collections
import contextlib
import functools
import os
import re
import time
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, Iterator

import torch
from torch.utils._mode_utils import no_dispatch

from . import VARIABLE, places, transfers
from .hooks import after_import

NAME = "envbuild's fake GPU"
_MEMORY = 80 << 30
_TYPES = ("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double", "Bool", "BFloat16")
_DOES_NOTHING = (
    *("init", "_lazy_init", "_lazy_call", "synchronize", "empty_cache", "ipc_collect"),
    *("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached"),
    *("reset_accumulated_memory_stats", "set_per_process_memory_fraction", "set_stream"),
)
_IS_ZERO = (
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("memory_cached", "max_memory_cached", "utilization"),
)


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class FakeEvent:
    """A CUDA event. All work is done at once, so it is just a reading of the clock."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time = time.perf_counter()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: FakeEvent) -> float:
        return (end._time - self._time) * 1000

    query = _returning(True)
    wait = synchronize = _returning(None)


class FakeStream:
    """A CUDA stream, on which there is never anything to wait for."""

    cuda_stream = 0

    def __init__(self, device: Any = None, *args: Any, **kwargs: Any) -> None:
        self.device = places.device_at(places.parse_place("cuda" if device is None else device))

    def record_event(self, event: FakeEvent | None = None) -> FakeEvent:
        event = event or FakeEvent()
        event.record()
        return event

    query = _returning(True)
    is_capturing = _returning(False)
    wait_stream = wait_event = synchronize = __enter__ = __exit__ = _returning(None)


def _register_with_bases(module: ModuleType) -> None:
    """Count the stand-ins as torch's own kinds, or torch._dynamo 2.2 to 2.5 refuses to load.

    Every optimizer imports it, and so does torchvision.
    """
    if isinstance(module._EventBase, abc.ABCMeta):
        module._EventBase.register(FakeEvent)
        module._StreamBase.register(FakeStream)


def _set_device(device: Any) -> None:
    if device is None or (isinstance(device, int) and device < 0):
        return
    gpu = places.parse_place(device)
    if gpu is None:
        raise ValueError(f"Expected a cuda device, but got: {device}")
    places.thread.current_gpu = gpu


@contextlib.contextmanager
def _using_device(device: Any) -> Iterator[None]:
    before = places.thread.current_gpu
    _set_device(device)
    try:
        yield
    finally:
        places.thread.current_gpu = before


class _CudaTensorType(type):
    """The class of torch.cuda.FloatTensor and its kin, which make tensors and test for them."""

    cpu_type: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        gpu = places.parse_place(kwargs.pop("device", None) or "cuda")
        with torch._C.DisableTorchFunction():
            tensor = cls.cpu_type(*args, **kwargs)
            return transfers.moved(tensor, tensor, gpu)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.cpu_type) and value.is_cuda


class _GeneratorType(type):
    """The class of torch.Generator, which gives the CPU's generator for any device."""

    def __call__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator()

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch._C.Generator)


def _follow_default_type() -> None:
    """Make new tensors on the GPU after `set_default_tensor_type("torch.cuda.FloatTensor")`."""
    set_real_type = torch.set_default_tensor_type

    def set_default_tensor_type(kind: Any) -> None:
        name, place = places.parse_tensor_type(kind)
        set_real_type(name)
        places.process.default = place

    make_tensor = torch.Tensor.__new__

    @functools.wraps(make_tensor)  # from 2.13 on, torch._dynamo checks its signature
    def make_tensor_on_default(cls: Any, *args: Any, **kwargs: Any) -> Any:
        # No function mode sees `torch.Tensor(...)`, and torch 1.13 fails under a dispatch mode.
        with torch._C.DisableTorchFunction(), no_dispatch():
            tensor = make_tensor(cls, *args, **kwargs)
            is_alias = bool(args) and isinstance(args[0], torch.Tensor)
            if places.process.default is not None and not is_alias:
                places.mark_storage(places.storage_of(tensor), places.process.default)
        return tensor

    torch.set_default_tensor_type = set_default_tensor_type
    torch.Tensor.__new__ = staticmethod(make_tensor_on_default)


def _follow_default_device(module: ModuleType) -> None:
    """Make new tensors on the GPU after `set_default_device`, and inside `with torch.device`."""
    context = module.DeviceContext
    enter, leave = context.__enter__, context.__exit__

    def enter_context(self: Any) -> Any:
        self.earlier_default = places.process.default
        places.process.default = places.parse_place(self.device)
        return enter(self) if places.process.default is None else self

    def leave_context(self: Any, *error: Any) -> None:
        places.process.default = self.earlier_default
        if self.device.type != "cuda":
            leave(self, *error)

    context.__enter__, context.__exit__ = enter_context, leave_context


def _stand_ins() -> dict[str, Any]:
    """Return what replaces each name of torch.cuda."""
    capability = re.fullmatch(r"(\d+)\.(\d)", os.environ.get(VARIABLE, ""))
    major, minor = map(int, capability.groups()) if capability else (8, 0)
    properties = SimpleNamespace(
        name=NAME, major=major, minor=minor, total_memory=_MEMORY, multi_processor_count=1
    )
    names: dict[str, Any] = {
        "is_available": _returning(True),
        "is_bf16_supported": _returning(major >= 8),
        "is_current_stream_capturing": _returning(False),
        "device_count": places.gpu_count,
        "current_device": lambda: places.thread.current_gpu,
        "set_device": _set_device,
        "get_device_name": _returning(NAME),
        "get_device_capability": _returning((major, minor)),
        "get_device_properties": _returning(properties),
        "mem_get_info": _returning((_MEMORY, _MEMORY)),
        "memory_stats": _returning(collections.defaultdict(int)),
        "memory_summary": _returning(NAME),
        "get_rng_state": lambda device="cuda": torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "initial_seed": lambda: torch.initial_seed(),
        "Event": FakeEvent,
        "Stream": FakeStream,
        "current_stream": lambda device=None: FakeStream(device),
        "default_stream": lambda device=None: FakeStream(device),
        "stream": lambda stream: contextlib.nullcontext(),
    }
    # Each name gets a function of its own, or torch._dynamo refuses to load its table of them.
    names.update({name: _returning(None) for name in _DOES_NOTHING})
    names.update({name: _returning(0) for name in _IS_ZERO})
    for kind in _TYPES:
        name = f"{kind}Tensor"
        fields = {"cpu_type": getattr(torch, name), "__module__": "torch.cuda"}
        names[name] = _CudaTensorType(name, (), fields)
    return names


def _follow_accelerator(module: ModuleType) -> None:
    """Answer through torch.accelerator too, which newer optimizers and loaders ask."""
    # No function is shared with torch.cuda, for the reason that `_stand_ins` gives.
    names = {
        "current_accelerator": _returning(torch.device("cuda")),
        "is_available": _returning(True),
        "device_count": lambda: places.gpu_count(),
        "current_stream": lambda device=None: FakeStream(device),
        "device_index": lambda device: _using_device(device),
        "get_memory_info": _returning((_MEMORY, _MEMORY)),
        "memory_stats": _returning(collections.defaultdict(int)),
    }
    for spelling in ("index", "idx"):
        names[f"current_device_{spelling}"] = lambda: places.thread.current_gpu
        names[f"set_device_{spelling}"] = lambda device: _set_device(device)
    names.update({name: _returning(None) for name in _DOES_NOTHING})
    names.update({name: _returning(0) for name in _IS_ZERO})
    for name, stand_in in names.items():
        if hasattr(module, name):
            setattr(module, name, stand_in)


def install() -> None:
    """Replace torch.cuda's functions, and the few others that would ask the driver."""
    for name, stand_in in _stand_ins().items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
            if hasattr(module, name):
                setattr(module, name, stand_in)

    # torch.cuda.device stays a class, because torch tests for it and derives from it.
    def enter_device(self: Any) -> None:
        self.context = _using_device(self.idx)
        self.context.__enter__()

    torch.cuda.device.__enter__ = enter_device
    torch.cuda.device.__exit__ = lambda self, *error: self.context.__exit__(*error)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _returning(None))
    torch.Tensor.record_stream = _returning(None)
    torch.backends.cudnn.is_acceptable = _returning(False)
    torch.Generator = _GeneratorType("Generator", (), {})
    _follow_default_type()
    after_import("torch.accelerator", _follow_accelerator)
    after_import("torch._streambase", _register_with_bases)
    after_import("torch.utils._device", _follow_default_device)
