"""Refuse to lock a stranger's package in place of the one on the authors' or the user's index.

A lock takes its files from pip's `index-url` and `extra-index-url` alone. So every other place
that pip would have looked in is asked whether it has a different file under the same name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from packaging.utils import canonicalize_name
from pypi_simple import DistributionPackage, UnparsableFilenameError, parse_filename

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.parallel import run_all
from envbuild.core.secrets import public_index, without_login
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.python import is_on_index
from envbuild.lock.model import IndexFile, Lock
from envbuild.solve.plan.model import Plan
from envbuild.store import settings
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.indexes import IndexUnavailable, Page, links_page, project_page
from envbuild.store.uv import file_name


@dataclass(frozen=True)
class _PlaceToLook:
    """An index or a page of links that pip would look in, and locking does not."""

    kind: str
    url: str
    # Its line in the recipe; None for the user's own `find-links`.
    where: Location | None
    # The user has set it up, so its old copy of a common package is not the authors' choice.
    is_users: bool

    @property
    def fix(self) -> str:
        """Say how to take a package from this place, or to do without the place."""
        advice = f"Add {self.url} to pip's `extra-index-url`."
        if self.kind == "find-links":
            advice = "Name its file there under `packages`, by `path`, `url` or `index`."
        if self.where:
            return f"{advice} To do without it, delete its line under `indexes`."
        return f"{advice} To do without it, take it out of pip's `find-links`."


def _as_url(address: str, folder: Path) -> str:
    return address if "://" in address else (folder / address).absolute().as_uri()


def _places(plan: Plan) -> list[_PlaceToLook]:
    """List the recipe's `indexes` and the user's `find-links`."""
    # The user's spelling of an index may hold a login or a token, which the recipe's lacks.
    users_indexes = {}
    for url in settings.pip_mirrors().urls:
        users_indexes[without_login(url)] = url
        users_indexes[public_index(url)] = url
    places = []
    for index in plan.cell.recipe.indexes or ():
        url = _as_url(index.address, Path(index.address.where.file).parent)
        public_url = without_login(url).rstrip("/")
        is_users = public_url in users_indexes
        if "***" in public_url and not is_users:
            # It would answer 404 for every package, and so seem to have none.
            cause = f"{url} cannot be asked, because a part that looked like a token is left out"
            fix = (
                "Add the whole address to pip's `extra-index-url`. If it is public, write it here."
            )
            raise InputError(cause, fix, index.address.where)
        url = users_indexes.get(public_url, url)
        places.append(_PlaceToLook(index.kind, url, index.address.where, is_users))
    for address in settings.pip_find_links():
        places.append(_PlaceToLook("find-links", _as_url(address, Path()), None, is_users=True))
    return places


def _project_of(file: str) -> str:
    """Return the package that a wheel or an sdist belongs to, or "" for any other file."""
    try:
        return canonicalize_name(parse_filename(file)[0])
    except UnparsableFilenameError:
        return ""


def _comes_from_catalog(name: str) -> bool:
    """Return whether envbuild picks the build that fits torch, wherever the authors got theirs."""
    known = known_package(name)
    return name == "torch" or bool(known and known.kind == "torch")


class NamesakeGuard:
    """Checks a recipe before it is solved, and its lock afterwards."""

    def __init__(self, plan: Plan, downloader: Downloader) -> None:
        if settings.pip_forbids_indexes():
            cause = "pip's `no-index` is set, and locking has to ask an index"
            fix = "Unset it, or lock on another machine and run `envbuild make --files DIR` here."
            raise InputError(cause, fix)
        self._plan, self._downloader = plan, downloader
        self._places = _places(plan)
        self._mirrors = settings.pip_mirrors()
        self._links_page = cache(partial(links_page, transport=self._mirrors.transport))
        self._project_page = cache(partial(project_page, transport=self._mirrors.transport))

    def _page(self, place: _PlaceToLook, name: str) -> Page:
        try:
            if place.kind == "find-links":
                return self._links_page(place.url)
            return self._project_page(place.url.rstrip("/"), name)
        except IndexUnavailable as error:
            fix = f"{error.fix} Until it answers, a package of the same name could take its place."
            if place.where:
                fix += " To do without it, delete its line under `indexes`."
            raise IndexUnavailable(error.cause, fix, place.where) from None

    def _offers(self, place: _PlaceToLook, name: str) -> bool:
        return any(_project_of(file.name) == name for file in self._page(place, name).listing())

    def check_recipe(self) -> None:
        """Stop before solving, which would take a package that it cannot find for a mistake."""
        if not self._places:
            return
        names = []
        for name, (dependency, *_) in self._plan.cell.recipe.dependencies.items():
            if not dependency.origin and not is_on_index(name):
                names.append(name)
        run_all(self._check_name, names, PARALLEL)

    def _check_name(self, name: str) -> None:
        """Raise if only the authors' place has this package, or if only pip's index has it."""
        offering = [place for place in self._places if self._offers(place, name)]
        is_on_pips_index = any(
            self._project_page(url, name).listing() for url in self._mirrors.urls
        )
        if offering and not is_on_pips_index:
            cause = f"{name} is at {offering[0].url}, which is not one of pip's indexes here"
            raise EnvbuildError(cause, offering[0].fix, offering[0].where)
        for place in self._places:
            if place.kind == "index-url" and is_on_pips_index and not (offering or place.is_users):
                cause = f"the repository's index {place.url} lacks {name}, and another has its name"
                fix = f"If that {name} is the right one, delete this line."
                raise EnvbuildError(cause, fix, place.where)

    def check_lock(self, lock: Lock) -> None:
        """Raise if one of the places has its own file for a package that the lock holds."""
        if not self._places:
            return
        files = [*lock.wheels, *(source.sdist for source in lock.sources if source.sdist)]
        files = [file for file in files if not _comes_from_catalog(file.name)]
        run_all(self._check_file, files, PARALLEL)

    def _check_file(self, file: IndexFile) -> None:
        offering = [place for place in self._places if self._offers(place, file.name)]
        releases = {place: self._files_of_release(place, file) for place in offering}
        if any(self._has_same_file(release, file) for release in releases.values()):
            return
        for place, release in releases.items():
            if release or not (place.is_users and is_on_index(file.name)):
                cause = (
                    f"{place.url} has its own {file.name}, and not the {file.file} of pip's index"
                )
                raise EnvbuildError(cause, place.fix, place.where)

    def _files_of_release(self, place: _PlaceToLook, file: IndexFile) -> list[DistributionPackage]:
        listed = self._page(place, file.name).files_of(file.version)
        return [package for package in listed if _project_of(package.filename) == file.name]

    def _has_same_file(self, release: Sequence[DistributionPackage], file: IndexFile) -> bool:
        """Return whether a release has the locked file. With no hash given, it is downloaded."""
        for package in release:
            if file_name(package.url) == file.file:
                sha256 = package.digests.get("sha256")
                if not sha256:
                    transport = self._mirrors.transport
                    _, sha256 = self._downloader.fetch_unpinned(package.url, transport, file.file)
                return sha256 == file.sha256
        return False
