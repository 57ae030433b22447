"""An image as OCI blobs. Every destination gets these same bytes, and so the same digest."""

import hashlib
import os
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import isal
from docker.auth import INDEX_NAME
from isal import isal_zlib

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK, canonical_json, key_of, replacing
from envbuild.core.parallel import run_all
from envbuild.engine.image import Image, Layer
from envbuild.ship.publish.base import whole_image
from envbuild.store.cache import Cache

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"

# Levels 0 to 2 give the same bytes with SSE4.2, AVX2 and AVX-512. Level 3 does not.
_LEVEL = 1
_GZIP_FRAME = 31
_FIRST_BLOCK = 16


@dataclass(frozen=True)
class Blob:
    name: str
    media_type: str
    digest: str
    size: int
    content: bytes | Path

    @classmethod
    def of(cls, name: str, media_type: str, content: bytes) -> "Blob":
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        return cls(name, media_type, digest, len(content), content)

    @property
    def descriptor(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}

    @property
    def place(self) -> str:
        """Its path in an OCI layout."""
        return f"blobs/{self.digest.replace(':', '/')}"

    def chunks(self, cache: Cache) -> Iterator[bytes]:
        """The content, ending in an error if it is not what the digest promises."""
        if isinstance(self.content, bytes):
            yield self.content
        else:
            yield from _checked_chunks(self.content, self.digest.removeprefix("sha256:"), cache)


@dataclass(frozen=True)
class OciImage:
    tag: str
    manifest: Blob
    config: Blob
    layers: tuple[Blob, ...]

    @property
    def blobs(self) -> tuple[Blob, ...]:
        """What the manifest refers to. A base image may hold one layer twice."""
        return tuple({blob.digest: blob for blob in (*self.layers, self.config)}.values())

    @property
    def size(self) -> int:
        return self.manifest.size + sum(blob.size for blob in self.blobs)


def oci_image(image: Image, cache: Cache) -> OciImage:
    tars, configuration = whole_image(image, cache)
    largest_first = sorted(set(tars), key=lambda layer: -layer.size)
    blobs = run_all(partial(_compressed, cache=cache), largest_first, os.cpu_count() or 1)
    layers = tuple(blobs[largest_first.index(layer)] for layer in tars)
    config = Blob.of("configuration", CONFIG, configuration)
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": config.descriptor,
        "layers": [layer.descriptor for layer in layers],
    }
    return OciImage(
        image.tag, Blob.of("manifest", MANIFEST, canonical_json(manifest)), config, layers
    )


def manifest_digest(image: Image, cache: Cache) -> str:
    """The digest under which a registry will know the image."""
    return oci_image(image, cache).manifest.digest


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress repeatably.

    When ISA-L's fast loop starts a stream, it seeds its hash table from the compressor's own
    address, and about one stream in 3,000 then differs. A first block too short for that loop
    keeps it from doing so.
    """
    compressor = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, _GZIP_FRAME)
    rest = iter(chunks)
    first = next(rest, b"")
    yield compressor.compress(first[:_FIRST_BLOCK]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    yield compressor.compress(first[_FIRST_BLOCK:])
    yield from map(compressor.compress, rest)
    yield compressor.flush()


def _compressed(layer: Layer, cache: Cache) -> Blob:
    def compress(folder: Path) -> None:
        digest = hashlib.sha256()
        with (folder / "draft").open("wb") as file:
            for chunk in gzipped(_checked_chunks(layer.path, layer.sha256, cache)):
                digest.update(chunk)
                file.write(chunk)
        (folder / "draft").rename(folder / f"{digest.hexdigest()}.gz")

    key = key_of("gzip", _LEVEL, isal.ISAL_VERSION, layer.sha256)
    (path,) = cache.entry("blobs", key, compress).glob("*.gz")
    return Blob(layer.name, LAYER, f"sha256:{path.stem}", path.stat().st_size, path)


def _checked_chunks(path: Path, sha256: str, cache: Cache) -> Iterator[bytes]:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
            yield chunk
    if digest.hexdigest() != sha256:
        _drop_damaged(path, cache)


def _drop_damaged(path: Path, cache: Cache) -> NoReturn:
    if path.parents[2] == cache.root:
        cache.discard(path.parents[1].name, path.parent.name)
    raise EnvbuildError(f"{path} is damaged", "Run the command again to make it anew.")


def write_archive(image: OciImage, cache: Cache, path: Path) -> None:
    """One tar that is both an OCI layout and what `docker save` writes."""
    names = {
        "org.opencontainers.image.ref.name": image.tag.rpartition(":")[2],
        # Docker's containerd store finds an image only under its fully qualified name.
        "io.containerd.image.name": f"{INDEX_NAME}/{image.tag}",
    }
    manifests = [{**image.manifest.descriptor, "annotations": names}]
    layers = [layer.place for layer in image.layers]
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests},
        "manifest.json": [
            {"Config": image.config.place, "RepoTags": [image.tag], "Layers": layers}
        ],
    }
    members = {name: Blob.of(name, "", canonical_json(value)) for name, value in documents.items()}
    members |= {blob.place: blob for blob in (image.manifest, *reversed(image.blobs))}
    with replacing(path) as archive:
        for name in ("blobs", "blobs/sha256"):  # Apptainer makes no folder that is not listed
            header = tarfile.TarInfo(name)
            header.type, header.mode = tarfile.DIRTYPE, 0o755
            archive.write(header.tobuf(tarfile.GNU_FORMAT))
        for name, blob in members.items():
            header = tarfile.TarInfo(name)
            header.size = blob.size
            archive.write(header.tobuf(tarfile.GNU_FORMAT))
            archive.writelines(blob.chunks(cache))
            archive.write(bytes(-blob.size % tarfile.BLOCKSIZE))
        archive.write(bytes(2 * tarfile.BLOCKSIZE))
