"""Tell copies, of another project or of this one, from the user's own code.

`source.checkout` shares these rules. They live here because the import graph runs without envbuild.
"""

from __future__ import annotations

import re
from collections.abc import Collection

_README = re.compile(r"readme(\.(md|rst|txt))?", re.IGNORECASE)
_REQUIREMENTS = re.compile(r"requirements?\.txt|environment\.ya?ml|\.gitmodules", re.IGNORECASE)
_HIDDEN_OR_LOGS = re.compile(
    r"\..*|wandb"
    r"|(logs?|outputs?|runs|results?|checkpoints?|ckpts?|work_dirs?|lightning_logs)([_-].*)?"
)


def may_hold_copies(basename: str) -> bool:
    """Return whether a folder is named like those in which editors and runs copy the code."""
    return _HIDDEN_OR_LOGS.fullmatch(basename) is not None


def is_vendored_folder(entries: Collection[str]) -> bool:
    """Return whether a folder below the root, with entries of these names, is another project.

    It is if it has a README and requirements of its own.
    """
    has_readme = any(_README.fullmatch(name) for name in entries)
    return has_readme and any(_REQUIREMENTS.fullmatch(name) for name in entries)


def is_subproject(entries: Collection[str]) -> bool:
    """Return whether a folder below the root is built, cloned or licensed on its own.

    Its scripts are not the project's entry scripts. Its code may still be the project's own, as
    an extension with a setup.py is, so this does not make it vendored.
    """
    return "setup.py" in entries or ".git" in entries or "LICENSE" in entries
