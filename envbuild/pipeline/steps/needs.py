"""Find out what each package of a lock needs. A lock does not say, but the packages do."""

from collections.abc import Iterable, Iterator, Sequence
from email.parser import BytesParser

from packaging.requirements import Requirement

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import some_of, warn
from envbuild.core.parallel import run_all
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.markers import marker_holds
from envbuild.lock.model import CondaPackage, IndexFile, Lock, Source
from envbuild.lock.provided import index_name, provided_by
from envbuild.ship.export.records import conda_depends, conda_records
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.sources import inspect_source, parse_requirements
from envbuild.source.packaging.wheel_metadata import read_metadata
from envbuild.store.addresses import conda_file, index_file
from envbuild.store.conda_index import spec_name
from envbuild.store.downloads import PARALLEL, Downloader

# For each package, by its name in the lock: the packages that it needs, each with its requirement.
Needs = dict[str, dict[str, str]]


class NeedsReader:
    """This reads the metadata of a lock's packages: from the cache, and else from the indexes."""

    def __init__(self, lock: Lock, plan: Plan, downloader: Downloader) -> None:
        self._lock = lock
        self._plan = plan
        self._downloader = downloader
        # The packages whose metadata could not be had.
        self.unread: list[str] = []

    def read(self) -> Needs:
        """Return the needs of every package, as far as they are met within the lock."""
        needs = self._conda_needs() | self._python_needs()
        if self.unread:
            self.unread.sort()
            warn(f"the answer may be incomplete: {some_of(self.unread, 5)} could not be read")
        return needs

    def _conda_needs(self) -> Needs:
        names = {package.name for package in self._lock.conda}
        needs: Needs = {}
        for package, specs in self._conda_specs():
            needs[package.name] = {
                spec_name(spec): spec for spec in specs if spec_name(spec) in names
            }
        return needs

    def _conda_specs(self) -> Iterator[tuple[CondaPackage, Sequence[str]]]:
        downloader, remote = self._downloader, []
        for package in self._lock.conda:
            if not (downloader.offline or downloader.has(package.sha256)):
                remote.append(package)
                continue
            try:
                yield package, conda_depends(downloader.fetch(conda_file(package)))
            except EnvbuildError:
                self.unread.append(package.name)
        records = conda_records(remote, self._lock.platform, downloader) if remote else {}
        for package in remote:
            yield package, records[package.sha256].depends

    def _python_needs(self) -> Needs:
        """Follow the requirements of wheels and sources. An extra counts once it is asked for."""
        lock = self._lock
        packages: list[IndexFile | Source] = [*lock.wheels, *lock.sources]
        names = [package.name for package in packages]
        requires = dict(zip(names, run_all(self._requires, packages, PARALLEL), strict=True))
        in_lock = {name: name for name in names}
        for package in lock.conda:
            if provided_by([package]):
                in_lock[index_name(package.name)] = package.name

        needs: Needs = {name: {} for name in names}
        waiting = [(name, "") for name in names]
        waiting += _extras_of(parse_requirements(self._plan.pip))
        followed = set()
        while waiting:
            name, extra = waiting.pop()
            if name not in requires or (name, extra) in followed:
                continue
            followed.add((name, extra))
            for need in requires[name]:
                if need.name in in_lock and marker_holds(need, lock.python, lock.platform, extra):
                    waiting += _extras_of([need])
                    if need.name != name:
                        needs[name].setdefault(in_lock[need.name], str(need).partition(";")[0])
        return needs

    def _requires(self, package: IndexFile | Source) -> list[Requirement]:
        try:
            if isinstance(package, Source):
                return parse_requirements(self._source_requires(package))
            return parse_requirements(self._wheel_requires(package))
        except EnvbuildError:
            self.unread.append(package.name)
            return []

    def _source_requires(self, source: Source) -> Sequence[str]:
        """Return what locking took a source to need: the catalog's list, or the source's own."""
        wanted = next((one for one in self._plan.sources if one.name == source.name), None)
        entry = known_package(source.name)
        if entry and (wanted is None or wanted.known) and entry.from_source:
            return ("torch", *entry.requires)
        return inspect_source(self._plan, wanted, source, self._downloader, None).requires

    def _wheel_requires(self, wheel: IndexFile) -> Sequence[str]:
        """Read a wheel's metadata. The wheel is downloaded only if its index has no other way."""
        downloader = self._downloader
        if not (downloader.offline or downloader.has(wheel.sha256)):
            requires = self._requires_on_index(wheel)
            if requires is not None:
                return requires
        return read_metadata(downloader.fetch(index_file(wheel, self._lock.python))).requires

    def _requires_on_index(self, wheel: IndexFile) -> Sequence[str] | None:
        """Read the metadata file that most indexes keep beside a wheel (PEP 658)."""
        for url, transport in index_file(wheel, self._lock.python).addresses():
            try:
                path, _ = self._downloader.fetch_unpinned(f"{url}.metadata", transport, "METADATA")
            except EnvbuildError:
                continue
            fields = BytesParser().parsebytes(path.read_bytes(), headersonly=True)
            if "Metadata-Version" in fields:
                return list(map(str, fields.get_all("Requires-Dist", [])))
        return None


def _extras_of(requirements: Iterable[Requirement]) -> list[tuple[str, str]]:
    """List each package's name with each extra that is asked of it."""
    pairs = []
    for requirement in requirements:
        pairs += [(requirement.name, extra) for extra in sorted(requirement.extras)]
    return pairs
