"""Device code against GPUs and drivers."""

import pytest

from envbuild.binaries.fatbin import DeviceCode
from envbuild.binaries.gpu_coverage import fits
from tests.support.miniature_environment import codes, fatbin, link, only, verdicts


@pytest.mark.parametrize(
    ("code", "runs", "fails"),
    [
        (DeviceCode(86), [86, 89], [80, 87, 90]),
        (DeviceCode(80), [80, 86], [75, 90]),
        (DeviceCode(87), [87], [89]),
        (DeviceCode(100), [100, 103], [120]),
        (DeviceCode(90, "a"), [90], [100]),
        (DeviceCode(90, "a", 80), [90], [100, 120]),
        (DeviceCode(100, "a"), [100], [103]),
        (DeviceCode(100, "f"), [100, 103], [120]),
        (DeviceCode(100, "f", 88), [103], [120]),
        (DeviceCode(75, "", 70), [75, 87, 120], [70]),
    ],
)
def test_which_code_runs_where(code, runs, fails):
    assert [sm for sm in runs + fails if fits(code, sm)] == runs


def test_torch_lacks_gpu_arch(mini):
    result = mini.torch("12.4", device="sm_50 sm_86 sm_90").audit("RTX 5090", "RTX 4090")
    assert verdicts(result) == {
        ("torch", "RTX 5090"): "none",
        ("torch", "RTX 4090"): "machine code",
    }
    finding = only(result, "no-kernel-image")
    assert (finding.severity, finding.gpu) == ("error", "RTX 5090")
    assert "sm_50 sm_86 sm_90" in finding.cause and "CUDA 12.8" in finding.fix


def test_torch_through_ptx_is_an_error_unless_allowed(mini):
    mini.torch(device="sm_75 sm_89 compute_89")
    assert codes(mini.audit("H100")) == ["ptx-only"]
    allowed = mini.audit("H100", allow_ptx=True)
    assert (codes(allowed), codes(allowed, "warning")) == ([], ["ptx-only"])


def test_a_library_linked_into_torch_does_not_vouch_for_it(mini):
    mini.torch(
        device=fatbin("sm_60 sm_75") * 5 + fatbin("sm_60 sm_86 compute_86") + fatbin("sm_50 sm_60")
    )
    assert codes(mini.audit("A10")) == ["no-kernel-image"]
    assert mini.audit("T4").findings == ()


def test_a_cpu_torch_cannot_use_a_gpu(mini):
    mini.torch(cuda=None)
    assert (codes(mini.audit()), codes(mini.audit("T4"))) == ([], ["torch-cpu-only"])


@pytest.mark.parametrize(
    ("fatbins", "verdict", "errors", "warnings"),
    [
        ({"sm_61": 4}, "none", ["no-kernel-image"], []),
        ({"sm_86": 4}, "machine code", [], []),
        ({"sm_75 compute_75": 4}, "ptx", [], ["ptx-only"]),
        ({"sm_75 lto_75": 4}, "none", ["no-kernel-image"], []),
        ({"sm_75 sm_86": 4, "sm_90a": 9, "sm_52 compute_52": 3}, "machine code", [], []),
        ({"sm_75 sm_86": 1, "sm_75": 1}, "none", ["no-kernel-image"], []),
        ({"sm_75": 9, "sm_75 sm_86": 1}, "none", ["no-kernel-image"], []),
        ({"sm_70 sm_75": 4, "sm_86": 1}, "none", ["no-kernel-image"], []),
        ({"sm_75 sm_86": 4, "sm_70 sm_75": 1}, "machine code", [], ["partial-coverage"]),
        ({"sm_75 sm_86": 2, "sm_90 sm_100": 4}, "machine code", [], ["partial-coverage"]),
        ({"sm_75 sm_86": 4, "sm_70 sm_75 compute_75": 1}, "ptx", [], ["ptx-only"]),
    ],
)
def test_extension_lacks_gpu_arch_fatbin_by_fatbin(mini, fatbins, verdict, errors, warnings):
    device = bytes(24).join(fatbin(text) * count for text, count in fatbins.items())
    result = mini.audit("A10", name=mini.extension(device=device))
    assert [cell.verdict for cell in result.coverage] == [verdict]
    assert (codes(result), codes(result, "warning")) == (errors, warnings)


