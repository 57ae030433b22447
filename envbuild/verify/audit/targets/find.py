"""Tell by its content what kind of thing the user named, and open it."""

import re
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from envbuild.binaries.archives import reading, tar_members
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.listing import kind_of
from envbuild.core.errors import InputError, Location
from envbuild.core.files import CHUNK
from envbuild.core.oci import decompressed
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.targets.contents import Files, files_in_folder, files_in_tar
from envbuild.verify.audit.targets.image import holds_image, open_docker_image, open_image
from envbuild.verify.audit.targets.packages import holds_packages, open_packages
from envbuild.verify.audit.targets.prefix import is_prefix, open_loose, open_prefix

_KINDS = "Name a wheel, a venv or conda prefix, a bundle, an image's archive or an image in Docker."
_TAR_MAGIC, _TAR_MAGIC_OFFSET = b"ustar", 257
_IMAGE_NAME = re.compile(r"[a-z0-9][a-z0-9._:/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?")


def open_environment(cache: Cache, name: str, *, on_this_machine: bool) -> AuditedEnvironment:
    """Open a folder, a file or an image in Docker.

    `on_this_machine` says whether a prefix is to run here, and so with this machine's libraries.
    """
    path = Path(name).expanduser()
    if name and path.is_dir():
        return _open_folder(cache, name, path.resolve(), on_this_machine)
    if name and path.is_file():
        return _open_file(cache, name, path)
    is_image_name = _IMAGE_NAME.fullmatch(name) and ".." not in name and not path.exists()
    if is_image_name and (environment := open_docker_image(cache, name)):
        return environment
    cause = "there is no such file or folder, and no image of that name in a running Docker"
    raise InputError(cause, _KINDS, Location(name))


def _open_folder(
    cache: Cache, name: str, folder: Path, on_this_machine: bool
) -> AuditedEnvironment:
    """Open a prefix, an OCI layout, an unpacked bundle, or else whatever binaries are there."""
    if is_prefix(folder):
        return open_prefix(folder, on_this_machine=on_this_machine)
    files = files_in_folder(folder)
    if holds_image(files):
        return open_image(cache, name, files)
    if holds_packages(files):
        return open_packages(cache, name, files)
    environment = open_loose(folder)
    if not environment.tree.binaries:
        raise InputError("the folder holds no Python, packages or binaries", _KINDS, Location(name))
    return environment


def _open_file(cache: Cache, name: str, path: Path) -> AuditedEnvironment:
    """Open a single binary, or the archive of an image or a bundle."""
    if path.parent.name == "bin" and path.name.startswith("python"):
        fix = f"Name its environment: {path.parent.parent}"
        raise InputError("this is an interpreter", fix, Location(name))
    if kind_of(path.name) == "binary":
        return open_loose(path.resolve())
    if re.search(r"\.tar\.\d{3}$", name):
        fix = "Join the volumes with the .join.sh beside them, and audit the whole."
        raise InputError("this is one volume of a split bundle", fix, Location(name))
    with ExitStack() as stack:
        with reading(name):
            files = _files_in_archive(path, cache.staging, stack)
        if holds_image(files):
            return open_image(cache, name, files)
        if holds_packages(files):
            return open_packages(cache, name, files)
    raise InputError("this file is not a wheel, a bundle or an image", _KINDS, Location(name))


def _files_in_archive(path: Path, scratch: Path, stack: ExitStack) -> Files:
    """Return the files of a tar, or none if it is no tar. They can be read until `stack` closes."""
    file = FileRange.of(stack.enter_context(path.open("rb")))
    if stream := decompressed(file.open()):
        plain = stack.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
        shutil.copyfileobj(stream, plain, CHUNK)
        plain.flush()
        file = FileRange.of(plain)
    is_tar = file.peek(_TAR_MAGIC_OFFSET, len(_TAR_MAGIC)) == _TAR_MAGIC
    return files_in_tar(tar_members(file)) if is_tar else {}
