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
from envbuild.ship.cluster.partition import Node, ask_slurm

Result = TypeVar("Result")

_POLL = 2.0
# How long a finished job's result may take to show on NFS, and the controller to come back.
_NFS_LAG = 60.0
_OUTAGE = 600.0
_KILLED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "PREEMPTED"}
_OUT_OF = {"OUT_OF_MEMORY": "SBATCH_MEM_PER_NODE=64G", "TIMEOUT": "SBATCH_TIMELIMIT=8:00:00"}
_FINDING_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_USUAL_WAITS = {"None", "Priority", "Resources"}


@dataclass(frozen=True)
class Task(Generic[Result]):
    """`work` is pickled. What the task asks for is cut down to what `node` has."""

    name: str
    work: Callable[[], Result]
    node: Node
    cpus: int
    megabytes: int
    minutes: int
    gpu: bool = False
    # On `node` itself, not on any of its partition.
    pinned: bool = False


def run_tasks(tasks: Sequence[Task[Result]], out: Path) -> list[Result | EnvbuildError]:
    """Logs go to a new folder in OUT/slurm, which the nodes must see. Ctrl-C cancels the jobs."""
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
        queue = _Queue(folder)
        while len(outcomes) < len(jobs):
            time.sleep(_POLL)
            queue.refresh()
            for index in sorted(jobs.keys() - outcomes.keys()):
                try:
                    if queue.has_ended(jobs[index], tasks[index].name):
                        outcomes[index] = _result(jobs[index])
                        note(f"{tasks[index].name}: finished")
                except EnvbuildError as error:
                    outcomes[index] = error
                    warn(f"{tasks[index].name}: {error.cause}")
    finally:
        if left := [job.job_id for index, job in jobs.items() if index not in outcomes]:
            with suppress(EnvbuildError):
                ask_slurm("scancel", *left)
    return [outcomes[index] for index in range(len(tasks))]


def _submit(task: Task[Any], folder: Path) -> "submitit.Job[Any]":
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
    kept = {name: os.environ[name] for name in _FINDING_SLURM if name in os.environ}
    try:
        with clean_env(extra_names=["SBATCH_PARTITION"]):
            os.environ.update(kept)
            return executor.submit(_on_node, task.work)
    except (FailedJobError, FailedSubmissionError) as error:
        fix = "Give your site's options as variables, such as SBATCH_ACCOUNT and SBATCH_QOS."
        raise EnvbuildError(f"Slurm refused the job for {task.name}: {error}", fix) from None


def _on_node(work: Callable[[], Result]) -> Result | EnvbuildError:
    def log(event: Event) -> None:
        if isinstance(event, StepStarted | Notice):
            logging.getLogger("submitit").info(
                event.text if isinstance(event, Notice) else event.name
            )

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


def _result(job: "submitit.Job[Any]") -> Any:
    try:
        result = job.result()
    except FailedJobError:
        raise EnvbuildError(f"job {job.job_id} crashed", f"See {job.paths.stdout}.") from None
    if isinstance(result, EnvbuildError):
        raise result
    return result


class _Queue:
    """The user's jobs, at one call to the controller for all."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._jobs: dict[str, list[str]] = {}
        self._answered = time.monotonic()
        self._ended: dict[str, float] = {}
        self._explained: set[str] = set()

    def refresh(self) -> None:
        try:
            options = ("--all", "--noheader", "--states=all", f"--user={os.getuid()}")
            rows = ask_slurm("squeue", *options, "--format=%i|%T|%r")
        except EnvbuildError:
            if time.monotonic() - self._answered > _OUTAGE:
                raise
        else:
            self._jobs = {job: rest for job, *rest in rows}
            self._answered = time.monotonic()
        os.listdir(self._folder)  # makes an NFS client forget that a file was missing

    def has_ended(self, job: "submitit.Job[Any]", name: str) -> bool:
        """Whether its result is there. Raises if none will come."""
        if job.paths.result_pickle.exists():
            return True
        state, reason = self._jobs.get(job.job_id, ("GONE", ""))
        see = f"See {job.paths.stdout}."
        if not job.paths.stdout.exists():
            see = f"It wrote no log. If it started, check that the nodes share {self._folder}."
        if state in _OUT_OF:
            fix = f"Ask for more, as with {_OUT_OF[state]}. Finished steps are kept."
            raise EnvbuildError(f"job {job.job_id} was ended by Slurm: {state}", fix)
        if state in _KILLED:
            raise EnvbuildError(f"job {job.job_id} ended without a result: {state}", see)
        if state in ("COMPLETED", "GONE"):
            since = self._ended.setdefault(job.job_id, self._answered)
            if self._answered - since > _NFS_LAG:
                raise EnvbuildError(f"job {job.job_id} ended without a result", see)
        if state == "PENDING" and reason not in _USUAL_WAITS and job.job_id not in self._explained:
            self._explained.add(job.job_id)
            note(f"{name}: waiting for {reason}")
        return False
