"""`export`: write a lock for people who use conda, uv or pip and not envbuild."""

import textwrap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, step, warn
from envbuild.core.files import write_whole
from envbuild.core.text import read
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import Lock
from envbuild.lock.selection import select
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.lock import Locking
from envbuild.pipeline.steps.plan import check_names, require_possible
from envbuild.ship.export import formats
from envbuild.ship.export.contents import left_out, wheels_in
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


class _ExportFormat(NamedTuple):
    file_name: str
    install_command: str


_CONDA_LOCK = _ExportFormat("conda-lock.yml", "conda-lock install --name {name} conda-lock.yml")
_PYLOCK = _ExportFormat("pylock.toml", "uv pip install -r pylock.toml")
_REQUIREMENTS = _ExportFormat("requirements.txt", "pip install --no-deps -r requirements.txt")
# By the value of --format.
_FORMATS = {"conda-lock": _CONDA_LOCK, "pylock": _PYLOCK, "requirements": _REQUIREMENTS}
_COMMENT_WIDTH = 98
_MARK = "exported by envbuild"


@dataclass(frozen=True)
class Exported:
    """This lists the files of an export, and what they could not hold."""

    name: str
    files: list[Path]
    # By kind, the names of what no file holds.
    left_out: dict[str, list[str]]
    # The conda packages that the recipe asks for, which only conda-lock.yml holds.
    conda_only: list[str]


def export_lock(request: Request, wanted: Collection[str]) -> Exported:
    """Write the `wanted` formats, or else all. Every file is worked out before any is written."""
    check_names(request)
    folder = request.options.out / f"{request.name}.export"
    with open_cache() as cache:
        downloader = Downloader(cache)
        locking = Locking(request, downloader)
        request = locking.request
        require_possible(request.plan, allow_ptx=request.options.allow_ptx)
        lock = select(locking.current_lock(), request.without, ())
        wheels = wheels_in(lock)
        conda_only = _requested_conda_packages(request, lock)
        chosen = _choose_formats(request.name, wanted, has_wheels=bool(wheels))
        lacking = left_out(lock, list(request.plan.env))
        lacking_for_pip = {"conda packages": conda_only, **lacking} if conda_only else lacking

        texts = {}
        with step("export"):
            for form in chosen:
                if form == _CONDA_LOCK:
                    body = formats.conda_lock(lock, wheels, downloader, request.plan.file.name)
                elif form == _PYLOCK:
                    body = formats.pylock(lock, wheels)
                else:
                    body = formats.requirements(wheels)
                lacks = lacking if form == _CONDA_LOCK else lacking_for_pip
                texts[folder / form.file_name] = _heading(lock, request.name, form, lacks) + body

    for path in texts:
        _refuse_users_own(path)
    for path, text in texts.items():
        write_whole(path, text)
    exported = Exported(request.name, list(texts), lacking, conda_only)
    _warn_of_limits(exported, chosen, folder)
    return exported


def _refuse_users_own(path: Path) -> None:
    """Refuse to replace a file that does not begin as an export does."""
    if path.is_file() and _MARK not in " ".join(read(path).text[:400].replace("#", "").split()):
        fix = "Move it away, or give another --out."
        raise InputError("this file is not from `envbuild export`", fix, Location(str(path)))


def _requested_conda_packages(request: Request, lock: Lock) -> list[str]:
    """List the lock's conda packages that the recipe asks for, without their dependencies."""
    requested = {*lock.imports, *request.plan.cell.recipe.conda, "pytorch", "numpy"}
    return sorted(package.name for package in lock.conda if package.name in requested)


def _choose_formats(name: str, wanted: Collection[str], *, has_wheels: bool) -> list[_ExportFormat]:
    """Choose the formats to write. With no wheel, the two for pip would list nothing."""
    if has_wheels:
        return [form for key, form in _FORMATS.items() if key in wanted or not wanted]
    cause = f"{name} has no ready-made wheel, so a file for pip would be empty"
    if any(_FORMATS[key] != _CONDA_LOCK for key in wanted):
        raise InputError(cause, "Give --format conda-lock, which holds its conda packages.")
    if not wanted:
        note(f"{cause}; only conda-lock.yml is written")
    return [_CONDA_LOCK]


def _heading(lock: Lock, name: str, form: _ExportFormat, lacks: Mapping[str, list[str]]) -> str:
    """Return the comment at the top of a file: what it needs, how to install it, what it lacks."""
    python = leading(lock.python, 2)
    paragraphs = [
        f"{name}, {_MARK}. It needs Python {python}, and glibc {lock.glibc} or later.",
        f"It is for Linux on {lock.platform.label}.",
        f"Install it with: {form.install_command.format(name=name)}",
    ]
    paragraphs += [f"It lacks {kind}: {', '.join(names)}" for kind, names in lacks.items()]
    # Wrapping also turns a line break in a name into a space, so no name can leave the comment.
    wrapper = textwrap.TextWrapper(_COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in paragraphs:
        lines += wrapper.wrap(paragraph)
    return "".join(f"# {line}\n" for line in lines)


def _warn_of_limits(exported: Exported, chosen: list[_ExportFormat], folder: Path) -> None:
    """Warn of what the files lack, and of files that an earlier export left beside them."""
    for kind, names in exported.left_out.items():
        warn(f"an export cannot hold {kind}: {', '.join(names)}")
    if exported.conda_only and chosen != [_CONDA_LOCK]:
        warn(f"only conda-lock.yml can hold these conda packages: {', '.join(exported.conda_only)}")
    for form in _FORMATS.values():
        path = folder / form.file_name
        if form not in chosen and path.exists():
            warn(f"{path} is from an earlier export, and may be out of date")
