import json
import os
import subprocess

from tests.support.common import ENVBUILD
from tests.support.users import as_plain_user


def test_a_read_only_cache_is_bad_input_that_points_to_wheel_stores(tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir(mode=0o555)
    argv = [*as_plain_user(tmp_path), *ENVBUILD, "make", "cpu-pt200", "--offline", "--json"]
    env = os.environ | {"ENVBUILD_CACHE": str(cache), "HOME": str(tmp_path)}
    result = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True)
    assert result.returncode == 2, result.stderr.decode()
    assert "ENVBUILD_WHEEL_STORES" in json.loads(result.stdout)["error"]["fix"]
