"""Test the environment that runs this file: `python smoke.py --help`."""

import os
import sys

FOLDER = os.path.dirname(os.path.realpath(__file__))
if __name__ == "__main__":
    # No file beside this one may stand in for a module. Python has loaded `os` and `sys` already.
    sys.path = [entry for entry in sys.path if entry != FOLDER]

from importlib import import_module  # noqa: E402
from importlib.machinery import ModuleSpec, SourceFileLoader  # noqa: E402
from importlib.util import spec_from_file_location  # noqa: E402
from types import CodeType  # noqa: E402


def is_listed(file: str) -> bool:
    """Return whether a bundle's list has this file. An image has no list, so there any counts."""
    try:
        with open(os.path.join(FOLDER, "SHA256SUMS"), encoding="utf-8") as sums:
            return f"  {file}\n" in sums.read()
    except FileNotFoundError:
        return os.path.isfile(os.path.join(FOLDER, file))


class SourceLoader(SourceFileLoader):
    """This loader neither reads nor writes bytecode, which no list covers."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class ProbeFinder:
    """This finds the probe's modules among the listed files, and nowhere else."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name.partition(".")[0] != "envbuild_probe":
            return None
        stem = name.replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if is_listed(file):
                source = os.path.join(FOLDER, file)
                return spec_from_file_location(name, source, loader=SourceLoader(name, source))
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


if __name__ == "__main__":
    sys.meta_path.insert(0, ProbeFinder())
    sys.exit(import_module("envbuild_probe.main").main(FOLDER))
