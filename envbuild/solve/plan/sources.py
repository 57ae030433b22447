"""Join what the recipe and the catalog say of a package that is built from source."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.core.files import key_of, sha256_of
from envbuild.core.secrets import is_secret, mask_argument, mask_credentials, public_url
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease
from envbuild.knowledge.compat.versions import EVERY
from envbuild.lock.model import MASK, Patch, Source
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell

_ADDRESSED = ("git", "url", "wheels")


def _from_recipe(file: Path, path: Text) -> str:
    """A path that was written in any file of `extends`, as seen from the recipe's own folder."""
    written, folder = os.path.expanduser(path), Path(path.where.file).parent.resolve()
    if folder == file.parent or os.path.isabs(written):
        return written
    return Path(os.path.relpath(folder / written, file.parent)).as_posix()


def path_of(cell: Cell, written: Text) -> Path:
    return cell.file.parent / _from_recipe(cell.file, written)


def project_of(cell: Cell) -> Path | None:
    written = cell.recipe.project
    return (
        Path(os.path.realpath(cell.file.parent / _from_recipe(cell.file, written)))
        if written
        else None
    )


def _is_editable(cell: Cell, dependency: Dependency) -> bool:
    if dependency.editable is not None:
        return dependency.editable
    if not (
        dependency.origin and dependency.origin.kind == "path" and (project := project_of(cell))
    ):
        return False
    folder = Path(
        os.path.realpath(cell.file.parent / _from_recipe(cell.file, dependency.origin.address))
    )
    return folder.is_relative_to(project) and not folder.is_file()


def _arguments(known: tuple[str, ...], own: tuple[str, ...]) -> tuple[str, ...]:
    """The recipe's replace the catalog's of the same name."""
    named = {word.partition("=")[0] for word in own}
    return (*(word for word in known if word.partition("=")[0] not in named), *own)


def plan_source(
    cell: Cell,
    dependency: Dependency,
    entry: KnownPackage | None,
    release: CatalogRelease | None,
    cuda: str | None,
) -> SourcePlan:
    known, file = entry or KnownPackage(name=dependency.name), cell.file
    if (origin := dependency.origin) and origin.kind == "wheels":
        return SourcePlan(
            dependency.name,
            "wheels",
            str(origin.address),
            specifier=dependency.specifier,
            where=dependency.where,
        )
    common = SourcePlan(
        dependency.name,
        "path",
        "",
        env={**known.build_variables(cuda), **dependency.env},
        patches=tuple(_from_recipe(file, patch) for patch in dependency.patches),
        port=dependency.port or known.port,
        editable=_is_editable(cell, dependency),
        build_requires=tuple(sorted({*known.build_requires, *dependency.build_requires})),
        arguments=_arguments(known.build_arguments(cuda), dependency.arguments),
        headers=tuple(sorted({*known.headers, *dependency.headers})),
        sm=release.sm if release and release.sm != EVERY else "",
        job_memory=known.job_memory,
        overrides=known.overrides,
        not_secret=cell.recipe.not_secret or (),
        known=known.from_source and not known.reads_requirements,
        where=dependency.where,
    )
    if origin:
        address = str(origin.address)
        if origin.kind == "path":
            address = _from_recipe(file, origin.address)
        elif origin.kind == "git" and ":" not in address:
            address = os.path.normpath(file.parent / _from_recipe(file, origin.address))
        # A fork's repository is laid out as the original is. A folder may be any part of it.
        subdir = origin.subdir or (known.subdir if origin.kind == "git" else None)
        return replace(common, kind=origin.kind, address=address, rev=origin.rev, subdir=subdir)
    if release is None or known.kind in ("index", "torch", "paper"):
        cause = f"{dependency.name} is not built from source, so it takes only a version"
        raise InputError(cause, "Add `sdist: VERSION`, `git`, `url` or `path`.", dependency.where)
    archive = known.archive and known.archive.replace("{rev}", release.commit or release.rev or "")
    kind = "git" if known.kind == "sdist" and release.rev else known.kind
    return replace(
        common,
        kind=kind,
        address=release.version if kind == "sdist" else known.address,
        subdir=known.subdir,
        version=release.version,
        rev=release.rev,
        commit=release.commit,
        archive=None if kind == "sdist" else archive,
        known_patches=known.patches(release),
    )


def is_remote(source: SourcePlan) -> bool:
    return source.kind in _ADDRESSED and bool(re.match(r"\w[^/]*:(?!///)", source.address))


def location(plan: Plan, source: SourcePlan) -> str:
    """The address as this user reaches it: with credentials, or as a path on this machine."""
    on_disk = source.kind == "path" or (source.kind == "git" and ":" not in source.address)
    return str(plan.file.parent / Path(source.address).expanduser()) if on_disk else source.address


def public_build_variables(
    variables: Mapping[str, str], not_secret: Collection[str]
) -> dict[str, str]:
    """Mask the secrets among a package's build variables."""
    return {
        name: MASK if name not in not_secret and is_secret(name, value) else value
        for name, value in sorted(variables.items())
    }


def with_settings(pin: Source, source: SourcePlan, folder: Path) -> Source:
    """The pin, with all else that its build needs. `folder` is the recipe's."""
    own = (Patch.of(path, (folder / path).read_bytes()) for path in source.patches)
    public = is_remote(source) or source.kind == "shipped"
    return pin.model_copy(
        update={
            "version": source.version,
            "address": public_url(source.address) if public else "",
            "archive": source.archive and mask_credentials(source.archive),
            "subdir": source.subdir,
            "env": public_build_variables(source.env, source.not_secret),
            "patches": (*source.known_patches, *own),
            "port": source.port,
            "editable": source.editable,
            "arguments": tuple(mask_argument(word, source.not_secret) for word in source.arguments),
            "headers": source.headers,
            "sm": source.sm,
            "job_memory": source.job_memory,
        }
    )


def settings_key(cell: Cell) -> str:
    """Hash what the recipe itself says of how its packages are built, and of its assets."""
    not_secret = cell.recipe.not_secret or ()

    def public_settings(dependency: Dependency) -> tuple[dict[str, str], tuple[str, ...]]:
        arguments = tuple(mask_argument(word, not_secret) for word in dependency.arguments)
        return public_build_variables(dependency.env, not_secret), arguments

    return settings_hash(cell, public_settings, lambda asset: asset.meaning)


def settings_hash(
    cell: Cell,
    public_settings: Callable[[Dependency], tuple[dict[str, str], tuple[str, ...]]],
    asset_hash: Callable[[AssetRequest], str],
) -> str:
    """Hash the settings by one lock format's rule for secrets.

    `public_settings` returns a package's variables and arguments as that format hashes them.
    """

    def patch_key(path: Text) -> str | None:
        file = cell.file.parent / _from_recipe(cell.file, path)
        return sha256_of(file) if file.is_file() else None

    packages = []
    for dependencies in cell.recipe.dependencies.values():
        for dependency in dependencies:
            editable = _is_editable(cell, dependency)
            if editable or dependency.changes_source:
                variables, arguments = public_settings(dependency)
                patches = list(map(patch_key, dependency.patches))
                settings = (variables, patches, dependency.port, editable, *arguments)
                packages.append(key_of((dependency.name, *settings)))
    assets = sorted((asset_hash(asset), asset.license or "") for asset in cell.recipe.assets or ())
    return key_of(sorted(packages), *assets)
