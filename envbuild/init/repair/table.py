"""The one table that turns a diagnosis into amendments of the recipe."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from envbuild.init.recipe_file import EntryKey, RecipeFile, asset_name, gap_name_of
from envbuild.init.repair import additions
from envbuild.init.repair.amendments import AddHeaders, Amendment, Drop, Keep, Loosen, Remedy
from envbuild.init.repair.diagnoses import (
    BuildFailure,
    ConflictingPackage,
    DeadAsset,
    Diagnosis,
    FailedImports,
    LaterDependencies,
    MissingDownload,
    MissingHeaders,
    MissingLibraries,
    MissingModules,
    MissingProgram,
    MissingSearchPath,
    NetworkFailure,
    OutdatedPin,
    PinsWithoutWheels,
    RemovedName,
    UnmetRequirements,
    VersionConflict,
)
from envbuild.init.repair.under_repair import RecipeUnderRepair
from envbuild.solve.recipe.repository import Remark

_SEE_GAPS = "left out, see `gaps`"


def _loosen(file: RecipeFile, key: EntryKey, requirement: str, why: str) -> Loosen:
    comment = f"{file.requirement_of(key)} became {requirement}: {why}"
    return Loosen(key, requirement, comment, f"{file.location_of(key)}: {comment}")


def _change_nothing(failure: NetworkFailure, recipe: RecipeUnderRepair) -> list[Remedy]:
    return []


def _without_version(requirement: str) -> str:
    return re.split(r"[ <>=!~]", requirement)[0]


def _why_it_conflicts(package: ConflictingPackage, conflict: VersionConflict) -> str:
    if not package.exists:
        return "there is no such package"
    rivals = [rival.requirement for rival in conflict.packages if rival != package]
    if rivals:
        return f"it conflicts with {', '.join(rivals)}"
    return f"it cannot be had with torch {conflict.torch} and Python {conflict.python}"


def _loosen_or_drop(conflict: VersionConflict, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Offer to remove a package's version, or else to drop it if no main script reaches it.

    Optional packages give way first, then those with a version to remove, and NumPy last.
    """

    def reluctance(package: ConflictingPackage) -> tuple[bool, bool, bool]:
        is_required = package.name not in recipe.optional_packages
        has_no_version = _without_version(package.requirement) == package.requirement
        return is_required, has_no_version, package.name == "numpy"

    file = recipe.file
    remedies = []
    for package in sorted(conflict.packages, key=reluctance):
        key = file.key_of_package(package.name)
        # Entries under `packages` were chosen for this torch, or have a source.
        if key is None or key.section == "packages":
            continue
        why = _why_it_conflicts(package, conflict)
        is_optional = package.name in recipe.optional_packages
        any_version = _without_version(package.requirement)
        if not package.exists and package.name in sys.stdlib_module_names:
            comment = f"left {file.requirement_of(key)} out: it is part of Python itself"
            drop = Drop(key, Remark(comment), comment, f"{file.location_of(key)}: {comment}")
            return [Remedy((drop,))]
        if any_version != package.requirement and not recipe.has_hashes(package.name):
            loosen = _loosen(file, key, any_version, why)
            remedies.append(Remedy((loosen,), Keep.IF_NEEDED, needs_trial=not is_optional))
        elif is_optional and package.name not in recipe.reached_packages:
            comment = f"left {file.requirement_of(key)} out: {why}"
            gap = Remark(comment, name=package.name)
            drop = Drop(key, gap, comment, f"{file.location_of(key)}: {comment}")
            remedies.append(Remedy((drop,), Keep.IF_NEEDED))
    return remedies


