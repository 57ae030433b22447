"""Call a package's build backend: `build_wheel.py OUT SETTINGS BACKEND [BACKEND_PATH...]`.

The source lies in `source`, beside this file.
"""

from __future__ import annotations

import builtins
import functools
import glob
import importlib
import io
import json
import operator
import os
import sys
import sysconfig
from typing import Any, Callable

HERE = os.path.dirname(os.path.abspath(__file__))
SOURCE = os.path.join(os.path.realpath(HERE), "source", "")
# These modules open and test files only on behalf of their callers.
GO_BETWEENS = ("genericpath", "posixpath", "os", "pathlib", "codecs")


def site_packages_entries() -> set[str]:
    """List the environment's packages, to notice a setup.py that installs or removes one."""
    return set(os.listdir(sysconfig.get_path("purelib"))) - {"__pycache__"}


def announce_sources() -> None:
    """Print the number of files to compile once `setup` knows it, for the progress display."""
    distribution = getattr(sys.modules.get("setuptools"), "Distribution", None)
    if distribution is None:  # another backend
        return
    run_commands = distribution.run_commands

    def announce_and_run(self: Any) -> None:
        count = sum(len(getattr(module, "sources", ())) for module in self.ext_modules or ())
        print(f"envbuild: {count} files to compile", flush=True)
        run_commands(self)

    distribution.run_commands = announce_and_run


def is_asked_by_the_package() -> bool:
    """Return whether the current call comes from the package's code, and not from setuptools."""
    frame: Any = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_globals is not globals() and module not in GO_BETWEENS:
            return os.path.abspath(frame.f_globals.get("__file__") or "/").startswith(SOURCE)
        frame = frame.f_back
    return False


class UnboundFunction:
    """Wrap a function so that, like a built-in, it does not become a method in a class."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **options)


class FileWatch:
    """Record which files the package's own setup code asks for.

    The build has a copy of only some of the user's files. envbuild compares this record with the
    user's folder, and so notices a file whose name was computed, and which the copy lacks.
    """

    def __init__(self) -> None:
        self.paths: dict[str, set[str]] = {"missed": set(), "read": set(), "patterns": set()}
        os.stat = self.watching(os.stat)
        builtins.open = io.open = self.watching(io.open, "read")
        glob.glob = self.watching(glob.glob, "patterns")
        glob.iglob = self.watching(glob.iglob, "patterns")
        # shutil looks its functions up in these sets.
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            supported.add(os.stat)

    def watching(self, function: Callable[..., Any], on_success: str | None = None) -> Any:
        """Wrap a function of a path. A success is recorded under `on_success`, if given."""

        @functools.wraps(function)
        def watched(*arguments: Any, **options: Any) -> Any:
            try:
                result = function(*arguments, **options)
            except FileNotFoundError:
                self.record("missed", arguments)
                raise
            if on_success:
                self.record(on_success, arguments)
            return result

        return UnboundFunction(watched)

    def record(self, kind: str, arguments: tuple[Any, ...]) -> None:
        """Note the path in a call's arguments, if the package asked for a file of its source."""
        if not arguments or not isinstance(arguments[0], (str, os.PathLike)):
            return
        mode = str(arguments[1]) if kind == "read" and len(arguments) > 1 else "r"
        is_writing = any(letter in mode for letter in "wax")
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.startswith(SOURCE) and not is_writing and is_asked_by_the_package():
            self.paths[kind].add(path[len(SOURCE) :])

    def save(self) -> None:
        """Write the record where envbuild looks for it."""
        with open(os.path.join(HERE, "asked.json"), "w") as file:
            json.dump({kind: sorted(paths) for kind, paths in self.paths.items()}, file)


def main(out: str, settings: str, backend: str, *backend_path: str) -> None:
    """Build the wheel into the folder `out`. `settings` are PEP 517's, as JSON."""
    sys.path[:1] = [os.path.abspath(folder) for folder in backend_path]
    module, _, attribute = backend.partition(":")
    before = site_packages_entries()
    watch = FileWatch()  # before the backend imports pathlib, which keeps the functions it finds
    hooks: Any = importlib.import_module(module)
    if attribute:
        hooks = operator.attrgetter(attribute)(hooks)
    announce_sources()
    hooks.build_wheel(out, json.loads(settings) or None)
    watch.save()
    changed = ", ".join(sorted(before ^ site_packages_entries()))
    if changed:
        sys.exit(f"error: the build changed the environment that it runs in: {changed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
