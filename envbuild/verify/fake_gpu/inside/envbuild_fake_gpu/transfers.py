"""Stand in for the calls that move a tensor between devices, or that tell where it is.

Each takes torch's own function and its arguments. One that returns NotImplemented leaves the call
to the general rule in `operations`.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from . import places
from .places import Place, place_of


def seen_place(tensor: Any) -> Place:
    """Return where the program should see a tensor. In a backward pass, gradients have no mark."""
    place = place_of(tensor)
    return places.thread.backward_place if place is None else place


def moved(source: Any, converted: Any, place: Place) -> Any:
    """Put `converted`, which was made from `source`, in a place. Another device means a copy."""
    source_storage = places.storage_of(source)
    storage = places.storage_of(converted)
    if storage is None:
        return converted
    if source_storage is not None and storage._cdata == source_storage._cdata:
        if places.place_of_storage(storage) == place:
            return converted
        converted = converted.clone()
    if place is not None:
        places.mark_storage(places.storage_of(converted), place)
    return converted


def _cuda(_: Any, tensor: Any, device: Any = None, *args: Any, **kwargs: Any) -> Any:
    return moved(tensor, tensor, places.parse_place("cuda" if device is None else device))


def _cpu(_: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return moved(tensor, tensor, None)


def _to(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Convert a tensor as `Tensor.to` does, in any of its three signatures."""
    target = args[0] if args else kwargs.get("device", kwargs.get("other"))
    place = place_of(tensor)
    if isinstance(target, torch.Tensor):
        place = place_of(target)
    elif target is not None and not isinstance(target, torch.dtype):
        place = places.parse_place(target)
        if place is not None and args:
            args = ("cpu", *args[1:])
        elif place is not None:
            kwargs = {**kwargs, "device": "cpu"}
    return moved(tensor, function(tensor, *args, **kwargs), place)


def _type_as(function: Any, tensor: Any, other: Any) -> Any:
    return moved(tensor, function(tensor, other), seen_place(other))


def _type(function: Any, tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Name a tensor's type, or convert it to a type such as torch.cuda.FloatTensor."""
    if dtype is None:
        name = function(tensor)
        return name if seen_place(tensor) is None else name.replace("torch.", "torch.cuda.")
    if isinstance(dtype, torch.dtype):
        return moved(tensor, function(tensor, dtype), place_of(tensor))
    name, place = places.parse_tensor_type(dtype)
    return moved(tensor, function(tensor, name), place)


def _from_data(function: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a tensor as torch.tensor and torch.as_tensor do. Only a whole tensor keeps its place."""
    is_tensor = isinstance(data, torch.Tensor)
    place = place_of(data) if is_tensor else places.process.default
    if kwargs.get("device") is not None:
        place = places.parse_place(kwargs["device"])
        if place is not None:
            kwargs = {**kwargs, "device": "cpu"}
    kwargs.pop("pin_memory", None)
    result = function(data, *args, **kwargs)
    # With a NumPy array, the result shares memory that stays on the CPU.
    return moved(data if is_tensor else result, result, place)


def _new_tensor(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    device = kwargs.pop("device", None)
    place = seen_place(tensor) if device is None else places.parse_place(device)
    return moved(tensor, function(tensor, *args, **kwargs), place)


def _gradient(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Return `tensor.grad`, which lies where its tensor does."""
    if function.__name__ != "__get__":  # torch.autograd.grad has the same name
        return NotImplemented
    gradient, place = function(*args), place_of(args[0])
    if gradient is not None and place is not None:
        places.mark_storage(places.storage_of(gradient), place)
    return gradient


def _device(function: Any, tensor: Any) -> Any:
    place = seen_place(tensor)
    return function(tensor) if place is None else places.device_at(place)


def _get_device(function: Any, tensor: Any) -> Any:
    place = seen_place(tensor)
    return function(tensor) if place is None else place


def _to_numpy(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    place = place_of(tensor)
    if place is not None and not kwargs.get("force"):
        raise TypeError(
            f"can't convert cuda:{place} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return function(tensor if place is None else tensor.clone(), *args, **kwargs)


def _pin_memory(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if place_of(tensor) is not None:
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    return tensor.clone()


def _repr(function: Any, tensor: Any, **kwargs: Any) -> Any:
    text, place = function(tensor, **kwargs), place_of(tensor)
    return text if place is None else f"{text[:-1]}, device='cuda:{place}')"


SPECIAL: dict[str, Callable[..., Any]] = {
    "cuda": _cuda,
    "cpu": _cpu,
    "to": _to,
    "type": _type,
    "type_as": _type_as,
    "tensor": _from_data,
    "as_tensor": _from_data,
    "asarray": _from_data,
    "new_tensor": _new_tensor,
    "grad": _gradient,
    "device": _device,
    "get_device": _get_device,
    "is_cuda": lambda _, tensor: seen_place(tensor) is not None,
    "is_cpu": lambda function, tensor: function(tensor) and seen_place(tensor) is None,
    "numpy": _to_numpy,
    "__array__": _to_numpy,
    "__repr__": _repr,
    "pin_memory": _pin_memory,
}
