"""Turn a checkout's wheel into one that holds only what was built, and finds the rest in place."""

import hashlib
import posixpath
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.wheels.repack import Members, WheelMember
from envbuild.core.events import warn
from envbuild.source.checkout import is_native

_FINDER = Path(__file__).parent / "inside/finder.py"
_MODULE = re.compile(r"([\w/]+?)(\.py|(\.abi3|\.cpython-[\w-]+)?\.so)")
_INSTALLED_AS_IS = re.compile(r"[^/]+\.(dist-info|data)/.*|[^/]+\.pth")
_BUILT = "_built_"


@dataclass(frozen=True)
class EditableCheckout:
    """The staged files before their build. Names count from the project's root."""

    folder: str
    by_hash: Mapping[str, list[str]]

    @classmethod
    def of(cls, root: Path, top: Path) -> "EditableCheckout":
        by_hash: dict[str, list[str]] = {}
        for path in sorted(path for path in root.rglob("*") if path.is_file()):
            by_hash.setdefault(_hash(path.read_bytes()), []).append(
                path.relative_to(root).as_posix()
            )
        return cls("" if top == root else top.relative_to(root).as_posix(), by_hash)

    def origin_of(self, name: str, content: bytes) -> str | None:
        """The file that a member of the wheel is a copy of."""

        def likeness(other: str) -> int:
            pairs = zip(name.split("/")[::-1], other.split("/")[::-1], strict=False)
            return sum(mine == theirs for mine, theirs in pairs)

        return max(self.by_hash.get(_hash(content), ()), key=likeness, default=None)

    def marks(self) -> list[str]:
        """Files by which the checkout is known, wherever it lies."""
        names = sorted(name for each in self.by_hash.values() for name in each)
        setups = [posixpath.join(self.folder, name) for name in ("setup.py", "pyproject.toml")]
        own = [name for name in names if name.startswith(self.folder) and name not in setups]
        code = [*filter(is_native, own), *(name for name in own if name.endswith(".py"))]
        return [name for name in setups if name in names][:1] + code[:1]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def in_place(members: Members, package: str, checkout: EditableCheckout) -> Members:
    word = re.sub(r"\W", "_", package)
    kept, built = Members(), Members()
    places: dict[str, str] = {}
    for name, member in members.items():
        if _INSTALLED_AS_IS.fullmatch(name):
            kept[name] = member
        elif not (origin := checkout.origin_of(name, member.content)):
            built[name] = member
        elif top := re.fullmatch(r"(\w+)(/__init__)?\.py", name):
            places[top[1]] = origin

    def folder_of(name: str) -> str:
        """Where `build_ext --inplace` would put the file."""
        top, _, rest = posixpath.dirname(name).partition("/")
        start = (
            posixpath.dirname(places[top])
            if top in places
            else posixpath.join(checkout.folder, top)
        )
        return posixpath.join(start, rest).rstrip("/")

    modules = {}
    for name, member in built.items():
        is_library = ".so" in name and b"PyInit_" not in member.content
        if is_library:
            warn(f"{package}: code that opens {name} by its path needs `editable: false`")
        elif (module := _MODULE.fullmatch(name)) and not name.endswith("__init__.py"):
            modules[module[1].replace("/", ".")] = [name, folder_of(name)]
    listed = (one.content for name, one in kept.items() if name.endswith("/top_level.txt"))
    tops = {
        *places,
        *(name.partition(".")[0] for name in modules),
        *b"".join(listed).decode().split(),
    }
    arguments = (
        f"{_BUILT}{word}",
        checkout.folder,
        checkout.marks(),
        sorted(tops),
        places,
        modules,
    )
    finder = f"{_FINDER.read_text()}\n\nsys.meta_path.insert(0, Finder{arguments!a})\n"
    return Members(
        {
            **kept,
            **{f"{_BUILT}{word}/{name}": member for name, member in built.items()},
            f"_find_{word}.py": WheelMember(finder.encode()),
            f"_find_{word}.pth": WheelMember(f"import _find_{word}\n".encode()),
        }
    )


def built_modules(wheel: Path) -> dict[str, str]:
    """The compiled modules of an editable wheel, each with a name that no other package has."""
    with zipfile.ZipFile(wheel) as archive:
        names = (
            one for one in archive.namelist() if one.startswith(_BUILT) and one.endswith(".so")
        )
        found = (_MODULE.fullmatch(name) for name in names if b"PyInit_" in archive.read(name))
        private = [module[1].replace("/", ".") for module in found if module]
    return {name.partition(".")[2]: name for name in private}
