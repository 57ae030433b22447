"""Run something before a library's function, without changing what the function does."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from envbuild.verify.fake_gpu.inside.envbuild_fake_gpu.hooks import after_import
else:
    from envbuild_fake_gpu.hooks import after_import

__all__ = ["after_import", "before_each_call"]


def before_each_call(owner: Any, name: str, observe: Callable[..., None]) -> None:
    """Show `observe` the arguments of each call of a module's function or a class's method."""
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with suppress(TypeError):  # the function itself says what is wrong with its arguments
            observe(*args, **kwargs)
        return function(*args, **kwargs)

    setattr(owner, name, call)
