"""Find the folders that ship with envbuild."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: Literal["extensions", "lockfiles", "recipes", "templates"]) -> Path:
    """A wheel carries the folder inside the package; a checkout has it beside the package."""
    installed = PACKAGE / "_shipped"
    return (installed if installed.is_dir() else PACKAGE.parent) / folder
