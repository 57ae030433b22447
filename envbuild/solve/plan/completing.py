"""Copy into a lock what it takes from the plan, beside the files that the solvers chose."""

from collections.abc import Mapping

from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import known_packages, library_checks
from envbuild.lock.io import FORMAT
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import settings_key, with_settings


def _library_checks(
    lock: Lock, names: list[str], entries: Mapping[str, KnownPackage]
) -> dict[str, str]:
    """Return the text of the catalog's check for each top-level module of these packages."""
    modules = set()
    for name in names:
        modules.add(name.replace("-", "_"))
        if name in entries:
            modules |= _top_modules(entries[name])
    for source in lock.sources:
        entry = entries.get(source.name)
        # The authors' own copy of a shipped package may compute something else on purpose.
        if entry and entry.kind == "shipped" and source.kind != "shipped":
            modules -= _top_modules(entry)
    return {module: text for module, text in sorted(library_checks().items()) if module in modules}


def _top_modules(entry: KnownPackage) -> set[str]:
    return {module.partition(".")[0] for module in entry.modules}


def with_proofs(lock: Lock, plan: Plan, entries: Mapping[str, KnownPackage]) -> Lock:
    """Add the user's images, and what the audit and the smoke test require of each package."""
    names = sorted({*installed_versions(lock), *(source.name for source in lock.sources)})
    # A ready-made wheel of a library that is otherwise compiled has no compiled part.
    pure = {name for name in plan.choice.variants if name in entries and entries[name].from_source}

    imports = {}
    for name in plan.declared:
        modules = entries[name].modules if name in entries else ()
        imports[name] = modules[:1] if name in pure else modules

    gpu_modules: list[str] = []
    variables: dict[str, str] = {}
    device_code, machine_code = [], {}
    for name in names:
        if entry := entries.get(name):
            gpu_modules += entry.gpu_modules
            variables.update(entry.run_env)
            if entry.cuda and name not in pure:
                device_code.append(name)
        ready = plan.choice.build.decided.get(name)
        if ready and ready.machine_code:
            machine_code[name] = ready.machine_code

    return lock.model_copy(
        update={
            "toolchain": lock.toolchain.model_copy(update={"image": plan.toolchain.image}),
            "base_image": plan.base,
            "imports": imports,
            "gpu_modules": tuple(gpu_modules),
            "variables": variables,
            "device_code": tuple(device_code),
            "machine_code": machine_code,
            "checks": _library_checks(lock, names, entries),
        }
    )


def with_recipe_hashes(lock: Lock, plan: Plan) -> Lock:
    """Return the lock with the hashes that tie it to this plan's recipe."""
    hashes = {"recipe": plan.meaning, "settings": settings_key(plan.cell)}
    return lock.model_copy(update={"format": FORMAT, "own_rows": dict(plan.own_rows), **hashes})


def completed(lock: Lock, plan: Plan) -> Lock:
    """Add all that later steps need, so that none of them reads the recipe or the catalog."""
    planned = {source.name: source for source in plan.sources}
    sources = tuple(
        with_settings(pin, planned[pin.name], plan.file.parent) if pin.name in planned else pin
        for pin in lock.sources
    )
    lock = with_proofs(lock.model_copy(update={"sources": sources}), plan, known_packages())
    return with_recipe_hashes(lock, plan)
