"""Unpack qemu, and enough of the lock's Debian base to run the environment's programs with it."""

import posixpath
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from envbuild.build.install.bytecode import bare_python
from envbuild.core.files import key_of
from envbuild.core.parallel import cores, run_all
from envbuild.core.resources import code_digest
from envbuild.engine.emulation import Emulator
from envbuild.lock.cross import cross_tools
from envbuild.lock.model import CrossTools, Lock
from envbuild.store.addresses import conda_file, debian_file
from envbuild.store.cache import Cache
from envbuild.store.downloads import Downloader

KIND = "emulators"
# install.sh and many a setup.py ask these what machine they are on.
_PROGRAMS = ("usr/bin/uname", "usr/bin/getconf")


def open_emulator(lock: Lock, downloader: Downloader) -> Emulator | None:
    """Return the emulator for a lock's programs, or None if this machine needs none."""
    cross = cross_tools(lock)
    if cross is None:
        return None
    debs = [debian_file(package, lock.debian_time) for package in (cross.qemu, *lock.base)]
    paths = downloader.fetch_all([conda_file(cross.python), *debs])
    return unpack_emulator(downloader.cache, lock, cross, paths)


def unpack_emulator(
    cache: Cache, lock: Lock, cross: CrossTools, paths: Mapping[str, Path]
) -> Emulator:
    """Return the emulator's folder in the cache. `paths` has each package's file, by its hash."""
    packages = (cross.qemu, *lock.base)
    python = bare_python(cache, cross.python, paths[cross.python.sha256])

    def make(entry: Path) -> None:
        emulator = Emulator(entry, python)
        libraries = emulator.root / "usr/lib" / lock.platform.multiarch
        for folder in (libraries, emulator.programs, entry / "binfmt"):
            folder.mkdir(parents=True)
        (emulator.root / "lib").symlink_to("usr/lib")
        debs = [paths[package.sha256] for package in packages]
        run_all(lambda deb: _unpack(deb, lock, emulator), debs, cores())

    hashes = [package.sha256 for package in packages]
    key = key_of(code_digest("build/install/emulator.py"), hashes)
    return Emulator(cache.entry(KIND, key, make), python)


def _unpack(deb: Path, lock: Lock, emulator: Emulator) -> None:
    """Take what the emulator needs out of one package."""
    from envbuild.build.install.debian import members, system_path  # slow to import

    libraries = f"usr/lib/{lock.platform.multiarch}"
    for member, content in members(deb):
        path = system_path(member.name)
        folder, name = posixpath.split(path)
        if content and path == f"usr/bin/qemu-{lock.platform.machine}-static":
            _write_program(content, emulator.qemu)
            return
        if content and path in _PROGRAMS:
            _write_program(content, emulator.programs / name)
        elif content and folder == libraries:
            _write_program(content, emulator.root / path)
        elif member.issym() and (folder == libraries or name.startswith("ld-linux")):
            # An absolute link would lead to this machine's own file.
            target = f"{libraries}/{posixpath.basename(member.linkname)}"
            (emulator.root / path).symlink_to(posixpath.relpath(target, folder))


def _write_program(content: IO[bytes], path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o755)
