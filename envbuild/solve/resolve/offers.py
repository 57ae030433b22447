"""Tell from a channel's index which builds of torch it has, and what is made for each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache

from packaging.version import VERSION_PATTERN
from rattler import MatchSpec, RepoDataRecord, Version, VersionSpec

from envbuild.core.platform import Platform
from envbuild.knowledge.compat.builds import (
    COMPANIONS,
    OLDEST_TORCH,
    TorchBuild,
    companion_series,
    find_build,
)
from envbuild.knowledge.compat.versions import numbers, within
from envbuild.lock.provided import index_name

# A library names torch by any of these.
_TORCH_NAMES = ("pytorch", "libtorch", "pytorch-cpu", "pytorch-gpu")
# The versions of these two are those of CUDA itself.
_CUDA_RELEASES = ("cudatoolkit", "cuda-version")
_CUDA_NAMES = (*_CUDA_RELEASES, "cuda-cudart")


@dataclass(frozen=True)
class TorchFile:
    """One file of the conda package `pytorch`."""

    version: str
    build_string: str
    cuda: str | None
    python: str


def is_pip_version(version: str) -> bool:
    """Return whether a conda package's version is valid for pip too."""
    return bool(re.fullmatch(VERSION_PATTERN, version, re.VERBOSE))


@cache
def _split_spec(need: str) -> tuple[str, VersionSpec, str]:
    """Split a match spec into its name, its versions and the pattern of its build string."""
    spec = MatchSpec(need)
    return str(spec.name.normalized), VersionSpec(spec.version or "*"), str(spec.build or "*")


def _allows(record: RepoDataRecord, names: Sequence[str], version: str, build: str = "") -> bool:
    """Return whether this version and build meet all that the record asks of these packages."""
    for need in (*record.depends, *record.constrains):
        name, versions, pattern = _split_spec(str(need))
        fits_build = not build or fnmatchcase(build, pattern)
        if name in names and not (versions.matches(Version(version)) and fits_build):
            return False
    return True


def _depends_on(record: RepoDataRecord, names: Sequence[str]) -> bool:
    return any(_split_spec(str(need))[0] in names for need in record.depends)


def _torch_file(record: RepoDataRecord) -> TorchFile | None:
    """Read a build string such as cuda118_py311h0047a46_300 or cpu_mkl_py313_h1_100."""
    build = str(record.build)
    python = re.search(r"py3(\d+)", build)
    cuda = re.match(r"cuda(\d+)(\d)", build)
    is_release = re.fullmatch(r"\d+\.\d+\.\d+", str(record.version))
    if not (python and is_release and (cuda or build.startswith("cpu"))):
        return None
    return TorchFile(
        str(record.version), build, f"{cuda[1]}.{cuda[2]}" if cuda else None, f"3.{python[1]}"
    )


def _is_made_for(library: RepoDataRecord, torch: TorchFile) -> bool:
    """Return whether a library's file was built for this torch, its CUDA and its Python."""
    name, version = library.name.normalized, str(library.version)
    if not _allows(library, _TORCH_NAMES, torch.version, torch.build_string):
        return False
    # Some declare more releases of torch than the one that their makers released them for.
    if name in COMPANIONS and not within(version, companion_series(name, torch.version)):
        return False
    # A library's build string need not name its CUDA, and one for the CPU often accepts any torch.
    has_cuda = "cuda" in str(library.build) or _depends_on(library, _CUDA_NAMES)
    if has_cuda != bool(torch.cuda) or not _allows(library, _CUDA_RELEASES, torch.cuda or "0"):
        return False
    return _allows(library, ("python", "python_abi"), f"{torch.python}.99")


class Offers:
    """These are the channel's files of torch, and of some libraries, that run on `glibc`."""

    def __init__(self, records: Iterable[RepoDataRecord], glibc: str) -> None:
        """Sort the records into files of torch, by version and CUDA, and libraries, by name."""
        self._torches: defaultdict[tuple[str, str | None], list[TorchFile]] = defaultdict(list)
        self._libraries: defaultdict[str, list[RepoDataRecord]] = defaultdict(list)
        oldest_first = sorted(
            records, key=lambda file: (file.version, file.build_number, file.file_name)
        )
        for record in reversed(oldest_first):
            if not _allows(record, ("__glibc",), glibc):
                continue
            if record.name.normalized == "pytorch":
                torch = _torch_file(record)
                if torch and numbers(torch.version) >= numbers(OLDEST_TORCH):
                    self._torches[torch.version, torch.cuda].append(torch)
            # A package that needs no torch is another program of the same name.
            elif _depends_on(record, _TORCH_NAMES) and is_pip_version(str(record.version)):
                self._libraries[index_name(record.name.normalized)].append(record)

    def files_of(self, name: str, build: TorchBuild, python: str) -> list[RepoDataRecord]:
        """List a library's files for this torch and Python, the newest first."""
        torches = [
            torch for torch in self._torches[build.torch, build.cuda] if torch.python == python
        ]
        files = []
        for library in self._libraries.get(name, ()):
            if any(_is_made_for(library, torch) for torch in torches):
                files.append(library)
        return files

    def versions_of(self, name: str, build: TorchBuild, python: str) -> dict[str, str]:
        """Return the same files as `TorchBuild.offers` has them: each version, with its Python."""
        return {str(file.version): python for file in self.files_of(name, build, python)}

    def builds(self) -> list[TorchBuild]:
        """List the builds of torch, one for each Python, with the architectures of the tables."""
        builds = []
        for (version, cuda), torches in self._torches.items():
            build = find_build(version, cuda, "conda-forge", Platform.X86_64)
            for python in sorted({torch.python for torch in torches}, key=numbers):
                offers = {name: self.versions_of(name, build, python) for name in self._libraries}
                builds.append(replace(build, python=python, offers=offers, confirmed=True))
        return builds
