"""Let a compiled module find NVIDIA's libraries where pip installs them.

`import torch` loads only some of them, so a module that links NVRTC or cuSOLVER needs a run path.
That path is relative to the module, which keeps it valid in an image, a bundle and any venv. The
linker cannot know where in the wheel a module will lie. It therefore gets a placeholder for
site-packages, which is filled in when the wheel is packed.
"""

import re

from envbuild.lock.model import Lock

# Its length leaves room for `$ORIGIN` and 14 times `/..`.
_PLACEHOLDER = "/envbuild-site-packages".ljust(49, "_")
_DATA_FOLDER = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
# Up to CUDA 12, each of NVIDIA's wheels has a folder of its own. Later, most of them share one.
_TOOLKIT = (
    *("cublas", "cuda_cupti", "cuda_nvrtc", "cuda_runtime", "cufft", "cufile", "curand"),
    *("cusolver", "cusparse", "npp", "nvjitlink", "nvjpeg", "nvtx"),
)
_APART_FROM_TOOLKIT = ("cudnn", "cusparselt", "nccl", "nvshmem")


def nvidia_folders(lock: Lock) -> list[str]:
    """Return the folders of site-packages in which a pip torch may have NVIDIA's libraries."""
    if not lock.torch.cuda or lock.torch.source == "conda-forge":
        return []
    major = int(lock.torch.cuda.partition(".")[0])
    toolkit = _TOOLKIT if major <= 12 else (f"cu{major}",)
    return [f"nvidia/{name}/lib" for name in (*toolkit, *_APART_FROM_TOOLKIT)]


def run_path_flags(lock: Lock) -> list[str]:
    """Return the flags for linking a shared library."""
    folders = [f"{_PLACEHOLDER}/{folder}" for folder in nvidia_folders(lock)]
    if not folders:
        return []
    # A RUNPATH, unlike an RPATH, would stop the search in Python's own `lib` folder.
    return [f"-Wl,--disable-new-dtags,-rpath,{':'.join(folders)}"]


def installed_name(name: str) -> str:
    """Return where in site-packages a wheel's file lands, even from `purelib` or `platlib`."""
    return _DATA_FOLDER.sub("", name)


def fill_run_path(name: str, content: bytes) -> bytes:
    """Replace the placeholder in the wheel's file `name`, keeping the file's length."""
    depth = installed_name(name).count("/")
    site_packages = ("$ORIGIN" + "/.." * depth).ljust(len(_PLACEHOLDER), "/")
    if len(site_packages) > len(_PLACEHOLDER):
        return content  # the audit reports it if this module needs one of the libraries
    return content.replace(_PLACEHOLDER.encode(), site_packages.encode())
