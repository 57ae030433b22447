"""Assemble the fake GPU's files, which envbuild puts where an environment's Python finds them."""

from pathlib import Path

from envbuild.verify.fake_gpu.inside.envbuild_fake_gpu import VARIABLE

_INSIDE = Path(__file__).resolve().with_name("inside")


def fake_gpu_files() -> dict[str, bytes]:
    """Return the content of each file of the package `envbuild_fake_gpu`, by its relative path."""
    paths = sorted((_INSIDE / "envbuild_fake_gpu").glob("*.py"))
    return {path.relative_to(_INSIDE).as_posix(): path.read_bytes() for path in paths}


def fake_gpu_site_files() -> dict[str, bytes]:
    """Return the files for a site folder, with which every Python that has `VARIABLE` fakes a GPU.

    Unlike PYTHONPATH, which many scripts overwrite, a .pth file reaches each child process.
    """
    line = f"import os; os.getenv({VARIABLE!r}) and __import__('envbuild_fake_gpu').activate()\n"
    return {**fake_gpu_files(), "envbuild_fake_gpu.pth": line.encode()}
