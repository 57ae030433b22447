"""Extensions as papers' repositories lay them out."""

import shutil
import subprocess
import zipfile

import pytest
import yaml

from envbuild.build.toolchain.variables import jobs
from envbuild.core.parallel import cores, free_memory
from tests.support.common import envbuild, make_in_process, statuses, write_files
from tests.support.small_bundle import snapshot, untar
from tests.support.tiny import Lab, module_source, setup_script


@pytest.fixture
def paper(tiny_build, lab):
    """Make a checkout with the `project` and `packages` that `init` writes for it."""
    inner = Lab(lab.folder / "paper", lab.name)
    inner.out = lab.out

    def make(files, *arguments):
        write_files(inner.folder, files)
        envbuild("init", inner.folder, "--gpu", "cpu", "--force")
        written = yaml.safe_load((inner.folder / "envbuild.yaml").read_text())
        inner.write(project=written["project"], packages=written["packages"])
        return inner.make("--out", lab.out, *arguments)

    inner.init_and_make = make
    return inner


@pytest.mark.parametrize("engine", ["docker", pytest.param("host", marks=pytest.mark.full)])
def test_a_checkout_stays_live_and_finds_its_compiled_modules(paper, request, engine):
    if engine == "docker":
        request.getfixturevalue("docker_client")
    options = ("--out", paper.out, "--engine", engine)
    files = {
        "setup.py": "open('pkg/version.py', 'w').write('number = 3')\n"
        + setup_script("name='pkg', packages=['pkg'], ext_modules=[Extension('pkg._c', ['a.c'])]"),
        "a.c": module_source("_c", head=f"// {paper.name}"),
        "pkg/__init__.py": "",
        "pkg/net.py": "from . import _c, version\nanswer = _c.value + version.number",
        "tools/train.py": "import pkg.net; print(pkg.net.answer)",
    }
    assert statuses(paper.init_and_make(files, *options))["import pkg"] == "passed"
    before = snapshot(paper.folder)
    assert {name for name in before if name.startswith("pkg/")} == {"pkg/__init__.py", "pkg/net.py"}
    assert paper.python("import pkg.net; print(pkg.net.answer)", *options) == "45"

    edits = {"pkg/net.py": "from ._c import value as answer", "runs/last.pth": "weights"}
    write_files(paper.folder, edits | {"pkg/_c.cpython-39-x86_64-linux-gnu.so": "of another torch"})
    train = ("run", *options, "--", "python", "-B", "train.py")
    assert paper(*train, cwd=paper.folder / "tools").stdout == "42\n"
    assert "compile pkg" not in paper.make(*options)["seconds"]

    write_files(paper.folder, {"a.c": module_source("_c", "7")})
    assert "other sources of pkg" in paper(*train, expect=2).stderr


def test_an_installed_bundle_finds_the_checkout_wherever_it_lies(paper, tmp_path):
    extension = "ext_modules=[Extension('ops._c', ['a.c'])]"
    files = {
        "libs/ops/setup.py": setup_script(
            f"name='ops', packages=['ops'], package_dir={{'ops': 'functions'}}, {extension}"
        ),
        "libs/ops/a.c": module_source("_c"),
        "libs/ops/functions/__init__.py": "from ._c import value",
    }
    paper.init_and_make(files)
    folder = untar(paper.out / f"{paper.name}.tar", tmp_path / "carried")
    subprocess.run(["sh", folder / "install.sh", tmp_path / "env"], check=True)
    moved = shutil.move(paper.folder, tmp_path / "elsewhere")
    python = tmp_path / "env/bin/python"
    code = "import ops, libs.ops.functions as same; print(ops.value, same.value)"
    assert subprocess.check_output([python, "-c", code], cwd=moved) == b"42 42\n"
    subprocess.run([python, folder / "smoke.py", "--only", "import ops"], cwd="/", check=True)


def test_two_nameless_packages_with_sources_above_them_are_both_built_and_tested(paper):
    files = {"common/u.h": "int base(void);", "common/u.c": "int base(void) { return 100; }"}
    for number in (1, 2):
        files[f"w{number}/ops/setup.py"] = setup_script(
            "ext_modules=[Extension('_c', ['a.c', '../../common/u.c'])]"
        )
        head = '#include "../../common/u.h"'
        files[f"w{number}/ops/a.c"] = module_source("_c", f"base() + {number}", head)
    checks = paper.init_and_make(files, "--no-bundle")["checks"]
    tested = {one["name"]: one["reason"] for one in checks if one["status"] == "passed"}
    assert tested["import ops"] != tested["import w2-ops"]
    code = "import w1.ops._c, w2.ops._c; print(w1.ops._c.value, w2.ops._c.value)"
    assert paper.python(code) == "101 102"


