import subprocess
import sys

import pytest

from envbuild.store.place import cache_root
from tests.support.common import ENVBUILD, link_cache

SMALL, LARGE = 20_000_000, 1_000_000_000
# A process starts with its parent's peak, so pytest must not be the parent.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def peak_memory(*argv, **options):
    """In bytes, of the largest process among the command and its children."""
    return int(subprocess.check_output([sys.executable, "-ISc", MEASURE, *argv], **options))


@pytest.mark.full
def test_memory_does_not_grow_with_a_files_size(lab, mirror, docker_client, tmp_path, monkeypatch):
    lab.write()
    lab("bundle")  # so that only the asset is new
    kinds = ("files", "micromamba", "python", "layers", "repacked", "footprints", "audit")
    monkeypatch.setenv("ENVBUILD_CACHE", str(link_cache(cache_root(), tmp_path / "cache", kinds)))
    install = 'tar -xf "$0.tar" && rm "$0.tar" && sh "$0/install.sh" --no-compile env && rm -r "$0"'
    peaks = {}
    for size in (SMALL, LARGE):
        mirror.files[f"/{size}.pth"] = bytes(size)
        lab.write(assets=[{"url": f"{mirror.url}/{size}.pth", "to": "w.pth"}])
        made = peak_memory(*ENVBUILD, "make", lab.recipe, cwd=lab.folder)
        lab.remove_images()
        peaks[size] = made, peak_memory("sh", "-c", install, lab.name, cwd=lab.out)
        assert (lab.out / "env/share/envbuild/assets/files/w.pth").stat().st_size == size
        subprocess.run(["rm", "-rf", lab.out / "env"], check=True)
    print(peaks)
    for small, large in zip(peaks[SMALL], peaks[LARGE], strict=True):
        assert large - small < 0.05 * LARGE
