"""Drop the listed packages that would cost a build, or break another package, for no gain."""

from collections import Counter
from collections.abc import Collection, Iterable

from packaging.requirements import Requirement

from envbuild.init.merge.working_set import WorkingSet
from envbuild.init.naming import provider_among
from envbuild.init.observations import changed, left_out
from envbuild.init.policy import policy
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.python import packages_sharing_a_module, undeclared_requirements

# A file with this many pins is `pip freeze` output, which has all that its author ever tried.
_PINS_OF_A_FREEZE = 30


def is_compiled(name: str) -> bool:
    """Return whether the catalog builds a package from its makers' sources."""
    known = known_package(name)
    return known is not None and known.kind in ("git", "sdist")


def drop_unused(main: WorkingSet, modules: Collection[str], *, lacks_code: bool) -> set[str]:
    """Drop what must be compiled, or is large and only frozen, unless some file needs it.

    `modules` are those that any file imports. With none, there is no code to judge by. Code
    that cannot be read here, in an empty submodule or at an address, may need what the authors
    list, so then only a freeze loses packages.
    """
    if not modules:
        return set()
    used = _used_packages(main, modules)
    lacks_code = lacks_code or any(_is_unseen(main, name) for name in used)
    pins = [pin for pin in main.dependencies.values() if pin.specifier.startswith("==")]
    pins_per_file = Counter(pin.where.file for pin in pins)
    dropped = set()
    for name, dependency in sorted(main.dependencies.items()):
        is_frozen = pins_per_file[dependency.where.file] >= _PINS_OF_A_FREEZE
        is_own = dependency.origin is not None and dependency.origin.kind == "path"
        is_costly = is_compiled(name) or (is_frozen and name in policy().large)
        if is_costly and (is_frozen or not lacks_code) and name not in used and not is_own:
            del main.dependencies[name]
            main.built_locally.pop(name, None)
            dropped.add(name)
            cause = f"{name}, which is large or compiles: no file imports it or needs it"
            main.report(left_out(cause, dependency.where, "departure"))
    return dropped


def _is_unseen(main: WorkingSet, name: str) -> bool:
    """Return whether a package comes from an address, and the catalog does not know its needs."""
    origin = main.dependencies[name].origin if name in main.dependencies else None
    return origin is not None and origin.kind != "path" and not known_package(name)


def _used_packages(main: WorkingSet, modules: Iterable[str]) -> set[str]:
    """Return the packages of these modules, and all that the catalog says that they need."""
    waiting = []
    for module in modules:
        waiting += undeclared_requirements(module)
        if provider := provider_among(module, main.dependencies):
            waiting.append(provider)
    used: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in used:
            continue
        used.add(name)
        if known := known_package(name):
            waiting += [Requirement(line).name for line in known.requires]
            for module in known.modules:
                waiting += undeclared_requirements(module)
    return used


def keep_one_for_each_module(main: WorkingSet) -> None:
    """Of the packages that install the same files, as OpenCV's do, keep the fullest."""
    for module, packages in packages_sharing_a_module().items():
        listed = [name for name in packages if name in main.dependencies]
        for name in listed[1:]:
            cause = f"left {name} out: {listed[0]} installs {module} too, and the two would mix"
            main.report(changed(cause, main.dependencies.pop(name).where))
