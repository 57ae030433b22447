"""The compiler wrapper replaces the outdated flags that a port leaves in a build script."""

import pytest

from envbuild.build.toolchain.inside.outdated_flags import updated_flags
from envbuild.port.rules import load_rules
from envbuild.port.setup_py.flags import oldest_cpp_standard
from envbuild.source.packaging.job import BrokenSource
from tests.support.common import make_in_process

TORCH = "-DTORCH_EXTENSION_NAME=ops"
RECIPE = (
    "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 "
    "-gencode=arch=compute_90,code=compute_90"
)


def updated(compiler, flags):
    arguments = updated_flags(compiler, [TORCH, *flags.split()], 17, "8.0;9.0+PTX")
    return " ".join(arguments[1:])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-std=c++11 -O3", "-std=c++17 -O3"),
        ("--std c++98 -Xcompiler=-std=gnu++1y", "--std c++17 -Xcompiler=-std=gnu++17"),
        ("-std=c++20 -std=c++2a -std=c99 -I/c++11", "-std=c++20 -std=c++2a -std=c99 -I/c++11"),
    ],
)
def test_an_old_standard_is_raised(old, new):
    assert updated("g++", old) == new


@pytest.mark.parametrize(
    "old",
    [
        "-gencode arch=compute_35,code=sm_35 -c -gencode=arch=compute_80,code=sm_80",
        "-arch sm_52 -c",
        "--gpu-architecture=native -c",
    ],
)
def test_fixed_architectures_become_the_recipes(old):
    assert updated("nvcc", old) == f"-c {RECIPE}"


@pytest.mark.parametrize(
    "flags",
    [
        f"{RECIPE} -c",
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode arch=compute_70,code=sm_70 -gencode arch=compute_90a,code=sm_90a",
    ],
)
def test_architectures_that_were_chosen_on_purpose_stay(flags):
    assert updated("nvcc", flags) == flags


def test_what_torch_does_not_compile_keeps_its_flags():
    flags = ["-std=c++11", "-arch=sm_52"]
    assert updated_flags("nvcc", flags, 17, "8.0") == flags


@pytest.mark.parametrize(("torch", "standard"), [("2.0.1", 14), ("2.1", 17), ("2.14", 20)])
def test_the_standard_follows_the_rules(tmp_path, torch, standard):
    assert oldest_cpp_standard(load_rules(tmp_path, torch).flags) == standard


OLD_SETUP = """
from setuptools import Extension, setup
def flags():
    return ["-std=c++11", "-DTORCH_EXTENSION_NAME=old"]  # torch's builder passes that name
setup(name="old", ext_modules=[Extension("old", ["old.cpp"], extra_compile_args=flags())])
"""
NEEDS_CPP14 = """
#include <Python.h>
static_assert(__cplusplus >= 201402L, "You need C++14 to compile PyTorch");
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old"};
PyMODINIT_FUNC PyInit_old() { return PyModule_Create(&definition); }
"""


@pytest.mark.heavy
def test_a_package_with_an_old_standard_builds_only_when_it_is_ported(lab):
    files = {"old/setup.py": OLD_SETUP, "old/old.cpp": NEEDS_CPP14}
    lab.write(files, packages={"old": "./old"})
    with pytest.raises(BrokenSource, match="You need C"):
        make_in_process(lab.recipe, lab.out, prepare_only=True, engine="host")

    lab.write(packages={"old": {"path": "./old", "port": True}})
    made = make_in_process(lab.recipe, lab.out, prepare_only=True, engine="host")
    assert [wheel.name for wheel in made.built] == ["old"]
