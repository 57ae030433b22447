"""A folder on this machine: a venv, a conda prefix, or any folder with binaries."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envbuild.binaries.folder import list_folder, read_file
from envbuild.binaries.listing import FileListing
from envbuild.verify.audit.environment import AuditedEnvironment, installed_at
from envbuild.verify.audit.tree import FileTree


def is_prefix(folder: Path) -> bool:
    return any(os.path.lexists(folder / "bin" / name) for name in ("python", "python3"))


def open_prefix(folder: Path, *, on_this_machine: bool) -> AuditedEnvironment:
    tree = FileTree(live=True)
    tree.place(list_folder(folder), str(folder))
    library_path = []
    if on_this_machine:
        settings = FileListing()
        for path in (Path("/etc/ld.so.conf"), *Path("/etc/ld.so.conf.d").glob("*.conf")):
            with suppress(OSError):
                settings.texts[str(path)] = path.read_text(errors="replace")
        tree.place(settings)
        library_path = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
    environment = installed_at(
        tree, str(folder), has_system=on_this_machine, library_path=library_path
    )
    outside = [path for path in _borrowed(folder, environment) if not path.is_relative_to(folder)]
    for path in outside:
        tree.place(list_folder(path), str(path))
    projects = {project: name for project, name in _editable(environment) if project.is_dir()}
    for project, name in projects.items():
        listing = list_folder(project, sources_only=True)
        tree.place(
            replace(listing, wheel_owners=dict.fromkeys(listing.binaries, name)), str(project)
        )
    return replace(environment, roots=(*environment.roots, *map(str, [*outside, *projects])))


def open_loose(path: Path) -> AuditedEnvironment:
    """A binary or a folder of them, judged as a lone wheel is."""
    tree = FileTree()
    if path.is_dir():
        tree.place(list_folder(path), str(path))
        return AuditedEnvironment(tree, (str(path),), str(path))
    if binary := read_file(str(path)):
        tree.place(FileListing({path.name: binary}), str(path.parent))
    return AuditedEnvironment(tree, (str(path.parent),), str(path.parent))


def _borrowed(folder: Path, environment: AuditedEnvironment) -> list[Path]:
    """The folders of its base Python that a venv made with --system-site-packages sees."""
    settings = environment.tree.texts.get(f"{folder}/pyvenv.cfg", "")
    if not environment.python or not re.search(
        r"(?mi)^include-system-site-packages *= *true", settings
    ):
        return []
    base = installed_at(
        environment.tree, str(Path(environment.python).parent.parent), has_system=False
    )
    sites = (site.resolve() for root in base.roots for site in Path(root).glob("*-packages"))
    return list(dict.fromkeys(sites))


def _editable(environment: AuditedEnvironment) -> Iterator[tuple[Path, str]]:
    """Projects installed with `pip install -e` or `setup.py develop`, and their names."""
    site = Path(environment.site_packages)
    for link in site.glob("*.egg-link"):
        with suppress(OSError, ValueError, IndexError):
            yield (site / link.read_text().splitlines()[0]).resolve(), link.stem
    for record in site.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            origin = json.loads(record.read_bytes())
            if origin["dir_info"]["editable"]:
                project = Path(unquote(urlsplit(origin["url"]).path))
                yield project.resolve(), record.parent.name.partition("-")[0]
