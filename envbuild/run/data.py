"""Check the folders of --data from inside the environment, before the command starts."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note
from envbuild.core.files import holds_home
from envbuild.core.processes import run_program
from envbuild.engine.protocol import Launcher
from envbuild.run.inside import check_data
from envbuild.run.inside.check_data import EMPTY, ONLY_FOLDERS, UNREADABLE, DataProblem

CHECK_SCRIPT = Path(check_data.__file__)


def check_data_folders(folders: Sequence[Path], launcher: Launcher, env: Mapping[str, str]) -> None:
    """Raise if the command could not read what these folders hold.

    A folder that holds no file on this machine either is accepted: it is for the command's output.
    """
    # A home folder is no data set, and nearly always holds a broken link.
    checked = [str(folder) for folder in folders if not holds_home(folder)]
    if not checked:
        return
    for problem in _problems_inside(checked, launcher, env):
        if not _is_as_empty_on_host(problem):
            raise _error_for(problem)
        note(f"{problem.path} holds no file; if it should, check that its disk is mounted")


def _problems_inside(
    folders: Sequence[str], launcher: Launcher, env: Mapping[str, str]
) -> list[DataProblem]:
    """Run inside/check_data.py where the command will run, and return what it found."""
    question = json.dumps({"data": folders, "mounts": launcher.mounts})
    argv = [*launcher.plain, "python", "-", question]
    result = run_program(argv, env=env, stdin=CHECK_SCRIPT.read_text())
    if result.returncode:
        cause = f"the environment did not start: {result.stderr.strip()}"
        raise EnvbuildError(cause, "Run `envbuild doctor`.")
    return [DataProblem(*fields) for fields in json.loads(result.stdout) if fields]


def _is_as_empty_on_host(problem: DataProblem) -> bool:
    """Return whether a folder has no files inside only because it has none on this machine."""
    if problem.kind not in (EMPTY, ONLY_FOLDERS):
        return False
    return check_data.first_problem(problem.path, mounts=["/"]) == problem


def _error_for(problem: DataProblem) -> EnvbuildError:
    """Put a problem into words, with its fix."""
    target = problem.target
    if problem.kind in (EMPTY, ONLY_FOLDERS):
        cause = "the folder holds no file in the container, though it is not empty on this machine"
        fix = "Let Docker share this folder and the disks mounted in it, or give --engine host."
    elif problem.kind == UNREADABLE:
        cause = "your user cannot read it"
        fix = "Open it up, as with `chmod -R a+rX`."
    elif problem.kind == check_data.OUTSIDE and os.path.exists(target):
        folder = target if os.path.isdir(target) else os.path.dirname(target)
        cause = f"it links to {target}, which is not mounted"
        fix = f"Add --data {shlex.quote(folder)}"
    else:
        cause = f"it links to {target}, which does not exist"
        fix = "Repair or remove the link."
    return EnvbuildError(cause, fix, Location(problem.path))
