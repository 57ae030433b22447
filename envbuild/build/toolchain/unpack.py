"""Unpack the locked compilers once, into a folder that works from any path."""

import re
import shutil
from pathlib import Path

from envbuild.build.install.conda import install_conda
from envbuild.build.toolchain.cuda_wheels import cuda_wheels, unpack_cuda_wheel
from envbuild.core.files import key_of
from envbuild.core.parallel import cores, run_all
from envbuild.lock.model import Lock
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.downloads import Download, Downloader

# Raise this when the same packages are to be unpacked differently.
FORMAT = 2
KIND = "toolchains"
MOUNT = "/opt/toolchain"

# Debian spreads the toolkit over /usr. These are the parts of an ordinary CUDA_HOME.
_DEBIAN_PLACES = (
    (r"usr/lib/nvidia-cuda-toolkit/bin/(cicc)", r"nvvm/bin/\1"),
    (r"usr/lib/nvidia-cuda-toolkit/bin/(nvcc|crt/.+)", r"bin/\1"),
    (r"usr/lib/nvidia-cuda-toolkit/(libdevice/.+)", r"nvvm/\1"),
    (r"usr/bin/(cudafe\+\+|ptxas|fatbinary|nvlink|cuobjdump|bin2c)", r"bin/\1"),
    (r"usr/(include/.+)", r"\1"),
    (r"usr/lib/[\w-]+-gnu/(libcudart.+|libcudadevrt\.a|libculibos\.a|stubs/.+)", r"lib64/\1"),
    # It has no stub, and the CMake files of torch up to 2.4 stop without it.
    (r"usr/lib/[\w-]+-gnu/(libnvToolsExt\.so.*)", r"lib64/\1"),
)
_NVCC_PROFILE = """\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""


def toolchain_key(lock: Lock) -> str:
    """Hash the toolchain's packages, which name its entry in the cache."""
    files = (*lock.toolchain.conda, *lock.toolchain.debian, *cuda_wheels(lock))
    return key_of(FORMAT, [file.sha256 for file in files])


def toolchain_files(lock: Lock) -> list[Download]:
    """Return the toolchain's packages, as downloads."""
    return [
        *map(conda_file, lock.toolchain.conda),
        *(debian_file(package, lock.debian_time) for package in lock.toolchain.debian),
        *(index_file(wheel, lock.python) for wheel in cuda_wheels(lock)),
    ]


def _place_in_cuda_home(name: str) -> str | None:
    """Return where a file of Debian's CUDA packages belongs, or None if no build needs it."""
    for pattern, place in _DEBIAN_PLACES:
        if match := re.fullmatch(pattern, name):
            return match.expand(place)
    return None


def _unpack_debian(deb: Path, home: Path) -> None:
    """Unpack one of Debian's CUDA packages into the CUDA_HOME `home`."""
    from envbuild.build.install.debian import members  # slow to import, and seldom needed

    for member, content in members(deb):
        name = member.name.removeprefix("./")
        place = _place_in_cuda_home(name)
        if place is None or member.isdir() or ".." in name.split("/"):
            continue
        target = home / place
        target.parent.mkdir(parents=True, exist_ok=True)
        if content:
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
            target.chmod(member.mode & 0o755)
        elif member.issym() and not member.linkname.startswith("/"):
            target.symlink_to(member.linkname)


def _drop_rpath(root: Path) -> None:
    """Stop conda-forge's gcc from writing its own folder into every extension."""
    for specs in root.glob("lib/gcc/*/*/specs"):
        text = specs.read_text().replace(f"-rpath {MOUNT}/lib", "")
        specs.unlink()  # it is a hard link to the unpacked package
        specs.write_text(text)


def unpack_toolchain(lock: Lock, downloader: Downloader, micromamba: Path) -> Path:
    """Return the toolchain's folder in the cache, and unpack it there if need be.

    The folder has conda's `bin`; with nvcc, also `cuda/{bin/nvcc,include,lib64}`.
    """
    cache = downloader.cache

    def make(entry: Path) -> None:
        paths = downloader.fetch_all(toolchain_files(lock))
        root = entry / "root"
        with cache.scratch("toolchain") as scratch:
            install_conda(lock.toolchain.conda, paths, micromamba, scratch, MOUNT).rename(root)
        _drop_rpath(root)
        home = root / "cuda"
        if debs := [paths[package.sha256] for package in lock.toolchain.debian]:
            run_all(lambda deb: _unpack_debian(deb, home), debs, cores())
            (home / "bin/nvcc.profile").write_text(_NVCC_PROFILE)
        elif wheels := cuda_wheels(lock):
            for wheel in wheels:
                unpack_cuda_wheel(paths[wheel.sha256], home)
        elif lock.toolchain.nvcc:
            home.mkdir()
            (home / "bin").symlink_to("../bin")
            (home / "include").symlink_to(f"../targets/{lock.platform.machine}-linux/include")
            (home / "lib64").symlink_to(f"../targets/{lock.platform.machine}-linux/lib")

    return cache.entry(KIND, toolchain_key(lock), make) / "root"
