"""Pin each of a recipe's assets by the sizes and hashes of its files."""

import hashlib
import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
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

if TYPE_CHECKING:
    from envbuild.solve.assets.model_urls import Weights

# Each file takes a line of the lock, whose size is limited.
MAX_FILES = 20_000
_PAGE_STARTS = (b"<!doctype html", b"<html")
_LFS_POINTER = b"version https://git-lfs"


class WebPage(InputError):
    """A server sent a page, such as a login form, in place of a file."""


class Untrustworthy(EnvbuildError):
    """A server sent other bytes than a hash promises."""


def _refuse_stand_in(file: Path, place: str, request: AssetRequest) -> None:
    """Refuse a pointer of Git LFS or a web page, which arrive under the file's name."""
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
    """Return whether the file has this git hash, which is all that the hub lists of small files."""
    digest = hashlib.new(
        "sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % file.stat().st_size
    )
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == blob


def _matching_files(paths: Sequence[str], request: AssetRequest) -> Iterator[str]:
    """Yield the paths that the request's `files` match. A name without a `*` must match one."""
    for pattern in request.files:
        glob = f"{pattern}*" if pattern.endswith("/") else pattern
        matches = [path for path in paths if path == glob or fnmatchcase(path, glob)]
        if not matches and "*" not in pattern:
            similar = suggest(pattern, paths, 0.5)
            fix = f"Did you mean {similar}?" if similar else "Correct `files`."
            raise InputError(f"{request.name} has no file {shown(pattern)}", fix, request.where)
        yield from matches


