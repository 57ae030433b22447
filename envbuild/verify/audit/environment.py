"""Find Python, torch and the system's libraries in a tree."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from packaging.utils import canonicalize_name

from envbuild.core.platform import Platform, platform_of, this_platform
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.tree import FileTree

_PYTHON_FOLDER = re.compile(r"/lib(?:64)?/python(3(?:\.\d+)?)t?/")
_TOP_LEVEL_NAME = re.compile(r".*/(?:site|dist)-packages/([^/]+)")
_TORCH_NAMES = ("pytorch", "libtorch")  # conda's


def _loader_folders(platform: Platform) -> tuple[str, ...]:
    own = (f"/lib/{platform.multiarch}", f"/usr/lib/{platform.multiarch}")
    return (*own, "/lib64", "/usr/lib64", "/lib", "/usr/lib")


@dataclass(frozen=True)
class InstalledTorch:
    """The torch of an environment. `module` is the path of its `_C` extension."""

    folder: str
    module: str
    version: str
    cuda: str | None


@dataclass(frozen=True)
class AuditedEnvironment:
    """A tree of files, with what is known of the Python in it and of what is out of sight.

    Its properties are cached, so make a new one with `replace` after adding to the tree.
    """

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
    platform: Platform = field(default_factory=this_platform)

    @cached_property
    def importable(self) -> list[str]:
        """List the binaries under the roots, in the order in which Python searches those."""
        paths: list[str] = []
        for root in self.roots:
            folder = f"{root.rstrip('/')}/"
            paths += sorted(path for path in self.tree.binaries if path.startswith(folder))
        return list(dict.fromkeys(paths))

    def is_foreign(self, path: str) -> bool:
        """Return whether the binary at a real path is for another processor or system."""
        return self.tree.binary(path).is_foreign_to(self.platform)

    @cached_property
    def site_packages(self) -> str:
        """Return the folder into which pip would install."""
        if self.torch:
            return posixpath.dirname(self.torch.folder)
        if self.roots[0].endswith("-packages"):
            return self.roots[0]
        return f"{self.roots[0]}/site-packages"

    @cached_property
    def system_folders(self) -> tuple[str, ...]:
        """List the folders from which `ldconfig` fills its cache, and then the loader's own."""
        if not self.has_system:
            return ()
        configured = []
        for path in sorted(self.tree.texts):
            if not path.startswith("/etc/ld.so.conf"):
                continue
            for line in self.tree.texts[path].splitlines():
                if line.startswith("/"):
                    configured.append(line.partition("#")[0].strip())
        return (*configured, *_loader_folders(self.platform))

    @cached_property
    def torch(self) -> InstalledTorch | None:
        """Find the torch that Python would import."""
        for path in self.importable:
            if re.search(r"-packages/torch/_C\.[^/]*so$", path):
                folder = posixpath.dirname(path)
                text = self.tree.texts.get(f"{folder}/version.py", "")
                version = _version_assigned_to("__version__", text) or "of an unknown version"
                return InstalledTorch(folder, path, version, _version_assigned_to("cuda", text))
        return None

    @cached_property
    def numpy(self) -> str | None:
        """Find the version of the NumPy that Python would import."""
        for root in self.roots:
            for path, text in self.tree.texts.items():
                if path.startswith(root) and path.endswith("-packages/numpy/version.py"):
                    return _version_assigned_to("version", text)
        return None

    @cached_property
    def glibc(self) -> tuple[int, ...] | None:
        """Find the version of the tree's own glibc."""
        for folder in self.system_folders:
            if path := self.tree.locate(f"{folder}/libc.so.6"):
                return newest_symbol_version("GLIBC", self.tree.binary(path).versions_defined)
        return None

    def package(self, path: str) -> str:
        """Return the name of the package that a binary belongs to."""
        name = self.tree.owner(path)
        if not name and "/lib-dynload/" in path:
            name = "python"
        if not name:  # an egg, or a folder copied in
            top_level = _TOP_LEVEL_NAME.match(path)
            top = top_level[1] if top_level else self.shown(path).lstrip("/")
            name = re.split(r"[-./]", top)[0]
        return "torch" if name in _TORCH_NAMES else canonicalize_name(name)

    def is_own(self, path: str) -> bool:
        """Return whether the file goes along when the environment is moved to another system."""
        is_system_library = posixpath.dirname(path) in self.system_folders
        return not is_system_library and path.startswith((self.prefix, *self.roots))

    def shown(self, path: str) -> str:
        """Return a path as findings name it, which is relative to the prefix."""
        return path.removeprefix(f"{self.prefix}/") if self.prefix != "/" else path


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def newest_symbol_version(family: str, versions: Iterable[str]) -> tuple[int, ...] | None:
    """Return the highest of a family's symbol versions: (2, 17) for "GLIBC" and GLIBC_2.17."""
    parsed = [numbers(version.removeprefix(f"{family}_")) for version in versions]
    return max(parsed, default=()) or None


