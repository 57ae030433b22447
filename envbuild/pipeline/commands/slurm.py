"""`make` and `smoke` as Slurm jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from envbuild.build.wheels.build import KIND
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import step, warn
from envbuild.core.report import Check, Report, Status
from envbuild.init.recipe_file import RecipeFile
from envbuild.pipeline.commands.compile import (
    CompiledWheel,
    MissingWheel,
    compile_wheels,
    missing_wheels,
)
from envbuild.pipeline.commands.make import make, open_build
from envbuild.pipeline.commands.smoke import smoke_target
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.shared_wheels import pushing_wheels
from envbuild.ship.cluster.jobs import Task, run_tasks
from envbuild.ship.cluster.partition import SlurmNode, partition_nodes
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.recipe.loader import load_cells
from envbuild.source.packaging.job import BrokenSource
from envbuild.store.cache import open_cache


@dataclass(frozen=True)
class _LockedCell:
    """A request whose lock is current, and the wheels that must be compiled for it."""

    request: Request
    wheels: Sequence[MissingWheel]


def make_on_slurm(
    requests: Sequence[Request], *, partition: str | None
) -> list[Report | EnvbuildError]:
    """Run a job for each missing wheel, and one for each request once it has its wheels.

    Return the requests' outcomes in order. A failure stops only the jobs that need its result.
    """
    nodes = [node for node in partition_nodes(partition) if node.in_service]
    # A job that fits the smallest node can start on any.
    smallest = min(nodes, key=lambda node: (node.cpus, node.megabytes))

    outcomes: dict[str, Report | EnvbuildError] = {}
    cells = []
    for request in requests:
        try:
            cells.append(_lock_on_login_node(request))
        except EnvbuildError as error:
            outcomes[request.name] = error
            if len(requests) > 1:  # the others may take hours
                warn(f"{request.name}: {error.cause}")
    if cells:
        outcomes |= _run_cells(cells, smallest)
    return [outcomes[request.name] for request in requests]


def _lock_on_login_node(request: Request) -> _LockedCell:
    """Check and lock a recipe, fetch its sources, and find its missing wheels."""
    # Nothing is built here, and a login node seldom has Docker.
    options = replace(request.options, engine="host", dockerfile=False)
    with open_build(replace(request, options=options)) as (build, _), pushing_wheels(build):
        # With a toolchain image, a wheel's key holds the image's ID, which only the node knows.
        wheels = [] if build.lock.toolchain.image else missing_wheels(build)
    if request.planned.stale:  # or else each job would run the solvers again
        cells = {cell.name: cell for cell in load_cells(request.argument)}
        request = replace(request, planned=plan_with_lock(cells[request.plan.cell.name]))
    return _LockedCell(request, wheels)


def _run_cells(cells: Sequence[_LockedCell], node: SlurmNode) -> dict[str, Report | EnvbuildError]:
    """Run the jobs, and return each cell's outcome by its name."""
    build_task = partial(Task[Any], node=node, cpus=8, megabytes=32_000, minutes=240)
    wheel_tasks: dict[str, Task[Any]] = {}  # by key, so that cells share them
    cell_tasks = []
    for cell in cells:
        request = cell.request
        for wheel in cell.wheels:
            if wheel.key not in wheel_tasks:
                wheel_tasks[wheel.key] = build_task(
                    f"{wheel.package}-{wheel.key[:8]}",
                    partial(_compile_one, request, wheel.package),
                    after=tuple(wheel_tasks[key] for key in wheel.needs),
                )
        cell_tasks.append(
            build_task(
                request.name,
                partial(_report_of, request),
                after=tuple(wheel_tasks[wheel.key] for wheel in cell.wheels),
                gpu=request.options.require_gpu,
            )
        )
    with step("make on Slurm"):
        results = run_tasks([*wheel_tasks.values(), *cell_tasks], cells[0].request.options.out)
    wheel_results, cell_results = results[: len(wheel_tasks)], results[len(wheel_tasks) :]
    _warn_of_unshared_cache(wheel_results)
    return {task.name: result for task, result in zip(cell_tasks, cell_results, strict=True)}


def _compile_one(request: Request, package: str) -> list[CompiledWheel]:
    """Compile one wheel on a node. The cell's own job writes the outputs, and pushes the wheels."""
    options = replace(request.options, packing=None, image=True, push_wheels=None)
    try:
        # The login node has ported the checkout already.
        return compile_wheels(replace(request, options=options, port=False), [package])
    except BrokenSource as error:
        may_relock = not (request.locked or request.offline)
        if not (may_relock and RecipeFile.read(request.plan.file).is_unedited()):
            raise
        warn(f"{error.cause}\nThe job of {request.name} will try to amend the recipe.")
        return []


def _warn_of_unshared_cache(results: Sequence[list[CompiledWheel] | EnvbuildError]) -> None:
    """Warn if a job's wheel did not reach this machine's cache. Other nodes miss it too, then."""
    keys: list[str] = []
    for result in results:
        if not isinstance(result, EnvbuildError):
            keys += [wheel.key for wheel in result]
    with open_cache() as cache:
        if not all(cache.has(KIND, key) for key in keys):
            warn(
                f"the nodes do not share the cache {cache.root}, so wheels may be compiled twice; "
                "set ENVBUILD_CACHE to a folder that they all see"
            )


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
