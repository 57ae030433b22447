"""The one table that turns a diagnosis into amendments of the recipe."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envbuild.init.necessity import optional_packages_of
from envbuild.init.recipe_file import EntryKey, RecipeFile, asset_name, gap_name_of
from envbuild.init.repair.amendments import Add, Drop, Keep, Loosen, Remedy
from envbuild.init.repair.diagnoses import (
    BuildFailure,
    ConflictingPackage,
    DeadAsset,
    Diagnosis,
    FailedImports,
    MissingLibraries,
    MissingSearchPath,
    NetworkFailure,
    PinsWithoutWheels,
    VersionConflict,
)
from envbuild.solve.recipe.repository import Remark

_SEE_GAPS = "left out, see `gaps`"


@dataclass(frozen=True)
class RecipeUnderRepair:
    """An unedited recipe as it is on disk, and what the table needs to know about it."""

    file: RecipeFile

    @cached_property
    def optional_packages(self) -> set[str]:
        """Ask the import graph which of the recipe's packages no main script needs."""
        recipe = self.file.recipe
        if recipe.project is None:
            return set()
        return optional_packages_of(recipe, self.file.path.parent / recipe.project)

    def has_hashes(self, name: str) -> bool:
        """Return whether the authors vouch for certain files of a package. Its pin then stays."""
        return any(stated.name == name for stated in self.file.recipe.hashes or ())


def _loosen(file: RecipeFile, key: EntryKey, requirement: str, why: str) -> Loosen:
    comment = f"changed {file.requirement_of(key)} to {requirement}: {why}"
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
    """Offer to remove a package's version, or else to drop it if no main script needs it.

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
        if any_version != package.requirement and not recipe.has_hashes(package.name):
            loosen = _loosen(file, key, any_version, why)
            remedies.append(Remedy((loosen,), Keep.IF_NEEDED, needs_trial=not is_optional))
        elif is_optional:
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


def _add_debian_packages(missing: MissingLibraries, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Add the Debian package of each missing library to `apt`."""
    amendments: dict[str, Add] = {}
    for library in missing.libraries:
        package = library.debian_package
        reason = f"{library.needed_by} needs {library.soname}"
        message = f"{recipe.file.path}: added {package} to `apt`: {reason}"
        amendments.setdefault(package, Add(EntryKey("apt", package), None, reason, message))
    return [Remedy(tuple(amendments.values()))]


def _set_python_path(missing: MissingSearchPath, recipe: RecipeUnderRepair) -> list[Remedy]:
    """Set PYTHONPATH to the folders that the main scripts import from."""
    value = ":".join(missing.folders)
    message = f"{recipe.file.path}: set PYTHONPATH={value} under `env`, which a main script needs"
    variable = Add(
        EntryKey("env", "PYTHONPATH"), value, "a main script imports from there", message
    )
    return [Remedy((variable,))]


TABLE: Mapping[type[Diagnosis], Callable[[Any, RecipeUnderRepair], list[Remedy]]] = {
    VersionConflict: _loosen_or_drop,
    PinsWithoutWheels: _move_to_wheels,
    DeadAsset: _drop_asset,
    BuildFailure: _drop_unbuildable,
    FailedImports: _drop_unimportable,
    MissingLibraries: _add_debian_packages,
    MissingSearchPath: _set_python_path,
    NetworkFailure: _change_nothing,
}


def remedies_for(diagnosis: Diagnosis, recipe: RecipeUnderRepair) -> list[Remedy]:
    """List the ways to answer a diagnosis, the preferred one first."""
    remedies = TABLE[type(diagnosis)](diagnosis, recipe)
    return [remedy for remedy in remedies if remedy.amendments]
