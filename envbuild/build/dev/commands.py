"""Give the compilers their usual names, and set the variables by which build tools find them."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from envbuild.build.dev.components import FOLDER
from envbuild.build.install.tree import Content, Link, Node
from envbuild.core.platform import Platform
from envbuild.core.templates import render
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import Dev

CUDA_HOME = f"{FOLDER}/cuda"
_BIN = f"{FOLDER}/bin"
_SPECS = f"{FOLDER}/rpath.specs"
_GNU = f"{_BIN}/{Platform.X86_64.conda_triplet}"
# For each part, the names that a user may call, and the compiler that each means.
_COMPILERS = {"c": {"gcc": "gcc", "cc": "gcc"}, "c++": {"g++": "g++", "c++": "g++"}}
_BINUTILS = ("ar", "as", "c++filt", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
_CUDA_TOOLS = ("bin2c", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")


def link(place: str, target: str) -> dict[str, Node]:
    """Return a relative link at `place` to `target`. Both are paths in the environment."""
    return {place: Link(posixpath.relpath(f"/{target}", posixpath.dirname(f"/{place}")))}


def _script(program: str, before: Sequence[str] = (), after: Sequence[str] = ()) -> Content:
    """Return a script that runs `program` with further arguments before and after the user's."""
    text = render("dev-compiler.sh", program=f"{PREFIX}/{program}", before=before, after=after)
    return Content(text.encode(), executable=True)


def _host_commands(dev: Dev) -> dict[str, Node]:
    """Return gcc, g++ and binutils, which search the environment as a system's gcc does /usr."""
    folders = ["lib"]
    if "cuda-headers" in dev.parts:
        folders += [f"{CUDA_HOME}/lib64", f"{CUDA_HOME}/lib64/stubs"]
    search = ["-isystem", f"{PREFIX}/include", *(f"-L{PREFIX}/{folder}" for folder in folders)]
    # Given as -Wl, the run path would make `g++ -v` link, and torch runs that.
    nodes: dict[str, Node] = {_SPECS: Content(f"*link:\n+ -rpath {PREFIX}/lib\n\n".encode())}
    for part in dev.parts:
        for name, program in _COMPILERS.get(part, {}).items():
            script = _script(f"{_GNU}-{program}", [f"-specs={PREFIX}/{_SPECS}"], search)
            nodes[f"{_BIN}/{name}"] = script
            nodes |= link(f"bin/{name}", f"{_BIN}/{name}")
    for name in _BINUTILS:
        nodes |= link(f"bin/{name}", f"{_GNU}-{name}")
    if "c++" in dev.parts:
        nodes |= link("bin/ninja", f"{_BIN}/ninja")
    return nodes


def _cuda_commands(root: Path) -> dict[str, Node]:
    """Return nvcc and its tools.

    nvcc is a script and no link, because it looks for its toolkit beside the path it was called by.
    """
    nodes: dict[str, Node] = {}
    if (root / "cuda/bin").is_symlink():  # conda's toolkit, whose programs lie with gcc's
        real = _BIN
        folders = ["bin", f"{CUDA_HOME}/bin"]
        nodes |= link(f"{CUDA_HOME}/nvvm", f"{FOLDER}/nvvm")
    else:
        real = f"{CUDA_HOME}/bin"
        folders = ["bin"]
    tools = [name for name in _CUDA_TOOLS if (root / "cuda/bin" / name).exists()]
    for folder in folders:
        nodes[f"{folder}/nvcc"] = _script(f"{real}/nvcc")
        for name in tools:
            nodes |= link(f"{folder}/{name}", f"{real}/{name}")
    return nodes


def commands(dev: Dev, root: Path) -> dict[str, Node]:
    """Return the scripts and links that put the compilers on the PATH.

    `root` is the unpacked toolchain.
    """
    nodes: dict[str, Node] = {}
    if "c" in dev.parts:
        nodes |= _host_commands(dev)
    if "nvcc" in dev.parts:
        nodes |= _cuda_commands(root)
    return nodes


def dev_variables(dev: Dev, architectures: Sequence[str]) -> dict[str, str]:
    """Return the variables by which build tools find the environment's compilers."""
    gcc = f"{PREFIX}/{_BIN}/gcc"
    gxx = f"{PREFIX}/{_BIN}/g++"
    home = f"{PREFIX}/{CUDA_HOME}"
    by_part = {
        # Python's own link commands may name the host's system as their root.
        "c": {"CC": gcc, "LDSHARED": f"{gcc} -shared"},
        "c++": {"CXX": gxx, "LDCXXSHARED": f"{gxx} -shared"},
        "cuda-headers": {"CUDA_PATH": home},
        "nvcc": {"CUDA_HOME": home, "TORCH_CUDA_ARCH_LIST": ";".join(architectures)},
    }
    variables: dict[str, str] = {}
    for part in dev.parts:
        variables |= by_part[part]
    if dev.for_projects:
        # An isolated build has no torch, and downloads. pip reads the 0 as "isolation: off".
        variables |= {"PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if dev.for_projects and "nvcc" in dev.parts:
        # A login node has no GPU, and many a setup.py would then build for the CPU alone.
        variables["FORCE_CUDA"] = "1"
    return variables
