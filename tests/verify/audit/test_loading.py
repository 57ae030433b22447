"""Libraries and symbols. Where glibc's loader can be asked, its answer is the reference."""

import json
import shutil

import pytest

from tests.support.common import envbuild, envbuild_json
from tests.support.miniature_environment import (
    IS_CUDA,
    NEW_ABI_FAIL,
    OLD_ABI_FAIL,
    codes,
    fatbin,
    link,
    only,
    rpath,
    runpath,
)


def assert_refused(mini, module, code, *words):
    result = mini.audit()
    assert not mini.really_loads(module)
    assert codes(result) == [code]
    finding = only(result, code)
    assert finding.fix and finding.file and finding.package
    assert all(word in finding.cause for word in words), finding.cause


def assert_loads(mini, module):
    assert mini.really_loads(module)
    assert mini.audit().findings == ()


def test_torchs_libraries_are_found_once_torch_is_imported(mini):
    assert_loads(mini, mini.torch().extension(uses=[OLD_ABI_FAIL]))


def test_torch_version_abi(mini):
    module = mini.torch().extension(uses=[IS_CUDA])
    assert_refused(mini, module, "other-torch", "2.3.1", "at::Tensor::is_cuda() const")


@pytest.mark.parametrize(
    ("torch", "own", "word"),
    [(NEW_ABI_FAIL, OLD_ABI_FAIL, "ABI=0"), (OLD_ABI_FAIL, NEW_ABI_FAIL, "ABI=1")],
)
def test_cxx11_abi_flag(mini, torch, own, word):
    assert_refused(mini, mini.torch(fail=torch).extension(uses=[own]), "other-cxx-abi", word)


def test_the_same_abi_is_not_blamed_for_another_torch(mini):
    mini.torch()
    module = mini.extension(uses=[OLD_ABI_FAIL.replace("Fail", "Gone")])
    assert_refused(mini, module, "other-torch")


def test_missing_cuda_runtime_lib(mini):
    module = mini.torch().extension(needs=[mini.absent("libcudart.so.10.1")])
    assert_refused(mini, module, "other-cuda", "libcudart.so.10.1", "CUDA 11.8")


def test_cudnn_lacks_a_library_that_it_wants_at_the_first_convolution(mini):
    lib = mini.site / "torch/lib"
    mini.torch(needs=[link(lib / "libcudnn.so.8")])
    late = link(lib / "libcudnn_cnn_infer.so.8", needs=[mini.absent("libnvrtc.so")])
    assert_refused(mini, late, "library-missing", "libnvrtc.so")


def test_cpu_torch_installed(mini):
    module = mini.torch(cuda=None).extension(needs=[mini.absent("libc10_cuda.so")])
    assert_refused(mini, module, "torch-cpu-only", "libc10_cuda.so")


def test_no_torch_installed(mini):
    assert_refused(mini, mini.extension(), "torch-missing", "libc10.so")


def test_mkl_too_new(mini):
    mini.torch(uses=["iJIT_NotifyEvent"])
    assert_refused(mini, mini.c10, "mkl-too-new", "iJIT_NotifyEvent")
    assert codes(mini.with_own_python().audit(glibc="2.28")) == ["mkl-too-new"]


def test_missing_system_lib(mini):
    module = mini.module("viewer/pybind", needs=[mini.absent("libGLabsent.so.1")])
    assert_refused(mini, module, "library-missing", "libGLabsent.so.1")


def test_libstdcxx_too_old(mini):
    old = {"GLIBCXX_3.4.9": ["a"], "GLIBCXX_3.4.30": ["b"]}
    link(mini.site / "gym/libstdc++.so.66", versions=old)
    new = mini.absent("libstdc++.so.66", versions={**old, "GLIBCXX_3.4.32": ["b2"]})
    module = mini.module("gym/_C", needs=[new], uses=["a", "b2"], flags=rpath("$ORIGIN"))
    assert_refused(mini, module, "libstdcxx-too-old", "GLIBCXX_3.4.32", "ends at GLIBCXX_3.4.30")


