"""What pip installs under `run`: a folder for each user and recipe, on top of the environment."""

import re
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.install.inside.added import packages_in
from envbuild.core.events import note, some_of, warn
from envbuild.core.files import remove_tree, write_whole
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.run.workspace import private_folder

# PIP_USER would also hide the environment's own packages from `pip list` and `pip freeze`.
_PIP_SETTINGS = "[install]\nuser = true\n"
# pip's two forms of a script's head. The second is for a long path.
_SHEBANG = re.compile(
    rb"\A#!(?:/\S+/bin/python[\d.]*"
    rb"|/bin/sh\n'''exec' .*/bin/python[\d.]*\"? \"\$0\" \"\$@\"\n' ''')\n"
)
_MOST_NAMED = 6


@dataclass(frozen=True)
class LayerPackage:
    name: str
    version: str
    editable: str | None
    # The locked version that it takes the place of.
    hides: str | None


class PipLayer:
    def __init__(self, folder: Path, lock: Lock | None) -> None:
        self.folder = folder
        self._lock = lock

    def packages(self) -> list[LayerPackage]:
        locked = installed_versions(self._lock) if self._lock else {}
        return [
            LayerPackage(one.name, one.version, one.editable or None, locked.get(one.name))
            for one in packages_in(self.folder).values()
        ]

    def drop(self) -> None:
        remove_tree(self.folder)

    def prepare(self) -> None:
        """Make it ready for a command, and say how it departs from the lock."""
        private_folder(self.folder)
        write_whole(self.folder / "settings/pip/pip.conf", _PIP_SETTINGS)
        self._repoint_scripts()
        packages = self.packages()
        if packages:
            names = [
                f"{one.name} {one.version} (locked: {one.hides})" if one.hides else one.name
                for one in sorted(packages, key=lambda one: not one.hides)
            ]
            note(f"added with pip: {some_of(names, _MOST_NAMED)}")
        if self._lock:
            self._check_fit(self._lock, is_empty=not packages)

    def _check_fit(self, lock: Lock, *, is_empty: bool) -> None:
        cuda = f"CUDA {lock.torch.cuda}" if lock.torch.cuda else "the CPU"
        now = f"Python {lock.python.rpartition('.')[0]} and torch {lock.torch.version} for {cuda}"
        stamp = self.folder / "installed-for"
        if is_empty or not stamp.exists():
            write_whole(stamp, now)
        elif (then := stamp.read_text()) != now:
            warn(
                f"pip added these packages beside {then}, and the environment now has {now}; "
                "remove them with --drop-pip, and install them again"
            )

    def _repoint_scripts(self) -> None:
        """A script names the Python that installed it, and each new bundle lies elsewhere."""
        for script in self.folder.glob("bin/*"):
            if script.is_file() and not script.is_symlink():
                with script.open("rb") as file:
                    head = _SHEBANG.match(file.read(4096))
                if head:
                    script.write_bytes(
                        b"#!/usr/bin/env python\n" + script.read_bytes()[head.end() :]
                    )
