"""Locks of format 1, which hold only pins. They are read as the envbuild that wrote them did."""

from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.files import key_of
from envbuild.core.secrets import stable_address
from envbuild.core.tables import rows_in
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import by_name, own_catalog
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import Lock, Source
from envbuild.lock.provided import installed_versions
from envbuild.solve.plan.contents import dependencies_of
from envbuild.solve.plan.locking import signed, with_proofs
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.plan.sources import plan_source, with_settings


@cache
def _entries() -> dict[str, KnownPackage]:
    of_then = rows_in(KnownPackage, [Path(__file__).with_suffix(".yaml")])
    return by_name((*own_catalog().entries, *of_then))


def upgraded(lock: Lock, plan: Plan) -> Lock:
    """Add the settings, from the recipe, the user's rows, and the catalog of that time."""
    dependencies = dependencies_of(plan.cell.recipe, plan.python)

    def filled(pin: Source) -> Source:
        dependency, entry = dependencies.get(pin.name), _entries().get(pin.name)
        if not dependency or not (dependency.origin or (entry and entry.from_source)):
            return pin
        version = pin.sdist.version if pin.sdist else None
        releases = entry.releases if entry else ()
        locked = (
            one
            for one in releases
            if (one.version == version if version else one.commit == pin.commit)
        )
        release = next(locked, None)
        # A release that the catalog lacked, or whose commit it did not record.
        other = releases[0].model_copy(update={"commit": pin.commit}) if releases else None
        source = plan_source(plan.cell, dependency, entry, release or other, plan.cuda)
        pin = with_settings(pin, source, plan.file.parent)
        return pin if release else pin.model_copy(update={"version": version})

    lock = lock.model_copy(update={"sources": tuple(map(filled, lock.sources))})
    return signed(with_proofs(lock, plan, _entries()), plan)


def sources_question(plan: Plan) -> str:
    """Which sources were to be pinned, as `asked` records it in both formats."""
    pinned = (one for one in plan.sources if one.kind not in ("path", "shipped"))
    build = f"{plan.choice.build} {plan.python} {plan.glibc}"

    def choice(source: SourcePlan) -> str:
        if source.kind == "wheels":
            return source.specifier + build
        return source.rev or (source.kind == "git" and plan.cell.recipe.as_of) or ""

    return key_of(
        sorted((one.name, one.kind, stable_address(one.address), choice(one)) for one in pinned),
        sorted(one.name for one in plan.sources),
    )


def follows_own_rows(lock: Lock, plan: Plan) -> bool:
    """The lock has no record of the user's rows, so its pins are held to them."""
    versions = installed_versions(lock)
    present = {*versions, *(source.name for source in lock.sources)}
    own = by_name(own_catalog().entries)
    for row in plan.own_rows:
        if entry := own.get(row):
            needs = [Requirement(line) for line in entry.requires]
            if any(
                canonicalize_name(need.name) not in present for need in needs if not need.marker
            ):
                return False
            pinned = any(one.name == row and one.version for one in plan.sources)
            if pinned and lock.asked.get("sources") != sources_question(plan):
                return False
        else:
            needs = [Requirement(row.removeprefix("bound "))]
        for need in needs:
            version = versions.get(canonicalize_name(need.name))
            if version and not admits(str(need.specifier), version):
                return False
    return True
