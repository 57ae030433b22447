"""Really built extensions in really installed torches: the audit must say what `import` does."""

import json
import shutil
import subprocess

import pytest

from envbuild.core.files import remove_tree
from envbuild.store.cache import open_cache
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit
from tests.support.tools import install_conda

pytestmark = pytest.mark.full

# conda-forge's builds have the new C++ ABI, and PyPI's the old one.
ENVIRONMENTS = {
    "cu121_pt231": (["python 3.11.*", "pip"], "torch==2.3.1"),
    "cu102_pt1121": (["python 3.9.*", "pip"], "torch==1.12.1"),
    "cpu_pt200": (["python 3.9.*", "pytorch 2.0.0.* cpu*", "numpy <2"], None),
    "cpu_pt231": (["python 3.11.*", "pytorch 2.3.1.* cpu*", "numpy <2"], None),
}

MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
"""
PARTS = {
    # Functions that most versions have, one of them with a std::string.
    "check": """
#include <c10/util/Exception.h>
void check(int count) { TORCH_CHECK(count > 0, "no points: ", count); }
""",
    "tensor": """
#include <ATen/core/Tensor.h>
at::Tensor distances(const at::Tensor& a, const at::Tensor& b) {
  TORCH_CHECK(a.size(0) == b.size(0), "sizes differ: ", a.sizes());
  return a.view({-1, 3}).sub(b.contiguous()).pow(2).sum(at::IntArrayRef{1});
}
""",
    "cuda": """
extern "C" int cudaGetDeviceCount(int*);
namespace c10::cuda { signed char device_count() noexcept; }
int devices() { int count = 0; cudaGetDeviceCount(&count); return c10::cuda::device_count(); }
""",
}

DESCRIBE = """
import json, sysconfig, torch
paths = sysconfig.get_paths()
print(json.dumps([paths["platlib"], paths["include"], sysconfig.get_config_var("EXT_SUFFIX"),
                  torch._C._GLIBCXX_USE_CXX11_ABI, torch.version.cuda]))
"""
# A child for each, so that what one loads cannot help the next.
IMPORT_EACH = """
import importlib, json, os, sys, torch
def imports(name):
    if not os.fork():
        try:
            importlib.import_module(name + "._C")
        except ImportError:
            os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0
print(json.dumps({name: imports(name) for name in sys.argv[1:]}))
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_extensions(name, prefix, out):
    """Packages named ENVIRONMENT_PART; all but `tagged` may be imported by any Python."""
    site, include, suffix, abi, cuda = json.loads(run(prefix / "bin/python", "-I", "-c", DESCRIBE))
    torch = prefix / site / "torch"

    def build(variant, part, *, abi=abi, suffix=".so", libraries=()):
        (out / f"{name}_{variant}").mkdir()
        run(
            *("nice", "g++", "-shared", "-fPIC", "-std=c++17", "-w", "-xc++", "-", "-xnone"),
            *(f"-D_GLIBCXX_USE_CXX11_ABI={abi:d}", f"-I{include}", f"-I{torch}/include"),
            *(f"-I{prefix}/include", f"-L{torch}/lib", "-lc10", "-ltorch_cpu", *libraries),
            *("-o", out / f"{name}_{variant}/_C{suffix}"),
            input=MODULE + PARTS[part],
        )

    build("check", "check")
    build("tagged", "check", suffix=suffix)
    build("flipped", "check", abi=not abi)
    build("tensor", "tensor")
    if cuda:
        build(
            "cuda", "cuda", libraries=["-lc10_cuda", next((prefix / site).rglob("libcudart*.so*"))]
        )
    return prefix / site


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """By environment and extension: whether it imports, and the codes of the audit's errors."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    folder = tmp_path_factory.mktemp("matrix")
    (built := folder / "built").mkdir()
    sites, results = {}, {}
    try:
        for name, (conda, wheel) in ENVIRONMENTS.items():
            prefix = install_conda(folder / name, *conda)
            if wheel:
                pip = (prefix / "bin/python", "-I", "-m", "pip")
                run(*pip, "install", "--no-cache-dir", "--no-compile", wheel, "numpy<2")
            sites[name] = build_extensions(name, prefix, built)
        extensions = sorted(path.name for path in built.iterdir())
        for name, site in sites.items():
            shutil.copytree(built, site, dirs_exist_ok=True)
            imports = json.loads(
                run(folder / name / "bin/python", "-I", "-c", IMPORT_EACH, *extensions)
            )
            with open_cache(folder / "cache") as cache:
                findings = audit(cache, str(folder / name), AuditTarget()).findings
            errors = {extension: set() for extension in extensions}
            for finding in findings:  # a KeyError here is a false alarm about torch or Python
                errors[finding.package.replace("-", "_")].add(finding.code)
            results |= {(name, one): (imports[one], errors[one]) for one in extensions}
    finally:
        remove_tree(folder)
    return results


def test_the_verdict_is_what_import_does_in_every_cell(cells):
    for cell, (imports, errors) in cells.items():
        print(*cell, "imports" if imports else "fails", *sorted(errors))
    assert {cell: found for cell, found in cells.items() if found[0] == bool(found[1])} == {}
    assert len(cells) == 72


def test_each_imports_where_it_was_built_unless_its_abi_was_flipped(cells):
    for (environment, extension), (imports, _) in cells.items():
        if extension.startswith(environment):
            assert imports != extension.endswith("flipped"), extension


@pytest.mark.parametrize(
    ("environment", "extension", "cause"),
    [
        ("cpu_pt231", "cu121_pt231_tensor", "other-cxx-abi"),
        ("cu121_pt231", "cpu_pt231_tensor", "other-cxx-abi"),
        ("cpu_pt200", "cpu_pt231_tensor", "other-torch"),
        ("cu102_pt1121", "cu121_pt231_tensor", "other-torch"),
        ("cpu_pt200", "cpu_pt231_tagged", "other-python"),
        ("cpu_pt231", "cu121_pt231_cuda", "torch-cpu-only"),
        ("cu102_pt1121", "cu121_pt231_cuda", "other-cuda"),
        ("cu121_pt231", "cu102_pt1121_cuda", "other-cuda"),
    ],
)
def test_the_cause_is_named(cells, environment, extension, cause):
    assert cells[environment, extension][1] == {cause}
