"""Stand in for a setup.py that fails when uv runs it to learn what an sdist needs.

uv runs it on envbuild's own Python, with the newest setuptools and no torch, so a failure there
says little of the real build.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envbuild.lock.model import IndexFile, Source
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved
from envbuild.wheels.job import Job
from envbuild.wheels.project import Project, read_project
from envbuild.wheels.sources import obtain

# Later releases of these exist only to refuse installation; this one brings the real package.
LAST_WILLING = ("sklearn==0.0",)
# What a setup.py imports without declaring it, and the requirement that provides it.
_UNDECLARED = {"pkg_resources": "setuptools<81", "Cython": "cython"}
_FAILED = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`")


def _is_requirement(text: str) -> bool:
    try:
        return Requirement(text).url is None
    except InvalidRequirement:
        return False


class UnrunSdists:
    """The sdists whose files were read instead."""

    def __init__(
        self, downloader: Downloader, python: str, find: Callable[[str, str], IndexFile | None]
    ) -> None:
        self._downloader = downloader
        self._python = python
        self._find = find
        self._projects: dict[tuple[str, str], Project] = {}

    def read(self, error: Unresolved) -> bool:
        """Whether the error was such a failure, which will not come again."""
        failed = _FAILED.search(error.cause)
        if not failed or (key := (failed[1], failed[2])) in self._projects:
            return False
        if not (sdist := self._find(*key)):
            return False
        source = Source(name=sdist.name, kind="sdist", sdist=sdist)
        job = Job(source, obtain(source, None, self._python, self._downloader), None)
        with self._downloader.cache.scratch("source") as scratch:
            project = read_project(job.stage(scratch / "source"), sdist.name)
        missing = re.findall(r"No module named '(\w+)", error.cause)
        lacking = tuple(_UNDECLARED[module] for module in missing if module in _UNDECLARED)
        self._projects[key] = replace(project, build_requires=lacking)
        return True

    def undeclared(self, sdist: IndexFile | None) -> tuple[str, ...]:
        """What its build was seen to lack."""
        project = sdist and self._projects.get((sdist.name, sdist.version))
        return project.build_requires if project else ()

    def settings(self, folder: Path) -> list[str]:
        """The flags that tell uv what they need."""
        tables = (
            f"[[dependency-metadata]]\nname = {json.dumps(name)}\nversion = {json.dumps(version)}\n"
            f"requires-dist = {json.dumps(list(filter(_is_requirement, project.requires)))}\n"
            for (name, version), project in self._projects.items()
        )
        (file := folder / "settings.toml").write_text("".join(tables))
        return [f"--config-file={file}"] if self._projects else []
