"""Join what the recipe and the catalog say of a package that is built from source."""

import os
import re
from dataclasses import replace
from pathlib import Path

from envbuild.catalog.entries import KnownPackage
from envbuild.catalog.releases import Release
from envbuild.compat.versions import EVERY
from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.core.files import key_of, sha256_of
from envbuild.core.secrets import is_secret, mask_credentials, without_login
from envbuild.lock.model import MASK, Patch, Source
from envbuild.plan.model import Plan, SourcePlan
from envbuild.recipe.dependencies import Dependency
from envbuild.recipe.loader import Cell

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
    release: Release | None,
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


def _public(variables: dict[str, str]) -> dict[str, str]:
    return {k: MASK if is_secret(k, value) else value for k, value in sorted(variables.items())}


def with_settings(pin: Source, source: SourcePlan, folder: Path) -> Source:
    """The pin, with all else that its build needs. `folder` is the recipe's."""
    # Over ssh, the name before the host is an account.
    is_account = re.match(r"ssh://[\w.-]+@", source.address)
    address = (source.address if is_account else without_login(source.address)).partition("?")[0]
    own = (Patch.of(path, (folder / path).read_bytes()) for path in source.patches)
    public = is_remote(source) or source.kind == "shipped"
    return pin.model_copy(
        update={
            "version": source.version,
            "address": (address if is_account else mask_credentials(address)) if public else "",
            "archive": source.archive and mask_credentials(source.archive),
            "subdir": source.subdir,
            "env": _public(dict(source.env)),
            "patches": (*source.known_patches, *own),
            "port": source.port,
            "editable": source.editable,
            "arguments": tuple(map(mask_credentials, source.arguments)),
            "headers": source.headers,
            "sm": source.sm,
            "job_memory": source.job_memory,
        }
    )


def settings_key(cell: Cell) -> str:
    """A hash of what the recipe itself says of how its packages are built, and of its assets."""

    def patch_key(path: Text) -> str | None:
        file = cell.file.parent / _from_recipe(cell.file, path)
        return sha256_of(file) if file.is_file() else None

    settings = (
        (
            dependency.name,
            _public(dict(dependency.env)),
            list(map(patch_key, dependency.patches)),
            dependency.port,
            editable,
            *dependency.arguments,
        )
        for dependencies in cell.recipe.dependencies.values()
        for dependency in dependencies
        if (editable := _is_editable(cell, dependency)) or dependency.changes_source
    )
    assets = sorted((asset.meaning, asset.license or "") for asset in cell.recipe.assets or ())
    return key_of(sorted(map(key_of, settings)), *assets)
