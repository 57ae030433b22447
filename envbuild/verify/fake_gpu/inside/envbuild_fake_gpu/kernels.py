"""Stop at a compiled CUDA kernel, which nothing can run without a GPU, and say which it is.

Left alone, many kernels would fail to launch, check no error, and return zeros.
"""

from __future__ import annotations

import functools
import mmap
import os
import re
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, ModuleType
from typing import Any, Callable, Iterator

import torch

from . import places
from .hooks import after_import

# As for a build: nothing failed, but not everything could be tried.
EXIT_INCOMPLETE = 3
_NO_CPU_KERNEL = re.compile(r"Could not run '([^']+)' with arguments from the '\w*CPU' backend")

# What a compiled function says to a tensor on the CPU, if it has no code for one.
_WANTS_CUDA = re.compile(
    r"(?i)must be (a )?CUDA|CPU (is )?not (supported|implemented)"
    r"|not implemented (on|for) (the )?CPU|not compiled with (GPU|CUDA)"
)
# nvcc puts kernels into this section, and every extension of torch needs this library.
_KERNEL_SECTION = b".nv_fatbin"
_TORCH_LIBRARY = b"libc10.so"

# Called with the kernel's name before the run stops. A rehearsal adds itself here.
listeners: list[Callable[[str], None]] = []


class KernelReached(SystemExit):
    """The end of a run at a CUDA kernel. `except Exception` does not catch it."""

    def __init__(self, kernel: str) -> None:
        super().__init__(EXIT_INCOMPLETE)
        self.kernel = kernel


def stop_at(kernel: str) -> None:
    """Say which kernel the program has reached, and end the run."""
    for listener in listeners:
        listener(kernel)
    message = f"stopped: the program reached the CUDA kernel {kernel}, which needs a real GPU\n"
    os.write(2, message.encode())  # the program may have replaced sys.stderr with its own log
    raise KernelReached(kernel)


@contextmanager
def naming_missing_kernel() -> Iterator[None]:
    """Stop if torch's dispatcher has an operator only for CUDA."""
    try:
        yield
    except NotImplementedError as error:
        missing = _NO_CPU_KERNEL.search(str(error))
        if missing:
            stop_at(missing[1])
        raise


def _holds_name(file: str, name: bytes) -> bool:
    """Return whether a library holds a name, such as a section's or another library's."""
    with open(file, "rb") as library, mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.rfind(name + b"\0") >= 0


def _guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wrap a compiled function, so that a call with a tensor on the GPU stops the run."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if any(tensor.is_cuda for tensor in places.tensors_in((args, kwargs))):
            stop_at(name)
        return function(*args, **kwargs)

    return call


def _on_cpu_path(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wrap a compiled function so that it computes on the CPU, or stops the run if it cannot."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = places.tensors_in((args, kwargs))
        gpus = [tensor.get_device() for tensor in arguments if tensor.is_cuda]
        if not gpus:
            return function(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            try:
                result = function(*args, **kwargs)
            except RuntimeError as error:
                if _WANTS_CUDA.search(str(error)):
                    stop_at(name)
                raise
            for tensor in places.tensors_in(result):
                if not any(tensor is argument for argument in arguments):
                    places.mark_storage(places.storage_of(tensor), gpus[0])
        return result

    return call


def _as_one_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it sees CPU tensors, and its results are placed like torch's."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        from .operations import compute  # it imports this module

        with torch._C.DisableTorchFunction():
            return compute(function, args, kwargs)

    return call


def _change_compiled_module(module: ModuleType) -> None:
    """Guard a module's compiled functions, or else let their results count as on the GPU."""
    name = module.__name__
    if name.partition(".")[0] in ("torch", "functorch"):
        return
    functions = {}
    for attribute, value in vars(module).items():
        if isinstance(value, BuiltinFunctionType):
            functions[attribute] = value
    if not functions or not module.__file__:
        return
    # Each function of PyTorch3D has a CPU path, or says that it has none.
    if not name.startswith("pytorch3d.") and _holds_name(module.__file__, _KERNEL_SECTION):
        wrap = _guarded
    elif _holds_name(module.__file__, _TORCH_LIBRARY):
        wrap = _on_cpu_path
    else:
        return
    for attribute, function in functions.items():
        setattr(module, attribute, wrap(function, f"{name}.{attribute}"))


def _compute_own_point_operators(module: ModuleType) -> None:
    """Let envbuild's pointnet2_ops take its CPU path. The original has no `_kernels`."""
    for attribute, value in list(vars(module).items()):
        is_own_function = callable(value) and getattr(value, "__module__", "") == module.__name__
        if is_own_function and hasattr(module, "_kernels") and not attribute.startswith("_"):
            setattr(module, attribute, _as_one_operator(value))


def _search_without_kernel(module: Any) -> None:
    """Let envbuild's knn_cuda search with torch's own operators."""
    module.can_find = lambda *args: False


def install() -> None:
    """Look at every compiled module that is loaded from now on."""
    loader: Any = ExtensionFileLoader
    execute = loader.exec_module

    def execute_and_change(self: Any, module: ModuleType) -> None:
        execute(self, module)
        _change_compiled_module(module)

    loader.exec_module = execute_and_change
    after_import("pointnet2_ops._ext", _compute_own_point_operators)
    after_import("knn_cuda._kernel", _search_without_kernel)
