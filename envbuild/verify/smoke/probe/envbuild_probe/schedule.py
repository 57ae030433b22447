"""The order of work. One process imports torch, and each check is a fork of that process.

That process runs no operator and never asks for the GPU: neither OpenMP's threads nor CUDA
survive a fork.
"""

from __future__ import annotations

import gc
import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .isolate import Process, describe_error, run_in_processes, stop_on_signals
from .model import CPU, CUDA, FAILED, NEEDS_GPU, PASSED, SKIPPED, Outcome, ProbeCheck, Skipped
from .suite import Suite

MOST_AT_ONCE = 4
# Reading gigabytes from a cold network file system is slow, and must not count as a hang.
IMPORT_ALLOWANCE = 4

# How packages written for CUDA alone refuse a tensor on the CPU.
REFUSES_CPU = re.compile(r"CPU not supported|must be (on|a) CUDA")


def _width() -> int:
    return min(MOST_AT_ONCE, len(os.sched_getaffinity(0)) + 1)


@dataclass(frozen=True)
class Run:
    suite: Suite
    chosen: frozenset[ProbeCheck]
    outcomes: dict[ProbeCheck, Outcome]
    scratch: Path
    timeout: int
    require_gpu: bool

    def everything(self) -> None:
        suite = self.suite
        limit = self.timeout * IMPORT_ALLOWANCE
        with_torch = Process(self._with_torch, self.scratch, limit).wait()
        found = zip(suite.all(), with_torch.data.pop("outcomes", ()))
        self.outcomes.update({check: outcome for check, outcome in found if outcome})
        self.outcomes[suite.torch] = with_torch
        if with_torch.status != PASSED:
            unmet = Outcome(SKIPPED, "`import torch` failed")
            self._settle([suite.gpu, *suite.work, *suite.repeats, *suite.of_project], unmet)
            self._stage(suite.imports)
        self._stage(suite.commands, width=1)

    def _with_torch(self) -> Outcome:
        suite = self.suite
        # Checks run side by side, so each gets few threads, and none that spin while they wait.
        os.environ.setdefault("OMP_NUM_THREADS", "2")
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        started = time.monotonic()
        gc.disable()  # collecting costs a sixth of the import, and copies pages in every fork
        outcome = suite.torch.run(CPU) or Outcome()
        gc.freeze()
        gc.enable()
        outcome.seconds = time.monotonic() - started
        signal.alarm(0)
        stop_on_signals()

        (gpu,) = run_in_processes([partial(suite.gpu.run, CUDA)], self.scratch, self.timeout, 1)
        if gpu.status == SKIPPED and self.require_gpu:
            gpu = replace(gpu, status=FAILED, reason=f"--require-gpu, but {gpu.reason}")
            unmet = gpu
        else:
            unmet = gpu if gpu.status == SKIPPED else Outcome(SKIPPED, "`gpu` failed")
        self.outcomes[suite.gpu] = gpu
        for stage in (suite.imports + suite.work, suite.repeats):
            self._stage([check for check in stage if check.device == CPU])
            on_gpu = [check for check in stage if check.device == CUDA]
            if gpu.status == PASSED:
                self._stage(on_gpu, width=1)  # a GPU in exclusive mode takes one process
            else:
                self._settle(on_gpu, unmet)
        if suite.project:
            chosen = [check for check in suite.of_project if check in self.chosen]
            has_gpu = gpu.status == PASSED
            width = 1 if has_gpu else _width()
            self.outcomes.update(
                suite.project.run(chosen, self.scratch, self.timeout, width, has_gpu)
            )
        outcome.data["outcomes"] = [self.outcomes.get(check) for check in suite.all()]
        return outcome

    def _stage(self, checks: Sequence[ProbeCheck], width: int | None = None) -> None:
        chosen = [check for check in checks if check in self.chosen]
        width = width or _width()
        functions = [partial(self._attempt, check) for check in chosen]
        self.outcomes.update(
            zip(chosen, run_in_processes(functions, self.scratch, self.timeout, width))
        )

    def _settle(self, checks: Sequence[ProbeCheck], outcome: Outcome) -> None:
        self.outcomes.update({check: Outcome(outcome.status, outcome.reason) for check in checks})

    def _attempt(self, check: ProbeCheck) -> Outcome | None:
        try:
            return check.run(check.device)
        except Exception as error:
            build = sys.modules.get("torch.version")
            if build and build.cuda and check.device == CPU:
                has_gpu = self.outcomes[self.suite.gpu].status == PASSED
                if REFUSES_CPU.search(str(error)) or (NEEDS_GPU.search(str(error)) and not has_gpu):
                    raise Skipped(f"it works only on a GPU ({describe_error(error)})") from error
            raise
