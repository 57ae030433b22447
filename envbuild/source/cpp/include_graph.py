"""What a project's C++ files supply to each other, so that its own definitions are respected."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from envbuild.source.cpp.text import Code

_DEFINITION = r"""
      \#[ \t]*define[ \t]+NAME\b
    | \b(?:struct|class|using)\s+NAME\s*[{=:]
    | \btypedef\b[^;{}]*\bNAME\s*;
    | \bNAME\s*\([^(){};]*\)\s*\{
"""


class IncludeGraph:
    def __init__(self, files: Mapping[Path, Code]) -> None:
        self._files = files
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_name[path.name].append(path)
        self._includes: dict[Path, set[Path]] = defaultdict(set)
        self._includers: dict[Path, set[Path]] = defaultdict(set)
        # Where each file is included: the other file, and the offset in it.
        self._places: dict[Path, list[tuple[Path, int]]] = defaultdict(list)
        for path, code in files.items():
            for include in code.includes:
                for target in self.find(path, include.header):
                    self._places[target].append((path, include.directive.start))
                    self._includes[path].add(target)
                    self._includers[target].add(path)
        self._reach: dict[tuple[str, str | None], set[Path]] = {}
        self._first_includes: dict[str, dict[Path, int]] = {}

    def code(self, path: Path) -> Code:
        return self._files[path]

    def find(self, path: Path, header: str) -> list[Path]:
        """The project's files that an #include in `path` may mean."""
        parts = tuple(part for part in header.split("/") if part not in ("", ".", ".."))
        named = self._by_name.get(parts[-1], []) if parts else []
        if len(named) > 1 and (beside := path.parent.joinpath(*parts)) in self._files:
            return [beside]
        return [other for other in named if other.parts[-len(parts) :] == parts]

    def supplies(self, path: Path, name: str, library: str | None = None) -> bool:
        """Whether `path` is compiled with a definition of `name`, or with a header of `library`."""
        if (name, library) not in self._reach:
            definition = re.compile(_DEFINITION.replace("NAME", re.escape(name)), re.VERBOSE)
            sources = [
                other
                for other, code in self._files.items()
                if (name in code.mask and definition.search(code.mask))
                or (library and any(re.match(library, each.header) for each in code.includes))
            ]
            users = _closure(sources, self._includers)
            self._reach[name, library] = _closure(users, self._includes)
        return path in self._reach[name, library]

    def has_included(self, path: Path, offset: int, headers: str) -> bool:
        """Whether one of `headers` comes before this place, in whatever file is being compiled."""
        first = self._first_include(headers)
        waiting, seen = [(path, offset)], set()
        while waiting:
            file, at = waiting.pop()
            if first.get(file, at) < at:
                continue
            if not self._places.get(file):
                return False
            if file not in seen:
                waiting += self._places[file]
                seen.add(file)
        return True

    def _first_include(self, headers: str) -> dict[Path, int]:
        """For each file, where it first includes one of `headers`, directly or not."""
        if headers not in self._first_includes:
            wanted = re.compile(headers)
            places = [
                (path, include.directive.start)
                for path, code in self._files.items()
                for include in code.includes
                if wanted.fullmatch(include.header)
            ]
            holders = _closure((path for path, _ in places), self._includers)
            places += [place for holder in holders for place in self._places.get(holder, ())]
            self._first_includes[headers] = dict(sorted(places, key=lambda place: -place[1]))
        return self._first_includes[headers]

    def takes_cpp_headers(self, path: Path) -> bool:
        """Whether `path` is only ever read as C++, and outside any namespace or function."""
        return not any(
            file.suffix == ".c"
            or any(self._files[by].is_nested(at) for by, at in self._places.get(file, ()))
            for file in _closure([path], self._includers)
        )


def _closure(start: Iterable[Path], edges: Mapping[Path, set[Path]]) -> set[Path]:
    seen = set(start)
    waiting = list(seen)
    while waiting:
        new = edges.get(waiting.pop(), set()) - seen
        seen |= new
        waiting += new
    return seen
