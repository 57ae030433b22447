"""Find the folders that ship with envbuild."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent
INSTALLED = (PACKAGE / "_shipped").is_dir()


def shipped(folder: Literal["catalog", "extensions", "lockfiles", "recipes", "templates"]) -> Path:
    """Return a shipped folder: inside the package in a wheel, and beside it in a checkout."""
    return (PACKAGE / "_shipped" if INSTALLED else PACKAGE.parent) / folder


def _fail(error: OSError) -> None:
    raise error


@cache
def code_digest(*packages: str) -> str:
    """Hash these packages of envbuild's code. With no argument, hash all code and templates.

    A missing folder is an error: after a rename, a cache key would stop following the code.
    """
    digest = hashlib.sha256()
    for top in [PACKAGE / name for name in packages] or [PACKAGE, shipped("templates")]:
        for parent, folders, files in os.walk(top, onerror=_fail):
            folders[:] = sorted(set(folders) - {"__pycache__", "_shipped"})
            for name in sorted(files):
                digest.update(name.encode() + Path(parent, name).read_bytes())
    return digest.hexdigest()