class _AssetPinner:
    """This pins assets for one lock, whose libraries have a say in the choice of files."""

    def __init__(self, lock: Lock, cell: Cell, downloader: Downloader) -> None:
        self._lock = lock
        self._cell = cell
        self._downloader = downloader

    @cached_property
    def _versions(self) -> dict[str, str]:
        return installed_versions(self._lock)

    def _chosen_for(self, request: AssetRequest) -> str:
        """Name what in the environment decides the files. If it changes, they are chosen anew."""
        facts = []
        if request.kind in ("timm", "torchvision"):
            facts.append(f"{request.kind} {self._versions.get(request.kind)}")
        if request.kind in ("hf", "timm") and not request.files and "safetensors" in self._versions:
            facts.append("safetensors")
        return ", ".join(facts)

    def pin(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        """Pin one asset. `earlier` is the last lock's pin for the same request."""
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
        """Pin an asset that has to be looked up on the network."""
        if self._downloader.offline:
            cause = f"{request.name} is not in the lock yet, and --offline forbids looking it up"
            raise EnvbuildError(cause, "Run `envbuild lock` where the asset can be reached.")
        if request.kind in ("timm", "torchvision"):
            request = self._by_name(request)
        if request.kind != "hf":
            return self._at_address(request)
        return self._on_hub(request, earlier if earlier and earlier.name == request.name else None)

    def _on_disk(self, request: AssetRequest, earlier: Asset | None) -> Asset:
        """Pin a file or a folder on this machine."""
        path = path_of(self._cell, request.source)
        if self._cell.file.is_relative_to(path.resolve()):
            cause = f"{path} holds the recipe, and so its lock and its outputs too"
            raise InputError(cause, "Name only the files or the folders with the weights.")
        local_files = files_at(path, request.name)
        if not local_files:
            if earlier:  # the cache or --files may still have it
                return earlier
            cause = f"{path} {'holds no file' if path.exists() else 'does not exist'}"
            raise InputError(cause, "Correct `path`. It starts at the recipe's folder.")
        _refuse_too_many(len(local_files), request)
        files = []
        for place, file in sorted(local_files.items()):
            _refuse_stand_in(file, place, request)
            sha256 = remembered_sha256(file, self._downloader.cache)
            files.append(AssetFile(path=place, size=file.stat().st_size, sha256=sha256))
        return Asset(kind="path", name=request.name, asked=request.meaning, files=tuple(files))

    def _at_address(self, request: AssetRequest) -> Asset:
        """Download a file and pin it. One that the cache has under its stated hash is reused."""
        known = request.sha256 if request.sha256 and self._downloader.has(request.sha256) else None
        file, sha256 = self._downloader.fetch_unpinned(
            request.source, pip_mirrors().transport, plain_name(request.name), known
        )
        _refuse_stand_in(file, request.name, request)
        if request.sha256 not in (None, sha256):
            cause = f"{shown(request.source)} has the sha256 {sha256}, and not the one given"
            raise Untrustworthy(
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
        """Pin a model on the Hugging Face hub, at the earlier pin's commit if there is one."""
        from envbuild.store import hub

        name, revision = request.name, request.rev or "main"
        model = hub.look_up(name, (earlier and earlier.commit) or revision, request.where)
        paths = self._files_to_take(list(model.files), request)
        if model.is_gated:
            largest = max(paths, key=lambda path: model.files[path].size)
            hub.require_access(name, model.commit, largest, request.where)

        def pinned(path: str) -> AssetFile:
            """Pin one file. The hub lists no sha256 for a small one, so that is downloaded."""
            listed = model.files[path]
            sha256 = listed.sha256
            if not sha256:
                address = hub.remote_address(name, model.commit, path)
                file, sha256 = self._downloader.fetch_unpinned(*address, plain_name(path))
                if not _is_blob(file, listed.blob):
                    cause = f"the hub sent other bytes for {path} of {name} than it lists"
                    raise Untrustworthy(cause, "Check HF_ENDPOINT and the proxy, and run again.")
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

    def _files_to_take(self, offered: list[str], request: AssetRequest) -> list[str]:
        """Return the model's files that the request names, or else those that torch needs."""
        if request.files:
            paths = sorted(set(_matching_files(offered, request)))
            if not paths:
                cause = f"no file of {request.name} matches `files`"
                raise InputError(cause, "Correct the patterns.")
            return paths
        paths = needed_files(offered, safetensors="safetensors" in self._versions)
        if paths in ([], ["README.md"]):
            cause = f"{request.name} has no file for torch"
            raise InputError(cause, "Name those that you need in `files`.")
        return paths

    def _look_up_weights(self, request: AssetRequest) -> "Weights":
        """Find a model's name in the sources of the locked timm or torchvision."""
        # Imported late, because it is slow to load and few recipes need it.
        from envbuild.solve.assets.model_urls import timm_weights, torchvision_weights

        lock, library = self._lock, request.kind
        files = [index_file(wheel, lock.python) for wheel in lock.wheels if wheel.name == library]
        files += [conda_file(package) for package in lock.conda if package.name == library]
        if not files:
            cause = f"the environment has no ready-made {library} to look {request.name} up in"
            raise InputError(cause, f"Add {library} to `packages`.")
        package, version = self._downloader.fetch(files[0]), self._versions[library]
        if library == "timm":
            known = timm_weights(package, hub_first=Version(version).release >= (0, 8))
        else:
            known = torchvision_weights(package)
        if request.name not in known:
            similar = suggest(request.name, known)
            fix = f"Did you mean {similar}?" if similar else "Name them under `hf` or `torch_hub`."
            raise InputError(f"{library} {version} has no weights for {request.name}", fix)
        return known[request.name]

    def _by_name(self, request: AssetRequest) -> AssetRequest:
        """Turn a request for a model's name into one for what the locked library downloads."""
        weights = self._look_up_weights(request)
        if not weights.hub:
            name = posixpath.basename(urlsplit(weights.url).path)
            source = Text.at(weights.url, request.where)
            return replace(request, kind="torch_hub", source=source, name=name)
        name, _, rev = weights.hub.partition("@")
        # For a .bin, timm takes the same weights as safetensors if it can, as `needed_files` does.
        is_exact = weights.hub_file and not weights.hub_file.endswith(".bin")
        files = (weights.hub_file,) if is_exact else ()
        return replace(request, kind="hf", name=name, rev=rev or None, files=files)


def _claimed_paths(asset: Asset) -> Iterator[tuple[str, object]]:
    """Yield each path that an asset takes up, with a value that stands for what is there."""
    for place, content in places_of(asset).items():
        yield place, content.sha256 if isinstance(content, AssetFile) else content
        for folder in PurePosixPath(place).parents:
            yield str(folder), "folder"


def _refuse_clashes(pairs: Sequence[tuple[AssetRequest, Asset]]) -> None:
    """Refuse assets that would put different things at one path, or have too many files."""
    taken: dict[str, tuple[object, AssetRequest]] = {}
    file_count = 0
    for request, asset in pairs:
        file_count += len(asset.files)
        _refuse_too_many(file_count, request)
        for path, content in _claimed_paths(asset):
            first_content, first = taken.setdefault(path, (content, request))
            if first_content != content:
                cause = f"this asset and the one at {first.where} would both be {path}"
                fix = "Remove one, or give it another place with `to`."
                raise InputError(cause, fix, request.where)


def with_assets(
    lock: Lock,
    cell: Cell,
    downloader: Downloader,
    earlier: Lock | None,
    unreached: Collection[str] = (),
) -> Lock:
    """Return the lock with the recipe's assets pinned, but for those whose hash is in `unreached`.

    Each pin of `earlier` that the recipe still asks for is kept. A file on disk is read anew.
    """
    pins = {asset.asked: asset for asset in earlier.assets} if earlier else {}
    pinner = _AssetPinner(lock, cell, downloader)
    pairs, left_out = [], set()
    for request in cell.recipe.assets or ():
        if request.meaning in unreached:
            left_out.add(request.meaning)
        else:
            pairs.append((request, pinner.pin(request, pins.get(request.meaning))))
    _refuse_clashes(pairs)
    assets = [asset for _, asset in pairs]
    assets.sort(key=lambda asset: (asset.kind, asset.name, asset.asked))
    update = {"assets": tuple(assets), "unreached_assets": tuple(sorted(left_out))}
    return lock.model_copy(update=update)


def as_on_disk(lock: Lock, cell: Cell, cache: Cache) -> Lock:
    """Return a current lock, with the hashes that its assets on disk have now."""
    if not any(asset.kind == "path" for asset in lock.assets):
        return lock
    return with_assets(lock, cell, Downloader(cache, offline=True), lock, lock.unreached_assets)


def locations_of(cell: Cell) -> dict[tuple[str, str], str]:
    """Return this user's address of each file not on the hub, by its request's hash and path."""
    addresses = {}
    for request in cell.recipe.assets or ():
        if request.kind == "path":
            for place, file in files_at(path_of(cell, request.source), request.name).items():
                addresses[request.meaning, place] = file.absolute().as_uri()
        elif request.kind in ("url", "torch_hub"):
            addresses[request.meaning, request.name] = str(request.source)
    return addresses
