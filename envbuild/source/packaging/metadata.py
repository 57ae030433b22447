"""What a package's source says of itself, read without running any of it.

This is a first guess, since a setup.py may compute anything. The built wheel's own metadata is
checked later.
"""

import os
import posixpath
import re
from dataclasses import dataclass
from email.parser import Parser
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.text import read
from envbuild.source.checkout import COMPILED, Checkout, suffix_of
from envbuild.source.packaging.declarations import Declarations
from envbuild.source.packaging.pyproject import read_pyproject
from envbuild.source.packaging.requirements_file import clean_text
from envbuild.source.packaging.setup_cfg import read_setup_cfg
from envbuild.source.packaging.setup_py import read_setup_py

_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_RUNS_CMAKE = re.compile(rb"""scikit_build_core|skbuild|[\[(]\s*["']cmake["']""")
_NAMES_EXTENSION = re.compile(rb"""ext_modules|add_extension|\.(c|cc|cpp|cxx|cu|pyx|f90)["']""")
_OTHER_BACKEND = re.compile(rb"""build-backend\s*=\s*["'](?!setuptools)""")
_CUDA_ABOVE = re.compile(rb"""\.\./[^"']*\.cu["']""")
_CUDA_ABOVE_IN_CMAKE = re.compile(rb"(?m)^[^#\n]*\.\./\S*\.cu\b")


@dataclass(frozen=True)
class PackageMetadata:
    """What solving and building need to know of a package, from all its setup files."""

    backend: str
    backend_path: tuple[str, ...]
    build_requires: tuple[str, ...]
    # Empty also when `setup.py` computes them.
    requires: tuple[str, ...]
    # Whether it may need a compiler.
    compiles: bool
    has_cuda: bool
    # Whether its setup files ask for something to be compiled.
    declares_extension: bool = False
    # Whether its setup files or its modules have the name that it was asked for by.
    bears_name: bool = True


def read_project(folder: Path, name: str, where: Location | None = None) -> PackageMetadata:
    """Read the package in a staged folder. The recipe calls it `name`, at `where`."""
    checkout = Checkout(folder)
    files = checkout.all_names()
    if not any((folder / file).exists() for file in ("setup.py", "pyproject.toml")):
        deeper = sorted(posixpath.dirname(file) for file in files if file.endswith("/setup.py"))
        fix = f"Name its folder with `subdir: {deeper[0]}`." if deeper else "Check the address."
        raise InputError(f"{name} has neither setup.py nor pyproject.toml", fix, where)

    pyproject, setup_py, setup_cfg = _read_setup_files(folder, name)
    text = setup_text(folder)
    requires = pyproject.requires or setup_py.requires or setup_cfg.requires
    build_requires = (
        *pyproject.build_requires,
        *(setup_py.build_requires or setup_cfg.build_requires),
        *_undeclared_build_requires(text),
    )
    has_sources = any(suffix_of(file) in COMPILED for file in files)
    uses_cmake = (folder / "CMakeLists.txt").is_file()
    return PackageMetadata(
        backend=str(pyproject.backend or _DEFAULT_BACKEND),
        backend_path=pyproject.backend_path,
        build_requires=tuple(map(str, build_requires)),
        requires=tuple(map(str, _published_requires(folder, files) or requires)),
        compiles=uses_cmake or has_sources or b"ext_modules" in text,
        declares_extension=uses_cmake or (has_sources and bool(_NAMES_EXTENSION.search(text))),
        has_cuda=_names_cuda_above(folder, text) or _holds_own_cuda(files, text),
        bears_name=_bears_name(checkout, name, text),
    )


def setup_text(folder: Path) -> bytes:
    """Return the bytes of a package's setup files, joined, for searching."""
    files = [folder / name for name in _SETUP_FILES]
    return b"".join(file.read_bytes() for file in files if file.is_file())


