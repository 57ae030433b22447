"""Turn locked files into layers, each made once and cached under its packages' hashes."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from envbuild.build.install import tree
from envbuild.build.install.bytecode import bare_python, precompile
from envbuild.build.install.emulator import unpack_emulator
from envbuild.build.install.environment import Piece
from envbuild.core.files import key_of
from envbuild.core.parallel import cores, results
from envbuild.engine.image import Layer
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.cross import cross_tools
from envbuild.lock.model import CondaPackage, DebianPackage, File, Lock
from envbuild.ship.image import tars
from envbuild.ship.image.groups import LayerGroup, groups
from envbuild.ship.image.trees import cached_tree, write_nodes
from envbuild.store.cache import Cache
from envbuild.store.settings import debian_public_mirror

_MAX_WORKERS = 6  # more would only wait for the disk, and need staging space meanwhile
# Increase it when the same Debian packages unpack to other bytes.
_DEBIAN_FORMAT = 1
_APT_SOURCES = "etc/apt/sources.list.d/debian.sources"


def apt_sources(suite: str) -> str:
    """Return apt's list of sources, so that a Dockerfile can install packages on the image.

    Without the security suite, apt would find no partner for an updated package such as libc6.
    """
    mirror = debian_public_mirror()
    suites = {mirror: f"{suite} {suite}-updates", f"{mirror}-security": f"{suite}-security"}
    paragraphs = []
    for address, names in suites.items():
        paragraphs.append(
            f"Types: deb\nURIs: {address}\nSuites: {names}\nComponents: main\n"
            "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n"
        )
    return "\n".join(paragraphs)


def group_key(group: LayerGroup, lock: Lock) -> str:
    """Return the cache key of a group's layer. Python is part of it, since it writes bytecode."""
    hashes = [package.sha256 for package in group.packages]
    tools = [_python_package(lock), lock.micromamba]
    if cross := cross_tools(lock):
        tools += [cross.python, cross.micromamba]
    return key_of(tars.FORMAT, hashes, *(tool.sha256 for tool in tools))


def _python_package(lock: Lock) -> CondaPackage:
    return next(package for package in lock.conda if package.name == "python")


def _start_order(wanted: Sequence[LayerGroup]) -> list[int]:
    """Return the groups' numbers in the order in which to start them.

    Two start first, or they would end up running alone: the largest, and the largest of those
    with several packages, which has the most bytecode to write. Docker needs the others from the
    bottom up.
    """
    by_size = sorted(wanted, key=lambda group: -group.size)
    first = by_size[:1] + [group for group in by_size if len(group.packages) > 1][:1]
    return sorted(range(len(wanted)), key=lambda number: wanted[number] not in first)


