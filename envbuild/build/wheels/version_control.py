"""Serve a build that expects to run in a git repository."""

import shutil
from pathlib import Path

from envbuild.source.packaging.job import Job
from envbuild.source.packaging.metadata import setup_text

_STAND_IN = Path(__file__).parent / "inside/git.py"
# git's own name for "no commit".
_NO_COMMIT = "0" * 40


def install_git(programs: Path) -> None:
    """Put the stand-in for git into the folder that leads the build's PATH."""
    programs.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_STAND_IN, programs / "git")
    (programs / "git").chmod(0o755)


def git_variables(job: Job, top: Path) -> dict[str, str]:
    """Return the variables that tell the stand-in and setuptools-scm what is being built."""
    if (top / "PKG-INFO").exists():  # an sdist, which was made to be built without git
        return {"SOURCE_COMMIT": ""}
    variables = {"SOURCE_COMMIT": job.source.commit or _NO_COMMIT}
    # setuptools-scm reads the repository's tags, and stops the build if it finds no version.
    if b"fallback_version" not in setup_text(top):
        variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = job.source.version or "0.0.0"
    return variables
