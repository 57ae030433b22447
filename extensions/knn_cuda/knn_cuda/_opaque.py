"""Makes the search one closed step to autograd, torch.jit.trace and torch.compile.

The tracer cannot follow it. torch.compile would unroll it, and gives wrong neighbours when it does.
"""

from __future__ import annotations

import sys
from contextlib import contextmanager
from typing import Any, Callable, Iterator, NoReturn

import torch
from torch import Tensor


def call_opaquely(search: Callable[..., tuple], *arguments: Any) -> tuple[Tensor, Tensor]:
    dynamo = sys.modules.get("torch._dynamo")  # not imported here: that takes seconds
    apply = _Search.apply if dynamo is None else dynamo.disable(_Search.apply)
    return apply(search, *arguments)


class _Search(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, search: Callable[..., tuple], *arguments: Any) -> tuple[Tensor, Tensor]:
        with _untraced():
            dist, idx = search(*arguments)
        ctx.mark_non_differentiable(dist, idx)
        return dist, idx

    @staticmethod
    def symbolic(*_: Any) -> NoReturn:
        raise RuntimeError("KNN has no ONNX operator: compute it outside the model")


@contextmanager
def _untraced() -> Iterator[None]:
    tracer = getattr(torch._C, "_get_tracing_state", lambda: None)()  # torch is retiring it
    if tracer is None:
        yield
        return
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(tracer)
