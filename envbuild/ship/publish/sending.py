"""Send an image to any kind of destination."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import step, warn
from envbuild.core.files import sha256_of
from envbuild.core.oci import Blob
from envbuild.core.report import Record
from envbuild.engine.image import Image
from envbuild.ship.image.assemble import sbom_in
from envbuild.ship.publish.artifacts import attach_sbom
from envbuild.ship.publish.checksum import write_checksum
from envbuild.ship.publish.connection import Connection
from envbuild.ship.publish.destination import FileKind, ImageFile, Reference
from envbuild.ship.publish.oci import oci_image, write_archive
from envbuild.ship.publish.platforms import push_joined
from envbuild.ship.publish.registry import open_registry, push
from envbuild.ship.publish.sif import find_apptainer, write_sif
from envbuild.ship.publish.squashfs import find_mksquashfs, write_squashfs
from envbuild.store.cache import Cache

GpuChecks = Literal["passed", "partly skipped", "skipped"]


class Published(Record):
    """The result of `envbuild publish`, and its JSON output."""

    format: Literal[1] = 1
    destination: str
    kind: Literal["registry"] | FileKind
    # The digest of the manifest, or under --join of the index. For a SIF or a squashfs, the file's.
    digest: str
    bytes_sent: int
    bytes_total: int
    report: str | None = None
    # None for an image that was built for the CPU.
    gpu_checks: GpuChecks | None = None
    # The name of the SBOM that is attached to the image in a registry.
    sbom: str | None = None


Sender = Callable[[Image, Cache], Published]


@contextmanager
def open_destination(destination: Reference | ImageFile, *, join: bool = False) -> Iterator[Sender]:
    """Check a destination, and yield the function that sends an image there.

    A wrong password or a missing program shows here, before anything is built. With `join`,
    a tag keeps its images for other platforms.
    """
    if join and not isinstance(destination, Reference):
        raise InputError("--join is for a tag in a registry; a file holds one image", "Drop it.")
    if isinstance(destination, Reference):
        with open_registry(destination) as connection:
            yield partial(_to_registry, connection, join=join)
    elif destination.kind == "archive":
        yield partial(_to_archive, destination)
    elif destination.kind == "sif":
        yield partial(_to_file, destination, partial(write_sif, program=find_apptainer()))
    else:
        yield partial(_to_file, destination, partial(write_squashfs, program=find_mksquashfs()))


def _to_registry(connection: Connection, image: Image, cache: Cache, *, join: bool) -> Published:
    with step("compress"):
        compressed = oci_image(image, cache)
    with step(f"push {connection.reference}"):
        if join:
            tagged, sent = push_joined(compressed, image.platform, connection, cache)
        else:
            tagged, sent = compressed.manifest, push(compressed, connection, cache)
    return Published(
        destination=str(connection.reference),
        kind="registry",
        digest=tagged.digest,
        bytes_sent=sent,
        bytes_total=compressed.size,
        sbom=_attach_sbom(image, compressed.manifest, connection, cache),
    )


def _attach_sbom(image: Image, manifest: Blob, connection: Connection, cache: Cache) -> str | None:
    """Attach the image's SBOM, and return its name. Some registries take nothing but images."""
    sbom = sbom_in(image)
    if sbom is None:
        return None
    try:
        tag = attach_sbom(sbom, manifest, connection, cache)
    except EnvbuildError as error:
        warn(f"the image is published, but its SBOM is not attached: {error.cause}")
        return None
    return str(replace(connection.reference, tag=tag))


def _to_archive(file: ImageFile, image: Image, cache: Cache) -> Published:
    with step("compress"):
        compressed = oci_image(image, cache)
    with step(f"write {file}"):
        write_archive(compressed, cache, file.path)
        write_checksum(file.path, sha256_of(file.path))
    return _published_file(file, compressed.manifest.digest)


def _to_file(
    file: ImageFile, write: Callable[[Image, Cache, Path], None], image: Image, cache: Cache
) -> Published:
    """Write a SIF or a squashfs with `write`, and a checksum file beside it."""
    with step(f"write {file}"):
        write(image, cache, file.path)
        sha256 = sha256_of(file.path)
        write_checksum(file.path, sha256)
    return _published_file(file, f"sha256:{sha256}")


def _published_file(file: ImageFile, digest: str) -> Published:
    size = file.path.stat().st_size
    return Published(
        destination=str(file), kind=file.kind, digest=digest, bytes_sent=size, bytes_total=size
    )
