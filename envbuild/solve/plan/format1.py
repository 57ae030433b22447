"""Read locks of format 1, which hold only pins, as the envbuild that wrote them did."""

from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.tables import rows_in
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease
from envbuild.knowledge.catalog.search import by_name, own_catalog
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import Lock, Source
from envbuild.lock.provided import installed_versions
from envbuild.solve.plan.completing import with_proofs, with_recipe_hashes
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.requirements import dependencies_of
from envbuild.solve.plan.sources import plan_source, sources_question, with_settings
from envbuild.solve.recipe.dependencies import Dependency


@cache
def _entries() -> dict[str, KnownPackage]:
    """Return the user's own catalog entries, and the shipped ones of that time."""
    shipped_then = rows_in(KnownPackage, [Path(__file__).with_suffix(".yaml")])
    return by_name((*own_catalog().entries, *shipped_then))


def _locked_release(pin: Source, releases: tuple[CatalogRelease, ...]) -> CatalogRelease | None:
    """Find the release that a pin is of: by an sdist's version, or else by the commit."""
    for release in releases:
        if pin.sdist and release.version == pin.sdist.version:
            return release
        if not pin.sdist and release.commit == pin.commit:
            return release
    return None


def _with_build_settings(pin: Source, dependency: Dependency | None, plan: Plan) -> Source:
    """Return the pin with the settings that it was built with at that time."""
    entry = _entries().get(pin.name)
    if not dependency or not (dependency.origin or (entry and entry.from_source)):
        return pin
    releases = entry.releases if entry else ()
    if release := _locked_release(pin, releases):
        source = plan_source(plan.cell, dependency, entry, release, plan.cuda)
        return with_settings(pin, source, plan.file.parent)
    # The catalog lacked this release, or did not record its commit. The newest stands in for it.
    stand_in = releases[0].model_copy(update={"commit": pin.commit}) if releases else None
    source = plan_source(plan.cell, dependency, entry, stand_in, plan.cuda)
    version = pin.sdist.version if pin.sdist else None
    return with_settings(pin, source, plan.file.parent).model_copy(update={"version": version})


def upgraded(lock: Lock, plan: Plan) -> Lock:
    """Add the build settings, from the recipe, the user's entries and the catalog of that time."""
    dependencies = dependencies_of(plan.cell.recipe, plan.python)
    sources = [_with_build_settings(pin, dependencies.get(pin.name), plan) for pin in lock.sources]
    lock = lock.model_copy(update={"sources": tuple(sources)})
    return with_recipe_hashes(with_proofs(lock, plan, _entries()), plan)


def follows_own_rows(lock: Lock, plan: Plan) -> bool:
    """Return whether the pins meet the user's own catalog, of which this format has no hashes."""
    versions = installed_versions(lock)
    present = {*versions, *(source.name for source in lock.sources)}
    own_entries = by_name(own_catalog().entries)
    for row in plan.own_rows:
        if entry := own_entries.get(row):
            needs = [Requirement(line) for line in entry.requires]
            required = {canonicalize_name(need.name) for need in needs if not need.marker}
            if not required <= present:
                return False
            has_release = any(source.name == row and source.version for source in plan.sources)
            if has_release and lock.asked.get("sources") != sources_question(plan):
                return False
        else:
            needs = [Requirement(row.removeprefix("bound "))]
        for need in needs:
            version = versions.get(canonicalize_name(need.name))
            if version and not admits(str(need.specifier), version):
                return False
    return True
