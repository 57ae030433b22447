"""Find a file's address on a Python package index."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import requests
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    DistributionPackage,
    ProjectPage,
    UnsupportedContentTypeError,
)

from envbuild.core.errors import EnvbuildError
from envbuild.store import http
from envbuild.store.downloads import local_path
from envbuild.store.settings import Mirrors, Transport


def with_credentials(url: str, index: str) -> str:
    """An index's password also opens the files that it serves itself."""
    parts, home = urlsplit(url), urlsplit(index)
    same = (parts.scheme, parts.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return parts._replace(netloc=home.netloc).geturl() if same else url


def _page(index: str, project: str, transport: Transport) -> ProjectPage:
    if folder := local_path(f"{index}/{project}"):
        listing = folder / "index.html"
        html = listing.read_bytes() if listing.exists() else b""
        return ProjectPage.from_html(project, html, f"{folder.as_uri()}/")
    with http.get(f"{index}/{project}/", transport, Accept=ACCEPT_JSON_PREFERRED) as response:
        return ProjectPage.from_response(response, project)


def offered(mirrors: Mirrors, project: str) -> Iterator[DistributionPackage]:
    """The project's files on each index in turn. A failing index counts only if all fail."""
    failures = []
    for index in mirrors.urls:
        try:
            page = http.retrying(partial(_page, index, project, mirrors.transport))
        except requests.RequestException as error:
            if error.response is None or error.response.status_code != 404:
                failures.append(f"\n  {index}: {http.describe(error)}")
        except (UnsupportedContentTypeError, ValueError):
            failures.append(f"\n  {index}: it is no package index")
        else:
            for package in page.packages:
                yield replace(package, url=with_credentials(package.url, index))
    if len(failures) == len(mirrors.urls):
        cause = f"{project} could not be looked up:{''.join(failures)}"
        raise EnvbuildError(cause, "Check the network and pip's index-url.")
