import os
import subprocess

import pytest

from envbuild.store.place import cache_root
from tests.support import ENVBUILD, link_cache

SMALL, LARGE = 20_000_000, 1_000_000_000


def peak_memory(*argv, **options):
    """In bytes, of the largest process among the command and its children."""
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss * 1024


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
