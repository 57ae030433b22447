"""The two files by which a bundle describes itself: manifest.json and SHA256SUMS."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Literal

from pydantic import Field, ValidationError

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.report import Record

FORMAT = 1
MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
INSTALL = "install.sh"
APPLY = "apply.sh"
# Where a delta keeps the new bundle's changed files.
CHANGED = "changed"
PACKAGE_FOLDERS = ("conda/", "wheels/")
COPY_AGAIN = "Copy it again from where it was made."

Kind = Literal["bundle", "wheelhouse", "delta"]

_SUM_LINE = re.compile(r"([0-9a-f]{64})  (.+)")


class SystemPackage(Record):
    """A .deb with shared libraries, each under the two names that `shlibs` may mean."""

    file: str
    libraries: tuple[tuple[str, str], ...]
    # False for a package of the base, which travels only in case the others need it.
    asked: bool


class RequiredTorch(Record):
    """The build of torch that compiled wheels need on the target."""

    # The minor version, such as 3.11.
    python: str
    # The release, with no local or post part.
    torch: str
    cuda: str | None
    # None for a torch that has no C++ library.
    cxx11_abi: bool | None

    @property
    def label(self) -> str:
        """Return a local version that names the build, such as pt2.3.1.cu118."""
        device = f"cu{self.cuda.replace('.', '')}" if self.cuda else "cpu"
        return f"pt{self.torch}.{device}"


class Manifest(Record):
    """The manifest says what a bundle holds, and what its target must have."""

    format: Literal[1] = 1
    kind: Kind
    name: str
    python: str
    glibc: str
    cuda: str | None = None
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    # Only in a wheelhouse that leaves torch to the target.
    torch: RequiredTorch | None = None
    # Paths in the bundle; the packages are in the order of installation.
    conda: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    system: tuple[SystemPackage, ...] = ()
    # The programs of `apt:` by their paths in Debian, and the .deb files that they run from.
    programs: tuple[str, ...] = ()
    program_packages: tuple[str, ...] = ()
    probe: tuple[str, ...] = ()
    # By path in the installed environment, the member to copy there.
    assets: dict[str, str] = Field(default_factory=dict)
    # Whether install.sh stops libraries asking for an executable stack.
    clears_stacks: bool = False
    # For a delta: the sha256 of its base's SHA256SUMS.
    base: str | None = None
    # See `seal_of`.
    seal: str = ""


def is_member_name(name: str) -> bool:
    """Return whether a path stays inside its folder and fits on one plain line of SHA256SUMS."""
    if not name.isprintable() or "\\" in name:
        return False
    return all(part not in ("", ".", "..") for part in name.split("/"))


def dump_sums(sums: Mapping[str, str]) -> bytes:
    return "".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode()


def identity_of(sums: Mapping[str, str]) -> str:
    """Return the sha256 of a SHA256SUMS file with these hashes. A delta names its base by it."""
    return hashlib.sha256(dump_sums(sums)).hexdigest()


def seal_of(sums: Mapping[str, str]) -> str:
    """Return the seal, a hash that shows damage to SHA256SUMS itself.

    The manifest and the scripts quote the seal, so their own lines cannot be part of it.
    """
    sealed = {name: sums[name] for name in sums.keys() - {MANIFEST, INSTALL, APPLY}}
    return identity_of(sealed)


def parse_sums(content: bytes, where: Location) -> dict[str, str]:
    """Parse SHA256SUMS into each file's hash, by path."""
    sums = {}
    for number, line in enumerate(content.removesuffix(b"\n").split(b"\n"), 1):
        match = _SUM_LINE.fullmatch(line.decode(errors="surrogateescape"))
        if not match or not is_member_name(match[2]):
            raise EnvbuildError(f"{SUMS} is damaged at line {number}", COPY_AGAIN, where)
        sums[match[2]] = match[1]
    return sums


def dump_manifest(manifest: Manifest) -> bytes:
    return json.dumps(manifest.model_dump(mode="json"), indent=1).encode() + b"\n"


def parse_manifest(content: bytes, where: Location) -> Manifest:
    """Parse manifest.json. A later format gets an error of its own, which says to upgrade."""
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        for problem in error.errors():
            version = problem["input"]
            if problem["loc"] == ("format",) and isinstance(version, int) and version > FORMAT:
                cause = f"the bundle has format {version}, and this envbuild reads up to {FORMAT}"
                raise InputError(cause, "Upgrade envbuild.", where) from None
        cause = f"{MANIFEST} is not an envbuild bundle's"
        raise InputError(cause, "Name what `envbuild bundle` wrote.", where) from None
