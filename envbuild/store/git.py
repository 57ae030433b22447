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
    """The repository did not answer."""


def _git(*arguments: str | Path, limit: float | None = None) -> Finished:
    if not shutil.which("git"):
        raise GitUnreachable("git is not installed", "Install git.")
    # These ignore the user's line-end settings, and give up on a stalled transfer.
    settings = (
        "core.autocrlf=false",
        "core.eol=lf",
        "http.lowSpeedLimit=1",
        f"http.lowSpeedTime={math.ceil(timeout())}",
    )
    argv = ["git", *(flag for setting in settings for flag in ("-c", setting)), *arguments]
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    return run_program(argv, env=variables | {"GIT_TERMINAL_PROMPT": "0"}, timeout=limit)


def _complaint(result: Finished) -> str:
    lines = result.stderr.strip().splitlines() or ["git failed"]
    return next((line for line in lines if line.startswith("fatal:")), lines[-1])


def _references(url: str, *patterns: str) -> dict[str, str]:
    seconds = timeout(default=GREETING_SECONDS)
    try:
        result = _git("ls-remote", "--", url, *patterns, limit=seconds)
    except subprocess.TimeoutExpired:
        fix = f"{_FIX} For a slow server, set ENVBUILD_TIMEOUT to more seconds."
        raise GitUnreachable(f"{url} did not answer in {seconds:g} s", fix) from None
    if result.returncode:
        raise GitUnreachable(f"{url} cannot be reached ({_complaint(result)})", _FIX)
    return {name: commit for commit, name in map(str.split, result.stdout.splitlines())}


def find_commit(downloader: Downloader, url: str, rev: str | None) -> str | None:
    """The commit of a tag, a branch or a short hash; None if the repository has no such thing."""
    rev = rev or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}", rev):
        return rev
    url = downloader.git_mirrors.get(url, url)
    found = _references(url, rev, f"{rev}^{{}}")
    for name in (f"refs/tags/{rev}^{{}}", f"refs/tags/{rev}", f"refs/heads/{rev}", rev):
        if name in found:
            return found[name]
    if not re.fullmatch(r"[0-9a-f]{4,39}", rev):
        return None
    return _ask_history(downloader, url, "rev-parse", "-q", "--verify", f"{rev}^{{commit}}")


def commit_of_day(downloader: Downloader, url: str, day: str) -> str | None:
    """The default branch's commit on that day, or its latest if the repository is younger."""
    head = find_commit(downloader, url, None)  # also the quick test of the address
    before = f"--before={day}T23:59:59Z"
    return _ask_history(downloader, url, "rev-list", "-1", "--first-parent", before, "HEAD") or head


def _ask_history(downloader: Downloader, url: str, *command: str) -> str | None:
    url = downloader.git_mirrors.get(url, url)
    with downloader.cache.scratch("git") as clone:
        result = _git("clone", "--quiet", "--bare", "--filter=tree:0", "--", url, clone)
        if result.returncode:
            raise GitUnreachable(f"{url} cannot be cloned ({_complaint(result)})", _FIX)
        return _git("-C", clone, *command).stdout.strip() or None


def _check_out(url: str, commit: str, folder: Path) -> None:
    _references(url, "HEAD")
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
    if ".git" in member.name.split("/"):
        return None
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack_tree(folder: Path, tar: Path) -> None:
    """The same files give the same tar."""
    with tarfile.open(tar, "w") as archive:
        archive.add(folder, tar.stem, filter=_without_git)


def export(downloader: Downloader, url: str, commit: str) -> Path:
    """A tar of the commit's files, submodules included, in one top folder."""
    file, url = f"{commit}.tar", downloader.git_mirrors.get(url, url)

    def make(entry: Path) -> None:
        if downloader.offline:
            raise GitUnreachable(f"--offline forbids fetching {url}", "Run once without --offline.")
        with downloader.cache.scratch("git") as folder:
            _check_out(url, commit, folder)
            pack_tree(folder, entry / file)

    return downloader.cache.entry(KIND, commit, make) / file
