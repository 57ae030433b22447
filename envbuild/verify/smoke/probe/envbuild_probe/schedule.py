"""Run the checks in order. One process imports torch, and each check is a fork of that process.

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
# Importing torch gets this many times the timeout. Reading gigabytes from a cold network file
# system is slow, and must not count as a hang.
IMPORT_ALLOWANCE = 4

# How packages written for CUDA alone refuse a tensor on the CPU.
REFUSES_CPU = re.compile(r"CPU not supported|must be (on|a) CUDA")


def _processes_at_once() -> int:
    return min(MOST_AT_ONCE, len(os.sched_getaffinity(0)) + 1)


@dataclass(frozen=True)
class Schedule:
    """This runs the chosen checks of a suite, and puts what they show into `outcomes`."""

    suite: Suite
    chosen: frozenset[ProbeCheck]
    outcomes: dict[ProbeCheck, Outcome]
    scratch: Path
    timeout: int
    require_gpu: bool

    def run(self) -> None:
        """Run all stages. Without torch, only the other imports and the commands can be tried."""
        suite = self.suite
        timeout = self.timeout * IMPORT_ALLOWANCE
        torch_outcome = Process(self._run_with_torch, self.scratch, timeout).wait()
        for check, outcome in zip(suite.all(), torch_outcome.data.pop("outcomes", ())):
            if outcome:
                self.outcomes[check] = outcome
        self.outcomes[suite.torch] = torch_outcome
        if torch_outcome.status != PASSED:
            needing_torch = [suite.gpu, *suite.work, *suite.repeats, *suite.of_project]
            self._pass_over(needing_torch, SKIPPED, "`import torch` failed")
            self._run_stage(suite.imports, _processes_at_once())
        self._run_stage(suite.commands, at_once=1)

    def _run_with_torch(self) -> Outcome:
        """Import torch, and fork every check that needs it.

        Return the outcome of the import, whose data brings all others back to the parent process.
        """
        suite = self.suite
        torch_outcome = self._import_torch()
        gpu = self.outcomes[suite.gpu] = self._check_gpu()
        has_gpu = gpu.status == PASSED
        for stage in (suite.imports + suite.work, suite.repeats):
            self._run_stage([check for check in stage if check.device == CPU], _processes_at_once())
            on_gpu = [check for check in stage if check.device == CUDA]
            if has_gpu:
                self._run_stage(on_gpu, at_once=1)  # a GPU in exclusive mode takes one process
            elif gpu.status == FAILED:
                self._pass_over(on_gpu, SKIPPED, "`gpu` failed")
            elif self.require_gpu:
                self._pass_over(on_gpu, FAILED, f"--require-gpu, but {gpu.reason}")
            else:
                self._pass_over(on_gpu, SKIPPED, gpu.reason)
        if gpu.status == SKIPPED and self.require_gpu:
            reason = f"--require-gpu, but {gpu.reason}"
            self.outcomes[suite.gpu] = replace(gpu, status=FAILED, reason=reason)
        if suite.project:
            chosen = [check for check in suite.of_project if check in self.chosen]
            at_once = 1 if has_gpu else _processes_at_once()
            self.outcomes.update(
                suite.project.run(chosen, self.scratch, self.timeout, at_once, has_gpu)
            )
        torch_outcome.data["outcomes"] = [self.outcomes.get(check) for check in suite.all()]
        return torch_outcome

    def _import_torch(self) -> Outcome:
        # Checks run side by side, so each gets few threads, and none that spin while they wait.
        os.environ.setdefault("OMP_NUM_THREADS", "2")
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        started = time.monotonic()
        gc.disable()  # collecting costs a sixth of the import, and copies pages in every fork
        outcome = self.suite.torch.run(CPU) or Outcome()
        gc.freeze()
        gc.enable()
        outcome.seconds = time.monotonic() - started
        # From here on this process only waits for checks, which have timeouts of their own.
        signal.alarm(0)
        stop_on_signals()
        return outcome

    def _check_gpu(self) -> Outcome:
        check = partial(self.suite.gpu.run, CUDA)
        return run_in_processes([check], self.scratch, self.timeout, at_once=1)[0]

    def _run_stage(self, checks: Sequence[ProbeCheck], at_once: int) -> None:
        chosen = [check for check in checks if check in self.chosen]
        functions = [partial(self._run_check, check) for check in chosen]
        outcomes = run_in_processes(functions, self.scratch, self.timeout, at_once)
        self.outcomes.update(zip(chosen, outcomes))

    def _pass_over(self, checks: Sequence[ProbeCheck], status: str, reason: str) -> None:
        """Give the checks an outcome without running them."""
        for check in checks:
            self.outcomes[check] = Outcome(status, reason)

    def _run_check(self, check: ProbeCheck) -> Outcome | None:
        try:
            return check.run(check.device)
        except Exception as error:
            if check.device == CPU and self._works_only_on_gpu(error):
                raise Skipped(f"it works only on a GPU ({describe_error(error)})") from error
            raise

    def _works_only_on_gpu(self, error: Exception) -> bool:
        """Return whether an error on the CPU comes from a package that was built for CUDA alone."""
        torch_version = sys.modules.get("torch.version")
        if not (torch_version and torch_version.cuda):
            return False
        if REFUSES_CPU.search(str(error)):
            return True
        has_gpu = self.outcomes[self.suite.gpu].status == PASSED
        return not has_gpu and bool(NEEDS_GPU.search(str(error)))
