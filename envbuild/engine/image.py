"""An image is a list of tar files and a configuration whose hash is its identity."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from envbuild.core import oci
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import canonical_json
from envbuild.core.platform import Platform, this_platform
from envbuild.core.trees import content_chunks

# The label of every image that envbuild made.
VERSION_LABEL = "envbuild.version"
# On a base image of the user's own, these variables keep the base's entries after envbuild's.
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Layer:
    """A layer is an uncompressed tar: sorted, without times, owners or whiteouts.

    `path` is that tar in the cache. For what lies in the environment's prefix, it is instead a
    folder of the unpacked files, from which `chunks` reads the tar.
    """

    name: str
    path: Path
    sha256: str
    size: int
    packages: tuple[str, ...] = ()

    @property
    def is_unpacked(self) -> bool:
        return self.path.is_dir()

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes of the tar."""
        return content_chunks(self.path)

    def write_tar(self, target: Path) -> Path:
        """Write the tar into a new file, and return that. Raise if it lacks the layer's hash."""
        digest = hashlib.sha256()
        target.unlink(missing_ok=True)
        with target.open("xb") as file:
            for chunk in self.chunks():
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != self.sha256:
            target.unlink()
            fix = "Remove it with `envbuild cache verify`, and run again."
            raise EnvbuildError(f"{self.path} is damaged", fix)
        return target

    def as_blob(self) -> oci.Blob:
        return oci.Blob(self.name, oci.PLAIN_LAYER, f"sha256:{self.sha256}", self.size, self.path)


@dataclass(frozen=True)
class Image:
    """An image holds envbuild's layers, lowest first, and the settings of its containers."""

    tag: str
    layers: tuple[Layer, ...]
    env: Mapping[str, str]
    labels: Mapping[str, str]
    # The user's own base image. Without one, the first layer is the Debian base.
    base: str | None = None
    platform: Platform = field(default_factory=this_platform)

    def split(self) -> tuple["Image", list[Layer]]:
        """Return the image without its unpacked layers, and those, to be mounted on it."""
        packed = tuple(layer for layer in self.layers if not layer.is_unpacked)
        return replace(self, layers=packed), [layer for layer in self.layers if layer.is_unpacked]

    def config_document(self) -> dict[str, Any]:
        """Return the OCI configuration of the layers alone, without a `base`."""
        blobs = [layer.as_blob() for layer in self.layers]
        return oci.image_config(self.env, self.labels, blobs, self.platform)

    def config(self) -> bytes:
        """Return that configuration as the JSON that Docker and registries get."""
        return canonical_json(self.config_document())

    @property
    def identity(self) -> str:
        return "sha256:" + hashlib.sha256(self.config()).hexdigest()
