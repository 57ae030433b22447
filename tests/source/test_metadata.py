import pytest

from envbuild.core.errors import InputError
from envbuild.core.platform import Platform
from envbuild.source.packaging.metadata import read_project
from envbuild.source.packaging.wheel_tags import best_wheel
from tests.support.common import write_files


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "raise SystemExit\nNEEDS = ['iopath']\nsetup(install_requires=NEEDS)"),
        ("setup.cfg", "[options]\ninstall_requires =\n  # why\n  iopath\n"),
        ("pyproject.toml", "[project]\ndependencies = ['iopath']"),
        ("PKG-INFO", "Name: a\nRequires-Dist: iopath\n"),
    ],
)
def test_requirements_are_read_without_running_anything(tmp_path, name, text):
    (tmp_path / "setup.py").touch()
    (tmp_path / name).write_text(text)
    assert read_project(tmp_path, "a").requires == ("iopath",)


@pytest.mark.parametrize(
    ("line", "needs"),
    [
        ("from packaging.version import parse", ("packaging",)),
        ("import yaml\nfrom Cython.Build import cythonize", ("cython", "pyyaml")),
        ("# import psutil\nimport packaging_helpers", ()),
    ],
)
def test_a_build_gets_what_its_setup_script_imports_undeclared(tmp_path, line, needs):
    assert read_project(write_files(tmp_path, {"setup.py": line}), "a").build_requires == needs


def test_a_project_deeper_down_is_pointed_to(tmp_path):
    (tmp_path / "ops/lib").mkdir(parents=True)
    (tmp_path / "ops/lib/setup.py").touch()
    with pytest.raises(InputError, match="subdir: ops/lib"):
        read_project(tmp_path, "a")


@pytest.mark.parametrize(
    ("python", "glibc", "expected"),
    [("3.11.9", "2.31", 0), ("3.11.9", "2.28", 1), ("3.12.1", "2.28", 2), ("3.7.12", "2.17", 3)],
)
def test_the_wheel_is_the_one_that_pip_would_take(python, glibc, expected):
    tags = [
        "cp311-cp311-manylinux_2_31_x86_64",
        "cp311-cp311-manylinux2014_x86_64",
        "cp38-abi3-manylinux1_x86_64",
        "py3-none-any",
        "cp311-cp311-win_amd64",
    ]
    files = [f"a-1-{tag}.whl" for tag in tags]
    assert best_wheel(files, python, glibc, Platform.X86_64) == files[expected]
    assert best_wheel(files[-1:], python, glibc, Platform.X86_64) is None


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(install_requires=open('needs.txt').read().splitlines())"},
        {
            "setup.py": "with open('dev.txt') as f:\n    dev = f.read()\n"
            "with open(os.path.join(here, 'needs.txt')) as f:\n    needs = f.readlines()\n"
            "setup(install_requires=[line.strip() for line in needs])"
        },
        {
            "setup.py": "def parse(name='dev.txt'):\n    return open(name).readlines()\n"
            "setup(install_requires=parse('needs.txt'), tests_require=parse())"
        },
        {"setup.py": "setup()", "setup.cfg": "[options]\ninstall_requires = file: needs.txt"},
        {"pyproject.toml": "[tool.setuptools.dynamic]\ndependencies = {file = ['needs.txt']}"},
    ],
    ids=["inline", "with", "function", "setup.cfg", "pyproject"],
)
def test_requirements_are_read_from_the_file_that_holds_them(tmp_path, files):
    lists = {"needs.txt": "six  # why\n-r more.txt\n", "more.txt": "tomli>1", "dev.txt": "pytest"}
    assert read_project(write_files(tmp_path, files | lists), "x").requires == ("six", "tomli>1")


def test_cuda_code_of_another_package_below_is_not_this_ones(tmp_path):
    write_files(tmp_path, {"setup.py": "setup()", "ops/setup.py": "", "ops/a.cu": ""})
    assert not read_project(tmp_path, "x").has_cuda
    write_files(tmp_path, {"setup.py": "setup(ext_modules=[Extension('a', ['ops/a.cu'])])"})
    assert read_project(tmp_path, "x").has_cuda


def test_cmake_may_take_all_its_sources_from_above(tmp_path):
    files = {"pyproject.toml": "", "CMakeLists.txt": "# ../old/a.cu\nadd_library(a ../src/a.cpp)"}
    project = read_project(write_files(tmp_path, files), "x")
    assert project.compiles and not project.has_cuda
    write_files(tmp_path, {"CMakeLists.txt": "add_library(a ../src/a.cu)"})
    assert read_project(tmp_path, "x").has_cuda