def _move_to_wheels(diagnosis: PinsWithoutWheels, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Move each pin to the first release that has a wheel."""
    why = f"no earlier release has a wheel for Python {diagnosis.python}"
    amendments = []
    for pin in diagnosis.pins:
        if not recipe.has_hashes(pin.name):
            key = EntryKey("pip", pin.name)
            amendments.append(_loosen(recipe.file, key, pin.requirement_with_wheel, why))
    return [Remedy(tuple(amendments), Keep.ON_SUCCESS)]


def _drop_asset(diagnosis: DeadAsset, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Drop an asset that `init` guessed from the code and that does not exist."""
    asset = diagnosis.asset
    key = EntryKey("assets", asset_name(asset))
    what = f"the weights {asset.name} were left out: {diagnosis.reason}"
    gap = Remark(what, name=gap_name_of(asset))
    return [Remedy((Drop(key, gap, _SEE_GAPS, f"{asset.where}: {what}"),))]


def _drop_if_all_optional(
    messages: Mapping[str, str], why: str, recipe: RecipeUnderRepair
) -> list[Remedy]:
    """Drop broken packages, unless a main script needs one: the build then fails anyway."""
    amendments = []
    for name, message in messages.items():
        key = recipe.file.key_of_package(name)
        if key is None or name not in recipe.optional_packages:
            return []
        gap = Remark(f"{name} was left out: {why}", name=name)
        outcome = "No main script is sure to import it, so it is left out of the recipe."
        amendments.append(Drop(key, gap, _SEE_GAPS, f"{message}\n{outcome}"))
    return [Remedy(tuple(amendments))]


def _drop_unbuildable(failure: BuildFailure, recipe: RecipeUnderRepair) -> list[Remedy]:
    return _drop_if_all_optional({failure.package: failure.message}, "it does not build", recipe)


def _drop_unimportable(failures: FailedImports, recipe: RecipeUnderRepair) -> list[Remedy]:
    messages = {failure.package: failure.message for failure in failures.imports}
    return _drop_if_all_optional(messages, "it cannot be imported", recipe)


def _add_headers(missing: MissingHeaders, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Give a package's build the library that it did not find."""
    entries = recipe.settings.dependencies.get(missing.package)
    key = recipe.file.key_of_package(missing.package)
    if not entries or not key or missing.conda_package in entries[0].headers:
        return []
    comment = f"its build needs {missing.lacking}"
    return [Remedy((AddHeaders(key, missing.conda_package, comment),))]


def _upper_bound(
    package: str, last_release: str, why: str, recipe: RecipeUnderRepair
) -> list[Amendment]:
    """Bound a package, unless the recipe chooses its version."""
    entries = recipe.settings.dependencies.get(package)
    if not entries or not recipe.file.is_unedited():
        return [additions.pip_entry(package, f"{package}<={last_release}", why)]
    key = recipe.file.key_of_package(package)
    if key is None or key.section != "pip" or entries[0].specifier:
        return []
    bounded = replace(entries[0], specifier=f"<={last_release}")
    return [_loosen(recipe.file, key, bounded.requirement, why)]


def _bound_package(removed: RemovedName, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Hold a package to its last release with a name."""
    why = f"{removed.needed_by} uses {removed.name}, which later releases lack"
    return [Remedy(tuple(_upper_bound(removed.package, removed.last_release, why, recipe)))]


def _move_dependencies_back(later: LaterDependencies, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Hold what a package needs to the releases of that package's day."""
    why = f"{later.package} imports only with the releases of its own day"
    amendments = []
    for release in later.releases:
        amendments += _upper_bound(release.package, release.version, why, recipe)
    return [Remedy(tuple(amendments))]


def _raise_pin(outdated: OutdatedPin, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Move a pin up to a release that works."""
    entries = recipe.settings.dependencies.get(outdated.package)
    key = recipe.file.key_of_package(outdated.package)
    if not entries or key is None or key.section != "pip":
        return []
    if not entries[0].specifier or recipe.has_hashes(outdated.package):
        return []
    raised = replace(entries[0], specifier=f"=={outdated.working_release}")
    return [Remedy((_loosen(recipe.file, key, raised.requirement, outdated.why),))]


_Row: TypeAlias = Callable[[Any, RecipeUnderRepair], list[Remedy]]

# These rows only add lines, so they can also advise the owner of an edited recipe.
_ADDING_ROWS: Mapping[type[Diagnosis], _Row] = {
    UnmetRequirements: additions.add_requirements,
    MissingLibraries: additions.add_libraries,
    MissingProgram: additions.add_program,
    MissingModules: additions.add_modules,
    MissingSearchPath: additions.add_search_path,
    MissingDownload: additions.add_asset,
    RemovedName: _bound_package,
    LaterDependencies: _move_dependencies_back,
}
TABLE: Mapping[type[Diagnosis], _Row] = {
    VersionConflict: _loosen_or_drop,
    PinsWithoutWheels: _move_to_wheels,
    OutdatedPin: _raise_pin,
    DeadAsset: _drop_asset,
    MissingHeaders: _add_headers,
    BuildFailure: _drop_unbuildable,
    FailedImports: _drop_unimportable,
    NetworkFailure: _change_nothing,
    **_ADDING_ROWS,
}


def remedies_for(diagnosis: Diagnosis, recipe: RecipeUnderRepair) -> list[Remedy]:
    """List the ways to answer a diagnosis, the preferred one first."""
    if type(diagnosis) not in _ADDING_ROWS and not recipe.file.is_unedited():
        return []
    remedies = TABLE[type(diagnosis)](diagnosis, recipe)
    return [remedy for remedy in remedies if remedy.amendments]
