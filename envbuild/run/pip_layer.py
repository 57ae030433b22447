"""Keep what pip installs under `run`, in a folder for each user and recipe."""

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
# The two forms in which pip starts a script. The second is for a long path.
_SHEBANG = re.compile(
    rb"\A#!(?:/\S+/bin/python[\d.]*"
    rb"|/bin/sh\n'''exec' .*/bin/python[\d.]*\"? \"\$0\" \"\$@\"\n' ''')\n"
)
_MOST_NAMED = 6


@dataclass(frozen=True)
class LayerPackage:
    """A package that the user has added with pip."""

    name: str
    version: str
    # The folder of its code, if it was installed with `pip install -e`.
    editable: str | None
    # The locked version that it takes the place of.
    hides: str | None


class PipLayer:
    """A user site that lies on top of the environment, and outlasts each container."""

    def __init__(self, folder: Path, lock: Lock | None) -> None:
        self.folder = folder
        self._lock = lock

    def packages(self) -> list[LayerPackage]:
        """List what has been added, each with the locked version that it hides."""
        locked = installed_versions(self._lock) if self._lock else {}
        return [
            LayerPackage(added.name, added.version, added.editable or None, locked.get(added.name))
            for added in packages_in(self.folder).values()
        ]

    def drop(self) -> None:
        remove_tree(self.folder)

    def prepare(self) -> None:
        """Make the layer ready for a command, and say how it departs from the lock."""
        private_folder(self.folder)
        write_whole(self.folder / "settings/pip/pip.conf", _PIP_SETTINGS)
        self._repoint_scripts()
        packages = self.packages()
        if packages:
            # Those that hide a locked version matter most, and so come first.
            names = [
                f"{package.name} {package.version} (locked: {package.hides})"
                for package in packages
                if package.hides
            ]
            names += [package.name for package in packages if not package.hides]
            note(f"added with pip: {some_of(names, _MOST_NAMED)}")
        if self._lock:
            self._warn_if_environment_changed(self._lock, is_empty=not packages)

    def _warn_if_environment_changed(self, lock: Lock, *, is_empty: bool) -> None:
        """Warn if the packages were installed for another Python or torch than the lock's."""
        python = lock.python.rpartition(".")[0]
        device = f"CUDA {lock.torch.cuda}" if lock.torch.cuda else "the CPU"
        # Users' layers store this text, so rewording it would make every one of them look outdated.
        current = f"Python {python} and torch {lock.torch.version} for {device}"
        stamp = self.folder / "installed-for"
        if is_empty or not stamp.exists():
            write_whole(stamp, current)
            return
        installed_for = stamp.read_text()
        if installed_for != current:
            warn(
                f"pip added these packages beside {installed_for}, and the environment now has "
                f"{current}; remove them with --drop-pip, and install them again"
            )

    def _repoint_scripts(self) -> None:
        """Make the scripts use the Python on PATH.

        pip names the Python that installed them, and each new bundle is installed elsewhere.
        """
        for script in self.folder.glob("bin/*"):
            if script.is_symlink() or not script.is_file():
                continue
            with script.open("rb") as file:
                shebang = _SHEBANG.match(file.read(4096))
            if shebang:
                body = script.read_bytes()[shebang.end() :]
                script.write_bytes(b"#!/usr/bin/env python\n" + body)
