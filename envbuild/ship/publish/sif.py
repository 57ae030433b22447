"""The image as an Apptainer SIF, built from the blobs that a registry would get."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from envbuild.core.files import replacing, sha256_of
from envbuild.engine.image import Image, Layer
from envbuild.ship.publish.flatten import small_layer
from envbuild.ship.publish.oci import oci_image, write_archive
from envbuild.ship.publish.programs import find_program, help_text, run_tool
from envbuild.store.cache import Cache

_HOW_TO_GET = (
    "On a cluster, try `module load apptainer`. Otherwise install conda-forge's apptainer, which "
    "needs no root, and put its bin folder on the PATH. Or publish to NAME.tar, and run "
    "`apptainer build NAME.sif oci-archive:NAME.tar` where there is one."
)
# The kernel mounts a SIF, and those of many clusters have no zstd for squashfs.
_COMPRESSION = ("--mksquashfs-args", "-comp gzip -Xcompression-level 1")
# Apptainer escapes these twice, so that its shell expands the value, or runs a part of it.
_APPTAINER_WOULD_CHANGE = re.compile(r'[$`"\\\x00-\x1f]')


def find_apptainer() -> str:
    return find_program(["apptainer", "singularity"], _HOW_TO_GET)


def write_sif(image: Image, cache: Cache, path: Path, *, program: str) -> None:
    options = _COMPRESSION if _COMPRESSION[0] in help_text(program, "build", "--help") else ()
    with cache.scratch("sif") as scratch, replacing(path.absolute()) as draft:
        write_archive(
            oci_image(_with_exact_variables(image, scratch), cache), cache, scratch / "image.tar"
        )
        # The whole tree is unpacked on the way, which is more than many a /tmp holds.
        temporary = {f"{name}_TMPDIR": str(scratch) for name in ("APPTAINER", "SINGULARITY")}
        if not temporary.keys().isdisjoint(os.environ):
            temporary = {}
        # The source is named relatively, since a colon in its path would start a tag.
        argv = [program, "build", "--force", "--disable-cache", *options]
        argv += [draft.name, "oci-archive:image.tar"]
        run_tool(argv, scratch, {**os.environ, **temporary})


def _with_exact_variables(image: Image, scratch: Path) -> Image:
    """Move such values from the configuration to a script that Apptainer reads at each start."""
    awkward = {
        name: text for name, text in image.env.items() if _APPTAINER_WOULD_CHANGE.search(text)
    }
    if not awkward:
        return image
    script = "".join(f"export {shlex.quote(f'{name}={text}')}\n" for name, text in awkward.items())
    path = small_layer(
        {".singularity.d/env/11-envbuild.sh": (0o755, script)}, scratch / "variables"
    )
    layer = Layer("variables", path, sha256_of(path), path.stat().st_size)
    plain = {name: text for name, text in image.env.items() if name not in awkward}
    return replace(image, layers=(*image.layers, layer), env=plain)
