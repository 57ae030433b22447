"""Compress an image into OCI blobs. Every destination gets these bytes, and so the same digest."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import isal
from isal import isal_zlib

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of, replacing
from envbuild.core.oci import GZIP_LAYER, Blob, OciImage
from envbuild.core.parallel import run_all
from envbuild.core.tars import bytes_member, file_member, folder_member, tar_chunks
from envbuild.core.trees import content_chunks
from envbuild.engine.image import Image, Layer
from envbuild.ship.publish.base import whole_image
from envbuild.store.cache import Cache

# Levels 0 to 2 give the same bytes with SSE4.2, AVX2 and AVX-512. Level 3 does not.
_COMPRESSION_LEVEL = 1
# zlib's `wbits` for a stream with gzip's header and trailer.
_GZIP_WBITS = 31
_FIRST_BLOCK_SIZE = 16


def oci_image(image: Image, cache: Cache) -> OciImage:
    """Return the image with gzipped layers, those of the user's base included."""
    layers, config = whole_image(image, cache)
    largest_first = sorted(set(layers), key=lambda layer: -layer.size)
    blobs = run_all(partial(_compressed_layer, cache=cache), largest_first, os.cpu_count() or 1)
    blob_by_layer = dict(zip(largest_first, blobs, strict=True))
    return OciImage.from_layers(image.tag, config, [blob_by_layer[layer] for layer in layers])


def write_archive(image: OciImage, cache: Cache, path: Path) -> None:
    """Write one tar that is both an OCI layout and what `docker save` writes."""
    # Apptainer makes no folder that the tar does not list.
    members = [folder_member("blobs"), folder_member("blobs/sha256")]
    for name, content in (image.layout_files() | image.docker_files()).items():
        members.append(bytes_member(name, content))
    for blob in (image.manifest, *reversed(image.blobs)):
        members.append(file_member(blob.layout_path, blob.size, blob_chunks(blob, cache)))
    with replacing(path) as archive:
        archive.writelines(tar_chunks(members))


def blob_chunks(blob: Blob, cache: Cache) -> Iterator[bytes]:
    """Yield a blob's content, and raise an error at its end if it does not match the digest.

    A damaged file is dropped from the cache, so that the next run makes it anew.
    """
    if isinstance(blob.content, bytes):
        yield blob.content
        return
    path = blob.content
    digest = hashlib.sha256()
    for chunk in content_chunks(path):
        digest.update(chunk)
        yield chunk
    if f"sha256:{digest.hexdigest()}" != blob.digest:
        entry = path.parent
        if entry.parent.parent == cache.root:
            cache.discard(entry.parent.name, entry.name)
        raise EnvbuildError(f"{path} is damaged", "Run the command again to make it anew.")


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress so that the same input always gives the same bytes.

    When ISA-L's fast loop starts a stream, it seeds its hash table from the compressor's own
    address, and about one stream in 3,000 then differs. A first block too short for that loop
    keeps it from doing so.
    """
    compressor = isal_zlib.compressobj(_COMPRESSION_LEVEL, isal_zlib.DEFLATED, _GZIP_WBITS)
    remaining = iter(chunks)
    first = next(remaining, b"")
    yield compressor.compress(first[:_FIRST_BLOCK_SIZE]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    yield compressor.compress(first[_FIRST_BLOCK_SIZE:])
    for chunk in remaining:
        yield compressor.compress(chunk)
    yield compressor.flush()


def _compressed_layer(layer: Layer, cache: Cache) -> Blob:
    """Return a layer's gzipped copy from the cache, where its file is named by its hash."""

    def compress(folder: Path) -> None:
        digest = hashlib.sha256()
        with (folder / "draft").open("wb") as file:
            for chunk in gzipped(blob_chunks(layer.as_blob(), cache)):
                digest.update(chunk)
                file.write(chunk)
        (folder / "draft").rename(folder / f"{digest.hexdigest()}.gz")

    key = key_of("gzip", _COMPRESSION_LEVEL, isal.ISAL_VERSION, layer.sha256)
    (path,) = cache.entry("blobs", key, compress).glob("*.gz")
    return Blob(layer.name, GZIP_LAYER, f"sha256:{path.stem}", path.stat().st_size, path)
