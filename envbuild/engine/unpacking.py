"""Unpack an image's layers into a folder of this machine."""

import tarfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from envbuild.core.parallel import cores, run_all
from envbuild.core.tars import extract_tar
from envbuild.engine.image import Layer


def unpack_layers(layers: Sequence[Layer], folder: Path) -> None:
    """Unpack layers side by side. As in an image, a path gets the file of its highest layer."""
    with ExitStack() as cleanup:
        archives = [cleanup.enter_context(tarfile.open(layer.path)) for layer in layers]
        highest: dict[str, tarfile.TarInfo] = {}
        for archive in archives:
            for member in archive:
                highest[member.name] = member

        def unpack(archive: tarfile.TarFile) -> None:
            visible = [member for member in archive if highest[member.name] is member]
            extract_tar(archive, folder, any_links=True, members=visible)

        run_all(unpack, archives, cores())
