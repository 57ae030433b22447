"""Note when a model is built and an optimizer steps, and end the command after a few steps."""

from __future__ import annotations

import atexit
import functools
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from . import journal
from .wrapping import before_each_call

# The second step is the first to meet an optimizer's state, and a graph that was not freed.
ENOUGH_STEPS = 3

_leader = int(os.environ.get(journal.LEADER, "0"))


def end_command(kind: str, subject: str = "") -> None:
    """Note why the rehearsal is over, and end it in a way that no `except` can catch."""
    journal.note(kind, subject)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    if _leader and _leader != os.getpid():
        with suppress(OSError):
            os.kill(_leader, signal.SIGKILL)  # the sandbox then ends all the others
    os._exit(0)


class _Progress:
    """This holds what one process has done with torch so far."""

    def __init__(self, torch: Any, has_real_gpu: bool) -> None:
        self._torch = torch
        self._has_real_gpu = has_real_gpu
        self._has_model = False
        self._steps: dict[int, int] = {}
        self._is_stepping = False
        self._watched: set[type] = set()

    def note_gpu(self) -> None:
        """Note that the real GPU is in use, if it is."""
        if self._has_real_gpu and self._torch.cuda.is_initialized():
            journal.note(journal.REAL_GPU)

    def see_module(self, module: Any, *args: Any, **kwargs: Any) -> None:
        """Take a module with parameters, which is being moved or loaded, for the model."""
        if not self._has_model and next(module.parameters(), None) is not None:
            self._note_model()

    def see_optimizer(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        """Count the steps of a new optimizer's class, since each class has a `step` of its own."""
        self._note_model()
        kind = type(optimizer)
        if kind in self._watched:
            return
        self._watched.add(kind)
        step = kind.step

        @functools.wraps(step)
        def counted_step(*args: Any, **kwargs: Any) -> Any:
            if self._is_stepping:  # one optimizer may wrap another
                return step(*args, **kwargs)
            self._is_stepping = True
            try:
                result = step(*args, **kwargs)
            finally:
                self._is_stepping = False
            self._count_step(args[0])
            return result

        kind.step = counted_step

    def _note_model(self) -> None:
        if not self._has_model:
            self._has_model = True
            journal.note(journal.MODEL)

    def _count_step(self, optimizer: Any) -> None:
        """Count a step if it had gradients. Warm-up schedules often take one without."""
        parameters = [one for group in optimizer.param_groups for one in group["params"]]
        if all(parameter.grad is None for parameter in parameters):
            return
        count = self._steps[id(optimizer)] = self._steps.get(id(optimizer), 0) + 1
        self.note_gpu()
        journal.note(journal.STEP, str(count))
        if count == ENOUGH_STEPS:
            end_command(journal.ENOUGH)


def watch(torch: Any, has_real_gpu: bool) -> None:
    """Watch this process's modules and optimizers."""
    progress = _Progress(torch, has_real_gpu)
    before_each_call(torch.nn.Module, "_apply", progress.see_module)
    before_each_call(torch.nn.Module, "load_state_dict", progress.see_module)
    before_each_call(torch.optim.Optimizer, "__init__", progress.see_optimizer)
    atexit.register(progress.note_gpu)
