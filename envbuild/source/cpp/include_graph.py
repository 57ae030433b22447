"""Work out which of a project's C++ files include which, and what they supply to each other."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.graphs import reachable
from envbuild.source.cpp.file import CppFile, Directive

# The ways to define NAME: as a macro, a class or alias, a typedef, or a function.
_DEFINITION = r"""
      \#[ \t]*define[ \t]+NAME\b
    | \b(?:struct|class|using)\s+NAME\s*[{=:]
    | \btypedef\b[^;{}]*\bNAME\s*;
    | \bNAME\s*\([^(){};]*\)\s*\{
"""


class _IncludeSite(NamedTuple):
    """An `#include` directive, with the file that it is in."""

    path: Path
    directive: Directive


class IncludeGraph:
    """An include graph links a project's own files. Headers from elsewhere are only names."""

    def __init__(self, files: Mapping[Path, CppFile]) -> None:
        """Resolve every `#include` of these files."""
        self._files = files
        self._paths_by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._paths_by_name[path.name].append(path)

        self._includes: dict[Path, set[Path]] = defaultdict(set)
        self._includers: dict[Path, set[Path]] = defaultdict(set)
        self._included_at: dict[Path, list[_IncludeSite]] = defaultdict(list)
        for path, file in files.items():
            for include in file.includes:
                for header in self.resolve(path, include.header):
                    self._includes[path].add(header)
                    self._includers[header].add(path)
                    self._included_at[header].append(_IncludeSite(path, include.directive))

        self._supplied_cache: dict[tuple[str, str | None], set[Path]] = {}
        self._first_include_cache: dict[str, dict[Path, int]] = {}

    def file(self, path: Path) -> CppFile:
        return self._files[path]

    def resolve(self, path: Path, header: str) -> list[Path]:
        """Return the project's files that an `#include` of `header` in `path` may mean.

        The compiler's search path is unknown, so any file whose path ends in `header` may be it,
        unless there is one beside `path`.
        """
        parts = tuple(part for part in header.split("/") if part not in ("", ".", ".."))
        if not parts:
            return []
        candidates = self._paths_by_name.get(parts[-1], [])
        if len(candidates) > 1:
            beside = path.parent.joinpath(*parts)
            if beside in self._files:
                return [beside]
        return [candidate for candidate in candidates if candidate.parts[-len(parts) :] == parts]

    def supplies(self, path: Path, name: str, library: str | None = None) -> bool:
        """Return whether `path` is compiled together with the project's own definition of `name`.

        `library` is a pattern for the start of other headers that define it, such as "glog/".
        """
        if (name, library) not in self._supplied_cache:
            definers = self._files_that_define(name, library)
            includers = reachable(definers, self._includers)
            self._supplied_cache[name, library] = reachable(includers, self._includes)
        return path in self._supplied_cache[name, library]

    def _files_that_define(self, name: str, library: str | None) -> list[Path]:
        definition = re.compile(_DEFINITION.replace("NAME", re.escape(name)), re.VERBOSE)
        definers = []
        for path, file in self._files.items():
            headers = [include.header for include in file.includes]
            uses_library = library and any(re.match(library, header) for header in headers)
            if uses_library or (name in file.mask and definition.search(file.mask)):
                definers.append(path)
        return definers

    def has_included(self, path: Path, offset: int, headers: str) -> bool:
        """Return whether a header that matches `headers` is always included before `offset`.

        That is so if `path` includes it earlier, or if every file that includes `path` does.
        """
        first_include = self._first_include_offsets(headers)
        waiting = [(path, offset)]
        visited = set()
        while waiting:
            path, offset = waiting.pop()
            if path in first_include and first_include[path] < offset:
                continue
            sites = self._included_at.get(path)
            if not sites:
                return False
            if path not in visited:
                visited.add(path)
                waiting += [(site.path, site.directive.start) for site in sites]
        return True

    def _first_include_offsets(self, headers: str) -> dict[Path, int]:
        """Return where each file first includes a header that matches, directly or not."""
        if headers in self._first_include_cache:
            return self._first_include_cache[headers]
        pattern = re.compile(headers)
        sites = []
        for path, file in self._files.items():
            for include in file.includes:
                if pattern.fullmatch(include.header):
                    sites.append(_IncludeSite(path, include.directive))
        for path in reachable([site.path for site in sites], self._includers):
            sites += self._included_at.get(path, ())

        offsets: dict[Path, int] = {}
        for path, directive in sites:
            offsets[path] = min(directive.start, offsets.get(path, directive.start))
        self._first_include_cache[headers] = offsets
        return offsets

    def takes_cpp_headers(self, path: Path) -> bool:
        """Return whether `path` is only ever read as C++, and outside any namespace or function."""
        for includer in reachable([path], self._includers):
            if includer.suffix == ".c":
                return False
            for site in self._included_at.get(includer, ()):
                if self._files[site.path].is_nested(site.directive):
                    return False
        return True
