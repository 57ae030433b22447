"""Look up the names and keywords that the project's code uses, in the packages as they are here.

An import says nothing of what a function will ask for an hour later. Nothing is called.
"""

from __future__ import annotations

import importlib
import inspect
import sys
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envbuild.source.imports.dotted_names import DottedName, dotted_names
else:
    from ..imports.dotted_names import dotted_names


@dataclass(frozen=True)
class MissingName:
    """A line of the project uses a name that is not there, or calls it in a way that it refuses."""

    file: str
    line: int
    name: str
    error: str
    # Whether a main script reaches the file.
    is_main: bool


def missing_names(
    file: str, source: bytes, own_modules: Collection[str], is_main: bool
) -> Iterator[MissingName]:
    """Yield the faults of one file. A package whose import has failed is passed over."""
    for use in dotted_names(source):
        top = use.name.partition(".")[0]
        if top in own_modules or top not in sys.modules:
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                error = _fault_of(use)
        except Exception:  # a library's own look-up may raise anything, which proves nothing
            continue
        if error:
            yield MissingName(file, use.line, use.name, error, is_main)


def _fault_of(use: DottedName) -> str:
    """Say what is wrong with a use. Return "" if nothing is, or if that cannot be told."""
    path, *attributes = use.name.split(".")
    value: Any = sys.modules[path]
    for attribute in attributes:
        # Any other object may gain attributes as the program runs, and so may `sys`.
        is_fixed = type(value) is ModuleType or inspect.isclass(value)
        if not is_fixed or value is sys:
            return ""
        parent, path = path, f"{path}.{attribute}"
        if hasattr(value, attribute):
            value = getattr(value, attribute)
        elif path in sys.modules or (hasattr(value, "__path__") and find_spec(path)):
            value = importlib.import_module(path)
        else:
            return f"{parent} has no `{attribute}`"
    return _fault_of_call(value, use) if use.is_called else ""


def _fault_of_call(function: Any, use: DottedName) -> str:
    """Hold a call to its function's signature. That of compiled code is often wrong or missing."""
    code = function.__init__ if inspect.isclass(function) else function
    if not inspect.isfunction(code) and not inspect.ismethod(code):
        return ""
    # A decorator may accept old keywords, so it is the decorator's signature that counts.
    signature = inspect.signature(function, follow_wrapped=False)
    bind = signature.bind_partial if use.has_more_arguments else signature.bind
    try:
        bind(*[None] * use.positional, **dict.fromkeys(use.keywords))
    except TypeError as error:
        return f"{use.name}(): {error}"
    return ""
