"""Read the keys that tie a recipe to the repository that `init` made it from."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core import text
from envbuild.core.document import Fields, Node, Text, shown
from envbuild.core.errors import InputError, Location
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import package_name, requirement
from envbuild.solve.recipe.origins import HASHES

# pip's own options. An `index-url` replaces the usual index, and the others add to it.
INDEX_KINDS = ("index-url", "extra-index-url", "find-links")
HASH = f"({'|'.join(HASHES)}):[0-9a-f]+"


@dataclass(frozen=True)
class Remark:
    """One entry of `gaps` or `departures`."""

    what: str
    # The line of the repository that it concerns, if there is one.
    source: Location | None = None
    # A gap's package or weights, as --without takes it.
    name: str = ""
    # Set if only the module is known. The gap stands when the smoke test finds it missing.
    module: str = ""


@dataclass(frozen=True)
class AuthorsIndex:
    """A package index that the repository's own files name."""

    kind: str
    # An address, or a folder from the recipe's own.
    address: Text


@dataclass(frozen=True)
class StatedHashes:
    """These are the digests that the authors allow for one release, as ALGORITHM:HEX."""

    name: str
    # Empty for a package that is named by its address.
    specifier: str
    digests: tuple[str, ...]
    where: Location


def _location_in(written: str) -> Location | None:
    """Parse FILE or FILE:LINE."""
    if match := re.fullmatch(r"(.+):([0-9]{1,9})", written):
        return Location(match[1], int(match[2]))
    return Location(str(written)) if written else None


def _remark(node: Node, required: tuple[str, ...], optional: tuple[str, ...]) -> Remark:
    example = "{" + ", ".join(f"{key}: ..." for key in required) + "}"
    fields = values.keyed(values.mapping(node, example), (*required, *optional), {})
    given = {str(key): values.text(value) for key, value in fields.items()}
    for key in required:
        if not given.get(key):
            raise InputError(f"this entry has no `{key}`", f"Write it like {example}.", node.where)
    name = package_name(given["name"]) if "name" in given else ""
    source = _location_in(given.get("at", ""))
    return Remark(str(given["what"]), source, name, str(given.get("module", "")))


def read_gaps(node: Node) -> tuple[Remark, ...]:
    """Read `gaps`, which lists what the recipe lacks of its repository."""
    return tuple(_remark(item, ("name", "what"), ("at", "module")) for item in values.items(node))


def read_departures(node: Node) -> tuple[Remark, ...]:
    """Read `departures`, which lists how the recipe differs from its repository."""
    return tuple(_remark(item, ("what",), ("at",)) for item in values.items(node))


def read_scripts(node: Node) -> tuple[Text, ...]:
    """Read `scripts`, which lists the project's main scripts by their paths in it."""
    scripts = []
    for item in values.items(node):
        path = posixpath.normpath(values.text(item))
        if path.startswith(("/", "../")) or not path.endswith(".py"):
            fix = "Give its path from the project's folder, like tools/train.py."
            raise InputError(f"{shown(path)} is no Python file of the project", fix, item.where)
        scripts.append(Text.at(path, item.where))
    return tuple(scripts)


def read_indexes(node: Node) -> tuple[AuthorsIndex, ...]:
    """Read `indexes`, which lists the repository's own package indexes."""
    indexes = []
    example = "extra-index-url: https://example.com/simple"
    for item in values.items(node):
        for kind, address in values.mapping(item, example).items():
            if kind not in INDEX_KINDS or address == "":
                fix = f"Give one of {', '.join(INDEX_KINDS)}, like `{example}`."
                raise InputError(f"{shown(kind)} names no index", fix, kind.where)
            indexes.append(AuthorsIndex(str(kind), values.text(address)))
    return tuple(indexes)


def _hashes_in_file(name: Text) -> list[StatedHashes]:
    """Read the --hash options of a requirements file that lies beside the recipe."""
    file = Path(name.where.file).parent / name
    if not os.path.isfile(file):
        cause = f"{shown(name)}, which holds the hashes, is not there"
        raise InputError(cause, "Restore it, or delete this line to do without them.", name.where)
    digests: dict[tuple[str, str], list[str]] = {}
    for line in re.sub(r"\\\r?\n", " ", text.read(file).text).splitlines():
        pin = re.match(r"[\s-]*(\w[\w.-]*)(?:\[.*?\])? *(==[^\s;]+)?", line)
        hashes = re.findall(rf"--hash[ =]+({HASH})", line.partition(" #")[0].lower())
        if pin and hashes:
            release = canonicalize_name(pin[1]), pin[2] or ""
            digests.setdefault(release, []).extend(digest for digest, _ in hashes)
    return [StatedHashes(*pin, tuple(listed), name.where) for pin, listed in digests.items()]


def read_hashes(node: Node) -> tuple[StatedHashes, ...]:
    """Read a mapping from pins to their hashes, or a list of requirements files."""
    stated = []
    if not isinstance(node, Fields):
        for file in values.items(node):
            stated += _hashes_in_file(values.text(file))
        return tuple(stated)
    for pin, listed in node.items():
        digests = []
        for item in values.items(listed):
            digests.append(values.word(item).lower())
            if not re.fullmatch(HASH, digests[-1]):
                fix = "Write it like sha256:8abb..., as pip's --hash does."
                raise InputError(f"{shown(digests[-1])} is not a hash", fix, item.where)
        if digests:
            package = requirement(values.word(pin))
            stated.append(StatedHashes(package.name, package.specifier, tuple(digests), pin.where))
    return tuple(stated)


def read_fingerprints(node: Node) -> Mapping[str, str]:
    """Read `read_from`, which maps each file that `init` read to a checksum."""
    fields = values.mapping(node, "requirements.txt: 1a2b3c4d")
    return {file: str(values.word(checksum)) for file, checksum in fields.items()}
