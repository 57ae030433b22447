"""Resolve wheels and sdists with uv, around what conda already provides."""

import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envbuild.core.errors import EnvbuildError
from envbuild.core.parallel import run_all
from envbuild.lock.model import IndexFile
from envbuild.resolve.graph import reachable
from envbuild.store import indexes, uv
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.settings import Mirrors, pip_mirrors, torch_mirror
from envbuild.wheels.tags import best_wheel

_CORE = ("torch", "numpy")
_UV_GLIBC_MINORS = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Question:
    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    # Present already: others must fit these versions, but nothing is locked for them.
    provided: Mapping[str, str] = field(default_factory=dict)
    # Built from source, in a version that is not known yet.
    excluded: Collection[str] = ()
    # Versions to keep where they fit.
    preferred: Mapping[str, str] = field(default_factory=dict)
    only_binary: Collection[str] = ()
    # Wheels of another index, with their addresses.
    given: Mapping[IndexFile, str] = field(default_factory=dict)


def _stand_in(folder: Path, name: str, version: Version) -> Path:
    """A wheel of metadata alone. Excluding the name would drop others' bounds on it too."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
    return path


class PipSolver:
    def __init__(self, downloader: Downloader, python: str, glibc: str) -> None:
        self._downloader = downloader
        self._python = python
        self._glibc = glibc
        self._mirrors = pip_mirrors()
        minor = max(known for known in _UV_GLIBC_MINORS if known <= int(glibc.split(".")[1]))
        self._target = (
            f"--python-version={python}",
            f"--python-platform=x86_64-manylinux_2_{minor}",
        )

    def from_torch_index(self, pins: Sequence[str], build: str) -> dict[IndexFile, str]:
        """Only these names come from there: its copies of other packages are old."""
        mirrors = torch_mirror(build)
        route = () if mirrors.urls else (f"--torch-backend={build}",)
        try:
            packages = uv.list_files(pins, mirrors, "--only-binary=:all:", *route, *self._target)
        except uv.Unresolved as error:
            fix = "If PyTorch's index is out of reach, name a mirror in ENVBUILD_TORCH_INDEX."
            raise EnvbuildError(error.cause, fix) from None
        return dict(run_all(partial(self._pin, mirrors, f"pytorch/{build}"), packages, PARALLEL))

    def sdist(self, name: str, version: str) -> IndexFile | None:
        """Read from the index itself, as uv would run the `setup.py`, which may import torch."""
        for package in indexes.offered(self._mirrors, name):
            with suppress(InvalidVersion):
                if package.package_type == "sdist" and Version(package.version or "") == Version(
                    version
                ):
                    entry = {"url": package.url, "hashes": package.digests, "size": package.size}
                    found = {"name": name, "version": package.version, "sdist": entry}
                    return self._pin(self._mirrors, "pypi", found)[0]
        return None

    def versions(self, question: Question) -> dict[str, str]:
        with self._downloader.cache.scratch("resolve") as folder:
            text = self._compile(question, folder, self._target)
        return dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))

    def solve(self, question: Question) -> list[IndexFile]:
        """A wheel for each package, or its sdist where no wheel fits. Sorted by name."""
        flags = (*self._target, *(f"--only-binary={name}" for name in question.only_binary))
        with self._downloader.cache.scratch("resolve") as folder:
            lines = self._compile(question, folder, flags).splitlines()
        pins, needs = [], dict[str, set[str]]()
        for line in filter(lambda line: not line.startswith("#"), lines):
            pin, _, parents = line.partition("# via")
            name = pin.split("==")[0].split(" @ ")[0].strip()
            for parent in parents.split(","):
                needs.setdefault(parent.strip(), set()).add(name)
            if "==" in pin and " @ " not in pin:
                pins.append(pin.strip())
            elif name and name not in {*question.provided, *(f.name for f in question.given)}:
                fix = f"List it under `packages`, as {name}: {{url: ...}} or {{git: ...}}."
                raise EnvbuildError(f"{name} is required by its address, not from an index", fix)
        packages = uv.list_files(pins, self._mirrors, *flags) if pins else []
        pinned = run_all(partial(self._pin, self._mirrors, "pypi"), packages, PARALLEL)
        core = reachable(_CORE, needs)
        files = sorted([*dict(pinned), *question.given], key=lambda file: file.name)
        return [file.model_copy(update={"core": file.name in core}) for file in files]

    def _compile(self, question: Question, folder: Path, flags: Sequence[str]) -> str:
        constraints = list(question.constraints)
        excluded = set(question.excluded)
        for name, version in question.provided.items():
            try:
                constraints.append(f"{name} @ {_stand_in(folder, name, Version(version)).as_uri()}")
            except InvalidVersion:
                excluded.add(name)
        inputs = {
            "constraints": constraints,
            "excludes": sorted(excluded),
            # uv keeps the versions in its output file where it can.
            "output-file": [f"{name}=={version}" for name, version in question.preferred.items()],
        }
        for option, lines in inputs.items():
            (folder / f"{option}.txt").write_text("\n".join(lines))
        uv.compile_requirements(
            [*question.requirements, *(f"{f.name} @ {url}" for f, url in question.given.items())],
            self._mirrors,
            f"--directory={folder}",  # uv would split a full path below at its spaces
            *(f"--{option}={option}.txt" for option in inputs),
            "--annotation-style=line",
            *flags,
        )
        return (folder / "output-file.txt").read_text()

    def _pin(self, mirrors: Mirrors, index: str, package: dict[str, Any]) -> tuple[IndexFile, str]:
        def address(entry: dict[str, Any]) -> str:
            return str(entry.get("url") or Path(entry["path"]).absolute().as_uri())

        wheels = {uv.file_name(address(entry)): entry for entry in package.get("wheels", ())}
        fitting = best_wheel(wheels, self._python, self._glibc)
        entry = wheels[fitting] if fitting else package.get("sdist")
        if entry is None:
            cause = f"{package['name']} has no file for Python {self._python}, glibc {self._glibc}"
            raise EnvbuildError(cause, "Choose another version of it, or raise `glibc`.")
        url = address(entry)
        for home in mirrors.urls:
            url = indexes.with_credentials(url, home)
        sha256, size = entry.get("hashes", {}).get("sha256"), entry.get("size")
        if not (sha256 and size):  # many mirrors state no size, and PyTorch's index no hash
            path, sha256 = self._downloader.fetch_unpinned(
                url, mirrors.transport, uv.file_name(url), stated=sha256
            )
            size = path.stat().st_size
        return IndexFile(
            name=canonicalize_name(package["name"]),
            version=package["version"],
            file=uv.file_name(url),
            size=size,
            sha256=sha256,
            index=index,
        ), url
