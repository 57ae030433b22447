"""Give the compilers their usual names, and set the variables by which build tools find them."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from envbuild.build.dev.components import FOLDER
from envbuild.build.install.tree import Content, Link, Node
from envbuild.core.platform import PLATFORM
from envbuild.core.templates import render
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import Dev

CUDA_HOME = f"{FOLDER}/cuda"
_BIN, _SPECS = f"{FOLDER}/bin", f"{FOLDER}/rpath.specs"
_GNU = f"{_BIN}/{PLATFORM.conda_triplet}"
_COMPILERS = {"c": {"gcc": "gcc", "cc": "gcc"}, "c++": {"g++": "g++", "c++": "g++"}}
_BINUTILS = ("ar", "as", "c++filt", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
_CUDA_TOOLS = ("bin2c", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")


def link(place: str, target: str) -> dict[str, Node]:
    """Both are paths in the environment."""
    return {place: Link(posixpath.relpath(f"/{target}", posixpath.dirname(f"/{place}")))}


def _script(program: str, before: Sequence[str] = (), after: Sequence[str] = ()) -> Content:
    text = render("dev-compiler.sh", program=f"{PREFIX}/{program}", before=before, after=after)
    return Content(text.encode(), executable=True)


def _host_commands(dev: Dev) -> dict[str, Node]:
    """They search the environment as a system's gcc searches /usr."""
    folders = ["lib"]
    if "cuda-headers" in dev.parts:
        folders += [f"{CUDA_HOME}/lib64", f"{CUDA_HOME}/lib64/stubs"]
    search = ["-isystem", f"{PREFIX}/include", *(f"-L{PREFIX}/{folder}" for folder in folders)]
    # Given as -Wl, the run path would make `g++ -v` link, and torch runs that.
    nodes: dict[str, Node] = {_SPECS: Content(f"*link:\n+ -rpath {PREFIX}/lib\n\n".encode())}
    for part in dev.parts:
        for name, program in _COMPILERS.get(part, {}).items():
            script = _script(f"{_GNU}-{program}", [f"-specs={PREFIX}/{_SPECS}"], search)
            nodes |= {f"{_BIN}/{name}": script, **link(f"bin/{name}", f"{_BIN}/{name}")}
    for name in _BINUTILS:
        nodes |= link(f"bin/{name}", f"{_GNU}-{name}")
    return nodes | (link("bin/ninja", f"{_BIN}/ninja") if "c++" in dev.parts else {})


def _cuda_commands(root: Path) -> dict[str, Node]:
    """nvcc looks for its toolkit beside the path that it was called by, so no link will do."""
    is_condas = (root / "cuda/bin").is_symlink()
    real = _BIN if is_condas else f"{CUDA_HOME}/bin"
    tools = [name for name in _CUDA_TOOLS if (root / "cuda/bin" / name).exists()]
    nodes = link(f"{CUDA_HOME}/nvvm", f"{FOLDER}/nvvm") if is_condas else {}
    for folder in ("bin", f"{CUDA_HOME}/bin") if is_condas else ("bin",):
        nodes[f"{folder}/nvcc"] = _script(f"{real}/nvcc")
        for name in tools:
            nodes |= link(f"{folder}/{name}", f"{real}/{name}")
    return nodes


def commands(dev: Dev, root: Path) -> dict[str, Node]:
    """`root` is the unpacked toolchain."""
    return (_host_commands(dev) if "c" in dev.parts else {}) | (
        _cuda_commands(root) if "nvcc" in dev.parts else {}
    )


def dev_variables(dev: Dev, architectures: Sequence[str]) -> dict[str, str]:
    gcc, gxx, home = f"{PREFIX}/{_BIN}/gcc", f"{PREFIX}/{_BIN}/g++", f"{PREFIX}/{CUDA_HOME}"
    by_part = {
        # Python's own link commands may name the host's system as their root.
        "c": {"CC": gcc, "LDSHARED": f"{gcc} -shared"},
        "c++": {"CXX": gxx, "LDCXXSHARED": f"{gxx} -shared"},
        "cuda-headers": {"CUDA_PATH": home},
        "nvcc": {"CUDA_HOME": home, "TORCH_CUDA_ARCH_LIST": ";".join(architectures)},
    }
    variables = {name: value for part in dev.parts for name, value in by_part[part].items()}
    if dev.for_projects:
        # An isolated build has no torch, and downloads. pip reads the 0 as "isolation: off".
        variables |= {"PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if dev.for_projects and "nvcc" in dev.parts:
        # A login node has no GPU, and many a setup.py would then build for the CPU alone.
        variables["FORCE_CUDA"] = "1"
    return variables
