"""Get the lock's files: first its sources, then its packages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.build.wheels.secrets import with_secrets
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.lock.cross import cross_tools
from envbuild.lock.model import Lock, Source
from envbuild.source.packaging.job import Job
from envbuild.store import git
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.downloads import Download, Downloader
from envbuild.store.sources import obtain


@dataclass(frozen=True)
class Local:
    """These are the facts about a source that must not go into a lock: paths and secrets."""

    # A path on this machine, or the address with its credentials.
    location: str | None = None
    # The values of the variables that the lock masks are taken from here.
    env: Mapping[str, str] = field(default_factory=dict)
    # Its line in the recipe.
    where: Location | None = None
    # The folder or file that --source puts in its place.
    given: Path | None = None
    # The build arguments, with the values that the lock masks.
    arguments: tuple[str, ...] = ()


class SourceUnreachable(EnvbuildError):
    """The git repository of the package `name` did not answer."""

    name = ""


# Returns the user's command with an option and its value added.
Command = Callable[[str, str], str]


def fetch_source(
    source: Source, local: Local, python: str, downloader: Downloader, command: Command
) -> Path:
    """Return a source's folder or file. If its git server is blocked, list the other ways."""
    try:
        return obtain(source, local.location, python, downloader)
    except git.GitUnreachable as error:
        get = f"Download {source.archive}" if source.archive else "Get its source"
        fix = (
            f"{get} on another machine, and name the file:\n"
            f"    {command('--source', f'{source.name}=PATH')}\n"
            f"  Or name a git mirror of it:\n"
            f"    {command('--source', f'{source.name}=ADDRESS')}\n"
            f"  Or build without it:\n    {command('--without', source.name)}"
        )
        unreachable = SourceUnreachable(f"{source.name}: {error.cause}", fix, local.where)
        unreachable.name = source.name
        raise unreachable from None
    except InputError as error:
        raise InputError(error.cause, error.fix, error.where or local.where) from None


def gather_jobs(
    lock: Lock,
    facts: Mapping[str, Local],
    project: Path | None,
    downloader: Downloader,
    command: Command,
) -> list[Job]:
    """Get each source of the lock, and return the jobs that turn them into wheels."""
    jobs = []
    # Git sources come first, because they are the likeliest to fail.
    for source in sorted(lock.sources, key=lambda source: source.kind != "git"):
        local = facts.get(source.name, Local())
        origin = local.given or fetch_source(source, local, lock.python, downloader, command)
        # What the user gives may be the whole repository, or the package's own folder.
        if local.given and origin.is_dir() and not (origin / (source.subdir or "")).is_dir():
            source = source.model_copy(update={"subdir": None})
        job = Job(source, origin, project, where=local.where)
        jobs.append(with_secrets(job, local.env, local.arguments))
    return jobs


def installed_files(lock: Lock) -> list[Download]:
    """List the downloads that make up the environment, with the tools that install them."""
    files = [conda_file(package) for package in (lock.micromamba, *lock.conda, *lock.dev.headers)]
    files += [index_file(file, lock.python) for file in (*lock.wheel_tools, *lock.wheels)]
    files += [debian_file(package, lock.debian_time) for package in (*lock.base, *lock.apt)]
    return files + cross_files(lock)


def cross_files(lock: Lock) -> list[Download]:
    """List the programs that this machine needs in place of the environment's own, if any."""
    cross = cross_tools(lock)
    if cross is None:
        return []
    qemu = debian_file(cross.qemu, lock.debian_time)
    return [conda_file(cross.micromamba), conda_file(cross.python), qemu]
