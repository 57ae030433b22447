"""How much a repository's code needs each module that is not its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from envbuild.core.errors import Location
from envbuild.init.repository import Repository
from envbuild.source.imports.graph import ImportGraph, import_graph
from envbuild.source.imports.statements import GUARDED, Statement


class Need(IntEnum):
    # A try/except does without it, or only another project that the repository carries imports it.
    NONE = 0
    # A tool, a demo, or a file that no script is seen to reach.
    SIDE = 1
    # A main script, in a function or under a condition.
    SOMETIMES = 2
    ALWAYS = 3


@dataclass(frozen=True)
class ModuleUse:
    need: Need
    where: Location
    # Why the project can do without it.
    why: str


@dataclass(frozen=True)
class Usage:
    # By top module, each with its strongest use.
    modules: dict[str, ModuleUse]
    # With their submodules and names, as in apex.amp.
    dotted: dict[str, Location]
    # The project's files that scripts reach, with the reason why each is optional.
    files: dict[str, str]

    def need(self, *modules: str) -> Need:
        needs = (self.modules[one].need for one in modules if one in self.modules)
        return max(needs, default=Need.NONE)

    def requires_a_file_in(self, folder: str) -> bool:
        return any(file.startswith(f"{folder}/") and not why for file, why in self.files.items())


def _uses(
    repository: Repository, found: ImportGraph
) -> Iterator[tuple[str, tuple[str, ...], ModuleUse]]:
    for script in found.scripts:
        for one in script.imports:
            need = Need.SIDE if script.optional else Need.SOMETIMES if one.optional else Need.ALWAYS
            is_others = need < Need.ALWAYS and repository.vendored_in(one.file)
            need = Need.NONE if one.optional == GUARDED or is_others else need
            if not one.is_own:
                yield (
                    one.module,
                    one.names,
                    ModuleUse(need, Location(one.file, one.line), one.optional),
                )
    reached = found.files()
    for file in found.checkout.files:
        if file in reached or not re.fullmatch(r"(?!docs?/|(.*/)?setup\.py).*\.py", file):
            continue
        is_apart = repository.vendored_in(file) or re.search(r"(^|/)tests?/", file)
        for step in found.checkout.source(file).steps:
            if isinstance(step, Statement):
                need = Need.NONE if is_apart or step.when.optional == GUARDED else Need.SIDE
                use = ModuleUse(need, Location(file, step.line), "no entry script reaches it")
                yield step.module, step.names, use


def usage_of(repository: Repository) -> Usage:
    found = import_graph(repository.root)
    outside = found.outside()
    modules: dict[str, ModuleUse] = {}
    dotted: dict[str, Location] = {}
    for module, imported, use in _uses(repository, found):
        top = module.partition(".")[0]
        if top in outside and (top not in modules or use.need > modules[top].need):
            modules[top] = use
        for name in (module, *(f"{module}.{one}" for one in imported)) if use.need else ():
            dotted.setdefault(name, use.where)
    return Usage(modules, dotted, found.files())
