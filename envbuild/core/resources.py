"""Find the folders that ship with envbuild."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent
INSTALLED = (PACKAGE / "_shipped").is_dir()


def shipped(folder: Literal["extensions", "lockfiles", "recipes", "templates"]) -> Path:
    """A wheel carries the folder inside the package; a checkout has it beside the package."""
    return (PACKAGE / "_shipped" if INSTALLED else PACKAGE.parent) / folder
