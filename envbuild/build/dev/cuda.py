"""Make a whole CUDA_HOME of the toolchain and of the libraries that torch has brought already."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from envbuild.build.dev.commands import link
from envbuild.build.dev.components import FOLDER, conda_files
from envbuild.build.install.tree import Content, Node
from envbuild.core.platform import PLATFORM

_SITE = r"lib/python[^/]+/site-packages"
_NAMES = r"cublas(?:Lt)?|cudart|cudnn\w*|cufft|curand|cusolver|cusparse|nccl|nvJitLink|nvToolsExt"
# Older torch wheels add a hash to a library's name.
_LIBRARY = re.compile(
    rf"(?:{_SITE}/(?:nvidia/\w+|torch)/)?lib/"
    rf"(?P<file>(?P<name>lib(?:{_NAMES}|nvrtc(?:-builtins)?))(?:-[0-9a-f]{{8}})?\.so(?P<version>[.\d]+))"
)
_HEADER = re.compile(rf"(?P<path>{_SITE}/nvidia/\w+/include/(?P<name>(?!__)[^/]+))")


def _real(root: Path, folder: str) -> str:
    """A layer's tar cannot write through a link."""
    return f"{FOLDER}/{(root / 'cuda' / folder).resolve().relative_to(root.resolve())}"


def more_headers(root: Path, packages: Iterable[Path]) -> dict[str, Node]:
    source, folder = f"targets/{PLATFORM.machine}-linux/include", _real(root, "include")
    files = (file for package in packages for file in conda_files(package, "pkg", source))
    return {f"{folder}/{name}": Content(content) for name, content in files}


def library_links(root: Path, installed: Collection[str]) -> dict[str, Node]:
    """For the linker in CUDA_HOME, and for the loader in `lib`, where Python and programs look."""
    nodes: dict[str, Node] = {}
    folder = _real(root, "lib64")
    # Of several for one link, the last counts: conda's own, under its shortest name.
    for found in filter(
        None, map(_LIBRARY.fullmatch, sorted(installed, key=lambda p: (-len(p), p)))
    ):
        for name in {found["file"], f"{found['name']}.so{found['version']}"}:
            nodes |= link(f"lib/{name}", found[0]) | link(f"{folder}/{name}", found[0])
        nodes |= link(f"{folder}/{found['name']}.so", found[0])
    return nodes


def header_links(
    root: Path, installed: Collection[str], carried: Collection[str]
) -> dict[str, Node]:
    """To the headers in NVIDIA's wheels that no toolkit has, such as cuDNN's and NCCL's."""
    nodes: dict[str, Node] = {}
    folder = _real(root, "include")
    taken = {place.removeprefix(f"{folder}/").partition("/")[0] for place in carried}
    for found in filter(None, map(_HEADER.match, sorted(installed))):
        if found["name"] not in taken:
            nodes |= link(f"{folder}/{found['name']}", found["path"])
    return nodes
