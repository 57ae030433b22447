"""Call a package's build backend: `build_wheel.py OUT BACKEND [BACKEND_PATH...]`."""

import functools
import importlib
import os
import sys


def main(out: str, backend: str, *backend_path: str) -> None:
    sys.path[:1] = [os.path.abspath(folder) for folder in backend_path]
    module, _, attribute = backend.partition(":")
    names = attribute.split(".") if attribute else []
    functools.reduce(getattr, names, importlib.import_module(module)).build_wheel(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