def test_one_stale_module_fails_its_package_and_a_fast_path_for_another_gpu_does_not(mini):
    mini.torch().extension(device=fatbin("sm_75 sm_86"))
    mini.extension("ops/_hopper", device=fatbin("sm_90a"))
    assert codes(mini.audit("A10")) == []
    mini.extension("ops/_stale", device=fatbin("sm_75"))
    assert "_stale" in only(mini.audit("A10"), "no-kernel-image").file


def test_of_variants_that_nothing_is_known_to_load_the_best_counts(mini):
    link(mini.site / "bits/libbits_118.so", device=fatbin("sm_75"))
    link(mini.site / "bits/libbits_128.so", device=fatbin("sm_120"))
    assert mini.audit("RTX 5090").findings == ()
    assert codes(mini.audit("A100"), "warning") == ["no-kernel-image"]


def test_nvidias_libraries_count_only_where_torch_cannot_do_without_them(mini):
    lib = mini.site / "nvidia/lib"
    sparse = link(lib / "libcusparseLt.so.0", device=fatbin("sm_80 sm_86"))
    blas = link(lib / "libcublas.so.11", device=fatbin("sm_86") * 9 + fatbin("sm_75"))
    mini.torch(device="sm_70 sm_75 sm_86", needs=[sparse, blas])
    assert mini.audit("T4").findings == ()
    assert "libcublas" in only(mini.audit("V100"), "no-kernel-image").file


def test_the_lone_stub_of_a_newer_cufft_is_no_verdict(mini):
    fft = link(mini.site / "nvidia/lib/libcufft.so.11", device=fatbin("sm_52"))
    mini.torch(device="sm_75 sm_86", needs=[fft])
    assert mini.audit("RTX 3090").findings == ()


def test_built_without_gpu_support(mini):
    mini.torch().extension("pytorch3d/_C")
    mini.extension("unknown_ops/_C")
    assert only(mini.audit(), "built-without-cuda").package == "pytorch3d"
    mini.extension("pytorch3d/_kernels", device=fatbin("sm_75"))
    assert mini.audit().findings == ()


def test_a_cpu_environment_needs_no_device_code(mini):
    mini.torch(cuda=None).extension("pytorch3d/_C")
    assert mini.audit().findings == ()


def test_ptx_newer_than_driver(mini):
    mini.torch().extension(device=fatbin("sm_75 compute_75", isa=78))
    assert "520.61.05" in only(mini.audit("A10", driver="515.65"), "ptx-newer-than-driver").cause
    assert not mini.audit("A10", driver="520.61.05").failed
    assert mini.audit("T4", driver="515.65").findings == ()


def test_driver_older_than_the_runtime_or_the_gpu(mini):
    mini.torch("12.1")
    assert only(mini.audit(driver="470.82"), "driver-too-old").package == "torch"
    assert mini.audit("T4", driver="525").findings == ()
    mini.torch("11.8")
    assert only(mini.audit("RTX 4090", driver="470.82"), "driver-too-old").gpu == "RTX 4090"


def test_driver_is_judged_by_the_functions_that_are_called(mini):
    cuda = mini.absent("libcuda.so.1")
    mini.module("ops/_C", needs=[cuda], uses=["cuInit", "cuMulticastCreate"])
    assert "cuMulticastCreate" in only(mini.audit(driver="525.85"), "driver-too-old").cause
    assert not mini.audit(driver="535").failed


def test_nvrtc_older_than_the_gpu_is_a_warning(mini):
    link(mini.torch("11.7").site / "nvidia/lib/libnvrtc-builtins.so.11.7")
    assert codes(mini.audit("RTX 4090"), "warning") == ["nvrtc-too-old"]
    assert mini.audit("RTX 3090").findings == ()


def test_a_cuda_newer_than_the_tables_is_a_warning(mini):
    assert codes(mini.torch("19.0").audit(), "warning") == ["newer-than-tables"]