def test_glibc_too_old(mini):
    libc = mini.absent("libc.so.6", versions={"GLIBC_2.99": ["puts"]})
    module = mini.module("ops/_C", needs=[libc], uses=["puts"])
    assert_refused(mini, module, "glibc-too-old", "GLIBC_2.99")


def test_glibc_is_judged_by_symbols_and_not_by_the_tag(mini):
    libc = mini.absent("libc.so.6", versions={"GLIBC_2.18": ["puts"], "GLIBC_2.30": ["unused"]})
    mini.module("ops/_C", needs=[libc], uses=["puts"])
    wheel = mini.wheel("ops", "py3-none-manylinux1_x86_64")
    assert codes(mini.audit(name=wheel, glibc="2.17")) == ["glibc-too-old"]
    assert not mini.audit(name=wheel, glibc="2.18").failed
    assert "glibc 2.18" in only(mini.audit(name=wheel), "unchecked").cause


def test_glibc_too_new_execstack(mini):
    mini.module("ops/_C", flags=["-Wl,-z,execstack"])
    mini.module("fine/_C")
    assert codes(mini.audit(glibc="2.40")) == []
    assert only(mini.audit(glibc="2.41"), "executable-stack").package == "ops"


def test_a_source_file_left_out_of_the_link(mini):
    module = mini.torch().extension(uses=["_Z14kernel_wrapperi"])
    assert_refused(mini, module, "symbol-missing", "kernel_wrapper(int)")
    assert codes(mini.with_own_python().audit(glibc="2.28")) == ["symbol-missing"]


def test_a_function_that_this_python_lacks(mini):
    module = mini.module("ops/_C", suffix=".so", uses=["PyLong_FromLong", "_PyGone_Function"])
    assert_refused(mini, module, "other-python", "_PyGone_Function")


def test_a_module_for_another_python_counts_unless_it_has_a_twin(mini):
    mini.module("ops/_C", suffix=".cpython-37m-x86_64-linux-gnu.so")
    assert "Python 3.7" in only(mini.audit(), "other-python").cause
    assert_loads(mini, mini.module("ops/_C"))


@pytest.mark.parametrize(
    ("texts", "numpy", "expected"),
    [
        (["_ARRAY_API", "numpy.core._multiarray_umath"], "2.0.0", ["other-numpy"]),
        (["_ARRAY_API", "numpy.core.multiarray"], "2.1.0rc1", ["other-numpy"]),
        (["_ARRAY_API", "numpy.core._multiarray_umath"], "1.26.4", []),
        (["_ARRAY_API", "numpy.core._multiarray_umath", "numpy._core._multi"], "2.0.0", []),
        (["_ARRAY_API", "numpy.core.multiarray", "a1/numpy-0.19.0/src/array.rs"], "2.4.6", []),
    ],
)
def test_numpy_1_against_2(mini, texts, numpy, expected):
    mini.numpy(numpy)
    mini.module("ops/_C", uses=["PyImport_ImportModule"], texts=texts)
    assert codes(mini.audit()) == expected


@pytest.mark.parametrize(("search", "is_inherited"), [(rpath, True), (runpath, False)])
def test_rpath_reaches_the_needs_of_needs_and_runpath_does_not(mini, search, is_inherited):
    folder = mini.prefix / "private"
    outer = link(folder / "libouter.so", needs=[link(folder / "libinner.so")])
    module = mini.module("ops/_C", needs=[outer], flags=search("$ORIGIN/../../../../private"))
    if is_inherited:
        assert_loads(mini, module)
    else:
        assert_refused(mini, module, "library-missing", "libinner.so")


