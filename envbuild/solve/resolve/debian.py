"""Lock Debian packages from one release, with its security updates."""

import difflib
import json
import lzma
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from debian.deb822 import PkgRelation
from debian.debian_support import Version
from pydantic import TypeAdapter

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import key_of
from envbuild.core.platform import Platform
from envbuild.core.resources import code_digest
from envbuild.lock.model import DebianPackage, Lock
from envbuild.solve.resolve.debian_release import DebianRelease, find_release
from envbuild.store.addresses import DEBIAN_SECURITY_FIX, is_security_update, security_mirrors
from envbuild.store.downloads import Downloader
from envbuild.store.settings import DEBIAN_MIRROR_FIX, debian_mirrors

SUITE = "bookworm"
SECURITY_SUITE = f"{SUITE}-security"
# Beside the essential set: enough for an image built on this one to use apt and TLS.
BASE = ("usr-is-merged", "mawk", "apt", "ca-certificates")
_QEMU = "qemu-user-static"
_CACHE_KIND = "debian"
# The modules that shape what is cached.
_CODE = ("solve/resolve/debian.py", "solve/resolve/debian_release.py")
_FIELD = re.compile(
    r"^(Package|Version|Essential|Depends|Pre-Depends|Provides|Filename|Size|SHA256): (.*)$",
    re.MULTILINE,
)

Packages = tuple[DebianPackage, ...]
_PACKAGES = TypeAdapter(Packages)


@dataclass(frozen=True, slots=True)
class _IndexEntry:
    """One package in one of Debian's indexes."""

    fields: dict[str, str]
    release: DebianRelease

    def needs(self) -> list[list[str]]:
        """Return each dependency as the list of its alternatives."""
        alternatives = []
        for field in ("Pre-Depends", "Depends"):
            if field in self.fields:
                for group in PkgRelation.parse_relations(self.fields[field]):
                    alternatives.append([choice["name"] for choice in group])
        return alternatives

    def locked(self) -> DebianPackage:
        """Return the package as a lock records it."""
        try:
            folder, _, file = self.fields["Filename"].rpartition("/")
            return DebianPackage(
                name=self.fields["Package"],
                version=self.fields["Version"],
                file=file,
                size=int(self.fields["Size"]),
                sha256=self.fields["SHA256"],
                folder=folder,
                published=self.release.time if self.release.codename != SUITE else None,
            )
        except (KeyError, ValueError):
            raise EnvbuildError(
                f"{self.release.mirrors.urls[0]} lists {self.fields['Package']} without a valid "
                f"size, hash or path in Debian's pool (Filename: {self.fields.get('Filename')})",
                self.release.fix,
            ) from None


def _parse_index(index: Path) -> list[dict[str, str]]:
    """Return the fields that locking needs, for each package of a Packages.xz."""
    packages = []
    # python-debian's parser takes ten times as long over these 60,000 paragraphs.
    for paragraph in lzma.decompress(index.read_bytes()).decode(errors="replace").split("\n\n"):
        fields = dict(_FIELD.findall(paragraph))
        if "Package" in fields and "Version" in fields:
            packages.append(fields)
    return packages


def _entries(
    release: DebianRelease, component: str, platform: Platform, downloader: Downloader
) -> Iterator[_IndexEntry]:
    """Yield a component's packages. An index is parsed once, and then read from the cache."""
    index = release.index(component, platform)

    def write(entry: Path) -> None:
        (entry / "index.json").write_text(json.dumps(_parse_index(downloader.fetch(index))))

    entry = downloader.cache.entry(_CACHE_KIND, key_of(code_digest(*_CODE), index.sha256), write)
    for fields in json.loads((entry / "index.json").read_bytes()):
        yield _IndexEntry(fields, release)


