"""The archive, the squashfs and the SIF, read back by the programs that they are for."""

import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
import uuid
from contextlib import suppress
from dataclasses import replace

import pytest
from docker.errors import ImageNotFound

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import sha256_of
from envbuild.engine.loading import load_image
from envbuild.ship.publish.oci import oci_image
from envbuild.store.cache import open_cache
from tests.support.common import container_output
from tests.support.images import (
    VARIABLES,
    assert_sif_tree,
    assert_squashfs_tree,
    layer,
    send,
    tar_tree,
    tiny_image,
    unpack_sif,
    unsquash,
)
from tests.support.registry import needs, skopeo

SHOW = ["/bin/sh", "-c", 'printf "%s|%s" "$PLAIN" "$AWKWARD"']
SHOWN = f"{VARIABLES['PLAIN']}|{VARIABLES['AWKWARD']}"


@pytest.fixture
def new_tag(docker_client):
    tags = []

    def invent():
        tags.append(f"envbuild-test/{uuid.uuid4().hex}:latest")
        return tags[-1]

    yield invent
    for tag in reversed(tags):
        with suppress(ImageNotFound):
            docker_client.images.remove(tag)


def load(client, archive):
    with archive.open("rb") as file:
        return client.images.load(file)[0]


def shown_by(client, tag, **options):
    return container_output(client, tag, SHOW, **options).decode()


def fake_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.heavy
def test_one_archive_is_both_kinds(image, cache, tmp_path):
    archive = tmp_path / "new folder" / "tiny.tar"
    published = send(image, archive, cache)
    manifest = skopeo("inspect", "--raw", f"oci-archive:{archive}:latest")
    assert published.digest == f"sha256:{hashlib.sha256(manifest).hexdigest()}"
    assert published.digest == oci_image(image, cache).manifest.digest
    for transport in ("oci-archive", "docker-archive"):
        assert skopeo("inspect", "--raw", "--config", f"{transport}:{archive}") == image.config()
        skopeo("copy", f"{transport}:{archive}", f"dir:{tmp_path / transport}")


def test_docker_loads_and_runs_the_archive(docker_client, new_tag, cache, tmp_path):
    image = tiny_image(tmp_path, tag=new_tag())
    send(image, tmp_path / "tiny.tar", cache)
    assert load(docker_client, tmp_path / "tiny.tar").tags == [image.tag]
    assert shown_by(docker_client, image.tag, user="54321", read_only=True) == SHOWN


@pytest.mark.parametrize("name", ["tiny.tar", "tiny.sqsh"])
def test_an_empty_cache_gives_the_same_bytes(image, cache, tmp_path, name):
    needs(*["mksquashfs"] * name.endswith(".sqsh"))
    send(image, tmp_path / name, cache)
    with open_cache(tmp_path / "other") as other:
        send(image, tmp_path / "again" / name, other)
    assert sha256_of(tmp_path / name) == sha256_of(tmp_path / "again" / name)


def test_the_squashfs_takes_no_time_from_the_clock_or_the_user(image, cache, tmp_path, use):
    needs("mksquashfs")
    use({"SOURCE_DATE_EPOCH": 7})
    dated = layer(tmp_path, "dated", {"dated": b""}, mtime=5000)
    send(replace(image, layers=(*image.layers, dated)), tmp_path / "tiny.sqsh", cache)
    unsquash(tmp_path / "tiny.sqsh", tmp_path / "root")
    assert (tmp_path / "root/dated").stat().st_mtime == 5000
    assert (tmp_path / "root").stat().st_mtime <= 5000


def test_the_squashfs_holds_the_images_tree(image, cache, tmp_path):
    needs("mksquashfs")
    published = send(image, tmp_path / "tiny.sqsh", cache)
    assert published.digest == f"sha256:{sha256_of(tmp_path / 'tiny.sqsh')}"
    found = unsquash(tmp_path / "tiny.sqsh", tmp_path / "root")
    assert_squashfs_tree(found, tar_tree(*(part.path for part in image.layers)))
    assert (tmp_path / "root/etc/note").read_bytes() == b"first"
    assert (tmp_path / "root").stat().st_mode & 0o777 == 0o755


def test_enroots_files_carry_the_variables_as_they_are(image, cache, tmp_path):
    needs("mksquashfs")
    send(image, tmp_path / "tiny.sqsh", cache)
    unsquash(tmp_path / "tiny.sqsh", tmp_path / "root")
    lines = (tmp_path / "root/etc/environment").read_text().splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert env.keys() == {"PATH", "PLAIN"}
    rc = ["sh", tmp_path / "root/etc/rc"]
    assert subprocess.check_output([*rc, *SHOW], env=env, cwd=tmp_path).decode() == SHOWN
    assert subprocess.check_output(rc, env=env, input=b"echo $0") == b"/bin/bash\n"


@pytest.fixture
def sif(image, cache, tmp_path):
    needs("apptainer", "unsquashfs")
    send(image, tmp_path / "a:b 点.sif", cache)
    return (tmp_path / "a:b 点.sif").rename(tmp_path / "tiny.sif")


@pytest.mark.heavy
def test_the_sif_holds_the_images_tree_and_variables(sif, image, tmp_path):
    found = unpack_sif(sif, tmp_path / "root")
    assert_sif_tree(found, tar_tree(*(part.path for part in image.layers)))
    script = 'for file in root/.singularity.d/env/1*.sh; do . "./$file"; done; exec "$@"'
    argv = ["/bin/sh", "-c", script, "sh", *SHOW]
    assert subprocess.check_output(argv, env={}, cwd=tmp_path).decode() == SHOWN