def test_origin_is_the_folder_of_the_link_that_was_found(mini):
    inner = link(mini.prefix / "links/libinner.so")
    outer = link(mini.prefix / "real/libouter.so", needs=[inner], flags=runpath("$ORIGIN"))
    (mini.prefix / "links/libouter.so").symlink_to("../real/libouter.so")
    assert_loads(mini, mini.module("ops/_C", needs=[outer], flags=runpath(mini.prefix / "links")))


def test_ld_library_path_is_followed_on_this_machine(mini, monkeypatch):
    module = mini.module("ops/_C", needs=[mini.absent("libfar.so.1")])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mini.elsewhere))
    assert_loads(mini, module)


def test_torchs_symbols_are_not_global(mini):
    module = mini.torch().module("ops/_C", uses=[OLD_ABI_FAIL])
    assert not mini.really_loads(module)
    assert mini.audit().failed


def test_a_weak_symbol_may_stay_undefined(mini):
    assert_loads(mini, mini.module("ops/_C", uses=["maybe@PLT\n.weak maybe\ncall maybe"]))


@pytest.mark.parametrize("style", ["sysv", "gnu"])
def test_both_kinds_of_hash_table(mini, style):
    names = [f"function_{number}" for number in range(300)]
    library = link(mini.site / "ops/libx.so", defines=names, flags=[f"-Wl,--hash-style={style}"])
    assert_loads(mini, mini.module("ops/_C", needs=[library], uses=names, flags=rpath("$ORIGIN")))


def test_the_driver_is_left_to_the_target(mini):
    mini.module("ops/_C", needs=[mini.absent("libcuda.so.1")], uses=["cuInit"])
    assert mini.audit().findings == ()


def test_a_plugin_that_nothing_loads_is_no_finding(mini):
    link(mini.site / "ops/libplugin_rdma.so", needs=[mini.absent("libabsent.so.1")], uses=["gone"])
    assert_loads(mini, mini.module("ops/_C"))


def test_a_back_end_beside_modules_that_load_is_a_warning(mini):
    mini.module("ops/_C")
    for name in ("ops/_gui", "ops/_widgets"):
        mini.module(name, needs=[mini.absent("libabsent.so.1")])
    result = mini.audit()
    assert (codes(result), codes(result, "warning")) == ([], ["library-missing"])
    assert "1 more" in result.findings[0].cause
    assert result.findings[0].subject == "libabsent.so.1"


def test_a_mismatch_is_an_error_even_beside_modules_that_load(mini):
    mini.torch().extension("ops/_fine")
    assert_refused(mini, mini.extension(uses=[IS_CUDA]), "other-torch")


@pytest.mark.parametrize("operators", ["open3d/cpu/open3d_torch_ops", "open3d/open3d_torch_ops"])
def test_listed_optional_modules_never_fail_an_audit(mini, operators):
    mini.torch().extension("torio/lib/_torio_ffmpeg6", needs=[mini.absent("libavabsent.so.58")])
    mini.extension(operators, suffix=".so", uses=[IS_CUDA])
    result = mini.audit()
    assert [(one.severity, one.package) for one in result.findings] == [("note", "open3d")]


def test_a_library_that_a_wheel_may_preload(mini):
    mini.module("bindings/_C", needs=[link(mini.site / "bindings_libs/libinfer.so.8")])
    assert mini.audit().findings == ()
    mini.torch().extension(needs=[link(mini.site / "runtime/lib/libhelper.so.12")])
    assert codes(mini.audit(), "warning") == ["library-off-path"]


def test_a_wheel_for_another_processor(mini):
    module = mini.module("ops/_C")
    content = bytearray(module.read_bytes())
    content[18] = 183
    module.write_bytes(content)
    assert "aarch64" in only(mini.audit(name=mini.wheel("ops")), "other-platform").cause


def test_a_linker_script_is_not_a_damaged_library(mini):
    (mini.prefix / "lib/libc.so").write_text("/* GNU ld script */\nGROUP ( libc.so.6 )\n")
    assert mini.audit().findings == ()


