"""What repeated calls cost: the first against later ones, and the memory that they keep."""

from __future__ import annotations

import ctypes
import gc
import importlib
import time
from functools import partial
from typing import Any, Callable

from ..model import CUDA, PASSED, Outcome, ProbeCheck, Skipped, expect
from . import reference

WARM_CALLS = 3
# A warm call takes about a millisecond. Only the fastest is judged, so load cannot fail it.
SLOWEST_SECONDS = 1.0
ROUNDS, CALLS_PER_ROUND = 3, 5
# Less than any input or output. Caches grow in some rounds; only a leak grows in all.
LEAK_BYTES_PER_CALL = 2048


def _convolve(points: Any) -> Any:
    import torch

    weight = points.new_ones(16, 3, 1, 1)
    return torch.nn.functional.conv2d(points.transpose(1, 2).unsqueeze(-1), weight)


def _knn(way: Any, points: Any) -> object:
    return way.call(points, points[:, :64].contiguous(), way.k)


def _fps(way: Any, points: Any) -> object:
    return way.call(points, 256)


def _operations(
    libraries: dict[str, dict[str, Any]], outcomes: dict[ProbeCheck, Outcome], device: str
) -> dict[str, Callable[[], None]]:
    """The operations whose own check has not failed. One that crashes would hide the others."""
    import torch

    offered: list[tuple[str, str, Callable[[Any], object]]] = [("convolution", "torch", _convolve)]
    for operator, run in (("knn", _knn), ("fps", _fps)):
        for module, names in libraries.items():
            way = names.get(operator.upper())
            # Only libraries that work on tensors, which are those that reach the GPU.
            if way and CUDA in way.devices:
                offered.append((f"{operator} {module}", way.imports or module, partial(run, way)))
    unfit = {
        c.name for c, found in outcomes.items() if c.device == device and found.status != PASSED
    }
    points = torch.tensor([reference.torus(512)], device=device)

    def call(operation: Callable[[Any], object]) -> None:
        operation(points.clone())  # a new tensor, so that keeping the input shows as growth
        if device == CUDA:
            torch.cuda.synchronize()

    operations: dict[str, Callable[[], None]] = {}
    for name, module, operation in offered:
        if name not in unfit:
            # Import first, so that the import is not timed as part of the first call.
            importlib.import_module(module)
            operations[name] = partial(call, operation)
    if not operations:
        raise Skipped("no operation passed its own check")
    return operations


def _seconds(call: Callable[[], None]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def check_latency(
    libraries: dict[str, dict[str, Any]], outcomes: dict[ProbeCheck, Outcome], device: str
) -> Outcome:
    data = {}
    for name, call in _operations(libraries, outcomes, device).items():
        first, warm = _seconds(call), min(_seconds(call) for _ in range(WARM_CALLS))
        expect(
            warm < SLOWEST_SECONDS,
            f"{name} never warms up: the fastest of {WARM_CALLS} later calls took {warm:.1f} s, "
            "where milliseconds are usual",
        )
        data[name] = {"first_ms": round(first * 1e3, 3), "warm_ms": round(warm * 1e3, 3)}
    first, warm = (sum(times[key] for times in data.values()) for key in ("first_ms", "warm_ms"))
    return Outcome(reason=f"first calls {first:.1f} ms, warm calls {warm:.1f} ms", data=data)


def _heap_meter() -> Callable[[], int]:
    """Bytes that malloc has handed out. Unlike resident memory, that does not drift."""
    libc = ctypes.CDLL(None)
    for name, field in (("mallinfo2", ctypes.c_size_t), ("mallinfo", ctypes.c_uint)):
        if hasattr(libc, name):
            read = getattr(libc, name)
            layout = {"_fields_": [("counts", field * 10)]}
            read.restype = type("Mallinfo", (ctypes.Structure,), layout)

            def in_use(read: Any = read) -> int:
                counts = read().counts
                return int(counts[4] + counts[7])  # hblkhd and uordblks

            return in_use
    raise Skipped("this C library does not count its heap")


def check_memory(
    libraries: dict[str, dict[str, Any]], outcomes: dict[ProbeCheck, Outcome], device: str
) -> Outcome:
    import torch

    in_use = torch.cuda.memory_allocated if device == CUDA else _heap_meter()
    before = in_use()
    block = torch.empty(1 << 20, dtype=torch.uint8, device=device)
    if in_use() - before < len(block) // 2:
        raise Skipped("tensors come from an allocator whose memory cannot be counted")

    def growth(call: Callable[[], None]) -> int:
        gc.collect()
        start = in_use()
        for _ in range(CALLS_PER_ROUND):
            call()
        gc.collect()
        return int(in_use() - start) // CALLS_PER_ROUND

    data = {}
    for name, call in _operations(libraries, outcomes, device).items():
        call()
        for _ in range(ROUNDS):
            kept = growth(call)
            if kept < LEAK_BYTES_PER_CALL:
                break
        expect(kept < LEAK_BYTES_PER_CALL, f"{name} keeps {kept} more bytes with every call")
        data[name] = {"bytes_per_call": max(0, kept)}
    return Outcome(data=data)
