"""NVIDIA's own reading of device code, and real inputs to try it on."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from envbuild.binaries.folder import list_folder
from envbuild.core.platform import Platform
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.indexes import offered
from envbuild.store.settings import pip_mirrors
from tests.support.tools import install_conda


def install_cuobjdump(prefix: Path, version="12.9") -> Path:
    """12.9 reads CUDA 10 to 13, but for the suffixes of CUDA 13. Version 13 stops at sm_35."""
    return install_conda(prefix, f"cuda-cuobjdump {version}.*") / "bin/cuobjdump"


def real_wheel(project: str, pattern: str) -> Path:
    """The index's file whose name matches, kept in the user's cache. It is read, never run."""
    mirrors = pip_mirrors()
    files = offered(mirrors, project, pattern.split("-")[1].replace("\\", ""))
    file = next(one for one in files if re.fullmatch(pattern, one.filename))
    with open_cache() as cache:
        stated = file.digests.get("sha256")
        return Downloader(cache).fetch_unpinned(file.url, mirrors.transport, file.filename, stated)[
            0
        ]


def listed_by(cuobjdump: Path, binary: Path) -> Counter[str]:
    result = subprocess.run([cuobjdump, "-lelf", "-lptx", binary], capture_output=True, text=True)
    assert result.returncode == 0 or "does not contain device code" in result.stderr, result.stderr
    entries = re.findall(r"^(ELF|PTX) file .*\.sm_(\d+[af]?)\.(?:cubin|ptx)$", result.stdout, re.M)
    return Counter(f"{'sm' if kind == 'ELF' else 'compute'}_{sm}" for kind, sm in entries)


def comparable(entries: Counter[str]) -> Counter[str]:
    """The count of each architecture, and which of them occur with a suffix.

    cuobjdump takes a suffix from the cubin, not from its header in the fatbin. So it sees none in
    the stub that nvcc links for sm_90a, and sees one in a few of cuBLAS's cubins for sm_50 to 61.
    It lists a family's cubin without its f.
    """
    counts = Counter(name.rstrip("af") for name in entries.elements())
    return counts + Counter(name for name in entries if re.search(r"_(9|1\d)\da$", name))


def assert_architectures_agree(folder: Path, cuobjdump: Path) -> int:
    """Compare every library under the folder, and give the number that hold device code."""
    compared, differences = 0, []
    for path, binary in list_folder(folder.resolve()).binaries.items():
        assert not binary.damage, f"{path}: {binary.damage}"
        if binary.is_foreign_to(Platform.X86_64):
            continue
        ours: Counter[str] = Counter()
        for fatbin, count in binary.fatbins.items():
            ours.update(dict.fromkeys(map(str, fatbin), count))
        ours, theirs = comparable(ours), comparable(listed_by(cuobjdump, folder / path))
        if ours != theirs:
            differences.append(f"{path}: only ours {ours - theirs}, only theirs {theirs - ours}")
        compared += bool(theirs)
    assert not differences, "\n".join(differences)
    return compared