class DebianSuite:
    """These are the packages that Debian's mirrors offer today."""

    def __init__(self, downloader: Downloader, platform: Platform) -> None:
        self._downloader = downloader
        self._platform = platform
        self._main = find_release(SUITE, platform, debian_mirrors(), DEBIAN_MIRROR_FIX, downloader)
        self.time = self._main.time

    @cached_property
    def _releases(self) -> list[DebianRelease]:
        """Return the main suite and its security updates."""
        mirrors = security_mirrors()
        if not mirrors.urls:
            warn("ENVBUILD_DEBIAN_SECURITY_MIRROR is `none`, so the lock has no security updates")
            return [self._main]
        security = find_release(
            SECURITY_SUITE, self._platform, mirrors, DEBIAN_SECURITY_FIX, self._downloader
        )
        return [self._main, security]

    def _newest(
        self, releases: Iterable[DebianRelease], *components: str
    ) -> dict[str, _IndexEntry]:
        """Return the highest version of each package.

        A tie goes to the earlier release, since the main suite keeps its files longest.
        """
        newest: dict[str, _IndexEntry] = {}
        for release in releases:
            try:
                for component in components:
                    for entry in _entries(release, component, self._platform, self._downloader):
                        name, version = entry.fields["Package"], entry.fields["Version"]
                        if name not in newest or Version(version) > newest[name].fields["Version"]:
                            newest[name] = entry
            except (lzma.LZMAError, ValueError):
                cause = f"{release.mirrors.urls[0]} has a damaged index of {release.codename}"
                raise EnvbuildError(cause, release.fix) from None
        return newest

    @cached_property
    def _available(self) -> dict[str, _IndexEntry]:
        return self._newest(self._releases, "main")

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        """Return the packages that provide each virtual name, such as `awk`."""
        providers: dict[str, list[str]] = {}
        for name, entry in self._available.items():
            for provided in entry.fields.get("Provides", "").split(","):
                providers.setdefault(provided.strip().partition(" ")[0], []).append(name)
        return providers

    def _closure(self, names: Sequence[str], present: Sequence[str] = ()) -> Packages:
        """Return `names` with their dependencies, less those that are `present`.

        The newest versions fit each other, so only alternatives need a choice.
        """
        # A package that is asked for by its own name is taken, even if another provides that name.
        added = [name for name in names if name in self._available and name not in present]
        chosen = {*present, *added}
        waiting = [[name] for name in names]
        for name in added:
            waiting += self._available[name].needs()
        while waiting:
            # Plain needs go first, as they may settle an alternative.
            group = min(waiting, key=len)
            waiting.remove(group)
            options = []
            for name in group:
                if name in self._available:
                    options.append(name)
                options += self._providers.get(name, [])
            if options and chosen.isdisjoint(options):
                chosen.add(options[0])
                added.append(options[0])
                waiting += self._available[options[0]].needs()
        return tuple(self._available[name].locked() for name in sorted(set(added)))

    def _remembered(
        self, releases: Iterable[DebianRelease], question: object, solve: Callable[[], Packages]
    ) -> Packages:
        """Cache an answer for as long as the indexes stay the same. Reading them is slow."""

        def write(entry: Path) -> None:
            (entry / "packages.json").write_bytes(_PACKAGES.dump_json(solve()))

        state = [(release.time, release.indexes) for release in releases]
        key = key_of(code_digest(*_CODE), state, self._platform, question)
        entry = self._downloader.cache.entry(_CACHE_KIND, key, write)
        return _PACKAGES.validate_json((entry / "packages.json").read_bytes())

    def is_older_than(self, package: DebianPackage, main_time: str) -> bool:
        """Return whether the mirror has yet to catch up with the index that `package` is from."""
        release = self._releases[-1] if is_security_update(package) else self._main
        return release.time < (package.published or main_time)

    def system(
        self, extra: Sequence[str], where: Location, if_offered: Sequence[str] = ()
    ) -> tuple[Packages, Packages]:
        """Return the base, and what `extra` and `if_offered` add to it."""

        def solve_base() -> Packages:
            """Return the essential packages and BASE, with their dependencies."""
            entries = self._available.items()
            essential = sorted(name for name, entry in entries if "Essential" in entry.fields)
            return self._closure([*BASE, *essential])

        def solve_extra() -> Packages:
            """Return the further packages, with those dependencies that the base lacks."""
            for name in extra:
                if name not in self._available and name not in self._providers:
                    similar = difflib.get_close_matches(name, self._available, 1)
                    fix = f"Did you mean {similar[0]}?" if similar else "Correct it under `apt`."
                    raise InputError(f"Debian {SUITE} has no package {name}", fix, where)
            return self._closure([*extra, *if_offered], [package.name for package in base])

        base = self._remembered(self._releases, "base", solve_base)
        if not (extra or if_offered):
            return base, ()
        return base, self._remembered(self._releases, {"apt": [extra, if_offered]}, solve_extra)

    def alone(self, names: Sequence[str]) -> Packages:
        """Return packages without their dependencies: nvcc's would bring the driver along.

        They come from the main suite only, because any change to them recompiles every wheel.
        """

        def solve() -> Packages:
            """Look each name up in the components `main` and `non-free`."""
            known = self._newest([self._main], "main", "non-free")
            if missing := sorted(set(names) - set(known)):
                cause = f"{self._main.mirrors.urls[0]} has no package {missing[0]} in {SUITE}"
                raise EnvbuildError(cause, DEBIAN_MIRROR_FIX)
            return tuple(known[name].locked() for name in sorted(names))

        return self._remembered([self._main], {"alone": sorted(names)}, solve) if names else ()

    def emulator(self) -> DebianPackage:
        """Return the qemu that runs this platform's programs on x86-64. It is static."""
        builders_suite = DebianSuite(self._downloader, Platform.X86_64)
        (qemu,) = builders_suite.alone([_QEMU])
        return qemu.model_copy(update={"published": builders_suite.time})


