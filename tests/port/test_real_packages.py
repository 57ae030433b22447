"""Real old extensions through `envbuild make`, with nvcc: ten CPU minutes from a cold cache."""

import json
from pathlib import Path

import pytest

from tests.support.common import ROOT, envbuild, envbuild_json, remove_images

pytestmark = pytest.mark.full

SDISTS = {"DCNv2": "0.4", "torch-baidu-ctc": "0.3.0", "spatial-correlation-sampler": "0.1.0"}

# Each runs in the image, which has no compiler and a read-only root.
CHECKS = {
    "dcn": """
import torch, _ext
assert _ext.dcn_v2_forward and _ext.dcn_v2_psroi_pooling_backward
""",
    "ctc": """
import torch, torch_baidu_ctc
torch.manual_seed(0)
scores = torch.randn(12, 3, 6, requires_grad=True)
labels = torch.randint(1, 6, (9,)), torch.tensor([12, 10, 8]), torch.tensor([4, 3, 2])
ours = torch_baidu_ctc.ctc_loss(scores, *labels, reduction="none")
theirs = torch.nn.functional.ctc_loss(scores.log_softmax(2), *labels, reduction="none")
torch.testing.assert_close(ours, theirs)
gradients = [torch.autograd.grad(loss.sum(), scores)[0] for loss in (ours, theirs)]
torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
""",
    "correlation": """
import torch, spatial_correlation_sampler_backend as backend
torch.manual_seed(0)
a, b = (torch.randn(2, 3, 5, 6, requires_grad=True) for _ in "ab")
shifted = torch.nn.functional.unfold(b, 3, padding=1).view(2, 3, 3, 3, 5, 6)
expected = (a[:, :, None, None] * shifted).sum(1)
shape = (1, 1, 3, 3, 0, 0, 1, 1, 1, 1)
torch.testing.assert_close(backend.forward(a.detach(), b.detach(), *shape), expected)
grad = torch.randn_like(expected)
gradients = backend.backward(a.detach(), b.detach(), grad, *shape)
torch.testing.assert_close(gradients, torch.autograd.grad(expected, (a, b), grad))
""",
    "at-import": """
import at_import, shutil
assert not shutil.which("c++") and not shutil.which("nvcc")
assert at_import.fill.runtime_version == 12010
""",
}


def recipe(folder, **fields):
    (folder / "ported.yaml").write_text(json.dumps(fields))
    return folder / "ported.yaml"


def command(name):
    return f"python -c 'exec(bytes.fromhex(\"{CHECKS[name].encode().hex()}\"))'"


def test_they_compile_import_and_are_right_after_porting(tmp_path):
    packages = {name: {"sdist": version, "port": True} for name, version in SDISTS.items()}
    packages["at_import"] = {"path": str(ROOT / "tests/port/at_import"), "port": True}
    path = recipe(
        tmp_path, extends="legacy-thc", packages=packages, smoke=list(map(command, CHECKS))
    )
    report = envbuild_json("make", path, "--no-bundle", "--out", tmp_path / "dist")
    remove_images(report["image"])
    commands = [check for check in report["checks"] if check["name"].startswith("command")]
    assert [check["status"] for check in commands] == ["passed"] * (len(CHECKS) + 1)
    with_code = {
        each["package"] for each in report["coverage"] if each["verdict"] == "machine code"
    }
    assert {*map(str.lower, SDISTS), "at-import", "legacy-boxes"} <= with_code


@pytest.mark.parametrize(
    ("name", "gpu_test", "error"),
    [
        ("DCNv2", "    if torch.cuda.is_available() and CUDA_HOME is not None:", "THC/THC.h"),
        ("torch-baidu-ctc", "if torch.cuda.is_available():", "THC/THC.h"),
        ("spatial-correlation-sampler", None, "AT_CHECK"),
    ],
)
def test_they_fail_to_compile_before(tmp_path, name, gpu_test, error):
    package = {"sdist": SDISTS[name]}
    if gpu_test:  # build as on a machine with a GPU, or the CUDA sources are silently left out
        with_gpu = gpu_test.replace("torch.cuda.is_available()", "True")
        patch = f"--- a/setup.py\n+++ b/setup.py\n@@ -1 +1 @@\n-{gpu_test}\n+{with_gpu}\n"
        (tmp_path / "gpu.patch").write_text(patch)
        package["patches"] = ["gpu.patch"]
    else:  # the fault is in its C++, and its one CUDA file takes minutes
        package["env"] = {"PYTORCH_NVCC": "true"}
    base = {"python": "3.11", "cuda": "12.1", "torch": "2.3.1", "gpus": "RTX 3090"}
    path = recipe(tmp_path, **base, packages={name: package})
    shown = envbuild("make", path, "--out", tmp_path / "dist", expect=1).stderr
    remove_images("envbuild/ported:core")
    # Files compile side by side, so any of their faults may be the first.
    log = Path(shown.rpartition("The whole log is ")[2].strip())
    assert "did not build" in shown and error in log.read_text()
