"""Tell from a channel's index which builds of torch it has, and what is made for each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache

from packaging.version import VERSION_PATTERN
from rattler import MatchSpec, RepoDataRecord, Version, VersionSpec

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
_CUDA_NAMES = ("cudatoolkit", "cuda-version", "cuda-cudart")


@dataclass(frozen=True)
class TorchFile:
    """One file of the package `pytorch`."""

    version: str
    build_string: str
    cuda: str | None
    python: str


@cache
def _parsed(need: str) -> tuple[str, VersionSpec, str]:
    """Split a match spec into its name, its versions and the pattern of its build string."""
    spec = MatchSpec(need)
    return str(spec.name.normalized), VersionSpec(spec.version or "*"), str(spec.build or "*")


def _allows(record: RepoDataRecord, names: Sequence[str], version: str, build: str = "") -> bool:
    """Return whether this version and build meet all that the record asks of these packages."""
    for need in (*record.depends, *record.constrains):
        name, versions, pattern = _parsed(str(need))
        fits_build = not build or fnmatchcase(build, pattern)
        if name in names and not (versions.matches(Version(version)) and fits_build):
            return False
    return True


def _depends_on(record: RepoDataRecord, names: Sequence[str]) -> bool:
    return any(_parsed(str(need))[0] in names for need in record.depends)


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
    name, version = library.name.normalized, str(library.version)
    if not _allows(library, _TORCH_NAMES, torch.version, torch.build_string):
        return False
    # Some declare more releases of torch than the one that their makers released them for.
    if name in COMPANIONS and not within(version, companion_series(name, torch.version)):
        return False
    # A library's build string need not name its CUDA, and one for the CPU often accepts any torch.
    has_cuda = "cuda" in str(library.build) or _depends_on(library, _CUDA_NAMES)
    if has_cuda != bool(torch.cuda) or not _allows(library, _CUDA_NAMES[:2], torch.cuda or "0"):
        return False
    return _allows(library, ("python", "python_abi"), f"{torch.python}.99")


class Offers:
    """The files of torch and of some libraries that run on `glibc`."""

    def __init__(self, records: Iterable[RepoDataRecord], glibc: str) -> None:
        self._torches: defaultdict[tuple[str, str | None], list[TorchFile]] = defaultdict(list)
        self._libraries: defaultdict[str, list[RepoDataRecord]] = defaultdict(list)
        newest_first = sorted(
            records, key=lambda file: (file.version, file.build_number, file.file_name)
        )[::-1]
        for record in newest_first:
            if not _allows(record, ("__glibc",), glibc):
                continue
            if record.name.normalized == "pytorch":
                torch = _torch_file(record)
                if torch and numbers(torch.version) >= numbers(OLDEST_TORCH):
                    self._torches[torch.version, torch.cuda].append(torch)
            # One that needs no torch is another program of the same name.
            elif _depends_on(record, _TORCH_NAMES) and re.fullmatch(
                VERSION_PATTERN, str(record.version), re.VERBOSE
            ):
                self._libraries[index_name(record.name.normalized)].append(record)

    def files_of(self, name: str, build: TorchBuild, python: str) -> list[RepoDataRecord]:
        """List a library's files for this torch and Python, the newest first."""
        torches = [
            torch for torch in self._torches[build.torch, build.cuda] if torch.python == python
        ]
        return [
            library
            for library in self._libraries.get(name, ())
            if any(_is_made_for(library, torch) for torch in torches)
        ]

    def builds(self) -> list[TorchBuild]:
        """List the builds of torch, one for each Python, with the architectures of the tables."""
        found = []
        for (version, cuda), torches in self._torches.items():
            build = find_build(version, cuda, "conda-forge")
            for python in sorted({torch.python for torch in torches}, key=numbers):
                offers = {
                    name: {str(file.version): python for file in self.files_of(name, build, python)}
                    for name in self._libraries
                }
                found.append(replace(build, python=python, offers=offers, confirmed=True))
        return found
