"""Find a file's address on a Python package index."""

from collections.abc import Iterator
from urllib.parse import urlsplit

import requests
from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage, UnsupportedContentTypeError

from envbuild.core.errors import EnvbuildError
from envbuild.store import http
from envbuild.store.downloads import Address
from envbuild.store.settings import Mirrors, Transport


def with_credentials(url: str, index: str) -> str:
    """An index's password also opens the files that it serves itself."""
    parts, home = urlsplit(url), urlsplit(index)
    same = (parts.scheme, parts.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return parts._replace(netloc=home.netloc).geturl() if same else url


def _page(index: str, project: str, transport: Transport) -> ProjectPage:
    with http.get(f"{index}/{project}/", transport, Accept=ACCEPT_JSON_PREFERRED) as response:
        return ProjectPage.from_response(response, project)


def addresses(mirrors: Mirrors, project: str, file: str) -> Iterator[Address]:
    """Every index's address for `file`. An index that fails counts only if none has the file."""
    failures = []
    for index in mirrors.urls:
        if index.startswith("file:"):
            yield f"{index}/{project}/{file}", mirrors.transport
            continue
        try:
            page = http.retrying(lambda index=index: _page(index, project, mirrors.transport))  # type: ignore[misc]
        except requests.RequestException as error:
            failures.append(f"\n  {index}: {http.describe(error)}")
        except (UnsupportedContentTypeError, ValueError):
            failures.append(f"\n  {index}: it is no package index")
        else:
            for package in page.packages:
                if package.filename == file:
                    yield with_credentials(package.url, index), mirrors.transport
    if len(failures) == len(mirrors.urls):
        raise EnvbuildError(
            f"{file} could not be looked up:{''.join(failures)}",
            "Check the network and pip's index-url.",
        )
