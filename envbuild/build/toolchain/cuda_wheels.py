"""Put a CUDA_HOME together from NVIDIA's wheels, as the toolchain for ARM has it.

nvcc's own wheels are for the machine that builds. The headers and libraries are those that the
environment's torch brings, which are for the target.
"""

import re
import shutil
import zipfile
from pathlib import Path

from envbuild.core.files import CHUNK
from envbuild.lock.model import IndexFile, Lock

# From CUDA 13 on, the toolkit's wheels share the folder nvidia/cu13.
_IN_TOOLKIT = re.compile(r"nvidia/cu\d+/((?:bin|nvvm|include|lib)/.*[^/])")
_SHARED_LIBRARY = re.compile(r"lib/((lib[\w-]+\.so)\.\d+)")
_STATIC_RUNTIME = ("lib/libcudart_static.a", "lib/libcudadevrt.a", "lib/libculibos.a")


def cuda_wheels(lock: Lock) -> list[IndexFile]:
    """Return the wheels that make the lock's CUDA_HOME, or none if it comes from elsewhere."""
    if not lock.toolchain.wheels:
        return []
    of_torch = [wheel for wheel in lock.wheels if wheel.core and wheel.name.startswith("nvidia-")]
    return [*lock.toolchain.wheels, *of_torch]


def unpack_cuda_wheel(wheel: Path, home: Path) -> None:
    """Add a wheel's programs and headers to `home`, and a name to link each library by."""
    (home / "lib64").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            in_toolkit = _IN_TOOLKIT.fullmatch(member)
            if not in_toolkit or ".." in member.split("/"):
                continue
            place = in_toolkit[1]
            if library := _SHARED_LIBRARY.fullmatch(place):
                # A linker script, since the library itself is gigabytes, and in the environment.
                (home / "lib64" / library[2]).write_text(f"INPUT({library[1]})\n")
            elif place in _STATIC_RUNTIME:
                _copy(archive, member, home / "lib64" / Path(place).name)
            elif not place.startswith("lib/"):
                _copy(archive, member, home / place)


def _copy(archive: zipfile.ZipFile, member: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, CHUNK)
    if target.parent.name == "bin":
        target.chmod(0o755)
