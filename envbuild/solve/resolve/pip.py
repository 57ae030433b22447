"""Resolve wheels and sdists with uv, around what conda already provides."""

import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import DistributionPackage

from envbuild.core.errors import EnvbuildError
from envbuild.core.graphs import reachable
from envbuild.core.parallel import run_all
from envbuild.core.platform import PLATFORM
from envbuild.lock.model import IndexFile
from envbuild.solve.resolve.dates import Dates
from envbuild.solve.resolve.failures import SolverFailure, read_solver_output
from envbuild.solve.resolve.index_files import IndexFiles
from envbuild.solve.resolve.releases import releases_in
from envbuild.solve.resolve.sdists import LAST_WILLING, UnrunSdists, without_addresses
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store import uv
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.settings import pip_mirrors, torch_mirror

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
    # In place of what packages ask of these. The question's own requirements still hold.
    overrides: Sequence[str] = ()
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


def _sdist(files: Sequence[DistributionPackage]) -> DistributionPackage | None:
    sdists = (file for file in files if file.package_type == "sdist")
    return min(sdists, key=lambda file: not file.filename.endswith(".tar.gz"), default=None)


class PipSolver:
    def __init__(
        self, downloader: Downloader, python: str, glibc: str, as_of: str | None = None
    ) -> None:
        self._downloader = downloader
        self._python = python
        self._glibc = glibc
        self._mirrors = pip_mirrors()
        self._pypi = IndexFiles("pypi", self._mirrors, downloader)
        self.releases = cache(lambda name: releases_in(self._pypi.listing(name), python, glibc))
        self._dates = Dates(as_of, python, self.releases) if as_of else None
        self.unrun = UnrunSdists(downloader, python, self.sdist)
        minor = max(known for known in _UV_GLIBC_MINORS if known <= int(glibc.split(".")[1]))
        self._target = (
            f"--python-version={python}",
            f"--python-platform={PLATFORM.machine}-manylinux_2_{minor}",
        )

    def from_torch_index(self, pins: Sequence[str], build: str) -> dict[IndexFile, str]:
        """Only these names come from there: its copies of other packages are old."""
        try:
            versions, mirrors = uv.torch_releases(pins, build, *self._target)
        except EnvbuildError as error:
            if (mirrors := torch_mirror(build)).urls:
                IndexFiles(build, mirrors, self._downloader).require_answers(["torch"])
            fix = "If PyTorch's index is out of reach, name a mirror in ENVBUILD_TORCH_INDEX."
            raise EnvbuildError(error.cause, fix) from None
        index = IndexFiles(f"pytorch/{build}", mirrors, self._downloader)
        return self._pin_all(index, versions, only_binary=[":all:"])

    def sdist(self, name: str, version: str) -> IndexFile | None:
        """Read from the index itself, as uv would run the `setup.py`, which may import torch."""
        try:
            file = next(filter(None, map(_sdist, self._pypi.release(name, version))), None)
        except InvalidVersion:
            return None
        return self._pypi.pin(name, file.version or version, file)[0] if file else None

    def versions(self, question: Question) -> dict[str, str]:
        with self._downloader.cache.scratch("resolve") as folder:
            return uv.pins_in(self._compile(question, folder, self._target))

    def solve(self, question: Question) -> list[IndexFile]:
        """A wheel for each package, or its sdist where no wheel fits. Sorted by name."""
        flags = (*self._target, *(f"--only-binary={name}" for name in question.only_binary))
        with self._downloader.cache.scratch("resolve") as folder:
            lines = self._compile(question, folder, flags).splitlines()
        pins, needs = dict[str, str](), dict[str, set[str]]()
        for line in filter(lambda line: not line.startswith("#"), lines):
            pin, _, parents = line.partition("# via")
            name = pin.split("==")[0].split(" @ ")[0].strip()
            for parent in parents.split(","):
                needs.setdefault(parent.strip(), set()).add(name)
            if "==" in pin and " @ " not in pin:
                pins |= uv.pins_in(pin)
            elif name and name not in {*question.provided, *(f.name for f in question.given)}:
                fix = f"List it under `packages`, as {name}: {{url: ...}} or {{git: ...}}."
                raise EnvbuildError(f"{name} is required by its address, not from an index", fix)
        pinned = self._pin_all(self._pypi, pins, question.only_binary)
        core = reachable(_CORE, needs)
        files = sorted([*pinned, *question.given], key=lambda file: file.name)
        return [file.model_copy(update={"core": file.name in core}) for file in files]

    def _compile(self, question: Question, folder: Path, flags: Sequence[str]) -> str:
        allowed = partial(without_addresses, python=self._python, built=question.excluded)
        question = replace(
            question,
            requirements=allowed(question.requirements),
            constraints=allowed(question.constraints),
            overrides=allowed(question.overrides),
        )

        def solve(dated: Mapping[str, str]) -> str:
            preferring = replace(question, preferred={**question.preferred, **dated})
            while True:
                settings = self.unrun.settings(folder, question.excluded)
                try:
                    return self._run_uv(preferring, folder, [*flags, *settings])
                except SolverFailure as error:
                    stopped_at = error.report.failed_build
                    if not (stopped_at and self.unrun.read(stopped_at)):
                        raise

        if not self._dates:
            return solve({})
        given = {file.name: file.version for file in question.given}
        return self._dates.settle(solve, question.requirements, question.constraints, given)

    def _run_uv(self, question: Question, folder: Path, flags: Sequence[str]) -> str:
        constraints = [*question.constraints, *LAST_WILLING]
        overridden = {canonicalize_name(Requirement(one).name) for one in question.overrides}
        asked = map(Requirement, question.requirements)
        constraints += [f"{one.name}{one.specifier}" for one in asked if one.name in overridden]
        excluded = set(question.excluded)
        for name, version in question.provided.items():
            try:
                constraints.append(f"{name} @ {_stand_in(folder, name, Version(version)).as_uri()}")
            except InvalidVersion:
                excluded.add(name)
        inputs = {
            "constraints": constraints,
            "excludes": sorted(excluded),
            "overrides": list(question.overrides),
            # uv keeps the versions in its output file where it can.
            "output-file": [f"{name}=={version}" for name, version in question.preferred.items()],
        }
        for option, lines in inputs.items():
            (folder / f"{option}.txt").write_text("\n".join(lines))
        try:
            uv.compile_requirements(
                [*question.requirements, *(f"{f.name} @ {at}" for f, at in question.given.items())],
                self._mirrors,
                f"--directory={folder}",  # uv would split a full path below at its spaces
                *(f"--{option}={option}.txt" for option in inputs),
                "--annotation-style=line",
                *flags,
            )
        except uv.Unresolved as error:  # perhaps only because an index refused to answer
            report = read_solver_output(error.cause)
            self._pypi.require_answers((report.looked_up | report.unlisted) - {*question.provided})
            raise SolverFailure(error.cause, error.fix, report) from None
        output = (folder / "output-file.txt").read_text()
        self._pypi.require_answers(uv.pins_in(output))
        return output

    def _pin_all(
        self, index: IndexFiles, versions: Mapping[str, str], only_binary: Collection[str]
    ) -> dict[IndexFile, str]:
        def pin(name: str) -> tuple[IndexFile, str]:
            for files in index.release(name, versions[name]):
                wheels = {uv.file_name(f.url): f for f in files if f.package_type == "wheel"}
                if fitting := best_wheel(wheels, self._python, self._glibc):
                    return index.pin(name, versions[name], wheels[fitting])
                if (sdist := _sdist(files)) and {name, ":all:"}.isdisjoint(only_binary):
                    return index.pin(name, versions[name], sdist)
            cause = f"{name} has no file for Python {self._python}, glibc {self._glibc}"
            raise EnvbuildError(cause, "Choose another version of it, or raise `glibc`.")

        return dict(run_all(pin, versions, PARALLEL))
