"""Hand an image to Docker: by loading its layers, or by building its Dockerfile."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from docker import DockerClient, auth
from docker.errors import APIError

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Progress, emit
from envbuild.core.oci import OciImage
from envbuild.core.tars import bytes_member, file_member, tar_chunks
from envbuild.engine.daemon import explained, inspect_image, uses_containerd
from envbuild.engine.image import VERSION_LABEL, Image, Layer


def load_image(client: DockerClient, image: Image, *, dockerfile: bool = False) -> str:
    """Make `image.tag` name this image, and return Docker's id for it.

    The image that had the tag before is removed, if envbuild made it and it has no other name.
    """
    with explained(f"take in {image.tag}"):
        replaced = inspect_image(client, image.tag)
        if dockerfile or image.base:
            failure = _build(client, image)
        elif replaced and _is_same_image(replaced, image):
            return str(replaced["Id"])
        else:
            failure = _load(client, image)
        delivered = inspect_image(client, image.tag)
        if failure or not delivered:
            fix = "Check Docker's disk (`docker system df`) and `envbuild cache verify`."
            raise EnvbuildError(f"Docker could not take in {image.tag}: {failure}", fix)
        remove_if_replaced(client, replaced)
        return str(delivered["Id"])


def remove_image(client: DockerClient, name: str) -> None:
    """Remove an image, unless a container or another image still needs it."""
    with explained(f"remove {name}"), suppress(APIError):
        client.api.remove_image(name)


def remove_if_replaced(client: DockerClient, earlier: Mapping[str, Any] | None) -> None:
    """Remove the image `earlier` if envbuild made it and it has now lost its last name."""
    if not earlier:
        return
    details = inspect_image(client, earlier["Id"])
    if (
        details
        and not details["RepoTags"]
        and VERSION_LABEL in (details["Config"].get("Labels") or {})
    ):
        remove_image(client, details["Id"])


def _is_same_image(details: Mapping[str, Any], image: Image) -> bool:
    """Return whether an inspected image has the layers and settings of `image`.

    Comparing `Id` would not do: in containerd's store, that is the digest of a manifest.
    """
    config = image.config_document()
    if details["RootFS"].get("Layers") != config["rootfs"]["diff_ids"]:
        return False
    stored_settings = details.get("Config") or {}
    for key, value in config["config"].items():
        # Docker stores an empty list or mapping as null.
        if (stored_settings.get(key) or None) != (value or None):
            return False
    return True


def _load(client: DockerClient, image: Image) -> str | None:
    """Send the image as `docker load` does, and return Docker's complaint if it has one."""
    oci = uses_containerd(client.info())

    def send(skipped: int) -> str | None:
        stream = _tar_stream(image.tag, archive_of(image, skipped, oci=oci))
        try:
            return _first_error(client.api.load_image(stream))
        except APIError as error:
            return str(error.explanation)

    present = _count_layers_present(client, image)
    failure = send(skipped=present)
    if failure and present:  # Podman, for one, insists on every layer
        failure = send(skipped=0)
    return failure


def _count_layers_present(client: DockerClient, image: Image) -> int:
    """Return how many of the bottom layers Docker holds already, in this order."""
    wanted = [f"sha256:{layer.sha256}" for layer in image.layers]
    count = 0
    for image_id in client.api.images(quiet=True, filters={"label": VERSION_LABEL}):
        details = inspect_image(client, str(image_id)) or {}
        held = details.get("RootFS", {}).get("Layers", [])
        while count < len(wanted) and held[: count + 1] == wanted[: count + 1]:
            count += 1
    return count


def archive_of(image: Image, skipped: int, *, oci: bool) -> dict[str, bytes | Layer]:
    """Return the files for `docker load`, without the `skipped` bottom layers.

    The classic store never opens a layer that it has. containerd's insists on all that
    manifest.json names, but finds those of an OCI layout in its own store, so it needs `oci`.
    """
    blobs = [layer.as_blob() for layer in image.layers]
    config = image.config()
    oci_image = OciImage.from_layers(image.tag, config, blobs)
    files: dict[str, bytes | Layer] = {oci_image.config.layout_path: config}
    files.update(oci_image.docker_files())
    if oci:
        assert isinstance(oci_image.manifest.content, bytes)
        files[oci_image.manifest.layout_path] = oci_image.manifest.content
        files.update(oci_image.layout_files())
    for blob, layer in zip(blobs[skipped:], image.layers[skipped:], strict=True):
        files[blob.layout_path] = layer
    return files


def _build(client: DockerClient, image: Image) -> str | None:
    """Build the image's Dockerfile, and return Docker's complaint if it has one."""
    # Imported here because Jinja is slow to load, and most builds need no Dockerfile.
    from envbuild.engine.dockerfile import context_files

    if image.base and not inspect_image(client, image.base):
        raise EnvbuildError(
            f"Docker does not have the image {image.base}",
            f"Get it first, with `docker pull {image.base}` or `docker load`.",
        )
    # Nothing is pulled, and the SDK would ask every credential helper, a stale one too.
    client.api._auth_configs = auth.AuthConfig({"auths": {"none.invalid": {}}})  # type: ignore[attr-defined]
    messages = client.api.build(
        fileobj=_tar_stream(image.tag, context_files(image)),  # type: ignore[arg-type]
        custom_context=True,
        tag=image.tag,
        network_mode="none",
        use_config_proxy=False,
        rm=True,
        forcerm=True,
        decode=True,
    )
    return _first_error(messages)


def _first_error(messages: Iterable[dict[str, Any]] | None) -> str | None:
    """Read a response to its end, and return the first error that Docker reported inside it."""
    errors = [message["error"] for message in messages or () if "error" in message]
    return errors[0] if errors else None


def _tar_stream(progress_name: str, files: Mapping[str, bytes | Layer]) -> Iterator[bytes]:
    """Return a tar of these files as a stream, which reports its progress as it is read.

    It reads straight from the cache. The SDK would first copy gigabytes to a temporary file.
    """
    total = sum(layer.size for layer in files.values() if isinstance(layer, Layer))
    done = 0

    def read_chunks(layer: Layer) -> Iterator[bytes]:
        nonlocal done
        for chunk in layer.chunks():
            yield chunk
            done += len(chunk)
            emit(Progress(progress_name, done, total))

    members = []
    for name, content in files.items():
        if isinstance(content, bytes):
            members.append(bytes_member(name, content))
        else:
            members.append(file_member(name, content.size, read_chunks(content)))
    return tar_chunks(members)
