"""Choose the file of a release, from the indexes' own pages.

uv could list the files, but it downloads every one whose hash a page does not state. It also takes
an index's 401 or 403 for "not here", and would lock a public namesake of a lab's package.
"""

from collections.abc import Iterable
from functools import cache, partial

from packaging.utils import canonicalize_name
from pypi_simple import DistributionPackage

from envbuild.core.parallel import run_all
from envbuild.lock.model import IndexFile
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.indexes import ListedFile, Page, project_page
from envbuild.store.settings import Mirrors
from envbuild.store.uv import file_name


class IndexFiles:
    """These are the indexes behind one name in a lock, such as `pypi`. Each page is read once."""

    def __init__(self, name: str, mirrors: Mirrors, downloader: Downloader) -> None:
        self._name = name
        self._mirrors = mirrors
        self._downloader = downloader
        self._page = cache(partial(project_page, transport=mirrors.transport))

    def _pages(self, project: str) -> list[Page]:
        """Return a project's page on each index, in uv's order: the extra indexes go first."""
        main, *extra = self._mirrors.urls
        return [self._page(index, canonicalize_name(project)) for index in (*extra, main)]

    def require_answers(self, projects: Iterable[str]) -> None:
        """Fail unless every index says whether it has each of these."""
        run_all(self._pages, sorted(set(projects)), PARALLEL)

    def listing(self, project: str) -> list[ListedFile]:
        """Return a project's files on the first index that has any, which uv prefers too."""
        for page in self._pages(project):
            if files := page.listing():
                return files
        return []

    def release(self, project: str, version: str) -> list[list[DistributionPackage]]:
        """Return a release's files on each index. Yanked ones count only if there are no others."""
        files_by_index = []
        for page in self._pages(project):
            files = page.files_of(version)
            not_yanked = [file for file in files if not file.is_yanked]
            files_by_index.append(not_yanked or files)
        return files_by_index

    def pin(self, project: str, version: str, file: DistributionPackage) -> tuple[IndexFile, str]:
        """Return the lock's entry for a file, and its address, which is local after a download."""
        url, name = file.url, file_name(file.url)
        sha256, size = file.digests.get("sha256"), file.size
        if not (sha256 and size):  # many mirrors state no size, and some no hash
            transport = self._mirrors.transport
            path, sha256 = self._downloader.fetch_unpinned(url, transport, name, stated=sha256)
            url, size = path.absolute().as_uri(), path.stat().st_size
        pinned = IndexFile(
            name=canonicalize_name(project),
            version=version,
            file=name,
            size=size,
            sha256=sha256,
            index=self._name,
        )
        return pinned, url
