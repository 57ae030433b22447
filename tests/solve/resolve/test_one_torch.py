import pytest

from envbuild.core.errors import InputError
from envbuild.lock.io import read_lock
from envbuild.solve.resolve.python import PythonLocker
from envbuild.store.downloads import Downloader
from tests.support.common import ROOT
from tests.support.recipes import load_plan


def test_condas_cpu_torch_cannot_stand_in_for_pypis(empty_cache):
    with_torch = read_lock(ROOT / "lockfiles/cpu-pt231.lock.json").conda
    locker = PythonLocker(load_plan("cu121-pt231"), Downloader(empty_cache), None, {})
    with pytest.raises(InputError, match="torch_from: conda-forge"):
        locker.lock([], with_torch)
