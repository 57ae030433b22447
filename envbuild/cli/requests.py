"""Turn the command line's words into requests."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.platform import platform_of
from envbuild.core.secrets import remember_source
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.solve.recipe.loader import load_cells

if TYPE_CHECKING:
    from envbuild.pipeline.build import Options, Packing
    from envbuild.pipeline.request import Request
    from envbuild.ship.bundle.forms import BundleForm


# A URL, or ssh's user@host:path.
_GIT_ADDRESS = re.compile(r"(https?|ssh|git|file)://\S+|[\w.-]+@[\w.-]+:\S+")
_FILE_ENDINGS = (".zip", ".whl", ".tar", ".gz", ".tgz", ".bz2", ".xz")


def make_requests(
    recipes: Sequence[str],
    options: "Options",
    without: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    *,
    locked: bool = False,
    offline: bool = False,
    files: Sequence[Path] | None = None,
    port: bool = False,
) -> list["Request"]:
    """Return one request for each recipe, and for each cell of a matrix."""
    from envbuild.pipeline.request import Request

    if options.out.exists() and not options.out.is_dir():
        raise InputError(f"--out {options.out} is a file", "Name a folder.")
    left_out = _package_names(without or ())
    replacements = _read_sources(sources or ())
    requests: dict[str, Request] = {}
    for argument in dict.fromkeys(recipes):
        for cell in load_cells(argument):
            request = Request(
                planned=plan_with_lock(cell),
                argument=argument,
                options=options,
                without=left_out,
                sources=replacements.paths,
                locked=locked,
                offline=offline,
                files=tuple(files or ()),
                port=port,
                mirrors=replacements.mirrors,
                from_channel=tuple(replacements.from_channel),
            )
            if port and not request.plan.project:
                cause = f"--port edits a project's code, and {cell.name} names no project"
                raise InputError(cause, "Add `project: .` to the recipe.")
            first_of_this_name = requests.setdefault(request.name, request)
            if first_of_this_name.plan.file != cell.file:
                raise InputError(f"two recipes are named {cell.name}", "Give one another `name`.")
    return list(requests.values())


def one_request(
    recipe: str,
    options: "Options",
    without: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    *,
    locked: bool = False,
    offline: bool = False,
    files: Sequence[Path] | None = None,
) -> "Request":
    """Return the request of a command that works on exactly one environment."""
    load_cell(recipe)  # refuses a matrix, and names its cells
    requests = make_requests(
        [recipe], options, without, sources, locked=locked, offline=offline, files=files
    )
    return requests[0]


def _package_names(arguments: Sequence[str]) -> tuple[str, ...]:
    """Read the values of --without, each of which may list several packages with commas."""
    names: set[str] = set()
    for argument in arguments:
        names.update(canonicalize_name(name.strip()) for name in argument.split(","))
    return tuple(sorted(names))


class _SourceOptions(NamedTuple):
    """These are the values of --source, by their kind."""

    paths: dict[str, Path]
    mirrors: dict[str, str]
    from_channel: list[str]


def _read_sources(arguments: Sequence[str]) -> _SourceOptions:
    """Sort the values of --source into paths, git mirrors, and packages from conda-forge."""
    from envbuild.pipeline.request import CHANNEL

    sources = _SourceOptions({}, {}, [])
    for name, value in _sources_by_package(arguments).items():
        path = Path(value).expanduser()
        address = value.removeprefix("git+")
        if os.path.isdir(path / "objects") and os.path.isfile(path / "HEAD"):  # a bare repository
            sources.mirrors[name] = path.absolute().as_uri()
        elif os.path.exists(path):
            sources.paths[name] = path.absolute()
        elif value == CHANNEL:
            sources.from_channel.append(name)
        elif not _GIT_ADDRESS.fullmatch(address):
            raise InputError(f"--source {name}: there is nothing at {path}", "Correct the path.")
        elif address.partition("?")[0].endswith(_FILE_ENDINGS):
            fix = "Download the file and give its path, or write it as the package's `url`."
            raise InputError(f"--source {name}: an address must be a git repository's", fix)
        else:
            sources.mirrors[name] = address
    return sources


def _sources_by_package(arguments: Sequence[str]) -> dict[str, str]:
    """Split each PKG=VALUE of --source."""
    values: dict[str, str] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        # A login in it must be masked in every message, even in the next lines' errors.
        remember_source(argument)
        remember_source(value.removeprefix("git+"))
        if not (name and value) or "/" in name:
            fix = "Write --source pytorch3d=./p3d.zip"
            raise InputError(f"--source {argument} is not PKG=PATH", fix)
        first_value = values.setdefault(canonicalize_name(name), value)
        if first_value != value:
            raise InputError(f"--source is given twice for {name}", "Drop one of them.")
    return values


def packing_of(
    split: str | None, since: Path | None, wheels_only: bool, compiled_only: bool, sources: bool
) -> "Packing":
    """Turn the options for a bundle's form into one value."""
    from envbuild.pipeline.build import Packing
    from envbuild.ship.bundle.sizes import parse_size

    if wheels_only and compiled_only:
        raise InputError("--wheels-only and --compiled-only are two tarballs", "Drop one.")
    form: BundleForm = "whole"
    if wheels_only:
        form = "wheels"
    elif compiled_only:
        form = "compiled"
    size = parse_size(split) if split else None
    return Packing(form, split=size, since=since, with_sources=sources)


def require_linux() -> None:
    """Refuse another system. Call this before importing the modules that work only on Linux."""
    if sys.platform != "linux" or not platform_of(platform.machine()):
        raise EnvbuildError(
            "environments are built only on Linux, on x86-64 or ARM: building runs their programs",
            "Use such a machine, or WSL 2. check, init, scan, port and doctor work here too.",
        )
