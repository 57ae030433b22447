"""The OCI image format: configurations, manifests, saved images, and what a layer may hold."""

import bz2
import gzip
import hashlib
import json
import lzma
import posixpath
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import zstandard

from envbuild.core.errors import InputError
from envbuild.core.files import canonical_json
from envbuild.core.platform import Platform, this_platform
from envbuild.core.tars import clean_path

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"
GZIP_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"

_EPOCH = "1970-01-01T00:00:00Z"
_MAX_NESTED_INDEXES = 4
_WHITEOUT_PREFIX = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"


def blob_path(digest: str) -> str:
    """Return where an OCI layout keeps the blob with a digest such as `sha256:ab12...`."""
    return "blobs/" + digest.replace(":", "/")


@dataclass(frozen=True)
class Blob:
    """A blob is a layer or a JSON document of an image. It is known by its digest."""

    # What messages call it.
    name: str
    media_type: str
    digest: str
    size: int
    content: bytes | Path

    @classmethod
    def from_bytes(cls, name: str, media_type: str, content: bytes) -> "Blob":
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        return cls(name, media_type, digest, len(content), content)

    @property
    def descriptor(self) -> dict[str, Any]:
        """Return the entry by which a manifest or an index refers to this blob."""
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}

    @property
    def layout_path(self) -> str:
        return blob_path(self.digest)


@dataclass(frozen=True)
class OciImage:
    """An OCI image is a manifest, and the configuration and layers that it refers to."""

    tag: str
    manifest: Blob
    config: Blob
    layers: tuple[Blob, ...]

    @classmethod
    def from_layers(cls, tag: str, config_json: bytes, layers: Sequence[Blob]) -> "OciImage":
        """Write the manifest for a configuration and its layers, lowest layer first."""
        config = Blob.from_bytes("configuration", CONFIG, config_json)
        document = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.descriptor,
            "layers": [layer.descriptor for layer in layers],
        }
        manifest = Blob.from_bytes("manifest", MANIFEST, canonical_json(document))
        return cls(tag, manifest, config, tuple(layers))

    @property
    def blobs(self) -> tuple[Blob, ...]:
        """Return each blob that the manifest refers to, once. A base image may repeat a layer."""
        by_digest = {blob.digest: blob for blob in (*self.layers, self.config)}
        return tuple(by_digest.values())

    @property
    def size(self) -> int:
        return self.manifest.size + sum(blob.size for blob in self.blobs)

    def layout_files(self) -> dict[str, bytes]:
        """Return the files that turn a folder of this image's blobs into an OCI layout."""
        annotations = {
            "org.opencontainers.image.ref.name": self.tag.rpartition(":")[2],
            # Docker's containerd store finds an image only under its fully qualified name.
            "io.containerd.image.name": f"docker.io/{self.tag}",
        }
        manifests = [{**self.manifest.descriptor, "annotations": annotations}]
        index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}
        return {
            "oci-layout": canonical_json({"imageLayoutVersion": "1.0.0"}),
            "index.json": canonical_json(index),
        }

    def docker_files(self) -> dict[str, bytes]:
        """Return the file that turns a folder of this image's blobs into `docker save` output."""
        entry = {
            "Config": self.config.layout_path,
            "RepoTags": [self.tag],
            "Layers": [layer.layout_path for layer in self.layers],
        }
        return {"manifest.json": canonical_json([entry])}


def image_config(
    variables: Mapping[str, str],
    labels: Mapping[str, str],
    layers: Sequence[Blob],
    platform: Platform,
) -> dict[str, Any]:
    """Return the configuration of an image of these uncompressed layers.

    It holds no real time, so the same layers always give the same image.
    """
    return {
        "architecture": platform.architecture,
        "os": "linux",
        "created": _EPOCH,
        "config": {"Env": format_env(variables), "Labels": dict(labels), "Cmd": ["/bin/bash"]},
        "rootfs": {"type": "layers", "diff_ids": [layer.digest for layer in layers]},
        "history": [{"created": _EPOCH, "created_by": layer.name} for layer in layers],
    }


def format_env(variables: Mapping[str, str]) -> list[str]:
    """Return environment variables as the sorted `Env` list of a configuration."""
    return [f"{name}={value}" for name, value in sorted(variables.items())]


def parse_env(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the environment variables in the `config` section of a configuration."""
    variables = {}
    for assignment in settings.get("Env") or ():
        name, _, value = assignment.partition("=")
        variables[name] = value
    return variables


class SavedImage(NamedTuple):
    """A saved image has a parsed configuration, and the paths of its layers, lowest first."""

    config: Any
    layer_paths: list[str]


def read_saved_image(paths: Container[str], read_file: Callable[[str], bytes]) -> SavedImage:
    """Find the one image in the output of `docker save` or in an OCI layout.

    `paths` are the files that exist, in the form that `clean_path` gives. A malformed document
    raises LookupError, TypeError, AttributeError or ValueError, which the caller puts into words.
    """

    def read_json(path: str) -> Any:
        return json.loads(read_file(clean_path(path)))

    # Docker's three ways of saving an image have only this file in common.
    if "manifest.json" in paths:
        entry = _only_image(read_json("manifest.json"))
        layer_paths = [clean_path(path) for path in entry["Layers"]]
        return SavedImage(read_json(entry["Config"]), layer_paths)

    document = read_json("index.json")
    for _ in range(_MAX_NESTED_INDEXES):
        if "manifests" not in document:
            break
        document = read_json(blob_path(_only_image(_digests_for_platform(document))))
    layer_paths = [blob_path(layer["digest"]) for layer in document["layers"]]
    return SavedImage(read_json(blob_path(document["config"]["digest"])), layer_paths)


def _digests_for_platform(index: Any) -> list[str]:
    """Return the digests in an index for this machine, or else those for the other platform.

    One image may have several tags.
    """
    digests = set()
    for platform in (this_platform(), *Platform):
        for descriptor in index["manifests"]:
            architecture = descriptor.get("platform", {}).get("architecture")
            if architecture in (None, platform.architecture):
                digests.add(descriptor["digest"])
        if digests:
            break
    return list(digests)


def _only_image(images: Sequence[Any]) -> Any:
    if len(images) != 1:
        cause = f"the archive holds {len(images)} images, and an audit takes one"
        raise InputError(cause, "Save one image alone.")
    return images[0]


def decompressed(file: IO[bytes]) -> IO[bytes] | None:
    """Return the content of a gzip, bzip2, xz or zstd file, or None if it is not compressed.

    The format is told from the first bytes, because `docker save` names no media types.
    The file must be seekable, and is read from its start.
    """
    head = file.read(6)
    file.seek(0)
    if head.startswith(b"\x1f\x8b"):
        return cast("IO[bytes]", gzip.GzipFile(fileobj=file, mode="rb"))
    if re.match(rb"BZh\d1", head):
        return bz2.BZ2File(file)
    if head == b"\xfd7zXZ\0":
        return lzma.LZMAFile(file)
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return None


class Whiteout(NamedTuple):
    """A whiteout is a member of a layer that hides something in the layers below it."""

    folder: str
    # The hidden entry of the folder. It is empty if all entries are hidden (an opaque whiteout).
    name: str


def parse_whiteout(path: str) -> Whiteout | None:
    """Return what a layer's member hides, or None if it is an ordinary member."""
    folder, name = posixpath.split(path)
    if name == _OPAQUE_WHITEOUT:
        return Whiteout(folder, "")
    if name.startswith(_WHITEOUT_PREFIX) and name != _WHITEOUT_PREFIX:
        return Whiteout(folder, name.removeprefix(_WHITEOUT_PREFIX))
    return None
