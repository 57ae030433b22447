"""Measure what repeated calls cost: the first against later ones, and the memory they keep."""

from __future__ import annotations

import ctypes
import gc
import importlib
import time
from functools import partial
from typing import Any, Callable, Dict, NamedTuple

from ..model import CUDA, PASSED, Outcome, ProbeCheck, Skipped, expect
from . import reference

WARM_CALLS = 3
# A warm call takes about a millisecond. Only the fastest is judged, so load cannot fail it.
SLOWEST_SECONDS = 1.0
ROUNDS, CALLS_PER_ROUND = 3, 5
# Less than any input or output. Caches grow in some rounds; only a leak grows in all.
LEAK_BYTES_PER_CALL = 2048

# The names in each library's check.py, by the library's module.
Libraries = Dict[str, Dict[str, Any]]


class _Operation(NamedTuple):
    """This is something to call again and again on a tensor of points."""

    # As its own check is called.
    name: str
    module: str
    run: Callable[[Any], object]


def _convolve(points: Any) -> Any:
    import torch

    weight = points.new_ones(16, 3, 1, 1)
    return torch.nn.functional.conv2d(points.transpose(1, 2).unsqueeze(-1), weight)


def _knn(operator: Any, points: Any) -> object:
    return operator.call(points, points[:, :64].contiguous(), operator.k)


def _fps(operator: Any, points: Any) -> object:
    return operator.call(points, 256)


def _all_operations(libraries: Libraries) -> list[_Operation]:
    operations = [_Operation("convolution", "torch", _convolve)]
    for title, run in (("knn", _knn), ("fps", _fps)):
        for module, names in libraries.items():
            operator = names.get(title.upper())
            # Only libraries that work on tensors, which are those that reach the GPU.
            if operator and CUDA in operator.devices:
                name = f"{title} {module}"
                operations.append(
                    _Operation(name, operator.imports or module, partial(run, operator))
                )
    return operations


def _working_calls(
    libraries: Libraries, outcomes: dict[ProbeCheck, Outcome], device: str
) -> dict[str, Callable[[], None]]:
    """Return a call for each operation whose own check has not failed.

    One that crashes would hide the others.
    """
    import torch

    not_passed = set()
    for check, outcome in outcomes.items():
        if check.device == device and outcome.status != PASSED:
            not_passed.add(check.name)
    points = torch.tensor([reference.torus(512)], device=device)

    def call(operation: _Operation) -> None:
        operation.run(points.clone())  # a new tensor, so that keeping the input shows as growth
        if device == CUDA:
            torch.cuda.synchronize()

    calls: dict[str, Callable[[], None]] = {}
    for operation in _all_operations(libraries):
        if operation.name not in not_passed:
            # Import first, so that the import is not timed as part of the first call.
            importlib.import_module(operation.module)
            calls[operation.name] = partial(call, operation)
    if not calls:
        raise Skipped("no operation passed its own check")
    return calls


def _seconds(call: Callable[[], None]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def check_latency(
    libraries: Libraries, outcomes: dict[ProbeCheck, Outcome], device: str
) -> Outcome:
    """Time each operation's first call and its later ones, and fail one that stays slow."""
    data = {}
    for name, call in _working_calls(libraries, outcomes, device).items():
        first = _seconds(call)
        warm = min(_seconds(call) for _ in range(WARM_CALLS))
        expect(
            warm < SLOWEST_SECONDS,
            f"{name} never warms up: the fastest of {WARM_CALLS} later calls took {warm:.1f} s, "
            "where milliseconds are usual",
        )
        data[name] = {"first_ms": round(first * 1e3, 3), "warm_ms": round(warm * 1e3, 3)}
    first = sum(times["first_ms"] for times in data.values())
    warm = sum(times["warm_ms"] for times in data.values())
    return Outcome(reason=f"first calls {first:.1f} ms, warm calls {warm:.1f} ms", data=data)


def _heap_meter() -> Callable[[], int]:
    """Return a function that counts the bytes that malloc has handed out.

    Unlike resident memory, that count does not drift.
    """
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


def check_memory(libraries: Libraries, outcomes: dict[ProbeCheck, Outcome], device: str) -> Outcome:
    """Fail an operation that keeps more memory with every call."""
    import torch

    in_use = torch.cuda.memory_allocated if device == CUDA else _heap_meter()
    before = in_use()
    block = torch.empty(1 << 20, dtype=torch.uint8, device=device)
    if in_use() - before < len(block) // 2:
        raise Skipped("tensors come from an allocator whose memory cannot be counted")

    def bytes_kept_per_call(call: Callable[[], None]) -> int:
        gc.collect()
        start = in_use()
        for _ in range(CALLS_PER_ROUND):
            call()
        gc.collect()
        return int(in_use() - start) // CALLS_PER_ROUND

    data = {}
    for name, call in _working_calls(libraries, outcomes, device).items():
        call()
        for _ in range(ROUNDS):
            kept = bytes_kept_per_call(call)
            if kept < LEAK_BYTES_PER_CALL:
                break
        expect(kept < LEAK_BYTES_PER_CALL, f"{name} keeps {kept} more bytes with every call")
        data[name] = {"bytes_per_call": max(0, kept)}
    return Outcome(data=data)
