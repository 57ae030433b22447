"""Join what the recipe and the catalog say of a package that is built from source."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.core.files import key_of, sha256_of
from envbuild.core.secrets import (
    is_secret,
    mask_argument,
    mask_credentials,
    public_url,
    stable_address,
)
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease
from envbuild.knowledge.compat.versions import EVERY
from envbuild.lock.model import MASK, Patch, Source
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell
from envbuild.solve.recipe.origins import Origin

# The kinds of source whose address may be a URL.
_ADDRESSED = ("git", "url", "wheels")


def _from_recipe(file: Path, path: Text) -> str:
    """Make a path relative to the recipe's folder. A file that it extends may have named it."""
    written, folder = os.path.expanduser(path), Path(path.where.file).parent.resolve()
    if folder == file.parent or os.path.isabs(written):
        return written
    return Path(os.path.relpath(folder / written, file.parent)).as_posix()


def path_of(cell: Cell, written: Text) -> Path:
    """Return the place on this machine of a path that the recipe names."""
    return cell.file.parent / _from_recipe(cell.file, written)


def project_of(cell: Cell) -> Path | None:
    """Return the checkout that the recipe is for, with links resolved."""
    written = cell.recipe.project
    return Path(os.path.realpath(path_of(cell, written))) if written else None


def _is_editable(cell: Cell, dependency: Dependency) -> bool:
    """Return whether the package is editable. By default, a folder inside the project is."""
    if dependency.editable is not None:
        return dependency.editable
    origin = dependency.origin
    if not origin or origin.kind != "path":
        return False
    project = project_of(cell)
    folder = Path(os.path.realpath(path_of(cell, origin.address)))
    return project is not None and folder.is_relative_to(project) and not folder.is_file()


def _arguments(known: tuple[str, ...], from_recipe: tuple[str, ...]) -> tuple[str, ...]:
    """Join the catalog's build arguments and the recipe's, which replace those of the same name."""
    named = {word.partition("=")[0] for word in from_recipe}
    return (*(word for word in known if word.partition("=")[0] not in named), *from_recipe)


def plan_source(
    cell: Cell,
    dependency: Dependency,
    entry: KnownPackage | None,
    release: CatalogRelease | None,
    cuda: str | None,
) -> SourcePlan:
    """Plan a package's build, from the source that the recipe names or else from the catalog's."""
    known, origin = entry or KnownPackage(name=dependency.name), dependency.origin
    if origin and origin.kind == "wheels":
        return SourcePlan(
            dependency.name,
            "wheels",
            str(origin.address),
            specifier=dependency.specifier,
            where=dependency.where,
        )
    settings = SourcePlan(
        dependency.name,
        kind="path",  # the kind and the address are set below
        address="",
        env={**known.build_variables(cuda), **dependency.env},
        patches=tuple(_from_recipe(cell.file, patch) for patch in dependency.patches),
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
        return _from_origin(settings, cell, origin, known)
    if release is None or known.kind in ("index", "torch", "paper"):
        cause = f"{dependency.name} is not built from source, so it takes only a version"
        raise InputError(cause, "Add `sdist: VERSION`, `git`, `url` or `path`.", dependency.where)
    archive = known.archive and known.archive.replace("{rev}", release.commit or release.rev or "")
    kind = "git" if known.kind == "sdist" and release.rev else known.kind
    return replace(
        settings,
        kind=kind,
        address=release.version if kind == "sdist" else known.address,
        subdir=known.subdir,
        version=release.version,
        rev=release.rev,
        commit=release.commit,
        archive=None if kind == "sdist" else archive,
        known_patches=known.patches(release),
    )


def _from_origin(
    settings: SourcePlan, cell: Cell, origin: Origin, known: KnownPackage
) -> SourcePlan:
    """Complete the settings with the source that the recipe names."""
    address = str(origin.address)
    if origin.kind == "path":
        address = _from_recipe(cell.file, origin.address)
    elif origin.kind == "git" and ":" not in address:
        address = os.path.normpath(path_of(cell, origin.address))
    # A fork's repository is laid out as the original is. A folder may be any part of it.
    subdir = origin.subdir or (known.subdir if origin.kind == "git" else None)
    return replace(settings, kind=origin.kind, address=address, rev=origin.rev, subdir=subdir)


def _is_remote(source: SourcePlan) -> bool:
    return source.kind in _ADDRESSED and bool(re.match(r"\w[^/]*:(?!///)", source.address))


def location(plan: Plan, source: SourcePlan) -> str:
    """Return the address as this user reaches it: with credentials, or as a local path."""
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
    """Return the pin with all else that its build needs. `folder` is the recipe's."""
    own_patches = (Patch.of(path, (folder / path).read_bytes()) for path in source.patches)
    public = _is_remote(source) or source.kind == "shipped"
    return pin.model_copy(
        update={
            "version": source.version,
            "address": public_url(source.address) if public else "",
            "archive": source.archive and mask_credentials(source.archive),
            "subdir": source.subdir,
            "env": public_build_variables(source.env, source.not_secret),
            "patches": (*source.known_patches, *own_patches),
            "port": source.port,
            "editable": source.editable,
            "arguments": tuple(mask_argument(word, source.not_secret) for word in source.arguments),
            "headers": source.headers,
            "sm": source.sm,
            "job_memory": source.job_memory,
        }
    )


def sources_question(plan: Plan) -> str:
    """Hash what decides the sources' pins. A lock of any format has this in `asked`."""
    pinned = []
    for source in plan.sources:
        if source.kind in ("path", "shipped"):
            continue
        if source.kind == "wheels":
            selector = f"{source.specifier}{plan.choice.build} {plan.python} {plan.glibc}"
        elif source.kind == "git":
            selector = source.rev or plan.cell.recipe.as_of or ""
        else:
            selector = source.rev or ""
        pinned.append((source.name, source.kind, stable_address(source.address), selector))
    return key_of(sorted(pinned), sorted(source.name for source in plan.sources))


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
        file = path_of(cell, path)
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
