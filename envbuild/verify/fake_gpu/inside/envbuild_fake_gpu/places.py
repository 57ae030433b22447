"""Remember which tensors count as being on a fake GPU.

The mark is on the storage, so views, `.data` and parameters share it as they share memory. A place
is a GPU's index, or None for the CPU.
"""

from __future__ import annotations

import os
import threading
from typing import Any, Optional

import torch
from torch.multiprocessing.reductions import StorageWeakRef

Place = Optional[int]

# By the storage's address. The weak reference keeps that address from being used again.
_marks: dict[int, tuple[StorageWeakRef, int]] = {}
_FEWEST_TO_PRUNE = 1024


class _Process:
    """What CUDA keeps for a whole process."""

    prune_at = _FEWEST_TO_PRUNE
    has_started_cuda = False
    is_bad_fork = False
    # Where tensors are made if no device is named.
    default: Place = None


class _Thread(threading.local):
    """What CUDA and autograd keep for each thread."""

    current_gpu = 0
    # Autograd makes gradients where Python cannot see it. While it works on a GPU's graph, every
    # tensor counts as being there.
    backward_place: Place = None


process = _Process()
thread = _Thread()


def _after_fork() -> None:
    process.is_bad_fork = process.has_started_cuda


os.register_at_fork(after_in_child=_after_fork)


def gpu_count() -> int:
    """Count the fake GPUs: one, or one for each process that torchrun starts on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def start_cuda() -> None:
    """Note that CUDA is in use, and fail where the real one would: in a forked child."""
    if process.is_bad_fork:
        raise RuntimeError(
            "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, "
            "you must use the 'spawn' start method"
        )
    process.has_started_cuda = True


def parse_place(device: Any) -> Place:
    """Return the place that an index, a name or a torch.device stands for."""
    if not isinstance(device, int):
        device = torch.device(device)
        if device.type != "cuda":
            return None
        device = thread.current_gpu if device.index is None else device.index
    start_cuda()
    if not 0 <= device < gpu_count():
        raise RuntimeError(f"CUDA error: invalid device ordinal (the fake GPUs: {gpu_count()})")
    return int(device)


def parse_tensor_type(kind: Any) -> tuple[str, Place]:
    """Return the name on the CPU of a type such as torch.cuda.FloatTensor, and its place."""
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    return name.replace(".cuda.", "."), parse_place("cuda") if ".cuda." in name else None


def device_at(place: Place) -> Any:
    """Return the torch.device of a place."""
    return torch.device("cpu") if place is None else torch.device("cuda", place)


def storage_of(tensor: Any) -> Any:
    """Return the storage that holds a tensor's values, or None if it has none."""
    try:
        if tensor.is_sparse:
            tensor = tensor._values()
        elif tensor.layout != torch.strided:
            tensor = tensor.values()
        return tensor.untyped_storage() if _HAS_UNTYPED else tensor._storage()
    except (RuntimeError, NotImplementedError):  # as for the tensors inside torch.vmap
        return None


_HAS_UNTYPED = hasattr(torch.Tensor, "untyped_storage")  # from torch 2.0 on


def place_of_storage(storage: Any) -> Place:
    """Return where a storage counts as being."""
    mark = None if storage is None else _marks.get(storage._cdata)
    return None if mark is None else mark[1]


def place_of(tensor: Any) -> Place:
    """Return where a tensor counts as being."""
    return place_of_storage(storage_of(tensor))


def mark_storage(storage: Any, gpu: int) -> None:
    """Count a storage as being on a GPU for as long as it lives."""
    if storage is None or storage._cdata in _marks:
        return
    _marks[storage._cdata] = StorageWeakRef(storage), gpu
    if len(_marks) >= process.prune_at:
        for address, (reference, _) in list(_marks.items()):
            if reference.expired():
                _marks.pop(address, None)
        process.prune_at = max(_FEWEST_TO_PRUNE, 2 * len(_marks))


def tensors_in(value: Any) -> list[Any]:
    """List the tensors in a value, and in the lists, tuples and dictionaries inside it."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    tensors = []
    if isinstance(value, (list, tuple)):
        for item in value:
            tensors += tensors_in(item)
    return tensors


def map_tensors(change: Any, value: Any) -> Any:
    """Rebuild a value with `change` applied to each tensor that `tensors_in` would list."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if not tensors_in(value):
        return value
    if isinstance(value, dict):
        return type(value)({key: map_tensors(change, item) for key, item in value.items()})
    items = [map_tensors(change, item) for item in value]
    is_named_tuple = hasattr(value, "_fields")
    return type(value)(*items) if is_named_tuple else type(value)(items)
