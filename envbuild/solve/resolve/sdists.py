"""Tell uv what an sdist needs, since uv may not run its setup.py to find out.

The setup.py runs in the sandbox, on envbuild's own Python, with the newest setuptools and no torch.
A failure there says little of the real build, so the sdist's files are then read instead.
"""

import json
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of
from envbuild.core.platform import Platform
from envbuild.knowledge.compat.markers import marker_holds
from envbuild.knowledge.names.table import build_imports
from envbuild.lock.model import IndexFile, Source
from envbuild.solve.resolve.backend import ask_backend
from envbuild.solve.resolve.failures import NameAndVersion
from envbuild.source.packaging.job import Job
from envbuild.source.packaging.metadata import read_project
from envbuild.store.downloads import Downloader
from envbuild.store.settings import Mirrors
from envbuild.store.sources import obtain

# Later releases of these exist only to refuse installation; this one brings the real package.
LAST_INSTALLABLE = ("sklearn==0.0",)
# Where the cache keeps a backend's answer.
_KIND, _FILE = "requirements", "requires.json"


def required_by_address(name: str) -> EnvbuildError:
    """Return the error for a package that another one requires as `name @ URL`."""
    fix = f"List it under `packages`, as {name}: {{url: ...}} or {{git: ...}}."
    return EnvbuildError(f"{name} is required by its address, not from an index", fix)


def without_addresses(
    lines: Iterable[str], python: str, platform: Platform, built: Collection[str]
) -> list[str]:
    """Return the requirements that uv may see. It would fetch `name @ URL` from anywhere.

    Such a requirement is refused, unless it does not apply or the recipe builds that package.
    """
    kept = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        name = canonicalize_name(requirement.name)
        if not requirement.url:
            kept.append(line)
        elif name not in built and marker_holds(requirement, python, platform):
            raise required_by_address(name)
    return kept


class _SdistNeeds(NamedTuple):
    requires: Sequence[str]
    # What its build turned out to lack, because the setup.py imports it without declaring it.
    undeclared: tuple[str, ...] = ()


class UnrunSdists:
    """These are the sdists that uv has stopped at, with what they need."""

    def __init__(
        self,
        downloader: Downloader,
        python: str,
        platform: Platform,
        find_sdist: Callable[[str, str], IndexFile | None],
        mirrors: Mirrors,
    ) -> None:
        self._downloader = downloader
        self._python = python
        self._platform = platform
        self._find_sdist = find_sdist
        self._mirrors = mirrors
        self._needs: dict[NameAndVersion, _SdistNeeds] = {}

    def learn(self, release: NameAndVersion) -> bool:
        """Learn what a release's sdist needs. Return False if that is known, or it has no sdist."""
        if release in self._needs:
            return False
        sdist = self._find_sdist(release.name, release.version)
        if not sdist:
            return False
        self._needs[release] = self._needs_of(sdist)
        return True

    def _needs_of(self, sdist: IndexFile) -> _SdistNeeds:
        """Ask the sdist's backend, whose answer is cached. If that fails, read its files."""
        cache, key = self._downloader.cache, key_of(sdist.sha256, sys.version)
        if cache.reserve(_KIND, key):
            return _SdistNeeds(json.loads((cache.root / _KIND / key / _FILE).read_bytes()))
        source = Source(name=sdist.name, kind="sdist", sdist=sdist)
        job = Job(source, obtain(source, None, self._python, self._downloader), None)
        with cache.scratch("source") as scratch:
            top = job.stage(scratch / "source")
            project = read_project(top, sdist.name)
            answer = ask_backend(project, top, scratch, self._mirrors)
        if answer.requires is None:
            known = build_imports()
            lacking = tuple(known[module] for module in answer.missing_modules if module in known)
            return _SdistNeeds(project.requires, lacking)
        text = json.dumps(answer.requires)
        cache.entry(_KIND, key, lambda entry: (entry / _FILE).write_text(text))
        return _SdistNeeds(answer.requires)

    def undeclared(self, sdist: IndexFile | None) -> tuple[str, ...]:
        """Return the requirements that an sdist's build was seen to lack."""
        needs = sdist and self._needs.get(NameAndVersion(sdist.name, sdist.version))
        return needs.undeclared if needs else ()

    def settings(self, folder: Path, built: Collection[str]) -> list[str]:
        """Write the sdists' needs into a file of uv's settings, and return the flag for it."""
        if not self._needs:
            return []
        tables = []
        for (name, version), needs in self._needs.items():
            requires = without_addresses(needs.requires, self._python, self._platform, built)
            tables.append(
                f"[[dependency-metadata]]\nname = {json.dumps(name)}\n"
                f"version = {json.dumps(version)}\nrequires-dist = {json.dumps(requires)}\n"
            )
        file = folder / "settings.toml"
        file.write_text("".join(tables))
        return [f"--config-file={file}"]
