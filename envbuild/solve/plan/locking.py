"""What a lock takes over from a plan, beside the files that the solvers chose."""

from collections.abc import Mapping

from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import known_packages, library_checks
from envbuild.lock.io import FORMAT
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import settings_key, with_settings


def with_proofs(lock: Lock, plan: Plan, entries: Mapping[str, KnownPackage]) -> Lock:
    """Add the user's images, and what the audit and the smoke test hold each package to."""
    names = sorted({*installed_versions(lock), *(source.name for source in lock.sources)})
    present = {name: entries[name] for name in names if name in entries}
    modules = {module.partition(".")[0] for one in present.values() for module in one.modules}
    modules |= {name.replace("-", "_") for name in names}
    for source in lock.sources:
        entry = entries.get(source.name)
        # The authors' own copy of a shipped package may compute something else on purpose.
        if entry and entry.kind == "shipped" and source.kind != "shipped":
            modules -= {module.partition(".")[0] for module in entry.modules}
    # A ready-made wheel of a library that is otherwise compiled has no compiled part.
    pure = {name for name in plan.choice.variants if name in entries and entries[name].from_source}
    imports = {name: entries[name].modules if name in entries else () for name in plan.declared}
    machine_code = {}
    for name, ready in sorted(plan.choice.build.decided.items()):
        if ready and ready.machine_code and name in names:
            machine_code[name] = ready.machine_code
    return lock.model_copy(
        update={
            "toolchain": lock.toolchain.model_copy(update={"image": plan.toolchain.image}),
            "base_image": plan.base,
            "imports": {name: each[:1] if name in pure else each for name, each in imports.items()},
            "gpu_modules": tuple(module for one in present.values() for module in one.gpu_modules),
            "variables": {k: text for one in present.values() for k, text in one.run_env.items()},
            "device_code": tuple(k for k, entry in present.items() if entry.cuda and k not in pure),
            "machine_code": machine_code,
            "checks": {k: text for k, text in sorted(library_checks().items()) if k in modules},
        }
    )


def signed(lock: Lock, plan: Plan) -> Lock:
    """Mark the lock as this plan's."""
    hashes = {"recipe": plan.meaning, "settings": settings_key(plan.cell)}
    return lock.model_copy(update={"format": FORMAT, "own_rows": dict(plan.own_rows), **hashes})


def completed(lock: Lock, plan: Plan) -> Lock:
    """With all that later steps need, so that none of them reads the recipe or the catalog."""
    planned = {source.name: source for source in plan.sources}
    sources = tuple(
        with_settings(pin, planned[pin.name], plan.file.parent) if pin.name in planned else pin
        for pin in lock.sources
    )
    lock = with_proofs(lock.model_copy(update={"sources": sources}), plan, known_packages())
    return signed(lock, plan)
