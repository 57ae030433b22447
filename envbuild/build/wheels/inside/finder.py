"""Import a checkout as after `setup.py develop`: its own Python, and the modules built from it."""

from __future__ import annotations

import os
import sys

# Python runs this at every start, so nothing is imported until it is needed.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec


class Finder:
    """Paths count from the checkout's root.

    `places` has the file of each top package. `modules` has each built module's file, and the
    folder in which a build in place would leave it.
    """

    def __init__(
        self,
        built: str,
        folder: str,
        marks: list[str],
        tops: list[str],
        places: dict[str, str],
        modules: dict[str, list[str]],
    ) -> None:
        self.built = os.path.join(os.path.dirname(__file__), built)
        self.folder, self.marks, self.tops = folder, marks, tops
        self.places, self.modules = places, modules
        self.tails = {name.rpartition(".")[2] for name in modules}
        self.started_in = os.path.realpath(".") if os.path.exists("./..") else "/"

    def is_checkout(self, folder: str) -> bool:
        return all(os.path.exists(os.path.join(folder, mark)) for mark in self.marks)

    def is_in_checkout(self, searched: str, folder: str) -> bool:
        """Return whether the path `searched` is a checkout's `folder`, and not a namesake of it."""
        suffix = f"/{folder}" if folder else ""
        for path in (os.path.abspath(searched), os.path.realpath(searched)):
            if path.endswith(suffix) and self.is_checkout(path[: len(path) - len(suffix)] or "/"):
                return True
        return False

    def root(self) -> str | None:
        """The checkout that holds the script, else the starting folder, else ENVBUILD_PROJECT."""
        script = os.path.join(self.started_in, sys.path[0] if sys.path else "")
        for start in (script, self.started_in, os.environ.get("ENVBUILD_PROJECT", "/")):
            folder, last = os.path.realpath(start), None
            while folder != last:
                if self.is_checkout(folder):
                    return folder
                folder, last = os.path.dirname(folder), folder
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        is_own, tail = name.partition(".")[0] in self.tops, name.rpartition(".")[2]
        if not is_own and tail not in self.tails:
            return None
        from importlib.machinery import PathFinder
        from importlib.util import spec_from_file_location

        # This wins over a file that an earlier build left in the checkout.
        file = self.built_file(name, path)
        if file:
            return spec_from_file_location(name, os.path.join(self.built, file))
        usual = PathFinder.find_spec(name, path) if is_own else None
        if not is_own or (usual and usual.has_location):
            return None
        if name in self.modules:
            return spec_from_file_location(name, os.path.join(self.built, self.modules[name][0]))
        root = self.root() if name == tail else None
        if root and name in self.places and os.path.exists(os.path.join(root, self.places[name])):
            return spec_from_file_location(name, os.path.join(root, self.places[name]))
        homes = [os.path.join(root, self.folder, inner) for inner in ("", "src")] if root else []
        own = PathFinder.find_spec(name, [*homes, os.path.join(self.built, *name.split(".")[:-1])])
        if own and not own.has_location:  # a folder with no __init__.py may lie in several places
            others = list(usual.submodule_search_locations or ()) if usual else []
            own.submodule_search_locations = others + list(own.submodule_search_locations or ())
        return own

    def built_file(self, name: str, path: Sequence[str] | None) -> str | None:
        """By its whole name inside a package, or by the folder in which it is looked for."""
        if "." in name and name in self.modules:
            return self.modules[name][0]
        search_path = sys.path if path is None else path
        for module, (file, folder) in self.modules.items():
            if module.rpartition(".")[2] != name.rpartition(".")[2]:
                continue
            if any(self.is_in_checkout(searched, folder) for searched in search_path):
                return file
        return None
