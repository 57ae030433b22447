"""Lock what `--source` needs beyond the recipe's lock, which stays as it is.

Another release of a package may require other packages, and conda-forge's build of one brings its
own. The lock that results is kept in the cache, so that the same command takes the same files.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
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
from envbuild.solve.plan.contents import applies
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_locked
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.channel import Channel
from envbuild.solve.resolve.locking import resolve
from envbuild.solve.resolve.sources import inspect_source, parsed
from envbuild.store.downloads import Downloader

KIND = "amended-locks"
_FILE = "lock.json"
# The recipe chooses these, and no package's wish moves them.
_FIXED = ("torch", *COMPANIONS)
# Seconds. An error that is already known should not wait for a second dead server.
_PATIENCE = 20


def _unmet_needs(lock: Lock, request: Request, downloader: Downloader) -> Iterator[Dependency]:
    """Yield what the files of --source require and the lock lacks."""
    plan, versions = request.plan, installed_versions(lock)
    pins = {source.name: source for source in lock.sources}
    planned = {source.name: source for source in plan.sources}
    for name, path in sorted(request.sources.items()):
        pin = pins.get(name) or Source(name=name, kind="path")
        project = inspect_source(plan, planned.get(name), pin, downloader, path)
        # A folder in the recipe may have any key, and the catalog's checks prove its own packages.
        is_named_by_key = not (name in pins and pin.kind == "path") and not known_package(name)
        if is_named_by_key and not project.bears_name:
            fix = f"Give the source of {name}, or name this one in the recipe under `packages`."
            raise InputError(f"nothing in it is called {name}", fix, Location(str(path)))
        for need in parsed(project.requires):
            where = Location(str(path))
            dependency = Dependency(
                need.name, where, str(need.specifier), marker=str(need.marker or "")
            )
            if need.name in (*pins, *request.without) or not applies(dependency, plan.python):
                continue
            version = versions.get(need.name)
            # The recipe's own choice of a version stands, and the build warns of the mismatch.
            is_open = need.name not in (*_FIXED, *plan.cell.recipe.dependencies)
            if not version or (is_open and not need.specifier.contains(version, prereleases=True)):
                yield dependency


def _plan_with(
    lock: Lock, plan: Plan, needs: Sequence[Dependency], from_channel: Collection[str]
) -> Plan:
    """Plan on the lock's torch, with `needs`, and with any release of those `from_channel`."""
    recipe = plan.cell.recipe
    dependencies = dict(recipe.dependencies)
    for name in from_channel:
        dependencies[name] = (Dependency(name, Location("--source")),)
    recipe = replace(recipe, dependencies=dependencies, implied=(*recipe.implied, *needs))
    others = {
        "sources": tuple(source for source in lock.sources if source.name not in from_channel),
        "wheels": tuple(wheel for wheel in lock.wheels if wheel.name not in from_channel),
    }
    return plan_locked(replace(plan.cell, recipe=recipe), lock.model_copy(update=others))


def _amended(
    lock: Lock, request: Request, needs: Sequence[Dependency], downloader: Downloader
) -> Lock:
    if request.from_channel and lock.torch.source != "conda-forge":
        origin = SOURCES[lock.torch.source]
        cause = f"conda-forge's builds need its own torch, and the recipe's is from {origin}"
        raise InputError(cause, "Write `torch_from: conda-forge` in the recipe, or name a source.")
    channel = Channel(downloader)
    plan = channel.settle(_plan_with(lock, request.plan, needs, request.from_channel))
    lacking = set(request.from_channel) - plan.choice.ready.keys()
    if not lacking:
        amended = resolve(plan, downloader, lock, request.sources, channel)
        lacking = {source.name for source in amended.sources}.intersection(request.from_channel)
    if lacking:
        cause = f"the channel has no {min(lacking)} that fits {plan.choice.build}"
        fix = f"Leave out --source {min(lacking)}={CHANNEL}, and its source is compiled."
        raise EnvbuildError(f"{cause}, Python {plan.python} and the recipe's GPUs", fix)
    kept: dict[str, object] = {"assets": lock.assets}
    # `make` renews only the recipe's lock when Debian deletes a file, so this one must follow it.
    if [package.name for package in amended.apt] == [package.name for package in lock.apt]:
        kept |= {"base": lock.base, "apt": lock.apt, "debian_time": lock.debian_time}
    if amended.toolchain.debian and amended.toolchain.conda == lock.toolchain.conda:
        kept["toolchain"] = lock.toolchain if lock.toolchain.debian else amended.toolchain
    return amended.model_copy(update=kept)


def with_replacements(lock: Lock, request: Request, downloader: Downloader) -> Lock:
    """Return the lock, with conda-forge's builds that --source names and what its files require."""
    for source in lock.sources:
        if source.name in request.mirrors and source.commit:
            downloader.git_mirrors[source.address] = request.mirrors[source.name]
    if unused := request.mirrors.keys() - {src.name for src in lock.sources if src.commit}:
        cause = f"--source names a git mirror of {min(unused)}, which does not come from git"
        raise InputError(cause, "Give a folder, an archive or a wheel, or leave the option out.")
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

    def write(entry: Path) -> None:
        with step("lock for --source"):
            (entry / _FILE).write_text(dump_lock(_amended(lock, request, needs, downloader)))

    amended = read_lock(downloader.cache.entry(KIND, key, write) / _FILE)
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
    with suppress(EnvbuildError):
        channel = Channel(downloader, request.planned.stored, _PATIENCE)
        if ready := channel.any_release_of(name, channel.settle(plan)):
            command = request.command("--source", f"{name}={CHANNEL}")
            way = f"conda-forge has {name} {ready.version} ready made for this torch. Take it:"
            fix = f"{way}\n    {command}\n  {error.fix}"
            return EnvbuildError(error.cause, fix, error.where)
    return error
