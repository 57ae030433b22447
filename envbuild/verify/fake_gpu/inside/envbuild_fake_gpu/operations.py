"""Run each call of torch on the CPU, as if its marked tensors were on a GPU."""

from __future__ import annotations

import threading
from contextlib import ExitStack, nullcontext
from typing import Any, Callable

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode,
    _pop_mode_temporarily,
)

from . import half_precision, kernels, places, transfers
from .places import Place, place_of

# CUDA lets these take tensors from several devices. The result is where the first tensor is.
_MAY_MIX = frozenset(
    {
        *("copy_", "view_as", "expand_as", "reshape_as", "resize_as_", "is_same_size", "is_set_to"),
        *("_has_compatible_shallow_copy_type", "result_type", "__set__", "set_", "tensor_split"),
        *("ctc_loss", "_pack_padded_sequence", "_pad_packed_sequence", "__setstate__"),
        *("lstm", "gru", "rnn_tanh", "rnn_relu", "_foreach_copy_", "backward", "grad"),
    }
)
# These keep their last result, the lengths of the sequences, on the CPU.
_LENGTHS_LAST = ("_pack_padded_sequence", "_pad_packed_sequence")
_INDEXING = ("__getitem__", "__setitem__", "index", "index_put", "index_put_")
# These only describe a device.
_TAKES_DEVICE_AS_TEXT = ("device", "_parse_to")
# A tensor among their arguments is just a number.
_TAKES_SIZES = frozenset(
    {
        *("zeros", "ones", "empty", "full", "eye", "arange", "linspace"),
        *("rand", "randn", "randint", "randperm"),
    }
)
# These wrap memory that exists, so the default device does not apply.
_NEVER_ON_DEFAULT = ("from_numpy", "frombuffer", "from_dlpack")
# torch 2.3 crashes when it sets aside a mode to which only its own stack refers.
_main_threads_modes: list[Any] = []


def _name_of(function: Any) -> str:
    """Return a function's name, or a property's name for its getter."""
    name: str = getattr(function, "__name__", "").partition(".")[0]  # as in index.Tensor
    if name == "__get__":
        return getattr(function.__self__, "__name__", name)
    return name


def _refuse_mixing(first: Place, second: Place) -> None:
    raise RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{places.device_at(first)} and {places.device_at(second)}!"
    )


def _common_place(tensors: list[Any]) -> Place:
    """Return where the tensors are, or raise if they differ. A CPU scalar goes with any device."""
    found = []
    for tensor in tensors:
        place = place_of(tensor)
        if place is not None or tensor.dim() > 0:
            found.append(place)
    for place in found:
        if place != found[0]:
            _refuse_mixing(found[0], place)
    return found[0] if found else None


def _check_indexing(name: str, args: tuple[Any, ...]) -> None:
    """Raise if CUDA would: indices may lie on the CPU, but a CPU tensor takes none from a GPU."""
    place = place_of(args[0])
    indices = [index for index in places.tensors_in(args[1]) if index.dim() > 0]
    for index in indices:
        if place_of(index) not in (None, place):
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor "
                f"({places.device_at(place)})"
            )
    # With a plain slice, an assignment is a copy, which may cross devices.
    if indices:
        _common_place([args[0], *places.tensors_in(args[2:3])])


def _place_of_result(name: str, args: tuple[Any, ...], tensors: list[Any]) -> Place:
    """Return where a call's result lies, after checking that CUDA would allow the call."""
    if places.thread.backward_place is not None:
        return places.thread.backward_place if tensors else None
    if name in _INDEXING and len(args) > 1:
        _check_indexing(name, args)
        return place_of(args[0])
    if name in _MAY_MIX:
        return place_of(tensors[0]) if tensors else None
    if name == "stack":  # unlike arithmetic, it makes no exception for a scalar
        return _common_place([tensor[None] for tensor in tensors])
    return _common_place(tensors)


def compute(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make one call on the CPU, and mark its results. Modes must be off while this runs."""
    name = _name_of(function)
    if name in _TAKES_DEVICE_AS_TEXT and not places.tensors_in(args[:1]):
        return function(*args, **kwargs)
    special = transfers.SPECIAL.get(name) or half_precision.SPECIAL.get(name)
    if special:
        result = special(function, *args, **kwargs)
        if result is not NotImplemented:
            return result

    tensors = places.tensors_in((args, kwargs))
    device = kwargs.get("device")
    if device is not None:
        place = places.parse_place(device)
        if place is not None:
            kwargs = {**kwargs, "device": "cpu"}
    elif (tensors and name not in _TAKES_SIZES) or name in _NEVER_ON_DEFAULT:
        place = _place_of_result(name, args, tensors)
    else:
        place = places.process.default
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    if place is None:
        return function(*args, **kwargs)

    with kernels.naming_missing_kernel():
        result = half_precision.call(function, args, kwargs)
    results = places.tensors_in(result)
    if name in _LENGTHS_LAST:
        results = results[:-1]
    # A result that shares an argument's memory is where that argument is.
    shared = {getattr(places.storage_of(tensor), "_cdata", None) for tensor in tensors}
    for tensor in results:
        storage = places.storage_of(tensor)
        if storage is not None and storage._cdata not in shared:
            places.mark_storage(storage, place)
    return result


class FakeGpuMode(TorchFunctionMode):  # type: ignore[misc]
    """The mode that torch calls in place of each of its functions, methods and properties."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        # _IndexingMode is only for the calls that do not come here. Switching off all dispatch
        # would break nested tensors, one of which torch._dynamo 2.3 makes at its import.
        is_indexing_mode_on = isinstance(_get_current_dispatch_mode(), _IndexingMode)
        with _pop_mode_temporarily() if is_indexing_mode_on else nullcontext():
            return compute(function, tuple(args), kwargs or {})


class _IndexingMode(TorchDispatchMode):  # type: ignore[misc]
    """A mode one level down, for the releases of torch that hide `x[index]` from FakeGpuMode."""

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            if _name_of(operator) in _INDEXING:
                return compute(operator, tuple(args), kwargs or {})
            return operator(*args, **(kwargs or {}))


def _hides_indexing() -> bool:
    """Return whether this torch indexes a tensor without asking the function modes."""
    calls = []

    class Counter(TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            calls.append(function)
            return function(*args)

    tensor, index = torch.zeros(1), torch.zeros(1, dtype=torch.long)
    with Counter():
        tensor[index] = tensor[index]
    return len(calls) < 2


class _AutogradEngine:
    """Autograd's engine, with the mode switched on again for the user's own backward functions."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Run the backward pass, with every tensor counted as being where its outputs are."""
        before = places.thread.backward_place
        with torch._C.DisableTorchFunction():
            roots = places.tensors_in(outputs)
            if before is None and roots:
                places.thread.backward_place = place_of(roots[0])
        try:
            with FakeGpuMode():
                return self._engine.run_backward(outputs, *args, **kwargs)
        finally:
            places.thread.backward_place = before


def install() -> None:
    """Switch the mode on in this thread, in every later thread, and during backward passes."""
    modes: list[Any] = [FakeGpuMode, _IndexingMode] if _hides_indexing() else [FakeGpuMode]
    for mode in modes:
        _main_threads_modes.append(mode())
        _main_threads_modes[-1].__enter__()
    variable = torch.autograd.Variable
    variable._execution_engine = _AutogradEngine(variable._execution_engine)

    thread_class: Any = threading.Thread
    run_thread = thread_class._bootstrap_inner

    def run_thread_in_mode(thread: threading.Thread) -> None:
        with ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode())
            run_thread(thread)

    thread_class._bootstrap_inner = run_thread_in_mode
