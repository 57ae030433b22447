"""How much a repository's code needs each module that is not its own."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from envbuild.core.errors import Location
from envbuild.source.checkout import Checkout
from envbuild.source.imports.graph import EntryScript, Import, ImportGraph, import_graph
from envbuild.source.imports.reasons import Reason

_IN_TESTS = re.compile(r"(^|/)tests?/")


class Need(IntEnum):
    """How much the project needs a module."""

    # A try/except does without it, or only a test or a vendored project imports it.
    NONE = 0
    # A tool, a demo, or a file that no script is seen to reach imports it.
    SIDE = 1
    # A main script imports it, but in a function or under a condition.
    SOMETIMES = 2
    ALWAYS = 3


@dataclass(frozen=True)
class ModuleUse:
    """An import of a module."""

    need: Need
    where: Location
    # Why the project can do without it, as a value and in words.
    reason: Reason | None
    why: str


@dataclass(frozen=True)
class Usage:
    """What `init` takes from the import graph."""

    # By top module, each with its strongest use.
    modules: dict[str, ModuleUse]
    # The submodules and the names that are imported from them, as in apex.amp.
    dotted_names: dict[str, Location]
    # The project's files that scripts reach, each with the reason why it is optional.
    reached_files: dict[str, Reason | None]
    unreached_files: list[str]

    def need(self, *modules: str) -> Need:
        """Return the greatest need for any of these top modules."""
        needs = [self.modules[module].need for module in modules if module in self.modules]
        return max(needs, default=Need.NONE)

    @cached_property
    def required_files(self) -> set[str]:
        """Return the files that a main script is sure to import."""
        return {file for file, reason in self.reached_files.items() if reason is None}

    @cached_property
    def required_folders(self) -> set[str]:
        """Return the folders above the required files."""
        return _folders_above(self.required_files)

    @cached_property
    def reached_folders(self) -> set[str]:
        """Return the folders above the reached files."""
        return _folders_above(self.reached_files.keys())


class _ImportSite(NamedTuple):
    module: str
    names: tuple[str, ...]
    use: ModuleUse


def usage_of(checkout: Checkout) -> Usage:
    """Follow the imports of the checkout's entry scripts, and read those of its other files."""
    graph = import_graph(checkout.root)
    outside = graph.outside()
    modules: dict[str, ModuleUse] = {}
    dotted_names: dict[str, Location] = {}
    for module, names, use in (
        *_reached_imports(checkout, graph),
        *_other_imports(checkout, graph),
    ):
        top = module.partition(".")[0]
        if top in outside and (top not in modules or use.need > modules[top].need):
            modules[top] = use
        if use.need > Need.NONE:
            dotted_names.setdefault(module, use.where)
            for name in names:
                dotted_names.setdefault(f"{module}.{name}", use.where)
    return Usage(modules, dotted_names, graph.file_reasons(), graph.unreached_files())


def _reached_imports(checkout: Checkout, graph: ImportGraph) -> Iterator[_ImportSite]:
    for script in graph.scripts:
        for statement in script.imports:
            if not statement.is_own:
                need = _need_for(statement, script, checkout)
                where = Location(statement.file, statement.line)
                use = ModuleUse(need, where, statement.reason, statement.optional)
                yield _ImportSite(statement.module, statement.names, use)


def _need_for(statement: Import, script: EntryScript, checkout: Checkout) -> Need:
    if script.is_main and statement.reason is None:
        return Need.ALWAYS
    if statement.reason is Reason.GUARDED or checkout.vendored_in(statement.file):
        return Need.NONE
    return Need.SOMETIMES if script.is_main else Need.SIDE


def _other_imports(checkout: Checkout, graph: ImportGraph) -> Iterator[_ImportSite]:
    for file in graph.unreached_files():
        is_apart = checkout.vendored_in(file) or _IN_TESTS.search(file)
        for statement in graph.checkout.source(file).statements:
            is_guarded = statement.when.optional is Reason.GUARDED
            need = Need.NONE if is_apart or is_guarded else Need.SIDE
            where = Location(file, statement.line)
            use = ModuleUse(need, where, Reason.UNREACHED, Reason.UNREACHED.value)
            yield _ImportSite(statement.module, statement.names, use)


def _folders_above(files: Set[str]) -> set[str]:
    folders: set[str] = set()
    for file in files:
        folders.update(map(str, PurePosixPath(file).parents))
    return folders
