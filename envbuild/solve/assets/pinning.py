"""A recipe's assets in, the lock's out."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from packaging.version import Version
from pydantic import ValidationError

from envbuild.core.document import Text, shown, suggest
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.parallel import run_all
from envbuild.core.secrets import redact, without_login
from envbuild.lock.asset_places import places_of
from envbuild.lock.model import Asset, AssetFile, Lock
from envbuild.lock.provided import installed_versions
from envbuild.solve.assets.hub_files import needed_files
from envbuild.solve.plan.sources import path_of
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.loader import Cell
from envbuild.store.addresses import conda_file, index_file
from envbuild.store.asset_downloads import plain_name
from envbuild.store.cache import Cache
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.local_assets import files_at, remembered_sha256
from envbuild.store.settings import pip_mirrors

# Each file takes a line of the lock, whose size is limited.
MAX_FILES = 20_000
_PAGE_STARTS = (b"<!doctype html", b"<html")
_LFS_POINTER = b"version https://git-lfs"


class WebPage(InputError):
    """A server sent a page, such as a login form, in place of a file."""


def _refuse_stand_in(file: Path, place: str, request: AssetRequest) -> None:
    """Both come with no error, under the name of the file that was wanted."""
    with file.open("rb") as content:
        start = content.read(1024).lstrip().lower()
    if start.startswith(_LFS_POINTER):
        cause = f"{place} is a pointer of Git LFS, and not the file itself"
        fix = "Run `git lfs pull`." if request.kind == "path" else "Give the address of the file."
        raise InputError(cause, fix, request.where)
    if request.kind in ("url", "torch_hub") and not file.stat().st_size:
        cause = f"{shown(request.source)} gives nothing, and not the file {place}"
        raise WebPage(cause, "Try again later, or correct the address.", request.where)
    is_page = start.startswith(_PAGE_STARTS) and not place.endswith((".html", ".htm"))
    if is_page and request.kind != "path":
        cause = f"{shown(request.source)} gives a web page, and not the file {place}"
        fix = "Give the address of the file itself, or download it and name it under `path`."
        raise WebPage(cause, fix, request.where)


def _refuse_too_many(files: int, request: AssetRequest) -> None:
    if files > MAX_FILES:
        cause = f"with {request.name}, the assets have more than {MAX_FILES:,} files"
        raise InputError(cause, "Name fewer, or pack them into one archive.", request.where)


def _is_blob(file: Path, blob: str) -> bool:
    digest = hashlib.new(
        "sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % file.stat().st_size
    )
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == blob


def _matching(paths: Sequence[str], request: AssetRequest) -> Iterator[str]:
    for pattern in request.files:
        whole = f"{pattern}*" if pattern.endswith("/") else pattern
        found = [path for path in paths if path == whole or fnmatchcase(path, whole)]
        if not found and "*" not in pattern:
            near = suggest(pattern, paths, 0.5)
            fix = f"Did you mean {near}?" if near else "Correct `files`."
            raise InputError(f"{request.name} has no file {shown(pattern)}", fix, request.where)
        yield from found


class _Pinner:
    def __init__(self, lock: Lock, cell: Cell, downloader: Downloader) -> None:
        self._lock, self._cell, self._downloader = lock, cell, downloader

    @cached_property
    def _versions(self) -> dict[str, str]:
        return installed_versions(self._lock)

    def _chosen_for(self, request: AssetRequest) -> str:
        by_name = request.kind in ("timm", "torchvision")
        facts = [f"{request.kind} {self._versions.get(request.kind)}"] if by_name else []
        if request.kind in ("hf", "timm") and not request.files and "safetensors" in self._versions:
            facts.append("safetensors")
        return ", ".join(facts)

    def pin(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        chosen_for = self._chosen_for(request)
        try:
            if request.kind == "path":
                asset = self._on_disk(request, earlier)
            elif earlier and earlier.chosen_for == chosen_for:
                asset = earlier
            else:
                asset = self._remote(request, earlier)
        except ValidationError as error:
            cause = f"{request.name} cannot be locked: {shown(str(error.errors()[0]['input']))}"
            fix = "Leave that file out, or rename it."
            raise InputError(f"{cause} is not a usable name or hash", fix, request.where) from None
        except EnvbuildError as error:
            raise type(error)(error.cause, error.fix, error.where or request.where) from None
        settings = {"asked": request.meaning, "chosen_for": chosen_for, "license": request.license}
        return asset.model_copy(update=settings)

    def _remote(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        if self._downloader.offline:
            cause = f"{request.name} is not in the lock yet, and --offline forbids looking it up"
            raise EnvbuildError(cause, "Run `envbuild lock` where the asset can be reached.")
        if request.kind in ("timm", "torchvision"):
            request = self._by_name(request)
        if request.kind != "hf":
            return self._at_address(request)
        return self._on_hub(request, earlier if earlier and earlier.name == request.name else None)

    def _on_disk(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        path = path_of(self._cell, request.source)
        if self._cell.file.is_relative_to(path.resolve()):
            cause = f"{path} holds the recipe, and so its lock and its outputs too"
            raise InputError(cause, "Name only the files or the folders with the weights.")
        if not (found := files_at(path, request.name)):
            if earlier:  # the cache or --files may still have it
                return earlier
            cause = f"{path} {'holds no file' if path.exists() else 'does not exist'}"
            raise InputError(cause, "Correct `path`. It starts at the recipe's folder.")
        _refuse_too_many(len(found), request)
        files = []
        for place, file in sorted(found.items()):
            _refuse_stand_in(file, place, request)
            sha256 = remembered_sha256(file, self._downloader.cache)
            files.append(AssetFile(path=place, size=file.stat().st_size, sha256=sha256))
        return Asset(kind="path", name=request.name, asked=request.meaning, files=tuple(files))

    def _at_address(self, request: AssetRequest) -> Asset:
        known = request.sha256 if request.sha256 and self._downloader.has(request.sha256) else None
        file, sha256 = self._downloader.fetch_unpinned(
            request.source, pip_mirrors().transport, plain_name(request.name), known
        )
        _refuse_stand_in(file, request.name, request)
        if request.sha256 not in (None, sha256):
            cause = f"{shown(request.source)} has the sha256 {sha256}, and not the one given"
            raise EnvbuildError(
                cause, "Find out which is right, then correct `sha256` or the address."
            )
        return Asset(
            kind="torch_hub" if request.kind == "torch_hub" else "url",
            name=request.name,
            asked=request.meaning,
            address=redact(without_login(request.source).partition("?")[0]),
            files=(AssetFile(path=request.name, size=file.stat().st_size, sha256=sha256),),
        )

    def _on_hub(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        from envbuild.store import hub

        name, revision = request.name, request.rev or "main"
        model = hub.look_up(name, (earlier and earlier.commit) or revision, request.where)
        paths = sorted(set(_matching(list(model.files), request)))
        if request.files and not paths:
            raise InputError(f"no file of {name} matches `files`", "Correct the patterns.")
        paths = paths or needed_files(model.files, safetensors="safetensors" in self._versions)
        if not request.files and paths in ([], ["README.md"]):
            raise InputError(
                f"{name} has no file for torch", "Name those that you need in `files`."
            )
        if model.is_gated:
            largest = max(paths, key=lambda path: model.files[path].size)
            hub.require_access(name, model.commit, largest, request.where)

        def pinned(path: str) -> AssetFile:
            listed = model.files[path]
            if not (sha256 := listed.sha256):
                address = hub.remote_address(name, model.commit, path)
                file, sha256 = self._downloader.fetch_unpinned(*address, plain_name(path))
                if not _is_blob(file, listed.blob):
                    cause = f"the hub sent other bytes for {path} of {name} than it lists"
                    raise EnvbuildError(cause, "Check HF_ENDPOINT and the proxy, and run again.")
            return AssetFile(path=path, size=listed.size, sha256=sha256)

        return Asset(
            kind="hf",
            name=name,
            asked=request.meaning,
            revision=request.rev,
            commit=model.commit,
            card_license=model.license,
            files=tuple(run_all(pinned, paths, PARALLEL)),
        )

    def _by_name(self, request: AssetRequest) -> AssetRequest:
        """The request for what the locked library downloads under this name."""
        from envbuild.solve.assets import model_urls as named

        lock, library = self._lock, request.kind
        files = [index_file(one, lock.python) for one in lock.wheels if one.name == library]
        files += [conda_file(one) for one in lock.conda if one.name == library]
        if not files:
            cause = f"the environment has no ready-made {library} to look {request.name} up in"
            raise InputError(cause, f"Add {library} to `packages`.")
        package, version = self._downloader.fetch(files[0]), self._versions[library]
        known = (
            named.timm_weights(package, hub_first=Version(version).release >= (0, 8))
            if library == "timm"
            else named.torchvision_weights(package)
        )
        if not (weights := known.get(request.name)):
            near = suggest(request.name, known)
            fix = f"Did you mean {near}?" if near else "Name them under `hf` or `torch_hub`."
            raise InputError(f"{library} {version} has no weights for {request.name}", fix)
        if not weights.hub:
            name = posixpath.basename(urlsplit(weights.url).path)
            source = Text.at(weights.url, request.where)
            return replace(request, kind="torch_hub", source=source, name=name)
        name, _, rev = weights.hub.partition("@")
        # For a .bin, timm takes its safetensors twin if it can, as the usual choice does.
        only = () if weights.hub_file.endswith(".bin") else tuple(filter(None, [weights.hub_file]))
        return replace(request, kind="hf", name=name, rev=rev or None, files=only)


def _refuse_clashes(pairs: Sequence[tuple[AssetRequest, Asset]]) -> None:
    taken: dict[str, tuple[object, AssetRequest]] = {}
    files = 0
    for request, asset in pairs:
        _refuse_too_many(files := files + len(asset.files), request)
        for place, content in places_of(asset).items():
            mark = content.sha256 if isinstance(content, AssetFile) else content
            claims = {place: mark} | dict.fromkeys(map(str, PurePosixPath(place).parents), "folder")
            for path, claim in claims.items():
                held, first = taken.setdefault(path, (claim, request))
                if held != claim:
                    cause = f"this asset and the one at {first.where} would both be {path}"
                    fix = "Remove one, or give it another place with `to`."
                    raise InputError(cause, fix, request.where)


def with_assets(lock: Lock, cell: Cell, downloader: Downloader, earlier: Lock | None) -> Lock:
    """Keep each pin of `earlier` that the recipe still asks for. A file on disk is read anew."""
    pins = {asset.asked: asset for asset in earlier.assets} if earlier else {}
    pinner, requests = _Pinner(lock, cell, downloader), cell.recipe.assets or ()
    pairs = [(request, pinner.pin(request, pins.get(request.meaning))) for request in requests]
    _refuse_clashes(pairs)
    assets = sorted((asset for _, asset in pairs), key=lambda one: (one.kind, one.name, one.asked))
    return lock.model_copy(update={"assets": tuple(assets)})


def as_on_disk(lock: Lock, cell: Cell, cache: Cache) -> Lock:
    """A current lock, with what its files on disk hold now."""
    if not any(asset.kind == "path" for asset in lock.assets):
        return lock
    return with_assets(lock, cell, Downloader(cache, offline=True), lock)


def locations_of(cell: Cell) -> dict[tuple[str, str], str]:
    """Where this user reaches each file that is not on the hub, as `asset_downloads` takes it."""
    found = {}
    for request in cell.recipe.assets or ():
        if request.kind == "path":
            for place, file in files_at(path_of(cell, request.source), request.name).items():
                found[request.meaning, place] = file.absolute().as_uri()
        elif request.kind in ("url", "torch_hub"):
            found[request.meaning, request.name] = str(request.source)
    return found
