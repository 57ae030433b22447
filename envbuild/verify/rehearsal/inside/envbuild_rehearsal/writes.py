"""Let a command overwrite a large file, which the working copy holds only as a link."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import journal
from .wrapping import before_each_call

_copy = os.environ.get(journal.COPY, "")


def _replace_link(path: Any, keep_content: bool) -> None:
    """Put a file of the copy's own in place of a link to the read-only original."""
    if not isinstance(path, (str, os.PathLike)) or not os.path.islink(path):
        return
    folder, name = os.path.split(os.path.abspath(path))
    original = os.readlink(os.fspath(path))
    if os.path.join(os.path.realpath(folder), name) != os.path.realpath(_copy) + original:
        return
    os.unlink(path)
    if keep_content:
        import shutil

        shutil.copyfile(original, path)


def _before_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        _replace_link(arguments[0], keep_content=not arguments[2] & os.O_TRUNC)


def _before_saving(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    _replace_link(f, keep_content=False)


def allow() -> None:
    """Watch the files that Python itself opens. It can tell of them from 3.8 on."""
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_before_opening)


def allow_checkpoints(torch: Any) -> None:
    """Watch `torch.save`, which opens its file in C++."""
    before_each_call(torch, "save", _before_saving)
