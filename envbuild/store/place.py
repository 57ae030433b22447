"""Where the cache lies."""

import os
from pathlib import Path

from platformdirs.unix import Unix

# The cache's folder for the records of finished builds.
BUILDS = "builds"


def cache_root() -> Path:
    if moved := os.environ.get("ENVBUILD_CACHE"):
        return Path(moved).expanduser().absolute()
    return Unix("envbuild").user_cache_path
