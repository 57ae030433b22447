"""Lock what `--source` needs beyond the recipe's lock, which stays as it is.

Another release of a package may require other packages, and conda-forge's build of one brings its
own. The lock that results is kept in the cache, so that the same command takes the same files.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import note, step
from envbuild.core.files import key_of
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import COMPANIONS, SOURCES
from envbuild.lock.io import dump_lock, read_lock
from envbuild.lock.model import Lock, Source
from envbuild.lock.provided import installed_versions
from envbuild.pipeline.request import CHANNEL, Request
from envbuild.pipeline.steps.download import SourceUnreachable
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_locked
from envbuild.solve.plan.requirements import applies
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.channel import Channel
from envbuild.solve.resolve.locking import resolve
from envbuild.solve.resolve.sources import inspect_source, parse_requirements
from envbuild.store.downloads import Downloader

KIND = "amended-locks"
_FILE = "lock.json"
# The recipe chooses these, and no package's wish moves them.
_FIXED = ("torch", *COMPANIONS)
# An error that is already known should not wait for a second dead server.
_PATIENCE_SECONDS = 20


def with_replacements(lock: Lock, request: Request, downloader: Downloader) -> Lock:
    """Return the lock, with conda-forge's builds that --source names and what its files require."""
    _use_git_mirrors(lock, request, downloader)
    needs = list(_unmet_needs(lock, request, downloader))
    if request.locked:  # nothing unpinned is added unasked, and the build warns of what is missing
        needs = []
    if not (needs or request.from_channel):
        return lock
    required = sorted(need.requirement for need in needs)
    key = key_of(dump_lock(lock), required, sorted(request.from_channel), request.plan.gpus)
    if (request.offline or request.locked) and not downloader.cache.has(KIND, key):
        if not request.from_channel:
            return lock
        option = "--offline" if request.offline else "--locked"
        cause = f"--source {request.from_channel[0]}={CHANNEL} must lock, which {option} forbids"
        raise EnvbuildError(cause, f"Run the command once without {option}.")

    def fill_entry(entry: Path) -> None:
        with step("lock for --source"):
            (entry / _FILE).write_text(dump_lock(_solve_again(lock, request, needs, downloader)))

    amended = read_lock(downloader.cache.entry(KIND, key, fill_entry) / _FILE)
    if required:
        note(f"added what --source requires: {', '.join(required)}")
    for name in request.from_channel:
        note(f"{name} {installed_versions(amended)[name]} comes ready made from conda-forge")
    return amended


def with_ready_made_way(
    error: SourceUnreachable, request: Request, downloader: Downloader
) -> EnvbuildError:
    """Put first the command that takes conda-forge's build of the source, if one would work."""
    plan, name = request.plan, error.name
    if request.offline or plan.torch_source != "conda-forge":
        return error
    try:
        channel = Channel(downloader, request.planned.stored, _PATIENCE_SECONDS)
        release = channel.any_release_of(name, channel.settle(plan))
    except EnvbuildError:
        return error
    if not release:
        return error
    command = request.command("--source", f"{name}={CHANNEL}")
    advice = f"conda-forge has {name} {release.version} ready made for this torch. Take it:"
    return EnvbuildError(error.cause, f"{advice}\n    {command}\n  {error.fix}", error.where)


def _use_git_mirrors(lock: Lock, request: Request, downloader: Downloader) -> None:
    """Tell the downloader of the git mirrors that --source names, and refuse one with no use."""
    addresses = {source.name: source.address for source in lock.sources if source.commit}
    for name, mirror in sorted(request.mirrors.items()):
        if name not in addresses:
            cause = f"--source names a git mirror of {name}, which does not come from git"
            fix = "Give a folder, an archive or a wheel, or leave the option out."
            raise InputError(cause, fix)
        downloader.git_mirrors[addresses[name]] = mirror


