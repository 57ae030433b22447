"""Turn a checkout's wheel into one that holds only what was built, and finds the rest in place.

The new wheel has the built files in a folder of their own, and a copy of `inside/finder.py`, which
Python loads at every start. The finder imports the package's Python from the user's checkout.
"""

import hashlib
import posixpath
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from envbuild.build.wheels.repack import Members, WheelMember
from envbuild.core.events import warn
from envbuild.source.checkout import Checkout, is_native

_FINDER = Path(__file__).parent / "inside/finder.py"
_MODULE = re.compile(r"([\w/]+?)(\.py|(\.abi3|\.cpython-[\w-]+)?\.so)")
_TOP_MODULE = re.compile(r"(\w+)(/__init__)?\.py")
_INSTALLED_AS_IS = re.compile(r"[^/]+\.(dist-info|data)/.*|[^/]+\.pth")
# The folder of the built files is named with this, and then the package's name.
_BUILT = "_built_"


@dataclass(frozen=True)
class EditableCheckout:
    """This records the staged files before their build. Names count from the project's root."""

    # The folder of the package's setup files.
    folder: str
    names_by_hash: Mapping[str, list[str]]

    @classmethod
    def of(cls, root: Path, top: Path) -> "EditableCheckout":
        """Hash the files under `root`. The package's setup files are in `top`."""
        names_by_hash: dict[str, list[str]] = {}
        for path in sorted(root / name for name in Checkout(root).all_names()):
            if path.is_file():
                name = path.relative_to(root).as_posix()
                names_by_hash.setdefault(_hash(path.read_bytes()), []).append(name)
        folder = "" if top == root else top.relative_to(root).as_posix()
        return cls(folder, names_by_hash)

    def origin_of(self, name: str, content: bytes) -> str | None:
        """Return the file that a wheel's member is a copy of. Of several, the closest in path."""

        def shared_parts(candidate: str) -> int:
            pairs = zip(reversed(name.split("/")), reversed(candidate.split("/")), strict=False)
            return sum(member_part == candidate_part for member_part, candidate_part in pairs)

        return max(self.names_by_hash.get(_hash(content), ()), key=shared_parts, default=None)

    def marks(self) -> list[str]:
        """Return a setup file and a source, by which the finder knows the checkout anywhere."""
        names = sorted(chain.from_iterable(self.names_by_hash.values()))
        setup_files = [posixpath.join(self.folder, name) for name in ("setup.py", "pyproject.toml")]
        present_setup_files = [name for name in setup_files if name in names]
        own = [name for name in names if name.startswith(self.folder) and name not in setup_files]
        native = [name for name in own if is_native(name)]
        python = [name for name in own if name.endswith(".py")]
        return present_setup_files[:1] + (native + python)[:1]


def make_editable(members: Members, package: str, checkout: EditableCheckout) -> Members:
    """Drop the members that are copies of the checkout's files, and add the finder."""
    installed_as_is: Members = {}
    built: Members = {}
    # For each top-level package or module, its file in the checkout.
    top_files: dict[str, str] = {}
    for name, member in members.items():
        if _INSTALLED_AS_IS.fullmatch(name):
            installed_as_is[name] = member
            continue
        origin = checkout.origin_of(name, member.content)
        if origin is None:
            built[name] = member
        elif top_module := _TOP_MODULE.fullmatch(name):
            top_files[top_module[1]] = origin

    modules = {}
    for name, member in built.items():
        module = _MODULE.fullmatch(name)
        if ".so" in name and not _is_python_extension(member.content):
            warn(f"{package}: code that opens {name} by its path needs `editable: false`")
        elif module and not name.endswith("__init__.py"):
            folder = _folder_in_place(name, top_files, checkout)
            modules[module[1].replace("/", ".")] = [name, folder]

    top_names = {*top_files, *(module.partition(".")[0] for module in modules)}
    for name, member in installed_as_is.items():
        if name.endswith("/top_level.txt"):
            top_names.update(member.content.decode().split())

    identifier = re.sub(r"\W", "_", package)
    built_folder = f"{_BUILT}{identifier}"
    marks = checkout.marks()
    arguments = (built_folder, checkout.folder, marks, sorted(top_names), top_files, modules)
    finder = f"{_FINDER.read_text()}\n\nsys.meta_path.insert(0, Finder{arguments!a})\n"
    return {
        **installed_as_is,
        **{f"{built_folder}/{name}": member for name, member in built.items()},
        f"_find_{identifier}.py": WheelMember(finder.encode()),
        f"_find_{identifier}.pth": WheelMember(f"import _find_{identifier}\n".encode()),
    }


def built_modules(wheel: Path) -> dict[str, str]:
    """Map each compiled module of an editable wheel to a name that only this package has for it."""
    modules = {}
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            module = _MODULE.fullmatch(name)
            is_built_library = name.startswith(_BUILT) and name.endswith(".so")
            if module and is_built_library and _is_python_extension(archive.read(name)):
                private_name = module[1].replace("/", ".")
                modules[private_name.partition(".")[2]] = private_name
    return modules


def _folder_in_place(name: str, top_files: Mapping[str, str], checkout: EditableCheckout) -> str:
    """Return the folder of the checkout in which `build_ext --inplace` would put a built file."""
    top, _, below_top = posixpath.dirname(name).partition("/")
    if top in top_files:
        top_folder = posixpath.dirname(top_files[top])
    else:
        top_folder = posixpath.join(checkout.folder, top)
    return posixpath.join(top_folder, below_top).rstrip("/")


def _is_python_extension(library: bytes) -> bool:
    return b"PyInit_" in library


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
