"""`python tasks.py NAME...` does what people do in an environment with `dev: true`."""

import os
import subprocess
import sys
import time
from glob import glob

import torch
from torch.utils import cpp_extension


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


def machine_code(library):
    listed = shell(f"cuobjdump --list-elf {library}").splitlines()
    return {line.split(".")[-2] for line in listed}


def tools():
    shell("git init -q repository && cd repository && echo 'all:;touch made' >Makefile && make")
    assert shell("git -C repository status --short | less") == "?? Makefile\n?? made\n"
    assert shell(f"curl -s file://{os.getcwd()}/repository/Makefile") == "all:;touch made\n"
    assert "tasks.py" in shell(f"ps -o args= {os.getpid()}")


def load_cpp():
    assert cpp_extension.load("twice", ["twice.cpp"]).twice(torch.ones(2)).tolist() == [2, 2]


def load_cuda():
    os.mkdir("built")
    cpp_extension.load(
        "squares",
        ["operators.cpp", "project/csrc/squares.cu"],
        extra_ldflags=["-lcusparse"],
        build_directory="built",
        is_python_module=False,
    )
    assert torch.ops.squares.cusparse_major() >= 11
    assert machine_code("built/squares.so") == {"sm_80"}


def compile_model():
    compiled = torch.compile(lambda values: (values * values + 1).sum(), fullgraph=True)
    assert compiled(torch.arange(10.0)).item() == 295
    assert glob(f"{os.environ['TORCHINDUCTOR_CACHE_DIR']}/**/*.so", recursive=True)


def install_editable():
    shell("pip install -e project")
    assert shell("cd / && python -c 'import squares; print(squares.value)'") == "42\n"
    if torch.version.cuda:
        assert machine_code(*glob("project/squares/_C*.so")) == {"sm_80"}


def triton_launcher():
    """Triton's own module for the driver. Without a GPU it builds, but cannot be loaded."""
    from triton.backends import nvidia
    from triton.runtime.build import _build

    (folder,) = nvidia.__path__
    built = _build("cuda_utils", f"{folder}/driver.c", ".", [], [f"{folder}/include"], ["cuda"])
    assert "libcuda.so.1" in shell(f"readelf -d {built}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        started = time.monotonic()
        globals()[name]()
        print(f"{name}: done in {time.monotonic() - started:.0f} s", flush=True)
