"""Read from a package's own file what it needs, and which Python distributions it holds."""

import json
import re
import zipfile
from email.message import Message
from email.parser import HeaderParser
from functools import cache
from pathlib import Path
from typing import NamedTuple

from conda_package_streaming.package_streaming import stream_conda_info
from debian.deb822 import Deb822, PkgRelation
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.build.install.debian import members
from envbuild.core.platform import Platform
from envbuild.knowledge.compat.markers import marker_holds

# A distribution's metadata at the top of site-packages. A deeper one is that of vendored code.
_DISTRIBUTION = re.compile(
    r"(?:lib/python[\w.]+/)?site-packages/(?P<name>[\w.]+)-(?P<version>[^-/]+?)(?:-py[\d.]+)?"
    r"\.(?:dist|egg)-info(?:/|$)"
)
# What ends the package's name in a conda dependency such as "python >=3.9".
_END_OF_NAME = re.compile(r"[\s=<>!~\[]")


class CondaFacts(NamedTuple):
    """These are the names of the packages that it needs, and its versions by name on PyPI."""

    needs: list[str]
    distributions: dict[str, str]


class DebianFacts(NamedTuple):
    """These are the names that it needs, each with its alternatives, and those it stands in for."""

    needs: list[list[str]]
    provides: list[str]


# These two are cached because a build writes one SBOM for its image and one for its bundle.


@cache
def conda_facts(package: Path) -> CondaFacts:
    """Read a conda package's index and its list of files."""
    documents = {"info/index.json": b"", "info/paths.json": b""}
    with package.open("rb") as file:
        for archive, member in stream_conda_info(package, file):
            if member.name in documents and member.isfile():
                documents[member.name] = archive.extractfile(member).read()
            if all(documents.values()):  # in a .tar.bz2, all of the payload would follow
                break
    index, listing = (json.loads(text or "{}") for text in documents.values())
    distributions: dict[str, str] = {}
    for entry in listing.get("paths", ()):
        if found := _DISTRIBUTION.match(entry["_path"]):
            distributions[canonicalize_name(found["name"])] = found["version"]
    needs = [_END_OF_NAME.split(spec)[0] for spec in index.get("depends", ())]
    return CondaFacts(needs, distributions)


@cache
def debian_facts(package: Path) -> DebianFacts:
    """Read a .deb's control file."""
    control = Deb822()
    for member, content in members(package, "control"):
        if content and member.name.removeprefix("./") == "control":
            control = Deb822(content.read())

    def relations(field: str) -> list[list[str]]:
        parsed = PkgRelation.parse_relations(control[field]) if field in control else []
        return [[choice["name"] for choice in choices] for choices in parsed]

    provides = [names[0] for names in relations("Provides")]
    return DebianFacts(relations("Pre-Depends") + relations("Depends"), provides)


@cache
def wheel_fields(path: Path) -> Message:
    """Return the fields of a wheel's METADATA."""
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return HeaderParser().parsestr(wheel.read(name).decode(errors="replace"))
    return Message()


def wheel_needs(path: Path, python: str, platform: Platform) -> list[str]:
    """Return the names that a wheel requires on this Python, without any extra."""
    needs: list[str] = []
    for text in wheel_fields(path).get_all("Requires-Dist", []):
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if marker_holds(requirement, python, platform):
            needs.append(canonicalize_name(requirement.name))
    return needs
