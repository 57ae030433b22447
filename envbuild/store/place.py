"""Where the cache lies."""

import os
from pathlib import Path

# Its folder for the records of finished builds.
BUILDS = "builds"


def cache_root() -> Path:
    if moved := os.environ.get("ENVBUILD_CACHE"):
        return Path(moved).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "envbuild"