def with_latest_system(
    lock: Lock, suite: DebianSuite, asked: Collection[str], where: Location
) -> Lock:
    """Return the lock with today's base, `apt` packages and qemu. Debian's nvcc stays as it is.

    An `apt` package that Debian has dropped is an error only if the recipe `asked` for it.
    """
    lock = _with_latest_qemu(lock, suite)
    names = [package.name for package in lock.apt]
    required = [name for name in names if name in asked]
    # An update that is still current keeps its date, so that its line in the lock stays the same.
    updates = {package.sha256: package for package in (*lock.base, *lock.apt) if package.published}

    def with_old_dates(packages: Packages) -> Packages:
        """Replace each security update with the lock's own entry for the same file."""
        return tuple(
            updates.get(package.sha256, package) if package.published else package
            for package in packages
        )

    base, extra = map(with_old_dates, suite.system(required, where, names))
    if (base, extra) == (lock.base, lock.apt):
        return lock
    nvcc = _dated(lock.toolchain.debian, lock.debian_time, suite.time)
    toolchain = lock.toolchain.model_copy(update={"debian": nvcc})
    changes = {"debian_time": suite.time, "base": base, "apt": extra, "toolchain": toolchain}
    return lock.model_copy(update=changes)


def _with_latest_qemu(lock: Lock, suite: DebianSuite) -> Lock:
    if lock.cross is None:
        return lock
    latest = suite.emulator()
    if latest.sha256 == lock.cross.qemu.sha256:
        return lock
    return lock.model_copy(update={"cross": lock.cross.model_copy(update={"qemu": latest})})


def with_latest_nvcc(lock: Lock, suite: DebianSuite) -> Lock:
    """Return the lock with today's files of Debian's nvcc. The base stays as it is."""
    locked = lock.toolchain.debian
    latest = suite.alone([package.name for package in locked])
    if [package.sha256 for package in latest] == [package.sha256 for package in locked]:
        return lock
    nvcc = _dated(latest, suite.time, lock.debian_time)
    return lock.model_copy(update={"toolchain": lock.toolchain.model_copy(update={"debian": nvcc})})


def _dated(packages: Packages, their_time: str, lock_time: str) -> Packages:
    """Record which snapshot has the packages, for a lock whose `debian_time` is `lock_time`."""
    dated = []
    for package in packages:
        time = package.published or their_time
        dated.append(package.model_copy(update={"published": None if time == lock_time else time}))
    return tuple(dated)
