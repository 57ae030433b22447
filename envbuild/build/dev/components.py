"""Sort the files of the unpacked toolchain into parts, so that a package brings only its own."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_component

from envbuild.build.install import tree
from envbuild.core.platform import Platform

# The toolchain's folder in the environment.
FOLDER = "toolchain"
# What only people's own projects use: sanitizers, LTO, and the headers that an entry builds with.
EXTRAS = "extras"

_GNU = Platform.X86_64.conda_triplet
_SYSROOT = f"{_GNU}/sysroot"
# The first pattern that fits a path names its part. None means that no compiler reads the file.
# A path that fits none is among the EXTRAS.
_PLACES: tuple[tuple[str | None, str], ...] = (
    (None, r"(build|conda-meta|etc|man|share/(doc|info|locale|man|zoneinfo)|lib/pkgconfig)/.*"),
    (None, rf"{_SYSROOT}/(etc|sbin|var|usr/(s?bin|libexec|share|lib(64)?/(gconv|locale)))/.*"),
    (None, r".*/(cc1obj|cc1objplus|ccache|plugin/include/.*|install-tools/.*)|.*conda_cos\d.*"),
    (EXTRAS, r".*(-lto-dump|ld\.gold|-dwp|/lib(a|hwa|l|t|ub)san[._].*)"),
    ("cuda-headers", r"cuda/lib64|(cuda|targets/[^/]+)/(include(/.*)?|lib(64)?/stubs/libcuda\..*)"),
    ("nvcc", r"(cuda|nvvm|targets)/.*|bin/((__)?nv.*|cu.*|crt/.*|bin2c|fatbinary|ptxas|tileiras)"),
    ("c++", rf".*/(cc1plus|include/c\+\+/.*|lib(std|sup)c\+\+\w*\.a)|{_GNU}/lib/libstdc\+\+.*"),
    ("c++", rf"bin/(ninja|{_GNU}-[cg]\+\+)|.*/lto1"),  # KeOps compiles with -flto
    ("c", rf"(bin/{_GNU}-|libexec/gcc/|lib/gcc/|{_GNU}/).*|lib/[^/]+\.(so.*|spec)"),
    ("c", r"share/licenses/.*"),
)


def _part_of(name: str) -> str | None:
    """Return the part that a path of the toolchain belongs to, or None if no compiler reads it."""
    for part, pattern in _PLACES:
        if re.fullmatch(pattern, name, re.DOTALL):
            return part
    return EXTRAS


def sort_files(root: Path) -> dict[str, dict[str, tree.Node]]:
    """Return the toolchain's nodes by part, and then by path in the environment.

    A link to a file goes where that file goes.
    """
    root = root.resolve()
    parts: dict[str, dict[str, tree.Node]] = {}
    for place, node in tree.tree_of(root, FOLDER).items():
        name = place.removeprefix(f"{FOLDER}/")
        part = None if isinstance(node, tree.Folder) else _part_of(name)
        if part and isinstance(node, tree.Link) and not (root / name).is_dir():
            target = Path(os.path.realpath(root / name))
            has_target = target.is_relative_to(root) and target.exists()
            part = _part_of(str(target.relative_to(root))) if has_target else None
        if part:
            parts.setdefault(part, {})[place] = node
    return parts


def owners(root: Path, places: Collection[str]) -> set[str]:
    """Return the names of the toolchain's conda packages that these files come from."""
    names = set()
    for path in root.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        if any(f"{FOLDER}/{file}" in places for file in record["files"]):
            names.add(record["name"])
    return names


def conda_files(package: Path, component: str, under: str) -> Iterator[tuple[str, bytes]]:
    """Yield the plain files in one folder of a conda package, by their paths in that folder."""
    with package.open("rb") as file:
        for archive, member in stream_conda_component(package, file, component):
            inner = member.name.removeprefix(f"{under}/")
            is_inside = inner != member.name and ".." not in inner.split("/")
            if is_inside and member.isreg() and (content := archive.extractfile(member)):
                yield inner, content.read()
