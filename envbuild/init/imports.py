"""Add what the code imports and no list names, and judge which packages it can do without."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from envbuild.init.clues import Clues
from envbuild.init.names import names, pip_name, project_name, providers
from envbuild.init.usage import ModuleUse, Need, Usage
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency

_BUILD_SUFFIX = r"-(headless|gpu|cpu|cu\w+|full|lite|nightly|binary)"
# A file with this many pins was not written by hand.
_FREEZE = 30


def _stem(name: str) -> str:
    return re.sub(
        r"^(python|py)|(python|pytorch|torch|py)$", "", re.sub(r"[\W_]", "", name.lower())
    )


def provider_among(module: str, listed: Iterable[str]) -> str | None:
    """opencv-python-headless stands in for opencv-python, and nuscenes-devkit holds nuscenes."""
    known, listed = providers(module), list(listed)
    candidates = [*known, pip_name(module)]
    exact = (name for name in listed if name in candidates)
    suffix = _BUILD_SUFFIX if known else "-.+"
    longer = (name for one in candidates for name in listed if re.fullmatch(one + suffix, name))
    alike = (
        name for name in listed if not known and _stem(module) and _stem(name) == _stem(module)
    )
    return next(exact, None) or next(longer, None) or next(alike, None)


def _is_costly(name: str) -> bool:
    known = known_package(name)
    return name in names().large or bool(known and known.kind in ("git", "sdist"))


def _add_import(clues: Clues, aside: Clues, module: str, use: ModuleUse, own: set[str]) -> None:
    known = providers(module)
    frozen = provider_among(module, clues.if_imported)
    if use.need == Need.ALWAYS and (name := provider_among(module, aside.dependencies)):
        clues.add(aside.dependencies[name])
        clues.indexes |= aside.indexes
        clues.hashes |= aside.hashes
        clues.files_with_hashes |= aside.files_with_hashes
    elif not (frozen or known):
        if module not in own and not provider_among(module, aside.dependencies):
            if use.need > Need.SIDE:
                cause = f"{module} is imported, and its package is not known"
                fix = "If the code needs it, add its package under `pip` or `packages`."
                clues.gap(project_name(module), cause, use.where, fix, module=module)
            else:
                clues.left_out(f"{module}, whose package is not known: {use.why}", use.where)
    elif use.need < Need.ALWAYS and _is_costly(costly := frozen or known[0]):
        if use.need == Need.SOMETIMES:
            cause = f"{costly} was left out, because it is large or compiles and {use.why}"
            clues.gap(costly, cause, use.where, "If the code needs it, add it.", module=module)
        elif costly not in aside.dependencies:
            clues.left_out(f"{costly}, which is large or compiles: {use.why}", use.where)
    elif frozen:
        clues.add(clues.if_imported[frozen])
    elif use.need == Need.ALWAYS or module not in own or known_package(known[0]):
        clues.add(Dependency(known[0], use.where))


def add_imports(clues: Clues, aside: Clues, usage: Usage, built: set[str], own: set[str]) -> None:
    """`built` are the modules of the repository's projects, and `own` those of all its files."""
    gone = _drop_retired(clues, usage) | _drop_unused(clues, usage)
    for module, use in usage.modules.items():
        is_there = module in built or provider_among(module, (*clues.dependencies, *clues.conda))
        if use.need and not is_there and module not in gone:
            _add_import(clues, aside, module, use, own)
    for name, dependency in clues.dependencies.items():
        if name in clues.if_imported and not (dependency.specifier or dependency.origin):
            clues.dependencies[name] = replace(clues.if_imported[name], extras=dependency.extras)
    side: dict[str, CondaSpec | Dependency] = {**aside.conda, **aside.dependencies}
    for name, one in side.items():
        is_folder = isinstance(one, Dependency) and one.origin and one.origin.kind == "path"
        if (
            name not in (*clues.dependencies, *clues.conda, *gone, "python", "torch")
            and not is_folder
        ):
            clues.left_out(f"{name}: it is for a side task, and no main script needs it", one.where)
    always = (module for module, use in usage.modules.items() if use.need == Need.ALWAYS)
    listed = [*clues.dependencies, *clues.conda]
    clues.required |= {"numpy", *filter(None, (provider_among(one, listed) for one in always))}


def _drop_retired(clues: Clues, usage: Usage) -> set[str]:
    """No release that fits a torch of today has these modules, so a build would be in vain."""
    gone = set()
    for module, fix in names().retired.items():
        top = module.partition(".")[0]
        dependency = clues.dependencies.get(top)
        is_chosen = dependency and dependency.origin and dependency.origin.rev
        if (where := usage.dotted.get(module)) and not is_chosen:
            clues.dependencies.pop(top, None)
            cause = f"{top} was left out: it no longer has {module}"
            if dependency or usage.need(top) > Need.SIDE:
                clues.gap(project_name(top), cause, where, fix)
            else:
                clues.not_placed(cause, where, fix)
            gone.add(top)
    return gone


def _drop_unused(clues: Clues, usage: Usage) -> set[str]:
    """A freeze has all that its author ever tried, and some of that takes hours to build."""
    pinned = {k: one for k, one in clues.dependencies.items() if one.specifier.startswith("==")}
    pins = Counter(one.where.file for one in pinned.values())
    used = {provider_among(module, pinned) for module in usage.modules}
    used |= {name for module in usage.modules for name in names().undeclared.get(module, ())}
    unused = {
        name
        for name, one in pinned.items()
        if pins[one.where.file] >= _FREEZE and _is_costly(name) and name not in used
    }
    for name in sorted(unused):
        cause = f"{name}, which is large or compiles: a freeze lists it, and no file imports it"
        clues.left_out(cause, clues.dependencies.pop(name).where, "departure")
    return unused
