"""Code that a release breaks for its values: integers that wrapped, and a loss's `.data[0]`."""

import subprocess

import pytest

from envbuild.port.api_breaks.project import find_uses, plan_fixes
from tests.support.common import envbuild

HEAD = "import numpy as np, torch\nimport torch.nn.functional as F\n"
NEWEST = {"numpy": "2.2", "torch": "2.4.1"}
INTEGERS = {
    "np.uint64(-1)": "np.uint64(0xFFFFFFFFFFFFFFFF)",
    "np.uint8(300)": "np.uint8(44)",
    "np.int8(200)": "np.int8(-56)",
    "np.array([[-1, 5]], dtype='uint16')": "np.array([[0xFFFF, 5]], dtype='uint16')",
    "np.full(2, -2, np.uint32)": "np.full(2, 0xFFFFFFFE, np.uint32)",
}
LOSSES = [
    "loss = F.nll_loss(x, y)\nprint('%f' % loss.data[0])",
    "criterion = torch.nn.CrossEntropyLoss().to('cpu')\ne = criterion(x, y)\nprint(e.data[0])",
    "total = x.norm()\ntotal = total + 1\ntotal.backward()\nprint(total.data[0])",
    "print((x > 0).sum().data[0])",
]


def ported(folder, code, versions=NEWEST):
    (folder / "a.py").write_text(HEAD + code)
    plan = plan_fixes(folder, versions)
    plan.write()
    severities = [finding.severity for finding in plan.findings()]
    return (folder / "a.py").read_text().removeprefix(HEAD), severities


@pytest.mark.parametrize(("old", "new"), INTEGERS.items())
def test_an_integer_becomes_what_numpy_1_made_of_it(tmp_path, old, new):
    assert ported(tmp_path, old, {"numpy": "1.26"}) == (old, [])
    assert ported(tmp_path, old) == (new, [])
    assert find_uses(tmp_path) == []


@pytest.mark.parametrize("code", LOSSES)
def test_a_single_number_is_read_with_item(tmp_path, code):
    assert ported(tmp_path, code) == (code.replace(".data[0]", ".item()"), [])


@pytest.mark.parametrize(
    "code",
    [
        "np.uint8(255), np.int8(-128), np.uint8(n), np.uint8(-1.0), np.array([-1], np.int64)",
        "np.array([-1]).astype(np.uint8), np.full(300, 1, np.uint8)",
        "print(batch.data[0], x.sum(1).data[0], losses.data[0])",
        "each = F.nll_loss(x, y, reduction='none')\nprint(each.data[0])",
        "each = F.mse_loss(x, y, False, False)\nprint(each.data[0])",
        "each = F.cross_entropy(x, y, None, None, -100, False)\nprint(each.data[0])",
        "each = F.mse_loss(*arguments)\nprint(each.data[0])",
        "each = torch.nn.MSELoss(None, None, 'none')(x, y)\nprint(each.data[0])",
        "f = torch.nn.MSELoss(False, False)\neach = f(x, y)\nprint(each.data[0])",
        "out = x.sum()\nout.backward()\nout = net(x)\nprint(out.data[0])",
        "out = net(x)\nout.backward(ones)\nprint(out.data[0])",
        "loss = F.nll_loss(x, y)\nloss.data[0] = 1",
        "e = x.sum()\nv = e.data[0] if torch.__version__ < '0.4' else e.item()",
    ],
)
def test_code_that_still_works_stays(tmp_path, code):
    assert ported(tmp_path, code) == (code, [])


def test_a_loss_of_unknown_shape_is_only_reported(tmp_path):
    code = "def log(val_loss):\n    return val_loss.data[0]\n"
    assert ported(tmp_path, code) == (code, ["warning"])


def test_the_command_needs_no_version_of_numpy(tmp_path):
    (tmp_path / "a.py").write_text(f"{HEAD}class Cloud:\n    NONE = np.uint64(-1)\n{LOSSES[0]}")
    envbuild("port", tmp_path, "--torch", "2.8.0", "--write")
    assert find_uses(tmp_path) == []


def test_the_results_are_the_same_on_a_real_torch_and_numpy_1(cpu_prefix, tmp_path):
    same = "".join(f"assert repr({old}) == repr({new})\n" for old, new in INTEGERS.items())
    tensors = "x, y = torch.ones(2, 3, requires_grad=True), torch.zeros(2).long()\n"
    losses = [ported(tmp_path, code)[0] for code in LOSSES]
    script = HEAD + same + tensors + "\n".join(losses)
    printed = subprocess.check_output([cpu_prefix / "bin/python", "-Bc", script], text=True)
    assert [round(float(line), 2) for line in printed.split()] == [-1, 1.1, 3.45, 6]
