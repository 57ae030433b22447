"""Tiny images, and a way to compare trees."""

import hashlib
import io
import os
import random
import re
import shutil
import stat
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from envbuild.core.files import sha256_of
from envbuild.core.trees import content_chunks
from envbuild.engine.daemon import connect
from envbuild.engine.image import Image, Layer
from envbuild.engine.loading import remove_image
from envbuild.ship.publish.destination import parse_destination
from envbuild.ship.publish.sending import open_destination
from envbuild.solve.plan.locks import lock_path
from tests.support.recipes import load_plan, load_plans

# Values that a shell, Enroot or Apptainer would gladly expand.
VARIABLES = {
    "PATH": "/opt/env/bin:/usr/bin:/bin",
    "PLAIN": "two words 点云",
    "AWKWARD": "'$(touch pwned)' ${HOME} `id` \\ \"",
}


def layer(folder, name, entries, mtime=0):
    """Bytes are a file; None is a folder; a string is a symlink, or with `=` a hard link."""
    path = folder / f"{name}.tar"
    with tarfile.open(path, "w") as tar:
        for member, content in entries.items():
            header = tarfile.TarInfo(member)
            header.mtime = mtime
            header.mode = 0o755 if content is None or "bin/" in member or "lib" in member else 0o644
            if content is None:
                header.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                header.type = tarfile.LNKTYPE if content[0] == "=" else tarfile.SYMTYPE
                header.linkname = content.removeprefix("=")
            else:
                header.size = len(content)
            tar.addfile(header, io.BytesIO(content) if header.size else None)
    return Layer(name, path, sha256_of(path), path.stat().st_size)


def shell_entries():
    """This machine's bash with its libraries: enough for an image to run."""
    bash = shutil.which("bash")
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", bash], text=True))
    files = {"bin/bash": bash, **{path[1:]: path for path in libraries}}
    folders = {str(parent): None for name in files for parent in Path(name).parents[-2::-1]}
    return {
        **folders,
        **{name: Path(path).read_bytes() for name, path in files.items()},
        "bin/sh": "bash",
    }


def tiny_image(folder, note=b"first", tag="envbuild/tiny:latest"):
    large = {
        "opt": None,
        "opt/env": None,
        "opt/env/large": random.Random(0).randbytes(3 << 20),
        "opt/env/empty": b"",
        "opt/env/link": "large",
        f"opt/env/点云 {'long' * 40}": b"a name that tar's first format cannot hold",
    }
    layers = (
        layer(folder, "base", {**shell_entries(), "etc": None, "etc/note": b"base"}),
        layer(folder, "large", large),
        layer(folder, f"note-{note.decode()}", {"etc": None, "etc/note": note}),
    )
    return Image(tag, layers, VARIABLES, {"org.opencontainers.image.title": "tiny"})


def send(image, destination, cache):
    with open_destination(parse_destination(str(destination))) as sender:
        return sender(image, cache)


def tar_tree(*tars):
    """What tars without whiteouts unpack to, in the form that `folder_tree` gives."""
    tree = {}
    for path in tars:
        with tarfile.open(fileobj=io.BytesIO(b"".join(content_chunks(path)))) as tar:
            for header in tar:
                if header.issym():
                    tree[header.name] = ("link", header.linkname)
                elif header.isdir():
                    tree[header.name] = ("folder", header.mode)
                else:
                    digest = hashlib.file_digest(tar.extractfile(header), "sha256").hexdigest()
                    tree[header.name] = ("file", header.mode, header.mtime, digest)
    return tree


def folder_tree(root):
    tree = {}
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in folders + files):
            status, name = path.lstat(), str(path.relative_to(root))
            if path.is_symlink():
                tree[name] = ("link", os.readlink(path))
            elif path.is_dir():
                tree[name] = ("folder", stat.S_IMODE(status.st_mode))
            else:
                tree[name] = (
                    "file",
                    stat.S_IMODE(status.st_mode),
                    status.st_mtime,
                    sha256_of(path),
                )
    return tree


def unsquash(path, root):
    # Without root, unsquashfs would apply the umask.
    argv = ["unsquashfs", "-quiet", "-no-progress", "-no-xattrs", "-dest", root, path]
    subprocess.run(argv, check=True, umask=0)
    return folder_tree(root)


def unpack_sif(path, root):
    squashfs = root.with_suffix(".partition")
    listing = subprocess.check_output(["apptainer", "sif", "list", path], text=True)
    (number,) = re.findall(r"^\s*(\d+).*Squashfs", listing, re.MULTILINE)
    with squashfs.open("wb") as file:
        subprocess.run(["apptainer", "sif", "dump", number, path], stdout=file, check=True)
    tree = unsquash(squashfs, root)
    squashfs.unlink()
    return tree


ENROOT_ADDS = {"etc/environment", "etc/fstab", "etc/rc"}
APPTAINER_ADDS = re.compile(
    r"\.singularity\.d(/.*)?|\.(exec|run|shell|test)|environment|singularity"
    r"|dev|home|proc|root|sys|tmp|var|var/tmp|etc/hosts|etc/resolv\.conf"
)


def assert_sif_tree(found, expected):
    assert {name: found.get(name) for name in expected} == expected
    assert [name for name in found.keys() - expected if not APPTAINER_ADDS.fullmatch(name)] == []


def assert_squashfs_tree(found, expected):
    assert found.keys() >= ENROOT_ADDS
    found, expected = ({k: t[k] for k in t.keys() - ENROOT_ADDS} for t in (found, expected))
    assert found == expected


@contextmanager
def variant_of_cpu_pt200(file, text):
    """A recipe that needs no locking and no download. Its images are removed afterwards."""
    file.write_text(f"extends: cpu-pt200\n{text}\n")
    plans = load_plans(str(file))
    for plan in plans:
        shutil.copy(lock_path(load_plan("cpu-pt200").cell), lock_path(plan.cell))
    try:
        yield [plan.name for plan in plans]
    finally:
        client = connect()
        for plan in plans if client else ():
            remove_image(client, f"envbuild/{plan.name}:latest")
