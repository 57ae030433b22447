"""Find the files of a user's folder that git ignores, such as local settings and keys."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from envbuild.core.processes import run_program
from envbuild.source.checkout import GitIgnores


def tracked_files(folder: Path, *options: str) -> set[str]:
    """Ask git which files it tracks below the folder. With no repository or no git, none is."""
    if not shutil.which("git"):
        return set()
    # A repository's own settings could name a program as its file monitor.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), "ls-files", "-z", *options]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return set(run_program(command, env=variables).stdout.split("\0")) - {""}


def ignored_files(root: Path, folder: str, files: Iterable[str]) -> set[str]:
    """Return those of `files` that git ignores. Their names count from `root`.

    A tracked file is never ignored. Where git cannot say, as in an unpacked archive, a Python
    package counts as tracked: a rule such as `data/` often matches one by accident.
    """
    top = root / folder
    rules = GitIgnores(root, top)
    matched_folders: dict[Path, bool] = {}
    by_own_name, by_folders = set(), {}
    for name in files:
        path = root / name
        above = [parent for parent in path.parents if not top.is_relative_to(parent)]
        for parent in above:
            if parent not in matched_folders:
                matched_folders[parent] = rules.match(parent, is_folder=True)
        if ignored_folders := [parent for parent in above if matched_folders[parent]]:
            by_folders[name] = ignored_folders
        elif rules.match(path, is_folder=False):
            by_own_name.add(name)
    if not (by_own_name or by_folders):
        return set()
    if tracked := tracked_files(top, "--recurse-submodules"):
        inside = {os.path.normpath(os.path.join(folder, name)) for name in tracked}
        return (by_own_name | by_folders.keys()) - inside
    return by_own_name | {
        name
        for name, parents in by_folders.items()
        if not all((parent / "__init__.py").exists() for parent in parents)
    }