class LayerMaker:
    """This makes the layers of one lock, or finds them in the cache.

    `paths` gives the downloaded file for each sha256 in the lock.
    """

    def __init__(
        self, cache: Cache, lock: Lock, paths: Mapping[str, Path], micromamba: Path
    ) -> None:
        self._cache = cache
        self._lock = lock
        self._paths = paths
        self._micromamba = micromamba
        self._python = _python_package(lock)
        self._cross = cross_tools(lock)

    def base(self) -> Layer:
        """Return the layer of the minimal Debian system."""
        sources = {_APT_SOURCES: apt_sources(self._lock.debian_suite)}
        return self._debian_layer("Debian base", self._lock.base, None, sources)

    def apt(self) -> list[Layer]:
        """Return the layer of the recipe's `apt` packages, if it has any."""
        if not self._lock.apt:
            return []
        return [self._debian_layer("apt packages", self._lock.apt, self.base(), {})]

    def groups(self, *, core: bool) -> list[LayerGroup]:
        """Return the groups of the core packages, or of all the others, in the image's order."""
        return groups(self._lock.conda, self._lock.wheels, core=core)

    @contextmanager
    def started(self, wanted: Sequence[LayerGroup]) -> Iterator[list[Future[Layer]]]:
        """Start making these groups' layers, and yield their futures in the same order."""
        pool = ThreadPoolExecutor(min(cores() + 1, _MAX_WORKERS))
        try:
            futures = {}
            for number in _start_order(wanted):
                futures[number] = pool.submit(self._group_layer, wanted[number])
            yield [futures[number] for number in range(len(wanted))]
        finally:
            pool.shutdown(cancel_futures=True)

    def packages(self, *, core: bool) -> list[Layer]:
        """Return the layers of the core packages, or of all the others."""
        with self.started(self.groups(core=core)) as futures:
            return results(futures)

    def conda_packages(self) -> list[Layer]:
        """Return the layers that hold conda packages."""
        wanted = [
            *groups(self._lock.conda, (), core=True),
            *groups(self._lock.conda, (), core=False),
        ]
        with self.started(wanted) as futures:
            return results(futures)

    def built(self, wheels: Sequence[File]) -> list[Layer]:
        """Return the layer of the wheels that were built from source, if there are any."""
        if not wheels:
            return []
        return [self._group_layer(LayerGroup("built from source", tuple(wheels)))]

    def installed(self) -> set[str]:
        """Return the paths that the packages fill, relative to the environment's prefix."""
        prefix = f"{PREFIX[1:]}/"
        paths = set()
        for layer in (*self.packages(core=True), *self.packages(core=False)):
            for path in tars.fingerprints_of(layer):
                if path.startswith(prefix):
                    paths.add(path.removeprefix(prefix))
        return paths

    def piece(self, piece: Piece) -> Layer:
        """Return the layer of one part of the toolchain, such as the C++ compiler."""
        nodes = {f"{PREFIX[1:]}/{place}": node for place, node in piece.nodes.items()}
        names = tuple(package.name for package in piece.packages)
        key = key_of(tars.FORMAT, piece.key)
        fill = partial(write_nodes, nodes)
        return cached_tree(self._cache, key, f"toolchain: {piece.name}", names, fill)

    def _debian_layer(
        self,
        name: str,
        packages: Sequence[DebianPackage],
        below: Layer | None,
        texts: Mapping[str, str],
    ) -> Layer:
        """Make a layer of Debian packages, and of the files in `texts`."""

        def make(entry: Path) -> None:
            # Imported here, so that a build whose layers are all cached starts sooner.
            from envbuild.build.install.debian import system_tree

            with self._cache.scratch("debian") as spool:
                debs = [self._paths[package.sha256] for package in packages]
                nodes = system_tree(debs, spool, below.path if below else None, self._qemu())
                nodes |= {path: tree.Content(text.encode()) for path, text in texts.items()}
                tars.write_layer(nodes, entry)

        hashes = [package.sha256 for package in packages]
        below_sha256 = below.sha256 if below else None
        key = key_of(tars.FORMAT, _DEBIAN_FORMAT, hashes, below_sha256, dict(texts))
        names = tuple(package.name for package in packages)
        return tars.cached_layer(self._cache, key, name, names, make)

    def _qemu(self) -> Path | None:
        if self._cross is None:
            return None
        return unpack_emulator(self._cache, self._lock, self._cross, self._paths).qemu

    def _group_layer(self, group: LayerGroup) -> Layer:
        """Return the layer of a group of conda packages or of wheels."""
        names = tuple(package.name for package in group.packages)
        fill = partial(self._install_group, group)
        return cached_tree(self._cache, group_key(group, self._lock), group.name, names, fill)

    def _install_group(self, group: LayerGroup, root: Path) -> None:
        """Install a group under `root`. The installers are imported only when they are needed."""
        conda = [package for package in group.packages if isinstance(package, CondaPackage)]
        prefix = root / PREFIX[1:]
        prefix.parent.mkdir(parents=True)
        if conda:
            self._install_conda(conda, root)
        else:
            self._install_wheels(group.packages, prefix)

    def _install_conda(self, packages: Sequence[CondaPackage], root: Path) -> None:
        from envbuild.build.install.conda import install_conda

        with self._cache.scratch("layer") as scratch:
            stage = install_conda(
                packages, self._paths, self._micromamba, scratch, PREFIX, self._python
            )
            self._precompile(stage)
            stage.rename(root / PREFIX[1:])
            if any((scratch / "licenses").iterdir()):
                (root / "usr/share").mkdir(parents=True)
                (scratch / "licenses").rename(root / "usr/share/licenses")

    def _install_wheels(self, wheels: Sequence[File], prefix: Path) -> None:
        from envbuild.build.install.large_files import fill_or_link
        from envbuild.build.install.wheels import stage_wheels

        hashes = {self._paths[wheel.sha256]: wheel.sha256 for wheel in wheels}
        large_files = stage_wheels(hashes, prefix, PREFIX, self._lock.python)
        self._precompile(prefix)
        for path, packed in large_files.items():
            fill_or_link(self._cache, hashes[packed.wheel], packed, prefix / path)

    def _precompile(self, stage: Path) -> None:
        python = self._cross.python if self._cross else self._python
        precompile(stage, bare_python(self._cache, python, self._paths[python.sha256]))
