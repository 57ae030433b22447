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
from envbuild.core.platform import Platform
from envbuild.lock.model import IndexFile
from envbuild.solve.resolve.dates import Dates
from envbuild.solve.resolve.failures import SolverFailure, read_solver_output
from envbuild.solve.resolve.index_files import IndexFiles
from envbuild.solve.resolve.releases import IndexRelease, releases_in
from envbuild.solve.resolve.resolution import Resolution, read_resolution
from envbuild.solve.resolve.sdists import (
    LAST_INSTALLABLE,
    UnrunSdists,
    required_by_address,
    without_addresses,
)
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store import uv
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.settings import Mirrors, pip_mirrors, torch_mirror

# These, and all that they need, are what extensions are compiled against.
_CORE = ("torch", "numpy")
# The manylinux_2_N platforms that uv knows.
_UV_GLIBC_MINORS = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class PipRequest:
    """This is all that uv is told for one resolution."""

    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    # Present already: others must fit these versions, but nothing is locked for them.
    provided: Mapping[str, str] = field(default_factory=dict)
    # Built from source, in a version that is not known yet.
    excluded: Collection[str] = ()
    # These replace the packages' own requirements of the same names, but not `requirements`.
    overrides: Sequence[str] = ()
    # Versions to keep where they fit.
    preferred: Mapping[str, str] = field(default_factory=dict)
    # The packages whose preferred version outweighs the solver's date.
    undated: Collection[str] = ()
    only_binary: Collection[str] = ()
    # Wheels of another index, with their addresses.
    given: Mapping[IndexFile, str] = field(default_factory=dict)


def _stand_in(folder: Path, name: str, version: Version) -> Path:
    """Write a wheel of metadata alone, which stands for a package that conda provides.

    Merely excluding the name would drop the other packages' bounds on it too.
    """
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
    return path


def _best_sdist(files: Sequence[DistributionPackage]) -> DistributionPackage | None:
    """Return a release's sdist, and prefer a .tar.gz to a .zip."""
    sdists = [file for file in files if file.package_type == "sdist"]
    return min(sdists, key=lambda file: not file.filename.endswith(".tar.gz"), default=None)


def _write_inputs(question: PipRequest, folder: Path) -> list[str]:
    """Write the question's lists into files in `folder`, and return uv's options for them."""
    constraints = [*question.constraints, *LAST_INSTALLABLE]
    # An override would replace the question's own requirement too, so that becomes a constraint.
    overridden = {canonicalize_name(Requirement(line).name) for line in question.overrides}
    for requirement in map(Requirement, question.requirements):
        if requirement.name in overridden:
            constraints.append(f"{requirement.name}{requirement.specifier}")
    excluded = set(question.excluded)
    for name, version in question.provided.items():
        try:
            constraints.append(f"{name} @ {_stand_in(folder, name, Version(version)).as_uri()}")
        except InvalidVersion:  # conda allows versions that pip does not
            excluded.add(name)
    inputs = {
        "constraints": constraints,
        "excludes": sorted(excluded),
        "overrides": list(question.overrides),
        # uv keeps the versions in its output file where it can.
        "output-file": [f"{name}=={version}" for name, version in question.preferred.items()],
    }
    options = [f"--directory={folder}"]  # uv would split a full path below at its spaces
    for option, lines in inputs.items():
        (folder / f"{option}.txt").write_text("\n".join(lines))
        options.append(f"--{option}={option}.txt")
    return options


