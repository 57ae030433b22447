"""Turn locked files into layers, each made once and cached under its packages' hashes."""

import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from envbuild.build.install import tree
from envbuild.build.install.bytecode import bare_python, precompile
from envbuild.build.install.environment import Piece
from envbuild.core.files import key_of
from envbuild.core.parallel import cores, results
from envbuild.engine.image import Layer
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import CondaPackage, DebianPackage, File, Lock
from envbuild.ship.image import tars
from envbuild.ship.image.groups import Group, groups
from envbuild.store.cache import Cache
from envbuild.store.settings import debian_public_mirror

_MOST_AT_ONCE = 6  # more would only wait for the disk, and need staging space meanwhile
# Increase it when the same Debian packages unpack to other bytes.
_DEBIAN_FORMAT = 1
_APT_SOURCES = "etc/apt/sources.list.d/debian.sources"


def apt_sources(suite: str) -> str:
    """Return apt's list of sources, so that a Dockerfile can install packages on the image.

    Without the security suite, apt would find no partner for an updated package such as libc6.
    """
    mirror = debian_public_mirror()
    suites = {mirror: f"{suite} {suite}-updates", f"{mirror}-security": f"{suite}-security"}
    return "\n".join(
        f"Types: deb\nURIs: {address}\nSuites: {names}\nComponents: main\n"
        "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n"
        for address, names in suites.items()
    )


def group_key(group: Group, lock: Lock) -> str:
    python = next(package for package in lock.conda if package.name == "python")
    files = [package.sha256 for package in group.packages]
    return key_of(tars.FORMAT, files, python.sha256, lock.micromamba.sha256)


class Layers:
    def __init__(
        self, cache: Cache, lock: Lock, paths: Mapping[str, Path], micromamba: Path
    ) -> None:
        self._cache = cache
        self._lock = lock
        self._paths = paths
        self._micromamba = micromamba
        self._python = next(package for package in lock.conda if package.name == "python")

    def base(self) -> Layer:
        sources = {_APT_SOURCES: apt_sources(self._lock.debian_suite)}
        return self._debian("Debian base", self._lock.base, None, sources)

    def apt(self) -> list[Layer]:
        if not self._lock.apt:
            return []
        return [self._debian("apt packages", self._lock.apt, self.base(), {})]

    @contextmanager
    def started(self, *, core: bool) -> Iterator[list[Future[Layer]]]:
        """The packages' layers in the image's order, while they are being made."""
        wanted = groups(self._lock.conda, self._lock.wheels, core=core)
        # The slowest must not be left to run alone; the others are needed from the bottom up.
        slowest = max(wanted, key=lambda group: group.size, default=None)
        pool = ThreadPoolExecutor(min(cores(), _MOST_AT_ONCE))
        try:
            order = sorted(wanted, key=lambda group: group is not slowest)
            coming = [pool.submit(self._layer, group) for group in order]
            yield [coming[order.index(group)] for group in wanted]
        finally:
            pool.shutdown(cancel_futures=True)

    def packages(self, *, core: bool) -> list[Layer]:
        with self.started(core=core) as coming:
            return results(coming)

    def built(self, wheels: Sequence[File]) -> list[Layer]:
        return [self._layer(Group("built from source", tuple(wheels)))] if wheels else []

    def installed(self) -> set[str]:
        """The paths that the packages fill, from the environment's top."""
        layers, top = [*self.packages(core=True), *self.packages(core=False)], f"{PREFIX[1:]}/"
        paths = (path for layer in layers for path in tars.marks_of(layer))
        return {path.removeprefix(top) for path in paths if path.startswith(top)}

    def piece(self, piece: Piece) -> Layer:
        nodes = {f"{PREFIX[1:]}/{place}": node for place, node in piece.nodes.items()}
        names = tuple(package.name for package in piece.packages)
        key, make = key_of(tars.FORMAT, piece.key), partial(tars.write_layer, nodes)
        return tars.cached_layer(self._cache, key, f"toolchain: {piece.name}", names, make)

    def _debian(
        self,
        name: str,
        packages: Sequence[DebianPackage],
        below: Layer | None,
        texts: Mapping[str, str],
    ) -> Layer:
        """Make a layer of Debian packages, and of the files in `texts`."""

        def make(entry: Path) -> None:
            from envbuild.build.install.debian import system_tree

            with self._cache.scratch("debian") as spool:
                debs = [self._paths[package.sha256] for package in packages]
                nodes = system_tree(debs, spool, below.path if below else None)
                nodes |= {path: tree.Content(text.encode()) for path, text in texts.items()}
                tars.write_layer(nodes, entry)

        hashes = [package.sha256 for package in packages]
        key = key_of(tars.FORMAT, _DEBIAN_FORMAT, hashes, below and below.sha256, dict(texts))
        return tars.cached_layer(self._cache, key, name, tuple(p.name for p in packages), make)

    def _layer(self, group: Group) -> Layer:
        def make(entry: Path) -> None:
            with self._cache.scratch("layer") as scratch:
                stage = scratch / "stage"
                large = self._install(group, stage)
                python = bare_python(self._cache, self._python, self._paths[self._python.sha256])
                precompile(stage, python)
                nodes = tree.tree_of(stage, PREFIX[1:])
                for path, content in large.items():
                    executable = bool((stage / path).stat().st_mode & stat.S_IXUSR)
                    nodes[f"{PREFIX[1:]}/{path}"] = tree.Content(content, executable)
                if (scratch / "licenses").exists():
                    nodes |= tree.tree_of(scratch / "licenses", "usr/share/licenses")
                tars.write_layer(nodes, entry)
                for script in stage.glob("etc/conda/activate.d/*.sh"):
                    shutil.copyfile(script, entry / script.name)

        names = tuple(package.name for package in group.packages)
        return tars.cached_layer(self._cache, group_key(group, self._lock), group.name, names, make)

    def _install(self, group: Group, stage: Path) -> dict[str, tree.Stream]:
        """Gives the content of the files that are left empty."""
        if conda := [package for package in group.packages if isinstance(package, CondaPackage)]:
            from envbuild.build.install.conda import install_conda

            install_conda(conda, self._paths, self._micromamba, stage.parent, PREFIX, self._python)
            return {}
        from envbuild.build.install.wheels import stage_wheels

        wheels = (self._paths[wheel.sha256] for wheel in group.packages)
        return stage_wheels(wheels, stage, PREFIX, self._lock.python)