def can_stay_editable(folder: Path) -> bool:
    """Return whether the package can be built without its Python, and run from the checkout.

    It cannot if its backend is not setuptools, since others read the Python. Nor can it if it may
    compile at import, because compiling that ahead means editing its modules. The answer decides
    which files the source's hash covers, so a sharper test would make users' locks stale.
    """
    text = setup_text(folder)
    if _OTHER_BACKEND.search(text):
        return False
    if b"ext_modules" in text:
        return True
    for pattern in ("*/*.py", "*/*/*.py"):
        for path in folder.glob(pattern):
            if path.name != "setup.py" and path.is_file() and b"cpp_extension" in path.read_bytes():
                return False
    return True


def _read_setup_files(folder: Path, name: str) -> tuple[Declarations, Declarations, Declarations]:
    """Return what pyproject.toml, setup.py and setup.cfg declare."""

    def read_file(file: str) -> str | None:
        path = folder / file
        return clean_text(read(path).text) if os.path.isfile(path) else None

    try:
        pyproject = read_pyproject("pyproject.toml", read_file)
    except InputError as error:  # the staged folder means nothing to the user
        raise InputError(error.cause, error.fix, Location(f"{name}/pyproject.toml")) from None
    try:
        setup_cfg = read_setup_cfg("setup.cfg", read_file)
    except InputError:  # it may only hold some other tool's settings
        setup_cfg = Declarations()
    return pyproject, read_setup_py("setup.py", read_file), setup_cfg


def _undeclared_build_requires(text: bytes) -> list[str]:
    """Return what the setup files use without declaring it, because their authors had it."""
    # The table brings in the catalog, which a build with nothing to do never loads.
    from envbuild.knowledge.names.table import build_imports

    requirements = []
    for module, requirement in build_imports().items():
        if re.search(rb"(?m)^\s*(from|import) %b\b" % module.encode(), text):
            requirements.append(requirement)
    if _RUNS_CMAKE.search(text):
        requirements.append("cmake")
    return requirements


def _published_requires(folder: Path, files: list[str]) -> list[str]:
    """Return the requirements that an sdist records, which are those its setup.py computed."""
    if not (folder / "PKG-INFO").exists():
        return []
    fields = Parser().parsestr((folder / "PKG-INFO").read_text(errors="replace"))
    if requires := fields.get_all("Requires-Dist"):
        return list(map(str, requires))
    records = sorted(folder / file for file in files if file.endswith(".egg-info/requires.txt"))
    if not records:
        return []
    requires = []
    for line in records[0].read_text(errors="replace").splitlines():
        if line.startswith("["):  # the extras follow
            break
        if line.strip() and not line.strip().startswith("#"):
            requires.append(line.strip())
    return requires


def _names_cuda_above(folder: Path, text: bytes) -> bool:
    """Return whether the build takes a .cu file from above the package's folder."""
    if _CUDA_ABOVE.search(text):
        return True
    cmake = folder / "CMakeLists.txt"
    return cmake.is_file() and bool(_CUDA_ABOVE_IN_CMAKE.search(cmake.read_bytes()))


def _holds_own_cuda(files: list[str], text: bytes) -> bool:
    """Return whether a .cu file is this package's.

    One that lies below another setup.py is not, unless the setup files name that one's folder.
    """
    other_packages = []
    for file in files:
        folder = posixpath.dirname(file)
        if file.endswith("/setup.py") and os.fsencode(posixpath.basename(folder)) not in text:
            other_packages.append(f"{folder}/")
    cuda_files = [file for file in files if file.endswith(".cu")]
    return any(not file.startswith(tuple(other_packages)) for file in cuda_files)


def _bears_name(checkout: Checkout, name: str, text: bytes) -> bool:
    """Return whether the setup files or the top modules have the name, however it is hyphenated."""
    modules = [Path(entry).stem for entry in (*checkout.entries(""), *checkout.entries("src"))]
    words = text + b" " + os.fsencode(" ".join(modules))
    spelling = re.sub(rb"[-_.]+", b"[-_.]?", name.encode())
    return bool(re.search(rb"(?i)(?<![a-z0-9])" + spelling + rb"(?![a-z0-9])", words))
