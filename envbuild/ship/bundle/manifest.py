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
COPY_AGAIN = "Copy it again from where it was made."

Kind = Literal["bundle", "wheelhouse", "delta"]

_SUM_LINE = re.compile(r"([0-9a-f]{64})  (.+)")


class SystemPackage(Record):
    """A .deb with shared libraries. Each has the two names that Debian's `shlibs` may mean."""

    file: str
    libraries: tuple[tuple[str, str], ...]
    # False for a package of the base, which travels only in case the others need it.
    asked: bool


class TorchBuild(Record):
    """The torch that compiled wheels need on the target."""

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
    format: Literal[1] = 1
    kind: Kind
    name: str
    python: str
    glibc: str
    cuda: str | None = None
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    # Only in a wheelhouse that leaves torch to the target.
    torch: TorchBuild | None = None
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
    seal: str = ""


def is_member_name(name: str) -> bool:
    """Whether the path stays inside its folder and fits on one plain line of SHA256SUMS."""
    plain = name.isprintable() and "\\" not in name
    return plain and not {"", ".", ".."} & set(name.split("/"))


def dump_sums(sums: Mapping[str, str]) -> bytes:
    return "".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode()


def seal_of(sums: Mapping[str, str]) -> str:
    """The hash of SHA256SUMS without the files that quote it, which shows damage to that list."""
    sealed = {name: sums[name] for name in sums.keys() - {MANIFEST, INSTALL, APPLY}}
    return hashlib.sha256(dump_sums(sealed)).hexdigest()


def parse_sums(content: bytes, where: Location) -> dict[str, str]:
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
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        for found in (item["input"] for item in error.errors() if item["loc"] == ("format",)):
            if isinstance(found, int) and found > FORMAT:
                cause = f"the bundle has format {found}, and this envbuild reads up to {FORMAT}"
                raise InputError(cause, "Upgrade envbuild.", where) from None
        cause = f"{MANIFEST} is not an envbuild bundle's"
        raise InputError(cause, "Name what `envbuild bundle` wrote.", where) from None
