"""The command, real torch and real packages."""

import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from envbuild.port.devices.folder import scan_folder
from envbuild.source.python.file import PythonFile
from tests.port.devices.test_find import FOUND, HEAD
from tests.support.common import envbuild, envbuild_json

SCRIPT = Path(__file__).with_name("cuda_only.py.txt")
SAVE_AS_IF_FROM_A_GPU = """
import torch
torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, place: None)
torch.save(torch.nn.Linear(3, 1).state_dict(), "start.pt")
"""


class OnAGpu(ast.NodeTransformer):
    """A module as it runs where there is a GPU, with each move spelled one way."""

    def visit_Import(self, node):
        return None if ast.unparse(node) == "import torch" else node

    def visit_FunctionDef(self, node):
        return None if node.name == "_copy_if_tensor" else self.generic_visit(node)

    def visit_If(self, node):
        self.generic_visit(node)
        return node.body if ast.unparse(node.test) == "True" else node

    visit_IfExp = visit_If

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func).endswith(("cuda.is_available", "cuda.is_built")):
            return ast.Constant(True)
        node.keywords = [k for k in node.keywords if ast.unparse(k) != "map_location=None"]
        if getattr(node.func, "attr", "") == "cuda":
            node.func.attr = "to"
            devices = node.args[:1] or [k.value for k in node.keywords if k.arg == "device"]
            if not devices:
                node.args = [ast.Constant("cuda")]
            elif isinstance(getattr(devices[0], "value", None), int):
                devices[0].value = f"cuda:{devices[0].value}"
        return node


def on_a_gpu(source):
    return ast.dump(OnAGpu().visit(PythonFile(source).tree))


def test_on_a_gpu_the_rewritten_code_is_the_old_code(fixed):
    kinds = ("cuda-method", "cuda-tensor-type", "cuda-device", "load-without-map-location")
    sources = [SCRIPT.read_text(), *(HEAD + source for kind in kinds for source in FOUND[kind])]
    for source in sources:
        assert on_a_gpu(fixed(source)) == on_a_gpu(source)
    assert on_a_gpu("x.cuda(1)") != on_a_gpu("x.to('cuda' if torch.cuda.is_available() else 'cpu')")


def test_a_cuda_only_script_trains_on_the_cpu_after_the_fix(cpu_prefix, tmp_path):
    def python(*arguments):
        command = [cpu_prefix / "bin/python", "-I", *arguments]
        env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    shutil.copy(SCRIPT, tmp_path / "train.py")
    assert python("-c", SAVE_AS_IF_FROM_A_GPU).returncode == 0
    assert "cuda.set_device" in python("train.py", "start.pt").stderr
    envbuild("scan", tmp_path, "--fix")
    result = python("train.py", "start.pt")
    assert result.stdout == "training on cpu\n[1, 2, 3]\n", result.stderr


@pytest.mark.heavy
def test_text_json_and_exit_codes(tmp_path):
    (tmp_path / "a.py").write_text("import torch\ny = x.cuda()\n")
    shown = envbuild("scan", ".", cwd=tmp_path, expect=1).stdout
    assert shown.startswith("a.py:2:6: error: .cuda() fails without a GPU [cuda-method]\n")
    [finding] = envbuild_json("scan", tmp_path, "--fix")["findings"]
    assert (finding["line"], finding["column"], finding["fixed"]) == (2, 6, True)
    assert envbuild_json("scan", tmp_path) == {"format": 1, "files": 1, "findings": []}


@pytest.mark.heavy
def test_sarif(tmp_path):
    (tmp_path / "点 云.py").write_text("import torch\nx.to(f'cuda:{n}')\n")
    log = json.loads(envbuild("scan", tmp_path, "--sarif", cwd=tmp_path, expect=1).stdout)
    assert log["version"] == "2.1.0"
    [run] = log["runs"]
    [result] = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert "cuda:{{n}}" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%E7%82%B9%20%E4%BA%91.py"},
        "region": {"startLine": 2, "startColumn": 6},
    }


@pytest.mark.full
@pytest.mark.parametrize("package", ["facexlib==0.3.0", "learning3d==0.1.0", "mmdet3d==1.4.0"])
def test_a_real_package(package, tmp_path):
    # Wheels only, so that none of the package's code runs.
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, "--dest", tmp_path, package], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)

    def sources():
        return {path: path.read_bytes().decode() for path in tmp_path.rglob("*.py")}

    before = sources()
    findings = scan_folder(tmp_path, fix=True).findings
    after = sources()
    assert sum(finding.fixed for finding in findings) >= 10
    for path, source in after.items():
        assert on_a_gpu(source) == on_a_gpu(before[path]), path
    assert not [each for each in scan_folder(tmp_path, fix=True).findings if each.fixable]
    assert sources() == after