def test_two_packages_that_call_themselves_the_same_are_refused(variant, answer, lab):
    shutil.copytree(answer, lab.folder / "twin")
    variant(packages={"answer": {"path": "answer"}, "twin": {"path": "twin"}})
    assert "both call themselves answer" in lab("bundle", expect=2).stderr


def test_relative_flags_count_from_the_setup_script_under_ninja(real_variant, cpu_prefix, tmp_path):
    flags = ["-Ijoined", "-I", "apart", "-isystem", "system", "-I.", "-include", "forced/f.h"]
    setup = f"""
import os
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
os.system("mkdir libs && gcc -fPIC -c s.c && ar rc libs/libs.a s.o")
module = CppExtension(
    "tiny", ["src/a.cpp"], include_dirs=["listed"], extra_compile_args={flags},
    extra_link_args=["-Llibs", "-ls"],
)
setup(name="tiny", ext_modules=[module], cmdclass={{"build_ext": BuildExtension}})
"""
    headers = {
        "joined/j.h": "J",
        "apart/a.h": "A",
        "system/s.h": "S",
        "listed/l.h": "L",
        "t.h": "T",
    }
    head = "".join(f"#include <{name.rpartition('/')[2]}>\n" for name in headers)
    files = {
        name: f"#define ONE_{word} 1" for name, word in (headers | {"forced/f.h": "F"}).items()
    }
    value = " + ".join(["ten()", *(f"ONE_{word}" for word in "JASLTF")])
    files["src/a.cpp"] = module_source("tiny", value, head + 'extern "C" int ten();')
    write_files(tmp_path / "ext", files | {"setup.py": setup, "s.c": "int ten() { return 10; }"})
    made = make_in_process(real_variant(packages={"tiny": "./ext"}), tmp_path, prepare_only=True)
    wheel = made.path(next(file for file in made.built if file.name == "tiny"))
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    argv = [cpu_prefix / "bin/python", "-Bc", "import torch, tiny; print(tiny.value)"]
    assert subprocess.check_output(argv, cwd=tmp_path / "site") == b"16\n"


# What torch's builder runs for a .cu file, which the stand-in for torch cannot.
NVCC_SETUP = """
import os, subprocess, sysconfig
from setuptools import Extension, setup
home = os.environ["CUDA_HOME"]
architecture = os.environ["TORCH_CUDA_ARCH_LIST"][:3].replace(".", "")
subprocess.check_call([
    f"{home}/bin/nvcc", "-c", "tiny.cu", "-Xcompiler=-fPIC", f"-arch=sm_{architecture}",
    "-I" + sysconfig.get_path("include"),
])
module = Extension("tiny", ["none.cpp"], extra_objects=["tiny.o"], library_dirs=[f"{home}/lib64"])
module.libraries = ["cudart"]
setup(name="tiny", ext_modules=[module])
"""


@pytest.mark.parametrize(
    ("cuda", "torch"), [("12.1", "2.1.2"), pytest.param("11.3", "1.12.0", marks=pytest.mark.full)]
)
def test_nvcc_gets_the_environments_headers_and_its_module_a_cuda_runtime(lab, cuda, torch):
    """Python 3.8's Python.h includes crypt.h, and this torch has no libcudart to share."""
    source = module_source("tiny", head="#include <crypt.h>\n__global__ void kernel() {}")
    files = {"ext/setup.py": NVCC_SETUP, "ext/tiny.cu": source, "ext/none.cpp": f"// {lab.name}"}
    lab.write(files, python="3.8", cuda=cuda, torch=torch, gpus="A100", packages={"tiny": "./ext"})
    report = lab.make("--no-bundle", env={"CUDA_VISIBLE_DEVICES": ""})
    assert statuses(report)["import tiny"] == "passed"
    assert [one["verdict"] for one in report["coverage"] if one["package"] == "tiny"] == [
        "machine code"
    ]


# It goes on only once the other package's build has started too.
MEETING = """
import os, time
open("{own}.started", "w").close()
while not os.path.exists("../../{other}/source/{other}.started"):
    time.sleep(0.1)
"""


@pytest.mark.skipif(jobs(cores(), free_memory()) < 2, reason="this machine has room for one job")
@pytest.mark.parametrize("engine", ["docker", "host"])
def test_packages_build_side_by_side_and_a_failure_stops_the_other(lab, request, engine):
    if engine == "docker":
        request.getfixturevalue("docker_client")
    files = {
        "one/setup.py": MEETING.format(own="one", other="two") + "time.sleep(3600)",
        "two/setup.py": MEETING.format(own="two", other="one") + "raise SystemExit('error: mine')",
    }
    lab.write(files, packages={"one": "./one", "two": "./two"})
    said = lab("make", "--engine", engine, expect=1, timeout=600).stderr
    assert "two did not build" in said and "error: mine" in said and "one did not" not in said
