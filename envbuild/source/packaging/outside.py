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
from envbuild.source.packaging.build_inputs import Survey

_SHARED = re.compile(r"(?i)(readme|licen[cs]e|copying|version|cmakelists).*|.*\.cmake")
_DECLARES_DATA = re.compile(rb"package[_-]data")


def _checkouts(origin: Path, project: Path | None) -> list[Path]:
    """List the folders that are the package's own. A repository of dotfiles is not one."""
    repository = repository_of(origin.parent) or origin
    return [origin, origin if holds_home(repository) else repository, project or origin]


def private_files(
    survey: Survey, names: Iterable[str], origin: Path, project: Path | None
) -> set[str]:
    """Find those of `names` that lie outside the checkout, and are not code that it shares."""
    checkouts, private = _checkouts(origin, project), set()
    for name in names:
        real = Path(os.path.realpath(survey.found[name]))
        if any(map(real.is_relative_to, checkouts)):
            continue
        below = real.relative_to(os.path.commonpath([real, origin])).parts
        is_hidden = any(part.startswith(".") for part in below)
        is_linked = real != survey.root / name
        is_shared = is_code(real.name) or _SHARED.fullmatch(real.name)
        if is_hidden or (is_linked and not is_shared):
            private.add(name)
    return private


def refuse_lost_data(survey: Survey, private: Iterable[str]) -> None:
    """Stop if the wheel would silently lack a data file of one of its Python packages."""
    setup_files = ("setup.py", "setup.cfg", "pyproject.toml")
    paths = [survey.root / survey.folder / file for file in setup_files]
    has_data = any(path.is_file() and _DECLARES_DATA.search(path.read_bytes()) for path in paths)
    packages = tuple(
        name.removesuffix("__init__.py") for name in survey.found if name.endswith("/__init__.py")
    )
    for name in sorted(private) if has_data else ():
        if name.startswith(packages):
            cause = "this may be the package's data, and a link leads out of the checkout to it"
            fix = "Put the file itself in the link's place, or remove the link."
            raise InputError(cause, fix, Location(str(survey.found[name])))
