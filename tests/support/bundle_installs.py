"""What any bundle must come through. Tests of the large recipes use these too."""

import hashlib
import os
import tarfile
import uuid
from pathlib import Path

from envbuild.core.files import remove_tree, sha256_of
from envbuild.ship.image.layers import LayerMaker
from tests.support.small_bundle import in_namespace, run, untar

CHINESE_PREFIX = "/home/点云/环境"
NOBODY = "54321:54321"  # in no passwd file

IN_CONTAINER = """
if command -v python || command -v python3; then exit 90; fi
[ "$(id -u)" != 0 ] && [ "$(ls /sys/class/net | grep -c '^e')" = 0 ] || exit 91
unset HOME
sh /media/bundle/install.sh "$0" && . "$0/bin/activate" && python /media/bundle/smoke.py
"""


def assert_installs_in_bare_container(client, bundle: Path, base_layer: Path, scratch: Path) -> str:
    """As an unknown user, without network or Python, from a read-only disk. Gives the output."""
    folder = untar(bundle, scratch / "unpacked")
    name = f"envbuild-test/bare-{uuid.uuid4().hex}"
    with base_layer.open("rb") as layer:
        client.api.import_image_from_data(layer, repository=name, tag="latest")
    try:
        container = client.containers.create(
            name,
            ["/bin/sh", "-c", IN_CONTAINER, CHINESE_PREFIX],
            user=NOBODY,
            network_mode="none",
            read_only=True,
            shm_size="2g",
            tmpfs={"/tmp": "exec"},
            volumes={
                str(folder): {"bind": "/media/bundle", "mode": "ro"},
                str(_open_folder(scratch / "home")): {"bind": "/home", "mode": "rw"},
            },
        )
        try:
            container.start()
            code = container.wait(timeout=3600)["StatusCode"]
            said = container.logs().decode(errors="replace")
        finally:
            container.remove(force=True)
            # The files are that user's, so only that user can remove them.
            binds = {str(scratch / "home"): {"bind": "/home", "mode": "rw"}}
            command = ["/bin/rm", "-rf", str(Path(CHINESE_PREFIX).parent)]
            client.containers.run(
                name, command, user=NOBODY, network_mode="none", volumes=binds, remove=True
            )
    finally:
        client.images.remove(name)
        remove_tree(scratch / "unpacked")
    assert code == 0, said
    assert f"is installed in {CHINESE_PREFIX}" in said
    assert "passed" in said
    return said


def _open_folder(folder):
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    return folder


def assert_installs_without_network(bundle: Path, scratch: Path) -> Path:
    """Install and smoke-test under `unshare -n`, with none of the user's variables."""
    folder, prefix = untar(bundle, scratch / "unpacked"), scratch / "env"
    script = 'sh "$0/install.sh" "$1" && . "$1/bin/activate" && python "$0/smoke.py"'
    clean = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={scratch}"]
    said = run(*in_namespace("--net"), *clean, "sh", "-c", script, folder, prefix, cwd=scratch)
    assert "passed" in said
    remove_tree(scratch / "unpacked")
    return prefix


def _is_compared(name):
    own = ("conda-meta/", "share/envbuild/")
    return not (name.startswith(own) or name.endswith(".pyc") or name == "bin/activate")


def _holds(path, text):
    with path.open("rb") as file:
        tail = b""
        while chunk := file.read(1 << 22):
            if text in tail + chunk:
                return True
            tail = chunk[-len(text) :]
    return False


def _without_scripts(record):
    """A script's hash depends on the prefix in its first line."""
    return sorted(line for line in record.splitlines() if not line.startswith(b"../../../bin/"))


def _image_tree(environment, cache):
    layers = LayerMaker(cache, environment.lock, environment.paths, environment.micromamba)
    packages = [*layers.packages(core=True), *layers.packages(core=False)]
    tree = {}
    for layer in [*packages, *layers.built(environment.built)]:
        with (
            cache.scratch("tar") as scratch,
            tarfile.open(layer.write_tar(scratch / "layer.tar")) as archive,
        ):
            for member in archive:
                name = member.name.removeprefix("opt/env/")
                if name == member.name or member.isdir() or not _is_compared(name):
                    continue
                if member.issym():
                    tree[name] = member.linkname
                    continue
                content = archive.extractfile(member)
                tree[name] = (
                    bool(member.mode & 0o100),
                    _without_scripts(content.read())
                    if name.endswith(".dist-info/RECORD")
                    else hashlib.file_digest(content, "sha256").hexdigest(),
                )
    return tree


def _installed_tree(prefix):
    tree = {}
    for path in prefix.rglob("*"):
        name = str(path.relative_to(prefix))
        if path.is_symlink():
            if "share/envbuild/" not in (target := os.readlink(path)):
                tree[name] = target
        elif path.is_file() and _is_compared(name):
            is_record = name.endswith(".dist-info/RECORD")
            content = _without_scripts(path.read_bytes()) if is_record else sha256_of(path)
            tree[name] = (bool(path.stat().st_mode & 0o100), content)
    return tree


def assert_equals_image(environment, cache, prefix: Path):
    """Every path, link, execute bit and content, but for what holds the prefix."""
    image, installed = _image_tree(environment, cache), _installed_tree(prefix)
    assert "bin/python" in image
    lone = sorted(image.keys() ^ installed.keys())
    assert not lone, f"in only one of the trees: {lone[:20]}"
    different = [
        name
        for name, found in installed.items()
        if found != image[name]
        and not (
            isinstance(found, tuple)
            and found[0] == image[name][0]
            and _holds(prefix / name, os.fsencode(prefix))
        )
    ]
    assert not different, f"different in the two trees: {different[:20]}"
