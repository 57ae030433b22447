"""Both ways into Docker give one image."""

import tarfile
import uuid
from dataclasses import replace

import pytest

from envbuild.build.install.tree import Content, Link
from envbuild.core.errors import EnvbuildError
from envbuild.engine.image import VERSION_LABEL, Image
from envbuild.engine.loading import load_image
from envbuild.ship.image import tars
from tests.support.common import container_output, remove_images

AWKWARD = """a "b" 'c' $HOME ${X:-y} `id` \\n\\ # 点云 \\"""


@pytest.fixture
def image(base_layer, empty_cache):
    nodes = {
        "opt/点云 $x/tool": Content(b"#!/bin/sh\n", executable=True),
        "opt/inner.tar": Content(b"not unpacked"),
        "opt/link": Link("点云 $x/tool"),
    }
    top = tars.cached_layer(empty_cache, "k", "top", (), lambda to: tars.write_layer(nodes, to))
    tag = f"envbuild-test/{uuid.uuid4().hex}"
    variables = {"PATH": "/opt/env/bin:/usr/bin", "TEXT": AWKWARD}
    yield Image(
        f"{tag}:direct", (base_layer, top), variables, {"text": AWKWARD, VERSION_LABEL: "1"}
    )
    remove_images(f"{tag}:direct", f"{tag}:built")


def tree(client, name, scratch):
    container = client.containers.create(name)
    try:
        (scratch / "tree.tar").write_bytes(b"".join(container.export()))
    finally:
        container.remove()
    with tarfile.open(scratch / "tree.tar") as tar:
        return {
            one.name: (one.mode, one.uid, one.linkname, one.isreg() and tar.extractfile(one).read())
            for one in tar
        }


def test_the_dockerfiles_image_equals_the_direct_one(docker_client, image, tmp_path):
    direct = load_image(docker_client, image)
    other = replace(image, tag=image.tag.replace(":direct", ":built"))
    built = load_image(docker_client, other, dockerfile=True)
    assert tree(docker_client, built, tmp_path) == tree(docker_client, direct, tmp_path)
    for name in (direct, built):
        config = docker_client.images.get(name).attrs["Config"]
        assert dict(line.split("=", 1) for line in config["Env"]) == image.env
        assert (config["Labels"], config["Cmd"]) == (image.labels, ["/bin/bash"])


def test_the_base_is_a_debian_that_dpkg_knows(docker_client, base_image):
    script = "dpkg --audit; dpkg-query -W -f '${Status}' libc6; ! command -v cc"
    output = container_output(docker_client, base_image, ["sh", "-ec", script])
    assert output.endswith(b"install ok installed")


def test_a_base_of_ones_own_keeps_its_path(docker_client, image, base_image):
    load_image(docker_client, replace(image, layers=image.layers[1:], base=base_image))
    output = container_output(docker_client, image.tag, ["sh", "-c", "cat /opt/link; echo $PATH"])
    assert output == b"#!/bin/sh\n/opt/env/bin:/usr/bin:/own/bin:/usr/bin\n"


def test_a_missing_base_is_named_and_not_pulled(docker_client, image):
    with pytest.raises(EnvbuildError, match=r"docker pull 127\.0\.0\.1:1/absent"):
        load_image(docker_client, replace(image, base="127.0.0.1:1/absent"))


def test_a_replaced_image_is_removed(docker_client, image):
    old = load_image(docker_client, image)
    load_image(docker_client, replace(image, env={}))
    assert old not in docker_client.api.images(quiet=True)
