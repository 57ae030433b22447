"""Find Python, torch and the system's libraries in a tree."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging.utils import canonicalize_name

from envbuild.core.platform import PLATFORM
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.tree import FileTree

_PYTHON_FOLDER = re.compile(r"/lib(?:64)?/python(3(?:\.\d+)?)t?/")
_SITE = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_TORCH_NAMES = ("pytorch", "libtorch")  # conda's
_LOADER_FOLDERS = (
    *(f"/lib/{PLATFORM.multiarch}", f"/usr/lib/{PLATFORM.multiarch}"),
    *("/lib64", "/usr/lib64", "/lib", "/usr/lib"),
)


@dataclass(frozen=True)
class InstalledTorch:
    folder: str
    module: str
    version: str
    cuda: str | None


@dataclass(frozen=True)
class AuditedEnvironment:
    tree: FileTree
    # The folders under which Python finds modules. Binaries elsewhere count only when needed.
    roots: tuple[str, ...]
    # Findings name files from here.
    prefix: str = "/"
    python: str | None = None
    python_version: str | None = None
    library_path: tuple[str, ...] = ()
    # Whether the tree holds the system's libraries, and whether it holds every package.
    has_system: bool = False
    has_all_packages: bool = False
    # It runs only on its own system, whatever the host's glibc.
    is_container: bool = False
    # Its packages are yet to be installed, by an installer that clears executable stacks.
    clears_stacks: bool = False
    # For a bundle, the system's libraries that it carries. It expects only the base's of its host.
    carried_libraries: frozenset[str] | None = None
    # The GPUs that a bundle or an image says it was built for.
    gpus: tuple[str, ...] = ()

    @cached_property
    def importable(self) -> list[str]:
        """In the order of the roots, as Python searches them."""
        roots = tuple(f"{root.rstrip('/')}/" for root in self.roots)
        listed = sorted(path for path in self.tree.binaries if path.startswith(roots))
        return list(
            dict.fromkeys(path for root in roots for path in listed if path.startswith(root))
        )

    @cached_property
    def site_packages(self) -> str:
        """Where pip would install."""
        if self.torch:
            return posixpath.dirname(self.torch.folder)
        return (
            self.roots[0]
            if self.roots[0].endswith("-packages")
            else f"{self.roots[0]}/site-packages"
        )

    @cached_property
    def system_folders(self) -> tuple[str, ...]:
        """The folders from which `ldconfig` fills its cache, then the loader's own."""
        if not self.has_system:
            return ()
        files = sorted(path for path in self.tree.texts if path.startswith("/etc/ld.so.conf"))
        lines = (line for path in files for line in self.tree.texts[path].splitlines())
        listed = (line.partition("#")[0].strip() for line in lines if line.startswith("/"))
        return (*listed, *_LOADER_FOLDERS)

    @cached_property
    def torch(self) -> InstalledTorch | None:
        for path in self.importable:
            if re.search(r"-packages/torch/_C\.[^/]*so$", path):
                folder = posixpath.dirname(path)
                text = self.tree.texts.get(f"{folder}/version.py", "")
                version = _assigned("__version__", text) or "of an unknown version"
                return InstalledTorch(folder, path, version, _assigned("cuda", text))
        return None

    @cached_property
    def numpy(self) -> str | None:
        for root in self.roots:
            for path, text in self.tree.texts.items():
                if path.startswith(root) and path.endswith("-packages/numpy/version.py"):
                    return _assigned("version", text)
        return None

    @cached_property
    def glibc(self) -> tuple[int, ...] | None:
        for folder in self.system_folders:
            if path := self.tree.locate(f"{folder}/libc.so.6"):
                return newest("GLIBC", self.tree.binary(path).versions_defined)
        return None

    def package(self, path: str) -> str:
        name = self.tree.owner(path)
        if not name and "/lib-dynload/" in path:
            name = "python"
        if not name:  # an egg, or a folder copied in
            top = site[1] if (site := _SITE.match(path)) else self.shown(path).lstrip("/")
            name = re.split(r"[-./]", top)[0]
        return "torch" if name in _TORCH_NAMES else canonicalize_name(name)

    def is_own(self, path: str) -> bool:
        """Whether the file goes along when the environment is moved to another system."""
        is_systems = posixpath.dirname(path) in self.system_folders
        return not is_systems and path.startswith((self.prefix, *self.roots))

    def shown(self, path: str) -> str:
        return path.removeprefix(f"{self.prefix}/") if self.prefix != "/" else path


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def newest(family: str, versions: Iterable[str]) -> tuple[int, ...] | None:
    """Of the symbol versions such as GLIBC_2.17, the highest."""
    return max(
        filter(None, (numbers(name.removeprefix(f"{family}_")) for name in versions)), default=None
    )


def _assigned(name: str, source: str) -> str | None:
    found = re.search(rf"^{name}\b[^=\n]*= *['\"](\d[^'\"\n]{{0,60}})['\"]", source, re.MULTILINE)
    return found[1] if found else None


def find_python(tree: FileTree, folders: Sequence[str]) -> str | None:
    """The interpreter as a shell with this PATH would find it, before links are followed."""
    paths = (posixpath.join(folder, name) for folder in folders for name in ("python", "python3"))
    return next((path for path in paths if tree.locate(path)), None)


def installed_at(
    tree: FileTree, prefix: str, *, has_system: bool, library_path: Sequence[str] = ()
) -> AuditedEnvironment:
    python = tree.locate(find_python(tree, [f"{prefix}/bin"]) or f"{prefix}/bin/python")
    version = _python_version(tree, prefix, python)
    prefixes = (prefix, "/usr/local") if prefix == "/usr" else (prefix,)
    names = (f"python{version}", f"python{version}t", "python3")
    has_system = has_system and any(tree.locate(f"{path}/libc.so.6") for path in _LOADER_FOLDERS)
    roots = [
        f"{top}/{lib}/{name}" for top in prefixes for lib in ("lib", "lib64") for name in names
    ]
    return AuditedEnvironment(
        tree,
        tuple(roots),
        prefix,
        python,
        version,
        tuple(library_path),
        has_system,
        has_all_packages=True,
    )


def _python_version(tree: FileTree, prefix: str, python: str | None) -> str | None:
    if python and (named := re.search(r"python(3\.\d+)[a-z]*$", python)):
        return named[1]
    settings = tree.texts.get(f"{prefix}/pyvenv.cfg", "")
    if stated := re.search(r"^version(?:_info)? *= *(3\.\d+)", settings, re.MULTILINE):
        return stated[1]
    inside = (path[len(prefix) :] for path in tree.binaries if path.startswith(f"{prefix}/"))
    versions = {folder[1] for path in inside if (folder := _PYTHON_FOLDER.match(path))}
    return max(versions, key=numbers, default=None)
