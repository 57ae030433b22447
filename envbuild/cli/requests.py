"""Turn the command line's words into requests."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.platform import PLATFORM
from envbuild.core.secrets import remember_source
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.solve.recipe.loader import load_cells

if TYPE_CHECKING:
    from envbuild.pipeline.build import Options, Packing
    from envbuild.pipeline.request import Request


# A URL, or ssh's user@host:path.
_GIT_ADDRESS = re.compile(r"(https?|ssh|git|file)://\S+|[\w.-]+@[\w.-]+:\S+")
_FILE_ENDINGS = (".zip", ".whl", ".tar", ".gz", ".tgz", ".bz2", ".xz")


def _sort_sources(arguments: Sequence[str]) -> tuple[dict[str, Path], dict[str, str], list[str]]:
    """Sort the values of --source into paths, git mirrors, and packages from conda-forge."""
    from envbuild.pipeline.request import CHANNEL

    values: dict[str, str] = {}
    for argument in arguments:
        name, _, text = argument.partition("=")
        for address in (argument, text.removeprefix("git+")):
            remember_source(address)
        if not (name and text) or "/" in name:
            fix = "Write --source pytorch3d=./p3d.zip"
            raise InputError(f"--source {argument} is not PKG=PATH", fix)
        if values.setdefault(str(canonicalize_name(name)), text) != text:
            raise InputError(f"--source is given twice for {name}", "Drop one of them.")
    paths, mirrors, from_channel = {}, {}, []
    for name, text in values.items():
        path, address = Path(text).expanduser(), text.removeprefix("git+")
        if os.path.isdir(path / "objects") and os.path.isfile(path / "HEAD"):  # a bare repository
            mirrors[name] = path.absolute().as_uri()
        elif os.path.exists(path):
            paths[name] = path.absolute()
        elif text == CHANNEL:
            from_channel.append(name)
        elif not _GIT_ADDRESS.fullmatch(address):
            raise InputError(f"--source {name}: there is nothing at {path}", "Correct the path.")
        elif address.partition("?")[0].endswith(_FILE_ENDINGS):
            fix = "Download the file and give its path, or write it as the package's `url`."
            raise InputError(f"--source {name}: an address must be a git repository's", fix)
        else:
            mirrors[name] = address
    return paths, mirrors, from_channel


def packing_of(
    split: str | None, since: Path | None, wheels_only: bool, compiled_only: bool, sources: bool
) -> "Packing":
    """Turn the options for a bundle's form into one value."""
    from envbuild.pipeline.build import Packing
    from envbuild.ship.bundle.sizes import parse_size

    if wheels_only and compiled_only:
        raise InputError("--wheels-only and --compiled-only are two tarballs", "Drop one.")
    size = parse_size(split) if split else None
    if compiled_only:
        return Packing("compiled", size, since, sources)
    return Packing("wheels" if wheels_only else "whole", size, since, sources)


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
    """One request for each recipe, and for each cell of a matrix."""
    from envbuild.pipeline.request import Request

    if options.out.exists() and not options.out.is_dir():
        raise InputError(f"--out {options.out} is a file", "Name a folder.")
    names = {canonicalize_name(name.strip()) for word in without or () for name in word.split(",")}
    paths, mirrors, from_channel = _sort_sources(sources or ())
    rest = (
        tuple(sorted(names)),
        paths,
        locked,
        offline,
        tuple(files or ()),
        port,
        mirrors,
        tuple(from_channel),
    )
    requests: dict[str, Request] = {}
    for argument in dict.fromkeys(recipes):
        for cell in load_cells(argument):
            request = Request(plan_with_lock(cell), argument, options, *rest)
            if port and not request.plan.project:
                cause = f"--port edits a project's code, and {cell.name} names no project"
                raise InputError(cause, "Add `project: .` to the recipe.")
            if requests.setdefault(request.name, request).plan.file != cell.file:
                raise InputError(f"two recipes are named {cell.name}", "Give one another `name`.")
    return list(requests.values())


def one_request(recipe: str, options: "Options", *selection: Any, **access: Any) -> "Request":
    load_cell(recipe)  # refuses a matrix, and names its cells
    return make_requests([recipe], options, *selection, **access)[0]


def require_linux() -> None:
    if (sys.platform, platform.machine()) != ("linux", PLATFORM.machine):
        raise EnvbuildError(
            "environments are built on Linux x86-64 only, because building runs their programs",
            "Use such a machine, or WSL 2. check, init, scan, port and doctor work here too.",
        )
