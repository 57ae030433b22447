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


@dataclass(frozen=True, eq=False)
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
    # The tasks that must succeed before this one is sent. They come earlier in the list.
    after: tuple["Task[Any]", ...] = ()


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
    batch = _Batch(tasks, folder)
    try:
        batch.submit_ready()
        while len(batch.outcomes) < len(tasks):
            time.sleep(_POLL)
            batch.collect_ended()
            batch.submit_ready()
    finally:
        batch.cancel_unfinished()
    return [batch.outcomes[task] for task in tasks]


class _Batch(Generic[Result]):
    """The state of one `run_tasks`. A task waits, then has a job, and then an outcome."""

    def __init__(self, tasks: Sequence[Task[Result]], folder: Path) -> None:
        self._folder = folder
        self._queue = _SlurmQueue(folder)
        self._waiting = list(tasks)
        self._running: dict[Task[Result], submitit.Job[Any]] = {}
        self.outcomes: dict[Task[Result], Result | EnvbuildError] = {}

    def submit_ready(self) -> None:
        """Send each task whose earlier ones have succeeded. Give up one that needs a failed one."""
        for task in list(self._waiting):
            if error := self._failure_before(task):
                self._waiting.remove(task)
                self.outcomes[task] = error
                note(f"{task.name}: not started, as a job that it needs has failed")
            elif all(earlier in self.outcomes for earlier in task.after):
                self._waiting.remove(task)
                self._start(task)

    def _failure_before(self, task: Task[Result]) -> EnvbuildError | None:
        for earlier in task.after:
            outcome = self.outcomes.get(earlier)
            if isinstance(outcome, EnvbuildError):
                return outcome
        return None

    def _start(self, task: Task[Result]) -> None:
        """Send a task. If Slurm refuses it, that must not cancel the jobs that it has taken."""
        try:
            job = self._running[task] = _submit(task, self._folder)
        except EnvbuildError as error:
            if not self._running and not self.outcomes:
                raise  # it would refuse the others for the same reason
            self._fail(task, error)
        else:
            note(f"{task.name}: job {job.job_id}, log {job.paths.stdout}")

    def collect_ended(self) -> None:
        """Record the outcome of each job that has ended."""
        self._queue.refresh()
        for task, job in list(self._running.items()):
            try:
                if not self._queue.has_ended(job, task.name):
                    continue
                self.outcomes[task] = _read_result(job)
                note(f"{task.name}: finished")
            except EnvbuildError as error:
                self._fail(task, error)
            del self._running[task]

    def _fail(self, task: Task[Result], error: EnvbuildError) -> None:
        self.outcomes[task] = error
        warn(f"{task.name}: {error.cause}")

    def cancel_unfinished(self) -> None:
        """Cancel the jobs that are still in the queue."""
        if self._running:
            with suppress(EnvbuildError):
                ask_slurm("scancel", *(job.job_id for job in self._running.values()))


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
        # A subclass with other arguments, such as that of a failed compile, cannot be unpickled.
        kind = InputError if isinstance(error, InputError) else EnvbuildError
        return kind(error.cause, error.fix, error.where)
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
