"""Tell which files of a user's folder git ignores, such as logs, local settings and keys."""

import os
import posixpath
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.processes import run_program

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def repository_of(folder: Path) -> Path | None:
    """Return the top of the nearest git repository that holds the folder."""
    for candidate in (folder, *folder.parents):
        if os.path.exists(candidate / ".git"):
            return candidate
    return None


def tracked_files(folder: Path, *options: str) -> set[str]:
    """Ask git which files it tracks below the folder. With no repository or no git, none is."""
    if not shutil.which("git"):
        return set()
    # A repository's own settings could name a program as its file monitor.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), "ls-files", "-z", *options]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return set(run_program(command, env=variables).stdout.split("\0")) - {""}


def _read_rules(folder: Path) -> "GitIgnoreSpec | None":
    """Parse the ignore files that lie in this very folder."""
    lines: list[str] = []
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            lines += os.fsdecode(file.read_bytes()).splitlines()
    if not lines:
        return None
    from pathspec import GitIgnoreSpec  # slow to import, and `envbuild run` seldom needs it

    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError:  # a bad pattern does not stop git either
        return None


class GitIgnores:
    """This applies the rules of .gitignore files, whether or not git or a repository is at hand."""

    def __init__(self, root: Path, package: Path) -> None:
        """Prepare to match absolute paths below `root`.

        The user asked for `root` and `package`. If either is ignored as a whole, the rules above
        it do not count for the files in it.
        """
        self._rules: dict[Path, GitIgnoreSpec | None] = {}
        self._tops = [repository_of(root) or root]
        for wanted in (root, package):
            if self.match(wanted, is_folder=True):
                self._tops.append(wanted)

    def match(self, path: Path, *, is_folder: bool) -> bool:
        """Return whether a rule ignores the path. The nearest .gitignore with a match decides."""
        top = [top for top in self._tops if path.is_relative_to(top)][-1]
        depth = len(path.parts) - len(top.parts)
        name = path.name + "/" if is_folder else path.name
        for folder in path.parents[:depth]:
            if folder not in self._rules:
                self._rules[folder] = _read_rules(folder)
            if rules := self._rules[folder]:
                is_ignored = rules.check_file(name).include
                if is_ignored is not None:
                    return is_ignored
            name = f"{folder.name}/{name}"
        return False


def ignored_files(root: Path, folder: str, files: Iterable[str]) -> set[str]:
    """Return those of `files` that git ignores. Their names count from `root`.

    A tracked file is never ignored. Where git cannot say, as in an unpacked archive, a Python
    package counts as tracked: a rule such as `data/` often matches one by accident.
    """
    package = root / folder
    rules = GitIgnores(root, package)
    folder_matches: dict[Path, bool] = {}
    matched: set[str] = set()
    in_python_packages: set[str] = set()
    for name in files:
        path = root / name
        ignored_parents = []
        for parent in path.parents:
            if package.is_relative_to(parent):
                break
            if parent not in folder_matches:
                folder_matches[parent] = rules.match(parent, is_folder=True)
            if folder_matches[parent]:
                ignored_parents.append(parent)
        if ignored_parents:
            matched.add(name)
            if all((parent / "__init__.py").exists() for parent in ignored_parents):
                in_python_packages.add(name)
        elif rules.match(path, is_folder=False):
            matched.add(name)
    if not matched:
        return set()
    tracked = tracked_files(package, "--recurse-submodules")
    if not tracked:
        return matched - in_python_packages
    return matched - {posixpath.normpath(posixpath.join(folder, name)) for name in tracked}
