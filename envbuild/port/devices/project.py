"""What one file's fixes must know of the others."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.port.devices.files import ScannedFile, read_module, read_source
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.port.devices.startup import Startup, sets_visible_devices
from envbuild.port.devices.torchscript import TorchScript, may_use_torchscript, uses_torchscript

_SETS_VISIBLE = re.compile(rf"{VISIBLE_DEVICES}\\?[\"']?\s*(?:\]\s*=|[,:=])")
_IMPORTS_TORCH = re.compile(r"(?:import|from) torch")


class DeviceFacts:
    """Every file is searched as text. All are parsed only once a fix depends on it."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.has_torch = False
        self._may_script: list[Path] = []
        self._naming_visible: list[Path] = []
        self._setting_visible: set[Path] = set()
        for path in paths:
            with suppress(InputError):
                self._survey(path, read_source(path).text)

    def _survey(self, path: Path, text: str) -> None:
        self.has_torch = self.has_torch or bool(_IMPORTS_TORCH.search(text))
        if may_use_torchscript(text):
            self._may_script.append(path)
        if VISIBLE_DEVICES in text:
            self._naming_visible.append(path)
        if _SETS_VISIBLE.search(text):
            self._setting_visible.add(path)

    def sets_visible_devices_outside(self, path: Path) -> bool:
        return bool(self._setting_visible - {path})

    @cached_property
    def torchscript(self) -> TorchScript:
        used = any(uses_torchscript(module.tree) for module in _modules(self._may_script))
        return TorchScript(_modules(self._paths if used else ()))

    @cached_property
    def startup(self) -> Startup:
        used = any(map(sets_visible_devices, _modules(self._naming_visible)))
        return Startup(_modules(self._paths if used else ()))


def _modules(paths: Sequence[Path]) -> Iterator[ScannedFile]:
    for path in paths:
        with suppress(InputError, SyntaxError, RecursionError):
            yield read_module(path)
