"""What a check is, and the three ways in which it ends."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Callable

CPU, CUDA = "cpu", "cuda"
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
# The names of these kinds of check go on with a package, a script and a number.
IMPORT_PREFIX, PROJECT_PREFIX, COMMAND_PREFIX = "import ", "project ", "command "
# How packages written for CUDA alone refuse a machine without a GPU.
NEEDS_GPU = re.compile(
    r"libcuda\.so\.1: cannot open|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|torch\.cuda\.is_available\(\) is False"
)


class Failed(Exception):
    """The environment gave a wrong answer."""


class Skipped(Exception):
    """The check cannot run here, through no fault of the environment."""


@dataclass
class Outcome:
    """This is how a check ended. Its fields go into the JSON results under these names."""

    status: str = PASSED
    reason: str = ""
    seconds: float = 0.0
    data: dict[str, Any] = field(default_factory=dict)
    # Whether this skip leaves the project's code untested, for another reason than the GPU.
    gap: bool = False


@dataclass(frozen=True)
class ProbeCheck:
    """One check on one device. `run` takes the device, and passes by returning."""

    name: str
    device: str
    run: Callable[[str], Outcome | None] = field(compare=False)


def expect(condition: object, otherwise: str) -> None:
    """Fail the check unless the condition holds. Unlike `assert`, this survives PYTHONOPTIMIZE."""
    if not condition:
        raise Failed(otherwise)


def expect_close(what: str, got: Any, wanted: Any, tolerance: float = 1e-4) -> None:
    """Compare a tensor or an array with nested lists, using no arithmetic of the environment's."""

    def compare(value: Any, right: Any, place: str) -> None:
        if isinstance(right, (list, tuple)):
            fits = isinstance(value, (list, tuple)) and len(value) == len(right)
            expect(fits, f"{what}{place} has the wrong shape")
            for index, (item, right_item) in enumerate(zip(value, right)):
                compare(item, right_item, f"{place}[{index}]")
        elif isinstance(value, list) or not abs(value - right) <= tolerance:  # NaN fails too
            raise Failed(f"{what}{place} is {value}, and should be {right:.6g}")

    compare(got.tolist() if hasattr(got, "tolist") else got, wanted, "")
