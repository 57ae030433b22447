"""Rewrite the torch rows of the compatibility tables from the packages themselves.

    python scripts/refresh_torch_table.py pypi|pypi-arm [VERSION ...]

It reads a few megabytes of one wheel per release, by HTTP range, from pip's index.
Review the result as a diff.
"""

import argparse
import io
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email import message_from_bytes
from functools import cache, partial
from pathlib import Path
from typing import Any

import requests
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage

from envbuild.core.document import Fields, Text, read_document
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import write_whole
from envbuild.core.platform import Platform
from envbuild.core.secrets import redact
from envbuild.core.tables import DATA
from envbuild.knowledge.compat.versions import admits, numbers
from envbuild.store import http
from envbuild.store.indexes import Page
from envbuild.store.settings import pip_mirrors

OLDEST = {"torch": (1, 9), "torchvision": (0, 10), "torchaudio": (0, 9)}
COMPANIONS = ("torchvision", "torchaudio")
# What torch._C._cuda_getArchFlags() returns: a C string in libtorch_python.so.
ARCH_FLAGS = re.compile(rb"sm_\d+a?(?: (?:sm|compute)_\d+[af]?)+(?=\0)")
SOURCES = {"pypi": Platform.X86_64, "pypi-arm": Platform.AARCH64}
HEADER = "# Written by scripts/refresh_torch_table.py {}.\nformat: 1\ntorch:\n"

Row = dict[str, Any]


class RemoteFile(io.RawIOBase):
    """A file on a server that honours `Range`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._position = 0
        self._size = int(self._get(0, 0)[1].rpartition("/")[2])

    def _get(self, first: int, last: int) -> tuple[bytes, str]:
        def attempt() -> tuple[bytes, str]:
            with http.get(self._url, pip_mirrors().transport, Range=f"bytes={first}-{last}") as got:
                if got.status_code != 206:
                    fix = "Use an index that serves parts of files."
                    raise EnvbuildError(f"{self._url} ignores Range", fix)
                return got.content, got.headers["Content-Range"]

        return http.retrying(attempt)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        content = self._get(self._position, end - 1)[0] if end > self._position else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


@contextmanager
def open_wheel(url: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BufferedReader(RemoteFile(url), 1 << 16)) as wheel:
            yield wheel
    except (zipfile.BadZipFile, zlib.error, KeyError, StopIteration) as error:
        raise EnvbuildError(f"{url} is damaged, or laid out in a new way: {error}") from None


def span(minors: Iterable[int]) -> str:
    """Python 3's minor versions as the tables write them: "3.7 3.9-3.11"."""
    runs: list[list[int]] = []
    for minor in sorted(set(minors)):
        if runs and runs[-1][-1] == minor - 1:
            runs[-1].append(minor)
        else:
            runs.append([minor])
    return " ".join(f"3.{run[0]}" + (f"-3.{run[-1]}" if run[1:] else "") for run in runs)


@cache
def wheels(project: str, platform: Platform) -> dict[str, dict[int | None, str]]:
    """Addresses of wheels by version and by Python's minor; None is any Python."""
    mirrors = pip_mirrors()
    index = mirrors.urls[0]
    with http.get(f"{index}/{project}/", mirrors.transport, Accept=ACCEPT_JSON_PREFERRED) as page:
        listed = ProjectPage.from_response(page, project).packages
    # `Page` gives each address the index's login.
    with_logins = Page(index, project, page.url, page.text)
    releases = {file.version for file in listed if re.fullmatch(r"[\d.]+", file.version or "")}
    files = [file for release in sorted(releases) for file in with_logins.files_of(release)]
    found: dict[str, dict[int | None, str]] = defaultdict(dict)
    for file in files:
        if file.is_yanked or not re.search(rf"linux.*_{platform.machine}\.whl$", file.filename):
            continue
        _, version, _, tags = parse_wheel_filename(file.filename)
        plain = str(version) == version.base_version
        if plain and version.release >= OLDEST[project]:
            tag = min(tags, key=str)
            minor = None if tag.abi in ("none", "abi3") else int(tag.interpreter[3:])
            found[str(version)][minor] = file.url
    return found


