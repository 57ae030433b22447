"""Sort the files of the unpacked toolchain into parts, so that a package brings only its own."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_component

from envbuild.build.install import tree
from envbuild.core.platform import PLATFORM

# The toolchain's folder in the environment.
FOLDER = "toolchain"
# What only people's own projects use: sanitizers, LTO, and the headers that an entry builds with.
EXTRAS = "extras"

_GNU, _SYSROOT = PLATFORM.conda_triplet, f"{PLATFORM.conda_triplet}/sysroot"
# The first pattern that fits a path names its part. None: no compiler reads the file.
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
    (EXTRAS, r".*"),
)


def _part_of(name: str) -> str | None:
    return next(part for part, pattern in _PLACES if re.fullmatch(pattern, name, re.DOTALL))


def sort_files(root: Path) -> dict[str, dict[str, tree.Node]]:
    """By part and path in the environment. A link to a file goes where that file goes."""
    root, parts = root.resolve(), dict[str, dict[str, tree.Node]]()
    for place, node in tree.tree_of(root, FOLDER).items():
        name = place.removeprefix(f"{FOLDER}/")
        part = None if isinstance(node, tree.Folder) else _part_of(name)
        if part and isinstance(node, tree.Link) and not (root / name).is_dir():
            target = Path(os.path.realpath(root / name))
            is_whole = target.is_relative_to(root) and target.exists()
            part = _part_of(str(target.relative_to(root))) if is_whole else None
        if part:
            parts.setdefault(part, {})[place] = node
    return parts


def owners(root: Path, places: Collection[str]) -> set[str]:
    """The names of the toolchain's conda packages that these files come from."""
    records = (json.loads(path.read_bytes()) for path in root.glob("conda-meta/*.json"))
    return {
        record["name"]
        for record in records
        if any(f"{FOLDER}/{name}" in places for name in record["files"])
    }


def conda_files(package: Path, component: str, under: str) -> Iterator[tuple[str, bytes]]:
    """The plain files in one folder of a conda package, by their paths in that folder."""
    with package.open("rb") as file:
        for archive, member in stream_conda_component(package, file, component):
            inner = member.name.removeprefix(f"{under}/")
            is_inside = inner != member.name and ".." not in inner.split("/")
            if is_inside and member.isreg() and (content := archive.extractfile(member)):
                yield inner, content.read()
