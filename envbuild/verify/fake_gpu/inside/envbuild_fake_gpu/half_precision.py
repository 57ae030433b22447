"""Let mixed precision run on the CPU, which lacks many of CUDA's half-precision operators.

Under autocast everything is computed in float32. The fake GPU therefore shows that the code runs,
and says nothing about overflow or lost precision.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from . import places

_HALVES = (torch.float16, torch.bfloat16)


def _widened(tensor: Any) -> Any:
    return tensor.float() if tensor.dtype in _HALVES else tensor


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function, and again in float32 if half precision is all that stands in its way."""
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        halves = [tensor for tensor in places.tensors_in((args, kwargs)) if tensor.dtype in _HALVES]
        is_autocast = torch.is_autocast_enabled()
        if not halves or not (is_autocast or "not implemented for" in str(error)):
            raise
    wide_args, wide_kwargs = places.map_tensors(_widened, (args, kwargs))
    result = function(*wide_args, **wide_kwargs)
    if wide_args and result is wide_args[0]:  # it worked in place, on the copy
        return args[0] if result is args[0] else args[0].copy_(result)
    if is_autocast:
        return result

    def narrowed(tensor: Any) -> Any:
        return tensor.to(halves[0].dtype) if tensor.dtype == torch.float32 else tensor

    return places.map_tensors(narrowed, result)


def _unscale(_: Any, gradients: Any, found_inf: Any, inverse_scale: Any) -> None:
    """Do GradScaler's unscaling, which older releases of torch have only for CUDA."""
    for gradient in gradients:
        if not torch.isfinite(gradient).all():
            found_inf.fill_(1.0)
        gradient.mul_(inverse_scale.item())


def _update_scale(
    _: Any, scale: Any, streak: Any, found_inf: Any, growth: float, backoff: float, interval: int
) -> Any:
    """Shrink GradScaler's scale after an overflow, and grow it after enough steps without one."""
    streak.add_(1)
    if found_inf.item():
        scale.mul_(backoff)
        streak.zero_()
    elif streak.item() == interval:
        scale.mul_(growth)
        streak.zero_()
    return scale


SPECIAL: dict[str, Callable[..., Any]] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_amp_update_scale_": _update_scale,
}
