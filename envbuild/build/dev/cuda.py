"""Make a whole CUDA_HOME of the toolchain and of the libraries that torch has brought already."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from envbuild.build.dev.commands import link
from envbuild.build.dev.components import FOLDER, conda_files
from envbuild.build.install.tree import Content, Node
from envbuild.core.platform import Platform

_CONDA_HEADERS = f"targets/{Platform.X86_64.machine}-linux/include"
_SITE = r"lib/python[^/]+/site-packages"
_NAMES = r"cublas(?:Lt)?|cudart|cudnn\w*|cufft|curand|cusolver|cusparse|nccl|nvJitLink|nvToolsExt"
# Older torch wheels add a hash to a library's name.
_LIBRARY = re.compile(
    rf"(?:{_SITE}/(?:nvidia/\w+|torch)/)?lib/"
    rf"(?P<file>(?P<name>lib(?:{_NAMES}|nvrtc(?:-builtins)?))(?:-[0-9a-f]{{8}})?\.so(?P<version>[.\d]+))"
)
_HEADER = re.compile(rf"(?P<path>{_SITE}/nvidia/\w+/include/(?P<name>(?!__)[^/]+))")


def more_headers(root: Path, packages: Iterable[Path]) -> dict[str, Node]:
    """Return the headers of further conda packages, placed in CUDA_HOME.

    Here and below, `root` is the unpacked toolchain.
    """
    folder = _real_folder(root, "include")
    nodes: dict[str, Node] = {}
    for package in packages:
        for name, content in conda_files(package, "pkg", _CONDA_HEADERS):
            nodes[f"{folder}/{name}"] = Content(content)
    return nodes


def library_links(root: Path, installed: Collection[str]) -> dict[str, Node]:
    """Link the installed CUDA libraries into CUDA_HOME for the linker, and `lib` for the loader."""
    folder = _real_folder(root, "lib64")
    nodes: dict[str, Node] = {}
    # Of several for one link, the last counts: conda's own, under its shortest name.
    for path in sorted(installed, key=lambda path: (-len(path), path)):
        library = _LIBRARY.fullmatch(path)
        if not library:
            continue
        for name in {library["file"], f"{library['name']}.so{library['version']}"}:
            nodes |= link(f"lib/{name}", path)
            nodes |= link(f"{folder}/{name}", path)
        nodes |= link(f"{folder}/{library['name']}.so", path)
    return nodes


def header_links(
    root: Path, installed: Collection[str], carried: Collection[str]
) -> dict[str, Node]:
    """Link into CUDA_HOME the headers of NVIDIA's wheels that no toolkit has, such as cuDNN's.

    `carried` are the paths of the toolkit's own headers.
    """
    folder = _real_folder(root, "include")
    taken = {place.removeprefix(f"{folder}/").partition("/")[0] for place in carried}
    nodes: dict[str, Node] = {}
    for path in sorted(installed):
        header = _HEADER.match(path)
        if header and header["name"] not in taken:
            nodes |= link(f"{folder}/{header['name']}", header["path"])
    return nodes


def _real_folder(root: Path, name: str) -> str:
    """Return where a folder of CUDA_HOME really is, since a layer cannot write through a link."""
    return f"{FOLDER}/{(root / 'cuda' / name).resolve().relative_to(root.resolve())}"
