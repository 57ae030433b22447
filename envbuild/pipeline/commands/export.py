"""`export`: write a lock for people who use conda, uv or pip and not envbuild."""

import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.events import note, step, warn
from envbuild.core.files import write_whole
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import Lock
from envbuild.lock.selection import select
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.lock import current_lock, ready_to_lock
from envbuild.pipeline.steps.plan import check_names, require_possible
from envbuild.ship.export import formats
from envbuild.ship.export.contents import left_out, wheels_in
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader

# By format: the file, and the command that installs it.
FORMATS = {
    "conda-lock": ("conda-lock.yml", "conda-lock install --name {name} conda-lock.yml"),
    "pylock": ("pylock.toml", "uv pip install -r pylock.toml"),
    "requirements": ("requirements.txt", "pip install --no-deps -r requirements.txt"),
}


@dataclass(frozen=True)
class Exported:
    name: str
    files: list[Path]
    # By kind, the names of what no file holds.
    left_out: dict[str, list[str]]
    # The conda packages that the recipe asks for, which only conda-lock.yml holds.
    conda_only: list[str]


def _conda_only(request: Request, lock: Lock) -> list[str]:
    asked = {*lock.imports, *request.plan.cell.recipe.conda, "pytorch", "numpy"}
    return sorted(package.name for package in lock.conda if package.name in asked)


def _heading(lock: Lock, name: str, command: str, lacks: dict[str, list[str]]) -> str:
    python = leading(lock.python, 2)
    lines = [
        f"{name}, exported by envbuild. It needs Python {python}, and glibc {lock.glibc} or later.",
        f"Install it with: {command.format(name=name)}",
        *(f"It lacks {kind}: {', '.join(names)}" for kind, names in lacks.items()),
    ]
    # `wrap` also turns a line break in a name into a space.
    wrapped = (
        textwrap.wrap(one, 98, break_long_words=False, break_on_hyphens=False) for one in lines
    )
    return "".join(f"# {line}\n" for each in wrapped for line in each)


def _formats(name: str, wanted: Collection[str], *, has_wheels: bool) -> Collection[str]:
    """Choose the formats to write. With no wheel, the two for pip would list nothing."""
    if has_wheels:
        return wanted or FORMATS
    cause = f"{name} has no ready-made wheel, so a file for pip would be empty"
    if set(wanted) - {"conda-lock"}:
        raise InputError(cause, "Give --format conda-lock, which holds its conda packages.")
    if not wanted:
        note(f"{cause}; only conda-lock.yml is written")
    return ["conda-lock"]


def export_lock(request: Request, wanted: Collection[str]) -> Exported:
    """Every file is worked out before any is written. No format named means all."""
    check_names(request)
    with open_cache() as cache:
        downloader = Downloader(cache)
        request = ready_to_lock(request, downloader)
        require_possible(request.plan, allow_ptx=request.options.allow_ptx)
        lock = select(current_lock(request, downloader), request.without, ())
        wheels, conda_only = wheels_in(lock), _conda_only(request, lock)
        chosen = _formats(request.name, wanted, has_wheels=bool(wheels))
        lacks = left_out(lock, list(request.plan.env))
        writers: dict[str, Callable[[], str]] = {
            "conda-lock": lambda: formats.conda_lock(
                lock, wheels, downloader, request.plan.file.name
            ),
            "pylock": lambda: formats.pylock(lock, wheels),
            "requirements": lambda: formats.requirements(wheels),
        }
        folder, texts = request.options.out / f"{request.name}.export", {}
        with step("export"):
            for form, (file, command) in FORMATS.items():
                if form in chosen:
                    more = (
                        {"conda packages": conda_only}
                        if conda_only and form != "conda-lock"
                        else {}
                    )
                    heading = _heading(lock, request.name, command, more | lacks)
                    texts[folder / file] = heading + writers[form]()
    for path, text in texts.items():
        write_whole(path, text)
    for kind, names in lacks.items():
        warn(f"an export cannot hold {kind}: {', '.join(names)}")
    if conda_only and set(chosen) != {"conda-lock"}:
        warn(f"only conda-lock.yml can hold these conda packages: {', '.join(conda_only)}")
    for path in (folder / file for file, _ in FORMATS.values()):
        if path.exists() and path not in texts:
            warn(f"{path} is from an earlier export, and may be out of date")
    return Exported(request.name, list(texts), lacks, conda_only)
