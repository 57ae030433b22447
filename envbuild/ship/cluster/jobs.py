"""Run functions as Slurm jobs, and notice at once when one ends, however it ends.

submitit sends the jobs. It learns of their end only from `sacct`, minutes late or never, so the
watching is done here, with `squeue`.
"""

import logging
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.helpers import clean_env

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import Event, Notice, StepStarted, listening, note, warn
from envbuild.ship.cluster.partition import SlurmNode, ask_slurm

Result = TypeVar("Result")

_POLL = 2.0
# How many seconds a finished job's result may take to show on NFS.
_NFS_LAG = 60.0
# How many seconds Slurm's controller may be away before the jobs are given up.
_MAX_OUTAGE = 600.0
_FAILED_STATES = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "PREEMPTED"}
# For a job that hit a limit, an example of the setting that raises it.
_LIMIT_SETTINGS = {
    "OUT_OF_MEMORY": "SBATCH_MEM_PER_NODE=64G",
    "TIMEOUT": "SBATCH_TIMELIMIT=8:00:00",
}
_CONTROLLER_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
# The reasons for a pending job that need no remark.
_USUAL_WAITS = {"None", "Priority", "Resources"}


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A task is a function to run as a job, and the resources that it asks for.

    `work` is pickled. The resources are cut down to what `node` has.
    """

    name: str
    work: Callable[[], Result]
    node: SlurmNode
    cpus: int
    megabytes: int
    minutes: int
    gpu: bool = False
    # Whether it must run on `node` itself, and not on just any node of that partition.
    pinned: bool = False


def run_tasks(tasks: Sequence[Task[Result]], out: Path) -> list[Result | EnvbuildError]:
    """Run the tasks as jobs, and return the result or the error of each, in order.

    Logs go to a new folder in OUT/slurm, which the nodes must see. Ctrl-C cancels the jobs.
    """
    logs = out.absolute() / "slurm"
    if re.search(r"""[%'"\\\n]""", str(logs)):
        cause = "Slurm cannot write logs to a path with a quote, a backslash or a % in it"
        raise InputError(cause, "Give another --out.", Location(str(out)))
    logs.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=logs))
    jobs: dict[int, submitit.Job[Any]] = {}
    outcomes: dict[int, Result | EnvbuildError] = {}
    try:
        for index, task in enumerate(tasks):
            jobs[index] = _submit(task, folder)
            note(f"{task.name}: job {jobs[index].job_id}, log {jobs[index].paths.stdout}")
        queue = _SlurmQueue(folder)
        while len(outcomes) < len(jobs):
            time.sleep(_POLL)
            queue.refresh()
            for index in sorted(jobs.keys() - outcomes.keys()):
                try:
                    if queue.has_ended(jobs[index], tasks[index].name):
                        outcomes[index] = _read_result(jobs[index])
                        note(f"{tasks[index].name}: finished")
                except EnvbuildError as error:
                    outcomes[index] = error
                    warn(f"{tasks[index].name}: {error.cause}")
    finally:
        unfinished = [job.job_id for index, job in jobs.items() if index not in outcomes]
        if unfinished:
            with suppress(EnvbuildError):
                ask_slurm("scancel", *unfinished)
    return [outcomes[index] for index in range(len(tasks))]


def _submit(task: Task[Any], folder: Path) -> "submitit.Job[Any]":
    """Send one task to Slurm."""
    node = task.node
    cpus = min(task.cpus, node.cpus)
    # With `exec`, Python is the job itself, and has time to clean up when it is cancelled.
    executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)}")
    executor.update_parameters(
        job_name=f"envbuild-{task.name}",
        partition=node.partition,
        nodelist=node.name if task.pinned else None,
        gres="gpu:1" if task.gpu else None,
        cpus_per_task=cpus,
        # Sites keep some of a node's memory for the system.
        mem=f"{max(1, min(task.megabytes, node.megabytes * 9 // 10))}M",
        time=int(min(task.minutes, node.minutes)),
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
    )
    # A job sent from inside another must not inherit its SLURM_ variables, but for these.
    kept = {name: os.environ[name] for name in _CONTROLLER_VARIABLES if name in os.environ}
    try:
        with clean_env(extra_names=["SBATCH_PARTITION"]):
            os.environ.update(kept)
            return executor.submit(_run_on_node, task.work)
    except (FailedJobError, FailedSubmissionError) as error:
        fix = "Give your site's options as variables, such as SBATCH_ACCOUNT and SBATCH_QOS."
        raise EnvbuildError(f"Slurm refused the job for {task.name}: {error}", fix) from None