class PipSolver:
    """This resolves requirements for one Python, glibc and platform, and picks their files."""

    def __init__(
        self,
        downloader: Downloader,
        python: str,
        glibc: str,
        platform: Platform,
        as_of: str | None = None,
        mirrors: Mirrors | None = None,
    ) -> None:
        """Prepare the solver. With `as_of`, it prefers the releases of that day.

        `mirrors` take the place of pip's indexes.
        """
        self._downloader = downloader
        self._python = python
        self._glibc = glibc
        self._platform = platform
        self._mirrors = mirrors or pip_mirrors()
        self._pypi = IndexFiles("pypi", self._mirrors, downloader)
        self.releases = cache(self._list_releases)
        self._dates = Dates(as_of, python, self.releases) if as_of else None
        self.unrun = UnrunSdists(downloader, python, platform, self.sdist, self._mirrors)
        minor = max(known for known in _UV_GLIBC_MINORS if known <= int(glibc.split(".")[1]))
        self._target = (
            f"--python-version={python}",
            f"--python-platform={platform.machine}-manylinux_2_{minor}",
        )

    def _list_releases(self, name: str) -> list[IndexRelease]:
        return releases_in(self._pypi.listing(name), self._python, self._glibc, self._platform)

    def from_torch_index(self, pins: Sequence[str], build: str) -> dict[IndexFile, str]:
        """Pin wheels from one build of PyTorch's index, such as cu118, each with its address.

        Only these packages come from there, because its copies of other packages are old.
        """
        try:
            versions, mirrors = uv.torch_releases(pins, build, *self._target)
        except EnvbuildError as error:
            mirrors = torch_mirror(build)
            if mirrors.urls:  # a mirror that refuses to answer gets a more exact error
                IndexFiles(build, mirrors, self._downloader).require_answers(["torch"])
            fix = "If PyTorch's index is out of reach, name a mirror in ENVBUILD_TORCH_INDEX."
            raise EnvbuildError(error.cause, fix) from None
        index = IndexFiles(f"pytorch/{build}", mirrors, self._downloader)
        return self._pin_all(index, versions, only_binary=[":all:"])

    def sdist(self, name: str, version: str) -> IndexFile | None:
        """Pin a release's sdist from the index's page. uv would want to run its `setup.py`."""
        try:
            files_by_index = self._pypi.release(name, version)
        except InvalidVersion:
            return None
        for files in files_by_index:
            if file := _best_sdist(files):
                pinned, _ = self._pypi.pin(name, file.version or version, file)
                return pinned
        return None

    def versions(self, question: PipRequest) -> Mapping[str, str]:
        """Return the version that uv chooses for each package, without pinning any file."""
        return self._resolve(question, self._target).versions

    def solve(self, question: PipRequest) -> list[IndexFile]:
        """Return a wheel for each package, or its sdist where no wheel fits, sorted by name."""
        only_binary = [f"--only-binary={name}" for name in question.only_binary]
        resolution = self._resolve(question, [*self._target, *only_binary])
        expected = {*question.provided, *(file.name for file in question.given)}
        for name in resolution.by_address:
            if name not in expected:
                raise required_by_address(name)
        pinned = self._pin_all(self._pypi, resolution.versions, question.only_binary)
        core = reachable(_CORE, resolution.needs)
        files = sorted([*pinned, *question.given], key=lambda file: file.name)
        return [file.model_copy(update={"core": file.name in core}) for file in files]

    def _resolve(self, question: PipRequest, flags: Sequence[str]) -> Resolution:
        """Answer the question. With a date, uv runs until the versions are of that date."""
        allowed = partial(
            without_addresses, python=self._python, platform=self._platform, built=question.excluded
        )
        question = replace(
            question,
            requirements=allowed(question.requirements),
            constraints=allowed(question.constraints),
            overrides=allowed(question.overrides),
        )
        with self._downloader.cache.scratch("resolve") as folder:

            def solve(dated: Mapping[str, str]) -> Resolution:
                preferring = replace(question, preferred={**question.preferred, **dated})
                return self._run_past_sdists(preferring, folder, flags)

            if not self._dates:
                return solve({})
            given = {file.name: file.version for file in question.given}
            kept = {name: question.preferred[name] for name in question.undated}
            asked, bounds = question.requirements, question.constraints
            return self._dates.settle(solve, asked, bounds, given, kept)

    def _run_past_sdists(
        self, question: PipRequest, folder: Path, flags: Sequence[str]
    ) -> Resolution:
        """Run uv. Whenever it stops at an sdist, learn what that needs, and run it again."""
        while True:
            settings = self.unrun.settings(folder, question.excluded)
            try:
                return self._run_uv(question, folder, [*flags, *settings])
            except SolverFailure as error:
                stopped_at = error.report.failed_build
                if not (stopped_at and self.unrun.learn(stopped_at)):
                    raise

    def _run_uv(self, question: PipRequest, folder: Path, flags: Sequence[str]) -> Resolution:
        """Run uv once, and make sure that no index refused to answer for a package."""
        options = _write_inputs(question, folder)
        given = [f"{file.name} @ {address}" for file, address in question.given.items()]
        requirements = [*question.requirements, *given]
        try:
            uv.compile_requirements(
                requirements, self._mirrors, *options, "--annotation-style=line", *flags
            )
        except uv.Unresolved as error:
            report = read_solver_output(error.output)
            # A refusal looks like a conflict to uv, but no change of the recipe would mend it.
            self._pypi.require_answers((report.looked_up | report.unlisted) - {*question.provided})
            raise SolverFailure(error.cause, error.fix, report) from None
        resolution = read_resolution((folder / "output-file.txt").read_text())
        self._pypi.require_answers(resolution.versions)
        return resolution

    def _pin_all(
        self, index: IndexFiles, versions: Mapping[str, str], only_binary: Collection[str]
    ) -> dict[IndexFile, str]:
        """Choose a file for each version, and return each with its address."""

        def pin(name: str) -> tuple[IndexFile, str]:
            """Take a fitting wheel, or else the sdist, from the first index that has either."""
            version = versions[name]
            may_build = name not in only_binary and ":all:" not in only_binary
            for files in index.release(name, version):
                wheels = {
                    uv.file_name(file.url): file for file in files if file.package_type == "wheel"
                }
                if fitting := best_wheel(wheels, self._python, self._glibc, self._platform):
                    return index.pin(name, version, wheels[fitting])
                sdist = _best_sdist(files)
                if sdist and may_build:
                    return index.pin(name, version, sdist)
            system = f"glibc {self._glibc} on {self._platform.label}"
            cause = f"{name} has no file for Python {self._python}, {system}"
            raise EnvbuildError(cause, "Choose another version of it, or raise `glibc`.")

        return dict(run_all(pin, versions, PARALLEL))
