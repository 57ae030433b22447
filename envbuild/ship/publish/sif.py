"""The image as an Apptainer SIF, built from the blobs that a registry would get."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from envbuild.core.files import replacing, sha256_of
from envbuild.core.tars import bytes_member, small_tar
from envbuild.engine.image import Image, Layer
from envbuild.ship.publish.oci import oci_image, write_archive
from envbuild.ship.publish.programs import find_program, help_text, run_tool
from envbuild.store.cache import Cache

_HOW_TO_GET = (
    "On a cluster, try `module load apptainer`. Otherwise install conda-forge's apptainer, which "
    "needs no root, and put its bin folder on the PATH. Or publish to NAME.tar, and run "
    "`apptainer build NAME.sif oci-archive:NAME.tar` where there is one."
)
_TMPDIR_VARIABLES = ("APPTAINER_TMPDIR", "SINGULARITY_TMPDIR")
# Apptainer escapes these twice, so that its shell expands the value, or runs a part of it.
_APPTAINER_WOULD_CHANGE = re.compile(r'[$`"\\\x00-\x1f]')


def find_apptainer() -> str:
    return find_program(["apptainer", "singularity"], _HOW_TO_GET)


def write_sif(image: Image, cache: Cache, path: Path, *, program: str) -> None:
    """Write the image as an OCI archive in the cache, and have Apptainer convert that."""
    argv = [program, "build", "--force", "--disable-cache"]
    if "--mksquashfs-args" in help_text(program, "build", "--help"):
        # The kernel mounts a SIF, and those of many clusters have no zstd for squashfs.
        argv += ["--mksquashfs-args", "-comp gzip -Xcompression-level 1"]
    with cache.scratch("sif") as scratch, replacing(path.absolute()) as draft:
        image = _with_exact_variables(image, scratch)
        write_archive(oci_image(image, cache), cache, scratch / "image.tar")
        env = dict(os.environ)
        # The whole tree is unpacked on the way, which is more than many a /tmp holds.
        if not any(name in env for name in _TMPDIR_VARIABLES):
            env.update(dict.fromkeys(_TMPDIR_VARIABLES, str(scratch)))
        # The source is named relatively, since a colon in its path would start a tag.
        run_tool([*argv, draft.name, "oci-archive:image.tar"], scratch, env)


def _with_exact_variables(image: Image, scratch: Path) -> Image:
    """Move the variables that Apptainer would change into a script that it reads at each start."""
    safe_variables = {}
    script = ""
    for name, value in image.env.items():
        if _APPTAINER_WOULD_CHANGE.search(value):
            script += f"export {shlex.quote(f'{name}={value}')}\n"
        else:
            safe_variables[name] = value
    if not script:
        return image
    member = bytes_member(".singularity.d/env/11-envbuild.sh", script.encode(), mode=0o755)
    path = scratch / "variables"
    path.write_bytes(small_tar([member]))
    layer = Layer("variables", path, sha256_of(path), path.stat().st_size)
    return replace(image, layers=(*image.layers, layer), env=safe_variables)
