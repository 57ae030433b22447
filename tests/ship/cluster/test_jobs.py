"""Jobs on a real Slurm, and each way in which they end.

The jobs' functions are local ones, which are pickled whole: the nodes cannot import this module.
"""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import Notice, listening, note
from envbuild.ship.cluster import jobs
from envbuild.ship.cluster.jobs import Task, run_tasks
from envbuild.ship.cluster.partition import partition_nodes
from tests.support.slurm import wait_for


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(jobs, "_POLL", 0.3)


def task(name, work, **wishes):
    usual = {"node": partition_nodes(None)[0], "cpus": 2, "megabytes": 32_000, "minutes": 240}
    return Task(name, work, **{**usual, **wishes})


def test_a_partitions_nodes(slurm, monkeypatch):
    nodes = {node.name: (node.has_gpu, node.in_service) for node in partition_nodes("mixed")}
    assert nodes == {"plain": (False, True), "carded": (True, True), "broken": (True, False)}
    (default,) = partition_nodes(None)
    assert (default.partition, default.cpus, default.megabytes, default.minutes) == (
        "cpu",
        16,
        2000,
        90,
    )
    monkeypatch.setenv("SBATCH_PARTITION", "mixed")
    assert partition_nodes(None)[0].minutes == 2 * 24 * 60
    with pytest.raises(InputError, match=r"no partition 'gpu'\n.*closed, cpu, mixed"):
        partition_nodes("gpu")
    with pytest.raises(EnvbuildError, match="no node of the partition closed is in service"):
        partition_nodes("closed")


def test_without_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EnvbuildError, match=r"sinfo is not installed\n.*login node"):
        partition_nodes(None)


def test_each_job_has_its_own_outcome(slurm, tmp_path):
    def succeed():
        note("a line for the log")
        return os.environ["SLURM_JOB_NODELIST"]

    def refuse():
        raise InputError("bad recipe", "Mend it.", Location("a.yaml", 3))

    carded = next(node for node in partition_nodes("mixed") if node.name == "carded")
    tasks = [
        task("fine", succeed),
        task("pinned", succeed, node=carded, cpus=64, pinned=True, gpu=True),
        task("refused", refuse),
        task("crashed", lambda: 1 / 0),
        task("shot", lambda: os.kill(os.getpid(), signal.SIGKILL)),
    ]
    fine, pinned, refused, crashed, shot = run_tasks(tasks, tmp_path / "my 输出")
    assert (fine, pinned) == ("plain", "carded")
    assert (type(refused), str(refused)) == (InputError, "a.yaml:3: bad recipe\nMend it.")
    assert "crashed" in crashed.cause and "ended without a result: FAILED" in shot.cause
    logs = "".join(path.read_text() for path in tmp_path.rglob("*_log.out"))
    assert "a line for the log" in logs and "ZeroDivisionError" in logs


def test_a_killed_job_is_reported_while_the_others_still_run(slurm, tmp_path):
    started, cleaned, reported = (tmp_path / name for name in ("started", "cleaned", "reported"))

    def doomed():
        try:
            started.touch()
            time.sleep(600)
        finally:
            cleaned.touch()

    def outlast():
        for _ in range(600):
            if reported.exists():
                return reported.read_text()
            time.sleep(0.2)
        return "never reported"

    def listen(event):
        if isinstance(event, Notice) and event.warning:
            reported.with_suffix(".draft").write_text(event.text)
            reported.with_suffix(".draft").rename(reported)

    with listening(listen), ThreadPoolExecutor() as pool:
        outcomes = pool.submit(
            run_tasks, [task("doomed", doomed), task("other", outlast)], tmp_path
        )
        wait_for(started.exists)
        job = slurm.running_job("envbuild-doomed")
        slurm.ask("scancel", job)
        killed, other = outcomes.result()
    assert killed.cause == f"job {job} ended without a result: CANCELLED"
    assert other == f"doomed: {killed.cause}"
    assert cleaned.exists()


@pytest.mark.full  # Slurm looks at time limits twice a minute
def test_a_job_out_of_time_says_how_to_get_more(slurm, tmp_path):
    with ThreadPoolExecutor() as pool:
        outcomes = pool.submit(run_tasks, [task("slow", lambda: time.sleep(600))], tmp_path)
        slurm.ask(
            "scontrol", "update", f"job={slurm.running_job('envbuild-slow')}", "EndTime=now+1"
        )
        (outcome,) = outcomes.result()
    assert "TIMEOUT" in outcome.cause and "SBATCH_TIMELIMIT" in outcome.fix


def test_ctrl_c_cancels_the_jobs(slurm, tmp_path):
    def interrupt(event):
        if isinstance(event, Notice) and event.text.startswith("second"):
            raise KeyboardInterrupt

    tasks = [task(name, lambda: time.sleep(600)) for name in ("first", "second")]
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        run_tasks(tasks, tmp_path)
    assert slurm.ask("squeue", "-h", "-t", "PD,R") == ""


def test_a_job_that_slurm_refuses(slurm, tmp_path):
    with pytest.raises(EnvbuildError, match="Slurm refused the job for greedy: sbatch: error"):
        run_tasks([task("greedy", os.getpid, gpu=True)], tmp_path)


def test_a_task_waits_for_those_that_it_needs_and_a_failure_stops_no_other(slurm, tmp_path):
    made = tmp_path / "made"
    first = task("first", lambda: made.write_text("here"))
    refused = task("refused", os.getpid, gpu=True)
    needs_refused = task("needs-refused", (tmp_path / "ran").touch, after=(first, refused))
    tasks = [
        first,
        refused,
        task("second", made.read_text, after=(first,)),
        needs_refused,
        task("last", (tmp_path / "ran").touch, after=(needs_refused,)),
    ]
    _, refusal, second, *stopped = run_tasks(tasks, tmp_path)
    assert second == "here" and isinstance(refusal, EnvbuildError)
    assert stopped == [refusal, refusal] and not (tmp_path / "ran").exists()


def test_a_log_folder_that_slurm_would_misread(tmp_path):
    with pytest.raises(InputError, match="cannot write logs"):
        run_tasks([], tmp_path / "100%j")
