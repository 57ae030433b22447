import json
import shutil

import pytest

from envbuild.core.errors import InputError
from envbuild.ship.bundle.activate import activate_script
from tests.support.small_bundle import run, small_lock

SHOW = "python3 -B -c 'import json, os; print(json.dumps(dict(os.environ)))'"


@pytest.fixture(params=["sh", "bash", "zsh"])
def shell(request):
    return shutil.which(request.param) or pytest.skip(f"{request.param} is not installed")


@pytest.fixture
def cluttered(tmp_path):
    """The variables of a user who has followed a few tutorials."""
    files = ["cuda/bin/nvcc", "cuda/nvvm/x", "cuda/lib64/libcudart.so.11.0", "driver/libcuda.so.1"]
    files += ["cuda/lib64/stubs/libcuda.so.1", "my libs/libmine.so", "path/tabulate.py"]
    for name in [*files, ".local/lib/python3.9/site-packages/leak.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('leaked')")
        (tmp_path / name).chmod(0o755)
    folders = ["cuda/lib64/stubs/", "cuda/lib64", "driver", "my libs"]
    return {
        "HOME": str(tmp_path),
        "PATH": f"{tmp_path}/cuda/bin:/usr/bin:/bin",
        "PYTHONPATH": f"{tmp_path}/path",
        "CUDA_HOME": f"{tmp_path}/cuda",
        "LD_LIBRARY_PATH": ":".join(f"{tmp_path}/{folder}" for folder in folders),
        "LD_PRELOAD": f"{tmp_path}/cuda/lib64/libcudart.so.11.0 libm.so.6",
    }


def activated(shell, prefix, env, script):
    return run(shell, "-euc", f'exec 2>/dev/null; . "$0/bin/activate"; {script}', prefix, env=env)


def test_nothing_leaks_in(shell, small_prefix, cluttered, tmp_path):
    said = activated(shell, small_prefix, cluttered, SHOW)
    variables = json.loads(said.splitlines()[-1])
    assert variables["PATH"] == f"{small_prefix}/bin:/usr/bin:/bin"
    libraries = variables["LD_LIBRARY_PATH"].removesuffix(f":{small_prefix}/share/envbuild/lib")
    assert libraries == f"{tmp_path}/driver:{tmp_path}/my libs"
    assert variables["LD_PRELOAD"] == "libm.so.6"
    assert not {"PYTHONPATH", "CUDA_HOME"} & variables.keys()
    assert variables["GREETING"] == 'it\'s $HOME `id` "here"'
    assert variables["MODELS"] == f"{small_prefix}/models"
    assert variables["OLDSTYLE"] == f"{small_prefix}/share/oldstyle"

    probe = "import importlib.util as u, tabulate; print('found', u.find_spec('leak'))"
    assert "found None" in activated(shell, small_prefix, cluttered, f'python -B -c "{probe}"')
    python = small_prefix / "bin/python"
    assert "leaked" in run(python, "-B", "-c", "import leak", env=cluttered, expect=1)


def test_deactivate_puts_everything_back_even_after_two_activations(shell, small_prefix, cluttered):
    before = run(shell, "-c", "exec 2>/dev/null; env | sort", env=cluttered)
    script = '. "$0/bin/activate"; deactivate; env | sort'
    assert activated(shell, small_prefix, cluttered, script) == before


def test_only_the_images_prefix_moves():
    variables = {"A": "/opt/envbuild:/x/opt/env:/opt/env", "B": "file:///opt/env/c"}
    script = activate_script(variables, "small", small_lock())
    assert '_envbuild_set A /opt/envbuild:/x/opt/env:"$_envbuild_prefix"\n' in script
    assert '_envbuild_set B file://"$_envbuild_prefix"/c\n' in script
    with pytest.raises(InputError, match="cannot set"):
        activate_script({"A; reboot": "1"}, "small", small_lock())