@cache
def torch_needed(project: str, version: str, platform: Platform) -> str:
    """The torch that a companion declares. One that declares none goes with its own number."""
    with open_wheel(next(iter(wheels(project, platform)[version].values()))) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        needs = map(Requirement, message_from_bytes(wheel.read(name)).get_all("Requires-Dist", []))
    pins = (str(need.specifier) for need in needs if need.name == "torch")
    return next(pins, "") or f"=={version}"


def companions(torch: str, platform: Platform) -> Row:
    """Newest first. A companion that is not pinned to one torch serves every later one."""
    offers: Row = {}
    for project in COMPANIONS:
        for version in sorted(wheels(project, platform), key=numbers, reverse=True):
            if admits(torch_needed(project, version, platform), torch):
                minors = wheels(project, platform)[version]
                python = "3-" if None in minors else span(filter(None, minors))
                offers.setdefault(project, {})[version] = python
    return offers


def pypi_row(version: str, platform: Platform) -> Row:
    urls = wheels("torch", platform)[version]
    url = next(iter(urls.values()))
    with open_wheel(url) as wheel:
        cuda = re.search(rb"(?m)^cuda\b[^=]*= '([\d.]+)'", wheel.read("torch/version.py"))
        flags = cuda and ARCH_FLAGS.search(wheel.read("torch/lib/libtorch_python.so"))
    is_arm = platform is Platform.AARCH64
    # Older wheels for ARM are for the CPU.
    if not flags and (cuda or not is_arm):
        raise EnvbuildError(f"torch {version} does not name its CUDA and its architectures")
    # Wheels tagged manylinux1 really need glibc 2.17.
    tag = re.search(r"manylinux_2_(\d+)", url)
    row = {
        "torch": version,
        "source": "pypi",
        "platform": platform if is_arm else None,
        "cuda": cuda and cuda[1].decode(),
        "python": span(filter(None, urls)),
        "glibc": f"2.{max(int(tag[1]) if tag else 0, 17)}",
        "code": flags and flags[0].decode(),
        "offers": companions(version, platform),
    }
    return {column: value for column, value in row.items() if value}


def pypi_rows(old: list[Row], versions: list[str], platform: Platform) -> Iterator[Row]:
    if missing := [version for version in versions if version not in wheels("torch", platform)]:
        raise EnvbuildError(f"the index has no Linux wheel of torch {', '.join(missing)}")
    yield from (row for row in old if versions and row["torch"] not in versions)
    releases = [
        (project, version) for project in COMPANIONS for version in wheels(project, platform)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda release: torch_needed(*release, platform), releases))
        yield from pool.map(
            partial(pypi_row, platform=platform), versions or list(wheels("torch", platform))
        )


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    return str(value)


def dump(rows: Iterable[Row], source: str) -> str:
    lines = [HEADER.format(source)]
    for row in sorted(rows, key=lambda row: (numbers(row["torch"]), row.get("cuda", ""))):
        plain = _flow({key: value for key, value in row.items() if key != "offers"})
        offers = f",\n   offers: {_flow(row['offers'])}" if row.get("offers") else ""
        lines.append(f"- {plain[:-1]}{offers}}}\n")
    return "".join(lines)


def recorded_rows(table: Path) -> list[Row]:
    tree, _ = read_document(table)
    rows: Any = tree.get(Text("torch")) if isinstance(tree, Fields) else None
    if not isinstance(rows, list) or not all("torch" in row for row in rows):
        raise EnvbuildError("this is no table of torch builds", where=Location(str(table)))
    return [dict(row) for row in rows]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", choices=SOURCES)
    parser.add_argument("versions", nargs="*", help="only these torch releases")
    parser.add_argument("--table", type=Path, help="the file to rewrite; default: the shipped one")
    asked = parser.parse_args()
    table = asked.table or DATA / f"torch-{asked.source}.yaml"
    try:
        old = recorded_rows(table) if table.exists() else []
        rows = list(pypi_rows(old, asked.versions, SOURCES[asked.source]))
        if not rows:
            raise EnvbuildError(f"{asked.source} offers no build of torch, so the table stays")
    except (EnvbuildError, requests.RequestException) as error:
        print(redact(str(error)), file=sys.stderr, flush=True)
        return 1
    write_whole(table, dump(rows, asked.source))
    print(f"{table}: {len(rows)} rows", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
