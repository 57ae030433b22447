"""Offer uv the files that are on this machine, so that a lock can change with no network."""

import html
import tempfile
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from envbuild.core.errors import EnvbuildError
from envbuild.lock.model import IndexFile, Lock
from envbuild.store.addresses import index_file
from envbuild.store.downloads import Downloader
from envbuild.store.settings import Mirrors


class NeedsNetwork(EnvbuildError):
    """This error means that a change of the lock goes beyond the files at hand."""

    def __init__(self, what: str) -> None:
        fix = "Without a network only wheels can change. Lock where the indexes can be reached."
        super().__init__(f"{what} must be looked up, and --offline forbids that", fix)


def _index_files(lock: Lock) -> Iterator[IndexFile]:
    yield from (*lock.wheels, *lock.wheel_tools)
    for source in lock.sources:
        yield from source.build_with
        if source.sdist:
            yield source.sdist


class FilesAtHand:
    """An index in a folder, of an earlier lock's files and of the wheels in --files."""

    def __init__(self, downloader: Downloader, previous: Lock | None) -> None:
        # The earlier lock's files that are here, and the names of those that are not.
        self.locked: dict[IndexFile, Path] = {}
        self.missing: list[str] = []
        for file in _index_files(previous) if previous else ():
            try:
                self.locked[file] = downloader.fetch(index_file(file, ""))
            except EnvbuildError:  # it matters only if the new lock needs it too
                self.missing.append(file.file)
        self._folder = Path(tempfile.mkdtemp(prefix="index-", dir=downloader.cache.staging))
        self.mirrors = Mirrors((self._folder.absolute().as_uri(),))

        for file, path in self.locked.items():
            if file.index == "pypi":
                self._list(file.name, path, f"#sha256={file.sha256}")
        # Other bytes under a locked name must not take the locked file's place.
        listed = {*self.missing, *(file.file for file in self.locked)}
        for folder in downloader.folders:
            for path in sorted(folder.rglob("*.whl")):
                project = _project_of(path)
                if project and path.name not in listed:
                    listed.add(path.name)
                    self._list(project, path)

    def _list(self, project: str, path: Path, fragment: str = "") -> None:
        """Add a file to its project's page."""
        (self._folder / project).mkdir(exist_ok=True)
        link = html.escape(path.absolute().as_uri() + fragment)
        with (self._folder / project / "index.html").open("a") as page:
            page.write(f'<a href="{link}">{html.escape(path.name)}</a>\n')


def _project_of(path: Path) -> str | None:
    """Return the name of a wheel's project, or None if the path is not a wheel."""
    try:
        return parse_wheel_filename(path.name)[0] if path.is_file() else None
    except (InvalidWheelFilename, InvalidVersion):
        return None
