"""Change a module right after its import, without importing it earlier than the program would."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable


class _ImportWatcher:
    """A finder that lets the usual ones find a module, and adds a step to the module's loader."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._then = then
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the watched module's spec, and leave every other module to the next finder."""
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_change(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:  # a reload must not change the module twice
                sys.meta_path.remove(self)
                self._then(module)

        loader.exec_module = execute_and_change
        return spec


def after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    """Call `then` with the module once it has been imported."""
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, then))
