"""Images of both platforms under one tag of a real registry."""

import hashlib
import json
from dataclasses import replace

import pytest

from envbuild.core.errors import InputError
from envbuild.core.platform import Platform
from envbuild.ship.publish.destination import parse_destination
from envbuild.ship.publish.sending import open_destination
from tests.support.images import send, tiny_image
from tests.support.registry import PASSWORD, USER, skopeo

pytestmark = pytest.mark.heavy


def join(image, destination, cache):
    with open_destination(parse_destination(str(destination)), join=True) as sender:
        return sender(image, cache)


def inspect(name, *options, architecture="amd64"):
    login = ["--tls-verify=false", f"--creds={USER}:{PASSWORD}"]
    return skopeo(
        f"--override-arch={architecture}", "inspect", *login, *options, f"docker://{name}"
    )


def test_each_platform_gets_its_own_newest_image(registry, cache, use, tmp_path):
    use(registry.login())
    name = f"{registry.host}/team/tiny:v1"
    x86 = replace(tiny_image(tmp_path), platform=Platform.X86_64)
    old, new = (
        replace(tiny_image(tmp_path, note), platform=Platform.AARCH64) for note in (b"old", b"new")
    )
    send(x86, name, cache)
    join(old, name, cache)
    published = join(new, name, cache)

    index = inspect(name, "--raw")
    assert published.digest == f"sha256:{hashlib.sha256(index).hexdigest()}"
    assert len(json.loads(index)["manifests"]) == 2
    for image in (x86, new):
        config = inspect(name, "--config", "--raw", architecture=image.platform.architecture)
        assert config == image.config()
    assert join(x86, name, cache).digest == published.digest


def test_a_new_tag_can_be_joined_and_a_file_cannot(registry, image, cache, use, tmp_path):
    use(registry.login())
    join(image, f"{registry.host}/team/tiny:v1", cache)
    assert len(json.loads(inspect(f"{registry.host}/team/tiny:v1", "--raw"))["manifests"]) == 1
    with pytest.raises(InputError, match="a file holds one image"):
        join(image, tmp_path / "image.tar", cache)