@pytest.mark.heavy
def test_apptainer_runs_the_sif(sif):
    result = subprocess.run(["apptainer", "exec", sif, *SHOW], capture_output=True, text=True)
    refusal = re.search(r".*(capability set|/dev/fuse|user namespace).*", result.stderr)
    if result.returncode and refusal:
        pytest.skip(f"this host does not permit `apptainer exec`: {refusal[0]}")
    assert result.stdout == SHOWN, result.stderr


@pytest.mark.parametrize(
    ("name", "advice"), [("x.sif", "module load apptainer"), ("x.sqsh", "squashfs-tools")]
)
def test_a_missing_program_says_how_to_get_it(image, cache, tmp_path, use, name, advice):
    use({"PATH": tmp_path})
    with pytest.raises(EnvbuildError, match=f"is not installed\n.*{advice}"):
        send(image, tmp_path / name, cache)


def test_an_old_mksquashfs_is_refused(image, cache, tmp_path, use):
    use(fake_program(tmp_path, "mksquashfs", "echo '-comp <comp>'; exit 1"))
    with pytest.raises(EnvbuildError, match="too old"):
        send(image, tmp_path / "x.sqsh", cache)


def test_a_program_that_fails_leaves_the_earlier_file(image, cache, tmp_path, use):
    script = '[ "$1" = - ] || exec echo -tar; echo half > "$2"; echo No space left; exit 1'
    use(fake_program(tmp_path, "mksquashfs", script))
    earlier = tmp_path / "out" / "x.sqsh"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    with pytest.raises(EnvbuildError, match="mksquashfs failed with exit code 1:\nNo space left"):
        send(image, earlier, cache)
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


def test_a_damaged_layer_is_not_published(image, cache, tmp_path):
    with image.layers[1].path.open("r+b") as file:
        file.seek(100_000)
        file.write(b"rot")
    with pytest.raises(EnvbuildError, match=r"large\.tar is damaged"):
        send(image, tmp_path / "tiny.tar", cache)
    assert not (tmp_path / "tiny.tar").exists()


@pytest.fixture
def based(docker_client, new_tag, cache, tmp_path):
    """An image on a base of the user's, in which a layer deletes files and one is repeated."""
    base = tiny_image(tmp_path, tag=new_tag())
    deleting = layer(tmp_path, "deleting", {"opt": None, "opt/env": None, "opt/env/.wh.large": b""})
    layers = (*base.layers, deleting, base.layers[-1])
    send(replace(base, layers=layers, labels={"from": "base"}), tmp_path / "base.tar", cache)
    load(docker_client, tmp_path / "base.tar")
    env = {"PLAIN": "own", "PATH": "/own", "LD_LIBRARY_PATH": "/own"}
    own = layer(tmp_path, "own", {"opt": None, "opt/own": b"own"})
    return replace(base, tag=new_tag(), base=base.tag, layers=(own,), env=env)


def test_a_users_base_comes_from_docker(docker_client, based, cache, tmp_path):
    send(based, tmp_path / "based.tar", cache)
    config = json.loads(skopeo("inspect", "--raw", "--config", f"oci-archive:{tmp_path}/based.tar"))
    below = docker_client.api.inspect_image(based.base)["RootFS"]["Layers"]
    assert config["rootfs"]["diff_ids"] == [*below, f"sha256:{based.layers[0].sha256}"]
    assert config["config"]["Labels"] == {"from": "base", **based.labels}
    load(docker_client, tmp_path / "based.tar")
    assert shown_by(docker_client, based.tag) == f"own|{VARIABLES['AWKWARD']}"


def test_a_users_base_is_configured_as_in_the_image_that_was_tested(
    docker_client, based, cache, tmp_path
):
    image = replace(based, labels={"own": "label"})
    tested = docker_client.api.inspect_image(load_image(docker_client, image))["Config"]
    published = json.loads(oci_image(image, cache).config.content)["config"]
    assert published["Env"] == sorted(tested["Env"])
    for key in ("Cmd", "Entrypoint", "Labels"):
        assert published.get(key) == tested.get(key)


def test_the_squashfs_of_a_users_base_equals_dockers_export(docker_client, based, cache, tmp_path):
    needs("mksquashfs")
    send(based, tmp_path / "based.tar", cache)
    send(based, tmp_path / "based.sqsh", cache)
    container = docker_client.containers.create(load(docker_client, tmp_path / "based.tar").id)
    try:
        with tarfile.open(fileobj=io.BytesIO(b"".join(container.export()))) as export:
            exported = {name for name in export.getnames() if name.startswith("opt")}
    finally:
        container.remove()
    found = unsquash(tmp_path / "based.sqsh", tmp_path / "root")
    assert "opt/own" in found and "opt/env/large" not in found
    assert {name for name in found if name.startswith("opt")} == exported


def test_a_base_that_docker_lacks(docker_client, new_tag, image, cache, tmp_path):
    with pytest.raises(EnvbuildError, match="docker pull envbuild-test/"):
        send(replace(image, base=new_tag()), tmp_path / "x.tar", cache)


def test_a_base_without_docker(image, cache, tmp_path, use):
    use({"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    with pytest.raises(EnvbuildError, match="Docker, which does not answer"):
        send(replace(image, base="example.test/base:1"), tmp_path / "x.tar", cache)
