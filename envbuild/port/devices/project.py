"""What one file's fixes must know of the project's other files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.port.devices.files import ScannedFile, read_scanned, read_source
from envbuild.port.devices.memory import ChangesByName, Memory
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.port.devices.startup import Startup, sets_visible_devices
from envbuild.port.devices.torchscript import TorchScript, may_use_torchscript, uses_torchscript

_SETS_VISIBLE_DEVICES = re.compile(rf"{VISIBLE_DEVICES}\\?[\"']?\s*(?:\]\s*=|[,:=])")
_CALLED_OR_IMPORTED = re.compile(r"\b\w+(?=\(| as )")
_IMPORTS_TORCH = re.compile(r"(?:import|from) torch")


class DeviceFacts:
    """This holds the facts about a whole project that decide whether a fix is safe.

    Every file is searched as text. All are parsed only once a fix depends on it, and then one at a
    time: only names are kept, never trees.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.has_torch = False
        self._may_use_torchscript: list[Path] = []
        self._mention_visible_devices: list[Path] = []
        self._set_visible_devices: set[Path] = set()
        for path in paths:
            with suppress(InputError):
                self._search(path, read_source(path).text)

    def _search(self, path: Path, text: str) -> None:
        self.has_torch = self.has_torch or bool(_IMPORTS_TORCH.search(text))
        if may_use_torchscript(text):
            self._may_use_torchscript.append(path)
        if VISIBLE_DEVICES in text:
            self._mention_visible_devices.append(path)
        if _SETS_VISIBLE_DEVICES.search(text):
            self._set_visible_devices.add(path)

    def sets_visible_devices_outside(self, path: Path) -> bool:
        """Return whether any other file seems to set CUDA_VISIBLE_DEVICES."""
        return bool(self._set_visible_devices - {path})

    @cached_property
    def torchscript(self) -> TorchScript:
        """Work out which code TorchScript may compile."""
        candidates = _read_each(self._may_use_torchscript)
        is_used = any(uses_torchscript(scanned.python) for scanned in candidates)
        return TorchScript(_read_each(self._paths if is_used else ()))

    @cached_property
    def startup(self) -> Startup:
        """Work out which code may run before CUDA_VISIBLE_DEVICES is set."""
        candidates = _read_each(self._mention_visible_devices)
        is_set = any(sets_visible_devices(scanned) for scanned in candidates)
        return Startup(_read_each(self._paths if is_set else ()))

    @cached_property
    def changes_in_place(self) -> ChangesByName:
        """Work out which functions change an argument, and whose results are changed.

        A file is read again when a name that it has turns out to be one of them.
        """
        known = ChangesByName()
        paths_by_word: dict[str, set[Path]] = defaultdict(set)
        waiting = self._paths if len(self._paths) > 1 else ()
        while waiting:
            arguments_of, results_of = set(known.arguments_of), set(known.results_of)
            for scanned in _read_each(waiting):
                with suppress(RecursionError):
                    found = Memory(scanned.python, known).changes_for_others()
                    arguments_of |= found.arguments_of
                    results_of |= found.results_of
                for word in _CALLED_OR_IMPORTED.findall(scanned.python.text):
                    paths_by_word[word].add(scanned.path)
            new_names = (arguments_of - known.arguments_of) | (results_of - known.results_of)
            waiting = sorted({path for name in new_names for path in paths_by_word[name]})
            known = ChangesByName(frozenset(arguments_of), frozenset(results_of))
        return known


def _read_each(paths: Sequence[Path]) -> Iterator[ScannedFile]:
    """Yield the files that can be read and parsed."""
    for path in paths:
        with suppress(InputError, SyntaxError, RecursionError):
            yield read_scanned(path)
