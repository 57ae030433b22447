"""Choose which of the user's folders a command gets."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.files import holds_home
from envbuild.engine.sandbox import SYSTEM_FOLDERS
from envbuild.solve.recipe.loader import FOLDER_FILES


def nearest_recipe(argument: str) -> str:
    """Return the recipe to use. In a subfolder of a project, `.` still means the project's."""
    if argument not in (".", "./") or _has_recipe(Path.cwd()):
        return argument
    return os.path.relpath(_nearest_folder_with_recipe() or argument)


def project_roots() -> list[Path]:
    """Return the nearest folder with a recipe and the nearest repository, where those exist."""
    return [root for root in (_nearest_folder_with_recipe(), _nearest_repository()) if root]


def default_out(usual: Path) -> Path:
    """Find the output folder here, or else at the top of the project, where `make` usually ran."""
    if os.path.isdir(usual):
        return usual
    for root in project_roots():
        if os.path.isdir(root / usual):
            return root / usual
    return usual


def data_folders(arguments: Iterable[Path]) -> list[Path]:
    """Return the absolute paths of --data, and refuse those that cannot be mounted."""
    folders = [Path(os.path.abspath(folder.expanduser())) for folder in arguments]
    for folder in folders:
        where = Location(str(folder))
        if not folder.is_dir():
            raise InputError("there is no such folder", "Correct --data.", where)
        if str(folder) in SYSTEM_FOLDERS:
            raise InputError("it would hide the image's own", "Correct --data.", where)
    return folders


def refuse_home(folders: Iterable[Path], data: Collection[Path]) -> None:
    """Stop before the user's keys and tokens are mounted, unless --data asks for that."""
    for folder in folders:
        is_asked_for = any(folder.resolve().is_relative_to(asked.resolve()) for asked in data)
        if holds_home(folder) and not is_asked_for:
            cause = "the command would get your whole home folder, with its keys and tokens"
            fix = "Start `run` in your project's folder, or ask for this one with --data."
            raise InputError(cause, fix, Location(str(folder)))


def _enclosing_folders() -> list[Path]:
    """List the current folder and those above it that could be a project.

    The home folder is left out: a repository of dotfiles does not make it one.
    """
    home = Path.home().resolve()
    folders = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        if not home.is_relative_to(folder) and str(folder) not in SYSTEM_FOLDERS:
            folders.append(folder)
    return folders


def _has_recipe(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in FOLDER_FILES)


def _nearest_folder_with_recipe() -> Path | None:
    for folder in _enclosing_folders():
        if _has_recipe(folder):
            return folder
    return None


def _nearest_repository() -> Path | None:
    """Return the nearest folder with a .git folder, or else the outermost git worktree.

    A submodule has only a file named .git, which points into the repository above it.
    """
    worktree = None
    for folder in _enclosing_folders():
        if os.path.isdir(folder / ".git"):
            return folder
        if os.path.isfile(folder / ".git"):
            worktree = folder
    return worktree
