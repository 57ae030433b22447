"""Read commits from git repositories, with the user's own git and its settings."""

import math
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from envbuild.core.errors import EnvbuildError
from envbuild.core.processes import Finished, run_program
from envbuild.store.downloads import Downloader
from envbuild.store.settings import timeout

KIND = "git"
# The default timeout for a first answer: enough for a slow server, and short for a blocked one.
GREETING_SECONDS = 8
_FIX = "Check the address and the network."


class GitUnreachable(EnvbuildError):
    """This error means that a repository did not answer."""


def _git(*arguments: str | Path, limit: float | None = None) -> Finished:
    """Run git with no prompts, for at most `limit` seconds."""
    if not shutil.which("git"):
        raise GitUnreachable("git is not installed", "Install git.")
    command: list[str | Path] = ["git"]
    # Ignore the user's line-end settings, and give up on a stalled transfer.
    command += ["-c", "core.autocrlf=false", "-c", "core.eol=lf"]
    command += ["-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={math.ceil(timeout())}"]
    variables = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    # Inside a git hook, these would point at the user's own repository.
    variables.pop("GIT_DIR", None)
    variables.pop("GIT_INDEX_FILE", None)
    return run_program([*command, *arguments], env=variables, timeout=limit)


def _complaint(result: Finished) -> str:
    """Return the line of git's output that says why it failed."""
    lines = result.stderr.strip().splitlines() or ["git failed"]
    for line in lines:
        if line.startswith("fatal:"):
            return line
    return lines[-1]


def _references(url: str, *patterns: str) -> dict[str, str]:
    """Return the commit of each matching reference of a remote repository, or fail quickly."""
    seconds = timeout(default=GREETING_SECONDS)
    try:
        result = _git("ls-remote", "--", url, *patterns, limit=seconds)
    except subprocess.TimeoutExpired:
        fix = f"{_FIX} For a slow server, set ENVBUILD_TIMEOUT to more seconds."
        raise GitUnreachable(f"{url} did not answer in {seconds:g} s", fix) from None
    if result.returncode:
        raise GitUnreachable(f"{url} cannot be reached ({_complaint(result)})", _FIX)
    rows = [line.split() for line in result.stdout.splitlines()]
    return {name: commit for commit, name in rows}


def find_commit(downloader: Downloader, url: str, rev: str | None) -> str | None:
    """Return the commit of a tag, branch or short hash, or None if there is no such thing."""
    rev = rev or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}", rev):
        return rev
    url = downloader.git_mirrors.get(url, url)
    # `^{}` names the commit behind an annotated tag.
    references = _references(url, rev, f"{rev}^{{}}")
    for name in (f"refs/tags/{rev}^{{}}", f"refs/tags/{rev}", f"refs/heads/{rev}", rev):
        if name in references:
            return references[name]
    if not re.fullmatch(r"[0-9a-f]{4,39}", rev):
        return None
    return _ask_history(downloader, url, "rev-parse", "-q", "--verify", f"{rev}^{{commit}}")


def commit_of_day(downloader: Downloader, url: str, day: str) -> str | None:
    """Return the default branch's commit on that day, or its latest if it is younger."""
    head = find_commit(downloader, url, None)  # also the quick test of the address
    before = f"--before={day}T23:59:59Z"
    return _ask_history(downloader, url, "rev-list", "-1", "--first-parent", before, "HEAD") or head


def _ask_history(downloader: Downloader, url: str, *command: str) -> str | None:
    """Run a git command on a clone that has commits but no files, and return its output."""
    url = downloader.git_mirrors.get(url, url)
    with downloader.cache.scratch("git") as clone:
        result = _git("clone", "--quiet", "--bare", "--filter=tree:0", "--", url, clone)
        if result.returncode:
            raise GitUnreachable(f"{url} cannot be cloned ({_complaint(result)})", _FIX)
        return _git("-C", clone, *command).stdout.strip() or None


def _check_out(url: str, commit: str, folder: Path) -> None:
    """Check a commit and its submodules out into an empty folder."""
    _references(url, "HEAD")  # the quick test of the address
    _git("init", "--quiet", folder)
    _git("-C", folder, "remote", "add", "--", "origin", url)
    # Some servers give only the tips of branches.
    if _git("-C", folder, "fetch", "--quiet", "--depth=1", "origin", commit).returncode:
        _git("-C", folder, "fetch", "--quiet", "--tags", "origin")
    for command in (
        ("checkout", "--quiet", commit),
        ("submodule", "update", "--init", "--recursive"),
    ):
        result = _git("-C", folder, *command)
        if result.returncode:
            cause = f"commit {commit} of {url} cannot be checked out ({_complaint(result)})"
            fix = "Check `rev`, then run `envbuild lock RECIPE --upgrade`. Or update the mirror."
            raise EnvbuildError(cause, fix)


def _without_git(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out git's own files, and all that differs between two checkouts of a commit."""
    if ".git" in member.name.split("/"):
        return None
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack_tree(folder: Path, tar: Path) -> None:
    """Pack a folder, so that the same files always give the same tar."""
    with tarfile.open(tar, "w") as archive:
        archive.add(folder, tar.stem, filter=_without_git)


def export(downloader: Downloader, url: str, commit: str) -> Path:
    """Return a tar of the commit's files, submodules included, in one top folder."""
    file = f"{commit}.tar"
    url = downloader.git_mirrors.get(url, url)

    def make(entry: Path) -> None:
        if downloader.offline:
            raise GitUnreachable(f"--offline forbids fetching {url}", "Run once without --offline.")
        with downloader.cache.scratch("git") as folder:
            _check_out(url, commit, folder)
            pack_tree(folder, entry / file)

    return downloader.cache.entry(KIND, commit, make) / file
