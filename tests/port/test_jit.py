"""Real compiles. The C++ includes no torch header, which keeps each under a second."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from installer.sources import WheelFile

from envbuild.build.wheels.jit import compile_ahead
from envbuild.core.errors import EnvbuildError
from envbuild.core.events import listening
from envbuild.engine.host import HostSandbox
from envbuild.source.packaging.run_time_compiling import files_compiling_at_import
from envbuild.source.python.file import PythonFile

CPP = """\
#include <Python.h>
#define INIT_(name) PyInit_##name
#define INIT(name) INIT_(name)
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ops"};
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "size", SIZE);
  PyModule_AddStringConstant(module, "file", __FILE__);
  return module;
}
"""
PACKAGE = {
    "ops/__init__.py": """\
import a_dependency.part
from .build import sized
a, b = sized(1), sized(2)
""",
    "ops/build.py": """\
import os
import torch
from torch.utils.cpp_extension import load as jit

def sized(size):
    here = os.path.dirname(__file__)
    os.makedirs(f"{here}/_ext/ops", exist_ok=True)
    return jit("ext", [f"{here}/ops.cpp"], [f"-DSIZE={size}"], build_directory=f"{here}/_ext/ops")
""",
    "ops/ops.cpp": CPP,
}


def wheel_of(folder, files):
    folder.mkdir(exist_ok=True)
    info = {
        "METADATA": "Metadata-Version: 2.1\nName: ops\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / "ops-1-py3-none-any.whl", "w") as archive:
        for name, text in (files | {f"ops-1.dist-info/{n}": t for n, t in info.items()}).items():
            archive.writestr(name, text)
    return Path(archive.filename)


@pytest.fixture
def ahead(cpu_prefix):
    path = f"{cpu_prefix}/bin:/usr/bin:/bin"  # the sandbox shows no other programs
    if missing := [name for name in ("c++", "ninja") if not shutil.which(name, path=path)]:
        pytest.skip(f"{missing[0]} is not installed")

    def run(folder, files):
        wheel = wheel_of(folder, files)
        sandbox = HostSandbox(cpu_prefix, writable=[folder])
        return compile_ahead(wheel, sandbox, folder, {"PATH": path}, folder / "log")

    return run


def run_installed(prefix, wheel, folder, code):
    """With no program on the PATH; and nothing may be written."""
    with WheelFile.open(wheel) as source:
        source.validate_record()
    shutil.unpack_archive(wheel, folder, "zip")
    (folder / "a_dependency").mkdir()
    (folder / "a_dependency/part.py").touch()
    before = sorted(folder.rglob("*"))
    result = subprocess.run(
        [prefix / "bin/python", "-Bc", code],
        cwd=folder,
        env={"PATH": str(folder), "HOME": str(folder)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert sorted(folder.rglob("*")) == before
    return result.stdout.strip()


def test_the_wheel_imports_with_no_compiler_and_is_repeatable(ahead, cpu_prefix, tmp_path):
    first, second = (ahead(tmp_path / name, PACKAGE) for name in ("one", "my research"))
    assert first.name.endswith("-linux_x86_64.whl")
    assert first.read_bytes() == second.read_bytes()
    with zipfile.ZipFile(first) as archive:
        everything = b"".join(archive.read(name) for name in archive.namelist())
    assert os.fsencode(tmp_path) not in everything and os.fsencode(cpu_prefix) not in everything
    code = "import ops, sys; print(ops.a.size, ops.b.size, ops.a.file, 'setuptools' in sys.modules)"
    assert run_installed(cpu_prefix, first, tmp_path / "site", code) == "1 2 ./ops/ops.cpp False"


def test_a_failed_compile_gives_the_compilers_error(ahead, tmp_path):
    with pytest.raises(EnvbuildError, match=r"ops\.cpp:1.*THC/THC\.h"):
        ahead(tmp_path, PACKAGE | {"ops/ops.cpp": "#include <THC/THC.h>\n"})


def test_a_fallback_that_never_runs_leaves_the_wheel_as_it_is(ahead, tmp_path):
    code = "try:\n  import os\nexcept ImportError:\n  from torch.utils import cpp_extension as e\n"
    wheel = ahead(tmp_path, {"ops/__init__.py": code + "  e.load('ops', [])\n"})
    assert wheel == tmp_path / "ops-1-py3-none-any.whl"


@pytest.mark.full
def test_inline_code_is_compiled_too(ahead, cpu_prefix, tmp_path):
    code = """\
import torch.utils.cpp_extension
source = "at::Tensor twice(at::Tensor x) { return x * 2; }"
twice = torch.utils.cpp_extension.load_inline("inline", [source], functions="twice").twice
"""
    wheel = ahead(tmp_path, {"ops.py": code})
    with zipfile.ZipFile(wheel) as archive:
        assert not any(os.fsencode(cpu_prefix) in archive.read(n) for n in archive.namelist())
    use = "import ops, torch; print(ops.twice(torch.tensor(21)).item())"
    assert run_installed(cpu_prefix, wheel, tmp_path / "site", use) == "42"


def test_a_wheel_that_compiles_only_when_used_gets_a_warning(tmp_path):
    wheel = wheel_of(tmp_path, PACKAGE | {"ops/__init__.py": ""})
    events = []
    with listening(events.append):
        assert (
            compile_ahead(wheel, HostSandbox(Path(sys.prefix)), tmp_path, {}, tmp_path / "log")
            == wheel
        )
    assert ["ops/build.py is used" in event.text for event in events] == [True]
    assert not (tmp_path / "log").exists()


def test_only_modules_that_can_reach_a_loader_at_import_are_imported():
    texts = {
        "build.py": "from torch.utils import cpp_extension as e\ndef load():\n  e.load_inline()",
        "kernel.py": "from . import build\nclass Kernel:\n  def __init__(self): build.load()",
        "eager.py": "from .kernel import Kernel as K\nclass Layer:\n  kernel = K()",
        "script.py": "from .build import load\nif __name__ == '__main__':\n  load()",
        "weights.py": "import torch, json\ntorch.load('a.pt')\njson.load(file)",
    }
    files = {name: PythonFile(text) for name, text in texts.items()}
    assert files_compiling_at_import(files) == ["eager.py"]