def _version_assigned_to(name: str, source: str) -> str | None:
    """Return the version that a line of a version.py gives this variable."""
    line = re.search(rf"^{name}\b[^=\n]*= *['\"](\d[^'\"\n]{{0,60}})['\"]", source, re.MULTILINE)
    return line[1] if line else None


def platform_of_wheels(names: Iterable[str]) -> Platform:
    """Return the one platform that the names of wheels state, or else this machine's."""
    stated: set[Platform] = set()
    for name in names:
        stated.update(one for one in Platform if name.endswith(f"_{one.machine}.whl"))
    return stated.pop() if len(stated) == 1 else this_platform()


def find_python(tree: FileTree, folders: Sequence[str]) -> str | None:
    """Return the interpreter as a shell with this PATH would find it, with no link followed."""
    for folder in folders:
        for name in ("python", "python3"):
            path = posixpath.join(folder, name)
            if tree.locate(path):
                return path
    return None


def installed_at(
    tree: FileTree, prefix: str, *, has_system: bool, library_path: Sequence[str] = ()
) -> AuditedEnvironment:
    """Describe the complete environment at a prefix.

    `has_system` says whether to use the system's libraries, if the tree has them.
    """
    interpreter = find_python(tree, [f"{prefix}/bin"])
    python = tree.locate(interpreter) if interpreter else None
    version = _python_version(tree, prefix, python)
    platform = platform_of(tree.binary(python).machine if python else None) or this_platform()
    # For the system's Python, pip installs under /usr/local.
    prefixes = (prefix, "/usr/local") if prefix == "/usr" else (prefix,)
    folders = (f"python{version}", f"python{version}t", "python3")
    roots = ["/".join(parts) for parts in product(prefixes, ("lib", "lib64"), folders)]
    if has_system:
        has_system = any(tree.locate(f"{folder}/libc.so.6") for folder in _loader_folders(platform))
    return AuditedEnvironment(
        tree,
        roots=tuple(roots),
        prefix=prefix,
        python=python,
        python_version=version,
        library_path=tuple(library_path),
        has_system=has_system,
        has_all_packages=True,
        platform=platform,
    )


def _python_version(tree: FileTree, prefix: str, python: str | None) -> str | None:
    """Tell Python's version from the interpreter's name, pyvenv.cfg, or the folders under lib."""
    if python and (name := re.search(r"python(3\.\d+)[a-z]*$", python)):
        return name[1]
    settings = tree.texts.get(f"{prefix}/pyvenv.cfg", "")
    if setting := re.search(r"^version(?:_info)? *= *(3\.\d+)", settings, re.MULTILINE):
        return setting[1]
    versions = set()
    for path in tree.binaries:
        if path.startswith(f"{prefix}/") and (folder := _PYTHON_FOLDER.match(path, len(prefix))):
            versions.add(folder[1])
    return max(versions, key=numbers, default=None)
