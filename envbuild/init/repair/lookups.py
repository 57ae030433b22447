"""Ask the package indexes whether a package may be added to a recipe."""

import re
import tarfile
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import requests
from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.plan.planning import BASE_GLIBC
from envbuild.solve.resolve.index_files import IndexFiles
from envbuild.solve.resolve.releases import releases_in
from envbuild.store import http
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.settings import pip_mirrors
from envbuild.store.uv import file_name


class PackageLookups:
    """These are the questions for one recipe. A server that does not answer counts as a no."""

    def __init__(self, as_of: str | None) -> None:
        self._as_of = as_of
        self.is_namesake = cache(partial(_ask, self._is_namesake))
        self.is_on_index = cache(partial(_ask, _is_on_index))
        self.is_downloadable = cache(_is_downloadable)

    def _is_namesake(self, module: str) -> bool:
        """Return whether a module may be taken for the package of its own name.

        Anyone can register a name on pip's index. So conda-forge, whose names are reviewed, must
        have it too. It must also be as old as the paper, and really hold the module. That
        is asked of x86-64, which has the most packages.
        """
        from envbuild.store.conda_index import CondaIndex  # slow to import

        name = canonicalize_name(module)
        if not re.fullmatch(r"[A-Za-z]\w*", module, re.ASCII) or known_package(name):
            return False
        with open_cache() as store:
            records = CondaIndex(store, Platform.X86_64).records({name, module.lower()})
            if not records:
                return False
            downloader = Downloader(store)
            index = IndexFiles("pypi", pip_mirrors(), downloader)
            releases = releases_in(index.listing(name), USUAL_PYTHON, BASE_GLIBC, Platform.X86_64)
            releases = [release for release in releases if not release.is_yanked]
            if self._as_of:
                # Some mirrors give no dates. The channel's first build then tells the age.
                built = [str(record.timestamp.date()) for record in records if record.timestamp]
                first_build = min(built, default="9999")
                releases = [one for one in releases if (one.day or first_build) <= self._as_of]
            if not releases:
                return False
            archive = _download(index, downloader, name, str(releases[-1].version))
            return archive is not None and _holds_module(archive, module)


def _ask(question: Callable[[str], bool], name: str) -> bool:
    try:
        return question(name)
    except EnvbuildError as error:
        warn(f"{name} could not be looked up, so it is not added: {error.cause}")
        return False


def _is_on_index(name: str) -> bool:
    with open_cache() as store:
        return bool(IndexFiles("pypi", pip_mirrors(), Downloader(store)).listing(name))


def _is_downloadable(address: str) -> bool:
    try:
        http.get(address, pip_mirrors().transport).close()
    except requests.RequestException as error:
        warn(f"{address} does not become an asset: {http.describe(error)}")
        return False
    return True


def _download(index: IndexFiles, downloader: Downloader, name: str, version: str) -> Path | None:
    """Download a wheel of a release, or its sdist if it has none. Neither is run."""
    for files in index.release(name, version):
        archives = [file for file in files if file.package_type in ("wheel", "sdist")]
        if archives:
            file = min(archives, key=lambda file: (file.package_type != "wheel", file.size or 0))
            transport, stated = pip_mirrors().transport, file.digests.get("sha256")
            return downloader.fetch_unpinned(file.url, transport, file_name(file.url), stated)[0]
    return None


def _holds_module(archive: Path, module: str) -> bool:
    """Return whether a wheel or an sdist has a top module of this name."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                paths = zipped.namelist()
        else:
            with tarfile.open(archive) as tar:
                paths = tar.getnames()
    except (zipfile.BadZipFile, tarfile.TarError):
        return False
    top = "" if archive.suffix == ".whl" else "[^/]+/(src/)?"
    pattern = re.compile(rf"{top}{module}(\.py|\.[^/]*(so|pyd)|/.+\.py)")
    return any(pattern.fullmatch(path) for path in paths)
