"""Have a build backend write a .dist-info: `write_metadata.py NEEDS OUT BACKEND [PATH...]`."""

from __future__ import annotations

import functools
import importlib
import os
import site
import sys
import zipfile


def main(needs: str, out: str, backend: str, *backend_path: str) -> None:
    """Import the backend with the packages in `needs`, and have it write into `out`."""
    sys.path[:1] = [os.path.abspath(folder) for folder in backend_path]
    site.addsitedir(needs)
    site.setquit()  # many a setup.py calls `exit`, which -S leaves undefined
    module, _, attribute = backend.partition(":")
    names = attribute.split(".") if attribute else []
    hooks = functools.reduce(getattr, names, importlib.import_module(module))
    if hasattr(hooks, "prepare_metadata_for_build_wheel"):
        hooks.prepare_metadata_for_build_wheel(out)
        return
    # That hook is optional, and without it the wheel itself has to tell.
    with zipfile.ZipFile(os.path.join(out, hooks.build_wheel(out))) as wheel:
        wheel.extractall(out, [name for name in wheel.namelist() if name.endswith("/METADATA")])


if __name__ == "__main__":
    main(*sys.argv[1:])
