"""Keep the user's other files from a build, although a link or a `../` leads to them.

envbuild copies a build's files before the sandbox starts, so the sandbox cannot refuse them.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.files import holds_home
from envbuild.source.checkout import is_code
from envbuild.source.ignored import repository_of
from envbuild.source.packaging.build_inputs import BuildInputs
from envbuild.source.packaging.metadata import setup_text

# Besides code, packages share these through links.
_SHARED = re.compile(r"(?i)(readme|licen[cs]e|copying|version|cmakelists).*|.*\.cmake")
_DECLARES_DATA = re.compile(rb"package[_-]data")


def private_files(
    inputs: BuildInputs, names: Iterable[str], origin: Path, project: Path | None
) -> set[str]:
    """Return those of `names` that lie outside the checkout, and are not code that it shares."""
    own_folders = _own_folders(origin, project)
    private = set()
    for name in names:
        real_path = Path(os.path.realpath(inputs.files[name]))
        if any(real_path.is_relative_to(folder) for folder in own_folders):
            continue
        from_common_parent = real_path.relative_to(os.path.commonpath([real_path, origin]))
        is_hidden = any(part.startswith(".") for part in from_common_parent.parts)
        is_linked = real_path != inputs.root / name
        is_shared = is_code(real_path.name) or _SHARED.fullmatch(real_path.name)
        if is_hidden or (is_linked and not is_shared):
            private.add(name)
    return private


def _own_folders(origin: Path, project: Path | None) -> list[Path]:
    """Return the package's folder, its project and its repository, unless that holds dotfiles."""
    folders = [origin]
    repository = repository_of(origin.parent)
    if repository and not holds_home(repository):
        folders.append(repository)
    if project:
        folders.append(project)
    return folders


def refuse_lost_data(inputs: BuildInputs, private: Iterable[str]) -> None:
    """Stop if the wheel would silently lack a data file of one of its Python packages."""
    if not _DECLARES_DATA.search(setup_text(inputs.root / inputs.package)):
        return
    in_packages = tuple(f"{folder}/" for folder in inputs.python_packages())
    for name in sorted(private):
        if name.startswith(in_packages):
            cause = "this may be the package's data, and a link leads out of the checkout to it"
            fix = "Put the file itself in the link's place, or remove the link."
            raise InputError(cause, fix, Location(str(inputs.files[name])))