def test_an_editable_install_is_followed_but_not_into_its_build_folder(mini):
    project = mini.folder / "my project"
    mini.torch().extension(uses=[IS_CUDA], device=fatbin("sm_75"))
    shutil.copytree(mini.site / "ops", project / "build/ops")
    shutil.move(mini.site / "ops", project)
    record = mini.site / "my_ops-1.0.dist-info/direct_url.json"
    record.parent.mkdir()
    record.write_text(json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}}))
    finding = only(mini.audit(), "other-torch")
    assert finding.package == "my-ops" and "more of" not in finding.cause


@pytest.mark.heavy
def test_users_add_rows(mini):
    mini.module("ops/_C", needs=[mini.absent("libabsent.so.1")])
    rules = mini.folder / "rules.yaml"
    env = {"ENVBUILD_AUDIT_RULES": rules, "ENVBUILD_CACHE": mini.folder / "cache"}
    rules.write_text("optional: ['*/ops/*']\n")
    assert envbuild_json("audit", mini.prefix, env=env)["findings"] == []
    rules.write_text("format: 1\noptinal: []\n")
    assert "rules.yaml:2" in envbuild("audit", mini.prefix, env=env, expect=2).stderr


def with_a_library_that_torch_opens_late(mini, name, opened_by):
    """As in pip's torch: NVIDIA's wheel has the library, and `import torch` does not load it."""
    library = link(mini.site / "nvidia/part/lib" / name)
    mini.torch("12.1")
    to_nvidia = rpath("$ORIGIN/../../nvidia/part/lib")
    link(mini.site / "torch/lib" / opened_by, needs=[library], flags=to_nvidia)
    return library


@pytest.mark.parametrize(
    ("name", "opened_by"),
    [("libnvrtc.so.12", "libcaffe2_nvrtc.so"), ("libcusolver.so.11", "libtorch_cuda_linalg.so")],
)
def test_what_torch_opens_at_first_use_does_not_serve_an_import(mini, name, opened_by):
    library = with_a_library_that_torch_opens_late(mini, name, opened_by)
    mini.extension("ops/_fine")
    assert_refused(mini, mini.extension(needs=[library]), "library-off-path", name)
    assert_loads(mini, mini.extension(needs=[library], flags=rpath("$ORIGIN/../nvidia/part/lib")))


@pytest.mark.parametrize(
    ("torch", "name", "expected"),
    [
        ("2.5.1+cu121", "libnvrtc.so.12", ["library-off-path"]),
        ("2.8.0+cu128", "libnvrtc.so.12", []),
        ("2.8.0+cu128", "libcusolver.so.11", ["library-off-path"]),
    ],
)
def test_later_torch_releases_preload_nvrtc(mini, torch, name, expected):
    mini.extension(needs=[with_a_library_that_torch_opens_late(mini, name, "libcaffe2_nvrtc.so")])
    (mini.site / "torch/version.py").write_text(f"__version__ = '{torch}'\ncuda = '12.1'\n")
    assert codes(mini.audit()) == expected


@pytest.mark.parametrize(
    ("torch", "cuda", "opened"),
    [
        ("2.0.1", "11.7", "libcuda.so"),
        ("2.0.0+cu118", "11.8", "libnvrtc.so"),
        ("2.0.1", "11.8", ""),
    ],
)
def test_cudnn_8_opens_libraries_by_names_without_a_version(mini, torch, cuda, opened):
    mini.torch(needs=[link(mini.site / "torch/lib/libcudnn.so.8")])
    link(mini.site / "torch/lib/libcudnn_cnn_infer.so.8")
    (mini.site / "torch/version.py").write_text(f"__version__ = '{torch}'\ncuda = '{cuda}'\n")
    if opened:
        assert f"opens {opened} " in only(mini.audit(), "unversioned-library").cause
        link(mini.site / "torch/lib" / opened)
    assert mini.audit().findings == ()
