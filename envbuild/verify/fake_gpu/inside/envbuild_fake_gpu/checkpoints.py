"""Save and load tensors with their device, as CUDA does.

A checkpoint that is written here opens on a real GPU, and one from a real GPU opens here.
"""

from __future__ import annotations

from typing import Any

import torch

from . import places

# Lower numbers are asked first. torch's own are 10 for the CPU and 20 for CUDA.
_PRIORITY = 5


def _untyped(storage: Any) -> Any:
    """Unwrap a typed storage, whose attribute was renamed in torch 2.0."""
    return getattr(storage, "_untyped_storage", getattr(storage, "_storage", storage))


def _saved_location(storage: Any) -> str | None:
    gpu = places.place_of_storage(_untyped(storage))
    return None if gpu is None else f"cuda:{gpu}"


def _restore(storage: Any, location: str) -> Any:
    gpu = places.parse_place(location) if location.startswith("cuda") else None
    if gpu is None:
        return None
    places.mark_storage(_untyped(storage), gpu)
    return storage


def _storage_to_gpu(storage: Any, device: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Copy a storage, for `map_location=lambda storage, _: storage.cuda()`."""
    gpu = places.parse_place("cuda" if device is None else device)
    return _restore(storage.clone(), f"cuda:{gpu}")


def install() -> None:
    """Teach torch.save and torch.load about the fake GPU."""
    torch.serialization.register_package(_PRIORITY, _saved_location, _restore)
    torch.UntypedStorage.cuda = _storage_to_gpu
