"""Tell a package's own code from the headers of torch, Python, CUDA and the compiler."""

from __future__ import annotations

import glob
import os
from typing import Any, NamedTuple

from .preprocessor import TranslationUnit, tokens


class Origins(NamedTuple):
    """These are the folders of torch's and Python's headers, and of the compilers' and CUDA's.

    Every other file is the package's own code, and so are the libraries that it brings.
    """

    torch: tuple[str, ...]
    system: tuple[str, ...]

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Origins:
        """Take the folders from the shortcuts' settings."""
        torch = []
        for folder in settings["torch"]:
            # In conda-forge's torch, ATen and its neighbours are links to another folder.
            torch += [folder, *glob.glob(glob.escape(folder) + "/*/")]
        toolchain = os.path.dirname(os.path.dirname(settings["preprocessor"]))
        return cls(_prefixes(torch), _prefixes([toolchain, *settings["cuda"]]))


def _prefixes(folders: list[str]) -> tuple[str, ...]:
    return tuple(os.path.realpath(folder) + "/" for folder in folders)


def own_tokens(unit: TranslationUnit, origins: Origins) -> list[str]:
    """Return the tokens of the package's own code, with its macros expanded."""
    libraries = origins.torch + origins.system
    own = [piece.text for piece in unit.pieces if not piece.file.startswith(libraries)]
    return tokens("".join(own))
