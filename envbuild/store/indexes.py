"""Read the pages of Python package indexes."""

import html
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import requests
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    DistributionPackage,
    ProjectPage,
    UnsupportedRepoVersionError,
)

from envbuild.core.errors import EnvbuildError
from envbuild.store import http
from envbuild.store.settings import Mirrors, Transport
from envbuild.store.transfer import local_path

_LINK = re.compile(r"<a\s.*?</a>", re.IGNORECASE | re.DOTALL)
_DISTRIBUTION_NAME = re.compile(r"""\.(whl|tar\.gz|zip|tar\.bz2|tgz|egg)[<#?"']""")
# How an index marks a project's page, even one with no files.
_INDEX_MARK = re.compile(r"pypi:repository-version|links for", re.IGNORECASE)
_TORCH_FOLDER = re.compile(r"/(whl|nightly|test|cpu|xpu|cu\d+|rocm[\d.]+)$")
_NETWORK_FIX = "Check the network and the index's address in pip's settings, or run again later."
_LOGIN_FIX = "Put a valid login in the index's address or in ~/.netrc, or take the index out."
_FIX_BY_STATUS = {
    401: _LOGIN_FIX,
    403: f"{_LOGIN_FIX} If it answers 403 for what it lacks, name its host in ENVBUILD_IGNORE_403.",
}


class IndexUnavailable(EnvbuildError):
    """This error means that an index did not say whether it has a project."""


def _with_credentials(url: str, index: str) -> str:
    """Add the index's login to the address of a file on the same host."""
    file_parts, index_parts = urlsplit(url), urlsplit(index)
    index_host = index_parts.netloc.rpartition("@")[2]
    if file_parts.scheme == index_parts.scheme and file_parts.netloc == index_host:
        return file_parts._replace(netloc=index_parts.netloc).geturl()
    return url


def _is_version(written: str | None, version: Version) -> bool:
    with suppress(InvalidVersion):
        return Version(written or "") == version
    return False


class ListedFile(NamedTuple):
    """What an index's page says of one file."""

    name: str
    # The day of its upload, such as 2023-09-08. Empty if the index does not say.
    day: str
    # The Python versions that it supports, as a specifier.
    python: str
    is_yanked: bool


def _linked_file(link: str) -> ListedFile:
    """Read one link of a page in HTML, much faster than an HTML parser would."""
    data = dict(re.findall(r'data-([\w-]+)="([^"]*)"', link))
    name = html.unescape(link[: -len("</a>")].rpartition(">")[2].strip())
    python = html.unescape(data.get("requires-python", ""))
    return ListedFile(name, data.get("upload-time", "")[:10], python, "data-yanked" in link)


def _json_file(file: dict[str, Any]) -> ListedFile:
    day = (file.get("upload-time") or "")[:10]
    python = file.get("requires-python") or ""
    return ListedFile(file["filename"], day, python, bool(file.get("yanked")))


@dataclass(frozen=True)
class Page:
    """A project's page, in HTML or in JSON. It has no text if the index lacks it."""

    index: str
    project: str
    url: str = ""
    text: str = ""

    @property
    def _is_json(self) -> bool:
        return self.text.lstrip().startswith("{")

    def files_of(self, version: str) -> list[DistributionPackage]:
        """Return the files of one release."""
        release = Version(version)
        # A page may list 10,000 files, so only those with these numbers in their name are parsed.
        numbers = re.sub(r"(\.0)+$", "", ".".join(map(str, release.release)))
        files = self._files(re.compile(numbers.replace(".", r"\.0*")))
        return [file for file in files if _is_version(file.version, release)]

    def wheels(self) -> list[DistributionPackage]:
        """Return this project's wheels. The page may also list those of other projects."""
        stem = re.compile("[-_.]+".join(self.project.split("-")) + r"-\d", re.IGNORECASE)
        wheels = (file for file in self._files(stem) if file.package_type == "wheel")
        return [file for file in wheels if canonicalize_name(file.project or "") == self.project]

    def _files(self, hint: re.Pattern[str]) -> list[DistributionPackage]:
        """Return the files whose name or link matches `hint`, with the index's login."""
        try:
            files = self._parse_matching(hint).packages
        except (UnsupportedRepoVersionError, ValueError, KeyError, TypeError):
            raise self._no_index() from None
        return [replace(file, url=_with_credentials(file.url, self.index)) for file in files]

    def _parse_matching(self, hint: re.Pattern[str]) -> ProjectPage:
        if self._is_json:
            page = json.loads(self.text)
            page["files"] = [file for file in page["files"] if hint.search(file["filename"])]
            return ProjectPage.from_json_data(page, self.url)
        links = _LINK.sub(lambda link: link[0] if hint.search(link[0]) else "", self.text)
        return ProjectPage.from_html(self.project, links, self.url)

    def listing(self) -> list[ListedFile]:
        """Return every file, with only what is quick to read."""
        if not self._is_json:
            return [_linked_file(link) for link in _LINK.findall(self.text)]
        try:
            return [_json_file(file) for file in json.loads(self.text)["files"]]
        except (ValueError, KeyError, TypeError):
            raise self._no_index() from None

    def is_from_an_index(self) -> bool:
        """Tell a project's page from another that came with status 200, such as a login form."""
        if self._is_json or _INDEX_MARK.search(self.text) or _DISTRIBUTION_NAME.search(self.text):
            return True
        # Some indexes send a bare page for a project that has no files.
        has_words = bool(re.sub(r"<[^<>]*>", "", self.text).strip())
        return not has_words and not re.search(r"<(form|script|meta http)", self.text, re.I)

    def _no_index(self) -> IndexUnavailable:
        cause = f"{self.project} could not be looked up: {self.index} is no package index"
        return IndexUnavailable(cause, _NETWORK_FIX)


