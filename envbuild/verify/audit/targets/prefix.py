"""Open a folder on this machine: a venv, a conda prefix, or any folder with binaries."""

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

_SEES_SYSTEM_PACKAGES = re.compile(r"(?mi)^include-system-site-packages *= *true")


def is_prefix(folder: Path) -> bool:
    return any(os.path.lexists(folder / "bin" / name) for name in ("python", "python3"))


def open_prefix(folder: Path, *, on_this_machine: bool) -> AuditedEnvironment:
    """Open a venv or conda prefix, with the packages that it takes from other folders."""
    tree = FileTree(live=True)
    tree.place(list_folder(folder), str(folder))
    library_path = []
    if on_this_machine:
        tree.place(_loader_settings())
        library_path = [path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
    environment = installed_at(
        tree, str(folder), has_system=on_this_machine, library_path=library_path
    )

    roots = list(environment.roots)
    for site in _system_site_packages(folder, environment):
        if not site.is_relative_to(folder):
            tree.place(list_folder(site), str(site))
            roots.append(str(site))
    for project, name in dict(_editable_projects(environment)).items():
        if project.is_dir():
            listing = list_folder(project, sources_only=True)
            listing.wheel_owners = dict.fromkeys(listing.binaries, name)
            tree.place(listing, str(project))
            roots.append(str(project))
    return replace(environment, roots=tuple(roots))


def _loader_settings() -> FileListing:
    """Read this machine's lists of library folders."""
    settings = FileListing()
    for path in (Path("/etc/ld.so.conf"), *Path("/etc/ld.so.conf.d").glob("*.conf")):
        with suppress(OSError):
            settings.texts[str(path)] = path.read_text(errors="replace")
    return settings


def open_loose(path: Path) -> AuditedEnvironment:
    """Open a binary or a folder of them, to be judged as a lone wheel is."""
    tree = FileTree()
    if path.is_dir():
        tree.place(list_folder(path), str(path))
        return AuditedEnvironment(tree, (str(path),), str(path))
    if binary := read_file(str(path)):
        tree.place(FileListing({path.name: binary}), str(path.parent))
    return AuditedEnvironment(tree, (str(path.parent),), str(path.parent))


def _system_site_packages(folder: Path, environment: AuditedEnvironment) -> list[Path]:
    """Return the folders of its base Python that a venv made with --system-site-packages sees."""
    settings = environment.tree.texts.get(f"{folder}/pyvenv.cfg", "")
    if not (environment.python and _SEES_SYSTEM_PACKAGES.search(settings)):
        return []
    base_prefix = Path(environment.python).parent.parent
    base = installed_at(environment.tree, str(base_prefix), has_system=False)
    sites: list[Path] = []
    for root in base.roots:
        sites += [site.resolve() for site in Path(root).glob("*-packages")]
    return list(dict.fromkeys(sites))


def _editable_projects(environment: AuditedEnvironment) -> Iterator[tuple[Path, str]]:
    """Yield the folder and name of each project from `pip install -e` or `setup.py develop`."""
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
