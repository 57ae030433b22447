"""NVIDIA's CDI hook, before the toolkit's 1.18, updates only an ld.so.cache that exists."""

import os
import shutil
import sys
import tarfile

import pytest

from envbuild.lock.io import read_lock
from envbuild.ship.image.layers import LayerMaker
from envbuild.store.addresses import debian_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support.common import ROOT
from tests.support.small_bundle import in_namespace, run, small_lock

pytestmark = pytest.mark.heavy

CACHE = "etc/ld.so.cache"
LIBRARIES = "/lib/x86_64-linux-gnu"
WRITE = f"""
import sys
from pathlib import Path
from envbuild.build.install.debian import system_tree
from envbuild.build.install.tree import content_of

out, spool, *debs = map(Path, sys.argv[1:])
out.write_bytes(content_of(system_tree(debs, spool)["{CACHE}"]))
"""


@pytest.fixture(scope="module")
def system():
    """The base's packages, its layer, and the layer of `apt: [libxdmcp6]`."""
    lock = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    lock = lock.model_copy(update={"apt": small_lock().apt})
    with open_cache() as cache:
        wanted = (debian_file(one, lock.debian_time) for one in (*lock.base, *lock.apt))
        paths = Downloader(cache).fetch_all(wanted)
        layers = LayerMaker(cache, lock, paths, ROOT)
        yield [paths[one.sha256] for one in lock.base], layers.base(), *layers.apt()


def inside(root, *command):
    return run(*in_namespace("--mount"), "chroot", root, *command)


def test_the_systems_own_ldconfig_and_loader_read_it(system, tmp_path):
    _, base, apt = system
    for layer, library in ((base, "libz.so.1"), (apt, "libXdmcp.so.6")):
        run("tar", "-xf", layer.path, "-C", tmp_path)
        assert f"=> {LIBRARIES}/{library}\n" in inside(tmp_path, "/sbin/ldconfig", "-p")
        traced = inside(tmp_path, "env", "LD_DEBUG=libs", f"LD_PRELOAD={library}", "true")
        assert "search cache=/etc/ld.so.cache" in traced
        assert "system search path" not in traced
        shipped = (tmp_path / CACHE).read_bytes()
        inside(tmp_path, "/sbin/ldconfig")
        assert (tmp_path / CACHE).read_bytes() == shipped


@pytest.mark.skipif(not shutil.which("setpriv"), reason="setpriv is not installed")
def test_it_is_the_same_in_any_folder_and_without_roots_rights(system, tmp_path):
    debs, base, _ = system
    (spool := tmp_path / "另一个 cache").mkdir()
    unprivileged = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    command = [*unprivileged, sys.executable, "-c", WRITE, tmp_path / "out", spool, *debs]
    run(*command, cwd=ROOT, umask=0o077, env={"LANG": "zh_CN.GBK", "LD_LIBRARY_PATH": tmp_path})
    with tarfile.open(base.path) as layer:
        assert (tmp_path / "out").read_bytes() == layer.extractfile(CACHE).read()