def _read(index: str, project: str, transport: Transport, url: str | None) -> Page:
    """Read the page at `url`, or else at the project's usual place in the index."""
    url = url or f"{index}/{project}/"
    if path := local_path(url):
        listing = path if path.is_file() else path / "index.html"
        content = listing.read_bytes() if listing.exists() else b""
    else:
        with http.get(url, transport, Accept=ACCEPT_JSON_PREFERRED) as response:
            url, content = response.url, response.content
    return Page(index, project, url, content.decode("utf-8-sig", "replace"))


def _forbids_what_it_lacks(index: str, project: str, transport: Transport) -> bool:
    """Return whether the index answers 403 for a missing project, as storage buckets do.

    PyTorch's index is one, and is recognised by its readable torch page.
    """
    if urlsplit(index).hostname in os.environ.get("ENVBUILD_IGNORE_403", "").lower().split():
        return True
    if project == "torch" or not _TORCH_FOLDER.search(index):
        return False
    try:
        http.get(f"{index}/torch/", transport).close()
    except requests.RequestException:
        return False
    return True


def project_page(index: str, project: str, transport: Transport) -> Page:
    """Read a project's page. It is empty only if the index says that it lacks the project."""
    page = _any_page(index, project, transport)
    if not page.is_from_an_index():
        cause = f"{project} could not be looked up: the index {index} sent a page with no files"
        raise IndexUnavailable(cause, f"It may be a login page. {_NETWORK_FIX}")
    return page


def links_page(address: str, transport: Transport) -> Page:
    """Read one page of links, or a folder of files, as pip does for --find-links."""
    folder = local_path(address)
    if folder and folder.is_dir():
        names = sorted(file.name for file in folder.iterdir())
        links = "".join(f'<a href="{quote(name)}">{html.escape(name)}</a>' for name in names)
        return Page(address, "", f"{folder.as_uri()}/", links or " ")
    page = _any_page(address, "its files", transport, address)
    if not (page.text and page.is_from_an_index()):
        raise IndexUnavailable(f"{address} lists no files", "Check the address and the network.")
    return replace(page, project="")


def _any_page(index: str, project: str, transport: Transport, url: str | None = None) -> Page:
    """Read a page, with retries, and without checking that an index wrote it."""
    try:
        return http.retrying(partial(_read, index, project, transport, url))
    except requests.RequestException as error:
        status = http.status_of(error)
        if status == 404 or (status == 403 and _forbids_what_it_lacks(index, project, transport)):
            return Page(index, project)
        verb = "answered" if status else "failed:"
        cause = f"{project} could not be looked up: the index {index} {verb} {http.describe(error)}"
        raise IndexUnavailable(cause, _FIX_BY_STATUS.get(status or 0, _NETWORK_FIX)) from None


def wheels_at(address: str, project: str, transport: Transport) -> list[DistributionPackage]:
    """Return a project's wheels at an index, as for --index-url, or a page, as for --find-links."""
    is_page = urlsplit(address).path.endswith((".html", ".htm"))
    if not is_page:
        wheels = _any_page(address.rstrip("/"), project, transport).wheels()
        if wheels:
            return wheels
    return _any_page(address, project, transport, address).wheels()


def offered(mirrors: Mirrors, project: str, version: str) -> Iterator[DistributionPackage]:
    """Yield the release's files on every index.

    The hash is known, so any index may serve them. A failing index is reported only after the
    others were tried.
    """
    failures = []
    for index in mirrors.urls:
        try:
            yield from project_page(index, project, mirrors.transport).files_of(version)
        except IndexUnavailable as failure:
            failures.append(failure)
    if failures:
        raise IndexUnavailable("\n".join(failure.cause for failure in failures), failures[0].fix)