def _run_on_node(work: Callable[[], Result]) -> Result | EnvbuildError:
    """Run `work` inside the job, with its events in the job's log. Return an error as a value."""
    logger = logging.getLogger("submitit")

    def log(event: Event) -> None:
        if isinstance(event, Notice):
            logger.info(event.text)
        elif isinstance(event, StepStarted):
            logger.info(event.name)

    # submitit ignores SIGTERM, so a cancelled job would run on until Slurm killed it outright.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with listening(log):
            return work()
    except EnvbuildError as error:
        return error
    except OSError as error:
        return EnvbuildError(
            str(error), "The nodes need the same paths as this machine, with room."
        )


def _read_result(job: "submitit.Job[Any]") -> Any:
    """Return what a finished job's function returned, or raise its error."""
    try:
        result = job.result()
    except FailedJobError:
        raise EnvbuildError(f"job {job.job_id} crashed", f"See {job.paths.stdout}.") from None
    if isinstance(result, EnvbuildError):
        raise result
    return result


class _SlurmQueue:
    """This follows the state of the user's jobs, with one call to the controller for all."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By job id, its state and the reason for it.
        self._jobs: dict[str, list[str]] = {}
        self._last_answer_time = time.monotonic()
        self._end_times: dict[str, float] = {}
        self._reported_waits: set[str] = set()

    def refresh(self) -> None:
        """Ask squeue again. If the controller is away for a while, keep its last answer."""
        try:
            options = ("--all", "--noheader", "--states=all", f"--user={os.getuid()}")
            rows = ask_slurm("squeue", *options, "--format=%i|%T|%r")
        except EnvbuildError:
            if time.monotonic() - self._last_answer_time > _MAX_OUTAGE:
                raise
        else:
            self._jobs = {job_id: fields for job_id, *fields in rows}
            self._last_answer_time = time.monotonic()
        os.listdir(self._folder)  # makes an NFS client forget that a file was missing

    def has_ended(self, job: "submitit.Job[Any]", name: str) -> bool:
        """Return whether the job's result is there, and raise an error if none will come."""
        if job.paths.result_pickle.exists():
            return True
        state, reason = self._jobs.get(job.job_id, ("GONE", ""))
        log_hint = f"See {job.paths.stdout}."
        if not job.paths.stdout.exists():
            log_hint = f"It wrote no log. If it started, check that the nodes share {self._folder}."
        if state in _LIMIT_SETTINGS:
            fix = f"Ask for more, as with {_LIMIT_SETTINGS[state]}. Finished steps are kept."
            raise EnvbuildError(f"job {job.job_id} was ended by Slurm: {state}", fix)
        if state in _FAILED_STATES:
            raise EnvbuildError(f"job {job.job_id} ended without a result: {state}", log_hint)
        if state in ("COMPLETED", "GONE"):
            end_time = self._end_times.setdefault(job.job_id, self._last_answer_time)
            if self._last_answer_time - end_time > _NFS_LAG:
                raise EnvbuildError(f"job {job.job_id} ended without a result", log_hint)
        if (
            state == "PENDING"
            and reason not in _USUAL_WAITS
            and job.job_id not in self._reported_waits
        ):
            self._reported_waits.add(job.job_id)
            note(f"{name}: waiting for {reason}")
        return False
