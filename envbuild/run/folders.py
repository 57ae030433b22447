"""Which of the user's folders a command gets."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.files import holds_home
from envbuild.engine.sandbox import SYSTEM_FOLDERS
from envbuild.solve.recipe.loader import FOLDER_FILES


def refuse_home(folders: Iterable[Path], data: Collection[Path]) -> None:
    """Stop before the user's keys and tokens are mounted, unless --data asks for that."""
    asked = [folder.resolve() for folder in data]
    for folder in folders:
        if holds_home(folder) and not any(map(folder.resolve().is_relative_to, asked)):
            cause = "the command would get your whole home folder, with its keys and tokens"
            fix = "Start `run` in your project's folder, or ask for this one with --data."
            raise InputError(cause, fix, Location(str(folder)))


def _enclosing() -> list[Path]:
    """From here upward. A repository of dotfiles does not make a home folder a project."""
    folders, home = (Path.cwd(), *Path.cwd().parents), Path.home().resolve()
    return [one for one in folders if not (home.is_relative_to(one) or str(one) in SYSTEM_FOLDERS)]


def _has_recipe(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in FOLDER_FILES)


def nearest_recipe(argument: str) -> str:
    """In a subfolder of a project, `.` still means the project's recipe."""
    if argument not in (".", "./") or _has_recipe(Path.cwd()):
        return argument
    return os.path.relpath(next(filter(_has_recipe, _enclosing()), argument))


def project_roots() -> list[Path]:
    """The nearest folder with a recipe and the nearest repository, where those exist."""
    folders = _enclosing()
    # A submodule has only a file named .git, which points into the repository above it.
    repositories = [one for one in folders if os.path.isdir(one / ".git")]
    worktrees = [one for one in folders if os.path.isfile(one / ".git")]
    return [*list(filter(_has_recipe, folders))[:1], *(repositories[:1] or worktrees[-1:])]


def default_out(usual: Path) -> Path:
    """`make` has usually run at the top of the project."""
    return next(filter(os.path.isdir, (usual, *(root / usual for root in project_roots()))), usual)


def data_folders(arguments: Iterable[Path]) -> list[Path]:
    folders = [Path(os.path.abspath(folder.expanduser())) for folder in arguments]
    for folder in folders:
        if not folder.is_dir() or str(folder) in SYSTEM_FOLDERS:
            cause = (
                "it would hide the image's own" if folder.is_dir() else "there is no such folder"
            )
            raise InputError(cause, "Correct --data.", Location(str(folder)))
    return folders
