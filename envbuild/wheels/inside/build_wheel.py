"""Call a package's build backend: `build_wheel.py OUT SETTINGS BACKEND [BACKEND_PATH...]`."""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
import sysconfig
from typing import Any


def installed() -> set[str]:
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


def main(out: str, settings: str, backend: str, *backend_path: str) -> None:
    sys.path[:1] = [os.path.abspath(folder) for folder in backend_path]
    module, _, attribute = backend.partition(":")
    names = attribute.split(".") if attribute else []
    before = installed()
    hooks = functools.reduce(getattr, names, importlib.import_module(module))
    announce_sources()
    hooks.build_wheel(out, json.loads(settings) or None)
    changed = ", ".join(sorted(before ^ installed()))
    if changed:
        sys.exit(f"error: the build changed the environment that it runs in: {changed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
