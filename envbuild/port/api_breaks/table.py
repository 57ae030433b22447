"""Load breaks.yaml, the table of what each release of Python or of a library took away."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import Field

from envbuild.core.document import read_document
from envbuild.core.tables import Row, parse_row
from envbuild.port.rules import NameRule, Release


class OnlyCalls(Row):
    """This describes the calls that mean the same to a name and to its successor."""

    most_positional: int | None = None
    without_keywords: tuple[str, ...] = ()
    # The successor returns another kind of object, so the result may only be tested.
    result_is_tested: bool = False


class Break(NameRule):
    """A break is one thing that a release took away, with its successor if there is one.

    A row is about the dotted name `name`. With `keyword` or `lacks` it is about calls of that
    name, and a name that starts with a dash is an option that a launcher passes to a script.
    """

    section = "breaks"
    package: str = "torch"
    # The release that brought the name back.
    until: Release | None = None
    # Another package, and the release from which the edit is needed for its sake too.
    also_for: tuple[str, Release] | None = None
    # Whether the edited code does the same as the old on releases that do not break it.
    portable: bool = True
    # What must follow a call of the successor, for the same result.
    then: str = ""
    # The successor takes calls differently, so it fits only these.
    only_calls: OnlyCalls | None = None
    # An argument that is gone. `to` is its new name, or empty if it can simply be dropped.
    keyword: str | None = None
    # An argument that must now be given, at `position` or by name. `to` is its value.
    lacks: str | None = None
    position: int | None = None
    # The argument is not needed if the call's result goes straight to a method of this name.
    unless_passed_to: str | None = None
    # The kind of expression that the row is about, where no name is gone. values.py finds them.
    values: Literal["integer-out-of-range", "scalar-indexed", "loss-indexed"] | None = None
    # What a file must contain for the row to matter, in place of the name's words.
    text: str = ""
    # What the edit gives up. Such an edit is made only on request.
    risk: str = ""

    @cached_property
    def words(self) -> frozenset[str]:
        """Collect the words that a file must contain if it uses the name."""
        return frozenset(re.findall(r"\w+", self.text or f"{self.name} {self.keyword or ''}"))

    @property
    def is_about_option(self) -> bool:
        return self.name.startswith("-")

    @property
    def is_about_calls(self) -> bool:
        return bool(self.keyword or self.lacks or self.values) or self.is_about_option

    def applies(self, versions: Mapping[str, Version]) -> bool:
        """Return whether the package's version is known, and has this break."""
        version = versions.get(self.package)
        if version is None or version < Version(self.since):
            return False
        return self.until is None or version < Version(self.until)

    def is_wanted(self, versions: Mapping[str, Version]) -> bool:
        """Return whether to edit: a version needs it, or is not known and it can do no harm."""
        if self.applies(versions):
            return True
        if not self.portable:
            return False
        if self.also_for:
            package, since = self.also_for
            if package not in versions or versions[package] >= Version(since):
                return True
        return self.package not in versions


def releases(versions: Mapping[str, str]) -> dict[str, Version]:
    """Parse versions as releases: 2.6.0rc1 and 2.6.0+cu124 count as 2.6.0.

    A version that does not parse, as some conda packages have, is left out.
    """
    known: dict[str, Version] = {}
    for name, version in versions.items():
        with suppress(InvalidVersion):
            known[canonicalize_name(name)] = Version(Version(version).base_version)
    return known


class _Successor(Row):
    """This is the long form of a value under `renamed`. Its fields are those of a Break."""

    to: str
    module: str | None = None
    then: str = ""
    only_calls: OnlyCalls | None = None
    also_for: tuple[str, Release] | None = None
    fix: str = ""


class _ReleaseBreaks(Row):
    """These are the breaks of one release of one package, as breaks.yaml groups them."""

    section = "breaks"
    package: str
    since: Release
    until: Release | None = None
    portable: bool = True
    renamed: dict[str, str | _Successor] = Field(default_factory=dict)
    moved: dict[str, str] = Field(default_factory=dict)
    gone: dict[str, str] = Field(default_factory=dict)
    calls: tuple[Break, ...] = ()

    def rows(self) -> Iterator[Break]:
        """Yield a row for each name and call, with the fields that the group shares."""
        shared = self.model_dump(include={"package", "since", "until", "portable"})
        for name, successor in self.renamed.items():
            if isinstance(successor, str):
                successor = _Successor(to=successor, module=successor.rpartition(".")[0] or None)
            yield Break(name=name, **successor.model_dump(), **shared)
        for name, module in self.moved.items():
            yield Break(name=name, to=module, module=module, **shared)
        for name, advice in self.gone.items():
            yield Break(name=name, fix=advice, **shared)
        for call in self.calls:
            yield call.model_copy(update=shared)


class _BreaksFile(Row):
    section = "breaks.yaml"
    format: Literal["1"]
    breaks: tuple[_ReleaseBreaks, ...]


@cache
def shipped_breaks() -> tuple[Break, ...]:
    """Return the rows of breaks.yaml, in its order."""
    document, _ = read_document(Path(__file__).with_name("breaks.yaml"))
    rows: list[Break] = []
    for group in parse_row(_BreaksFile, document).breaks:
        rows += group.rows()
    return tuple(rows)