def _unmet_needs(lock: Lock, request: Request, downloader: Downloader) -> Iterator[Dependency]:
    """Yield what the files of --source require and the lock lacks."""
    plan, versions = request.plan, installed_versions(lock)
    locked = {source.name: source for source in lock.sources}
    planned = {source.name: source for source in plan.sources}
    # The recipe's own choice of a version stands, and the build warns of a mismatch.
    chosen_by_recipe = {*_FIXED, *plan.cell.recipe.dependencies}
    for name, path in sorted(request.sources.items()):
        where = Location(str(path))
        source = locked.get(name) or Source(name=name, kind="path")
        project = inspect_source(plan, planned.get(name), source, downloader, path)
        # A folder in the recipe may have any key, and the catalog's checks prove its own packages.
        may_have_any_name = (name in locked and source.kind == "path") or known_package(name)
        if not (may_have_any_name or project.bears_name):
            fix = f"Give the source of {name}, or name this one in the recipe under `packages`."
            raise InputError(f"nothing in it is called {name}", fix, where)

        for need in parse_requirements(project.requires):
            marker = str(need.marker or "")
            dependency = Dependency(need.name, where, str(need.specifier), marker=marker)
            if need.name in (*locked, *request.without) or not applies(
                dependency, plan.python, plan.platform
            ):
                continue
            version = versions.get(need.name)
            if version and need.name in chosen_by_recipe:
                continue
            if not version or not need.specifier.contains(version, prereleases=True):
                yield dependency


def _solve_again(
    lock: Lock, request: Request, needs: Sequence[Dependency], downloader: Downloader
) -> Lock:
    """Return a lock that also has `needs` and conda-forge's builds, and otherwise moves little."""
    if request.from_channel and lock.torch.source != "conda-forge":
        origin = SOURCES[lock.torch.source]
        cause = f"conda-forge's builds need its own torch, and the recipe's is from {origin}"
        raise InputError(cause, "Write `torch_from: conda-forge` in the recipe, or name a source.")
    channel = Channel(downloader)
    plan = channel.settle(_plan_with(lock, request.plan, needs, request.from_channel))
    _refuse_unavailable(set(request.from_channel) - plan.choice.ready.keys(), plan)
    amended = resolve(plan, downloader, lock, request.sources, channel)
    # The solver falls back on a package's source if the channel's build does not fit after all.
    still_compiled = {source.name for source in amended.sources}
    _refuse_unavailable(still_compiled.intersection(request.from_channel), plan)
    return _with_assets_and_debian_of(lock, amended)


def _plan_with(
    lock: Lock, plan: Plan, needs: Sequence[Dependency], from_channel: Collection[str]
) -> Plan:
    """Plan on the lock's torch, with `needs`, and with any release of those `from_channel`."""
    recipe = plan.cell.recipe
    dependencies = dict(recipe.dependencies)
    for name in from_channel:
        dependencies[name] = (Dependency(name, Location("--source")),)
    recipe = replace(recipe, dependencies=dependencies, implied=(*recipe.implied, *needs))
    kept_pins = {
        "sources": tuple(source for source in lock.sources if source.name not in from_channel),
        "wheels": tuple(wheel for wheel in lock.wheels if wheel.name not in from_channel),
    }
    return plan_locked(replace(plan.cell, recipe=recipe), lock.model_copy(update=kept_pins))


def _refuse_unavailable(names: Collection[str], plan: Plan) -> None:
    """Raise if there are packages that conda-forge has no fitting build of."""
    if names:
        name = min(names)
        raise EnvbuildError(
            f"the channel has no {name} that fits {plan.choice.build}, "
            f"Python {plan.python} and the recipe's GPUs",
            f"Leave out --source {name}={CHANNEL}, and its source is compiled.",
        )


def _with_assets_and_debian_of(original: Lock, amended: Lock) -> Lock:
    """Give the amended lock the original's assets, and its Debian packages where they still fit.

    `make` renews only the recipe's lock when Debian deletes a file, so this one must follow it.
    """
    kept: dict[str, object] = {
        "assets": original.assets,
        "unreached_assets": original.unreached_assets,
    }
    if [package.name for package in amended.apt] == [package.name for package in original.apt]:
        kept |= {"base": original.base, "apt": original.apt, "debian_time": original.debian_time}
    both_use_debian = amended.toolchain.debian and original.toolchain.debian
    if both_use_debian and amended.toolchain.conda == original.toolchain.conda:
        kept["toolchain"] = original.toolchain
    return amended.model_copy(update=kept)
