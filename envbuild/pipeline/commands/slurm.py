"""`make` and `smoke` as Slurm jobs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import step, warn
from envbuild.core.report import Check, Report, Status
from envbuild.pipeline.commands.make import make
from envbuild.pipeline.commands.smoke import smoke_target
from envbuild.pipeline.request import Request
from envbuild.ship.cluster.jobs import Task, run_tasks
from envbuild.ship.cluster.partition import SlurmNode, partition_nodes


def make_on_slurm(
    requests: Sequence[Request], *, partition: str | None
) -> list[Report | EnvbuildError]:
    """Run one job for each request, and return the outcomes in order. None stops another."""
    nodes = [node for node in partition_nodes(partition) if node.in_service]
    # A job that fits the smallest node can start on any.
    smallest = min(nodes, key=lambda node: (node.cpus, node.megabytes))
    tasks = [
        Task(
            request.name,
            partial(_report_of, request),
            smallest,
            cpus=8,
            megabytes=32_000,
            minutes=240,
            gpu=request.options.require_gpu,
        )
        for request in requests
    ]
    with step("make on Slurm"):
        return run_tasks(tasks, requests[0].options.out)


def _report_of(request: Request) -> Report:
    return make(request).report


def smoke_on_slurm(
    target: str, *, partition: str | None, out: Path = Path("dist")
) -> dict[str, tuple[Check, ...]]:
    """Test on each GPU node, and return the checks by node.

    Where the probe could not run, a single check named `job` says why.
    """
    nodes = _nodes_to_test(partition)
    tasks = [_smoke_task(node, target, out) for node in nodes if node.in_service]
    if not tasks:
        cause = f"no GPU node of the partition {nodes[0].partition} is in service"
        raise EnvbuildError(cause, "See `sinfo -R`, or give another --partition.")
    with step("smoke on Slurm"):
        outcomes = run_tasks(tasks, out)
    refusals = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    if len(refusals) == len(outcomes):  # the fault is the target's, not a node's
        raise refusals[0]

    checks_by_node = {node.name: _job_check("skipped", f"node {node.state}") for node in nodes}
    for task, outcome in zip(tasks, outcomes, strict=True):
        if isinstance(outcome, EnvbuildError):
            checks_by_node[task.name] = _job_check("failed", str(outcome))
        else:
            checks_by_node[task.name] = outcome
    return checks_by_node


def _nodes_to_test(partition: str | None) -> list[SlurmNode]:
    """Return the partition's GPU nodes, or all of its nodes if Slurm lists no GPU there."""
    nodes = partition_nodes(partition)
    gpu_nodes = [node for node in nodes if node.has_gpu]
    if not gpu_nodes:
        warn(f"Slurm lists no GPU in the partition {nodes[0].partition}; checking all its nodes")
    return gpu_nodes or nodes


def _smoke_task(node: SlurmNode, target: str, out: Path) -> Task[tuple[Check, ...]]:
    return Task(
        node.name,
        partial(smoke_target, target, out=out, require_gpu=node.has_gpu),
        node,
        cpus=4,
        megabytes=16_000,
        minutes=30,
        gpu=node.has_gpu,
        pinned=True,
    )


def _job_check(status: Status, reason: str) -> tuple[Check, ...]:
    return (Check(name="job", device="cpu", status=status, reason=reason),)
