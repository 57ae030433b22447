"""Code that worked before `--fix` works after it. The rewritten code is really run."""

import json
import subprocess
import sys
import textwrap

import pytest

from envbuild.port.devices.folder import scan_folder


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


MOVE = "def move(x):\n    return x.cuda()\n"
NET = """\
import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return x.cuda()
"""
CALLS_ITS_FUNCTION = """\
import torch
class Net(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.step = function
    def forward(self, x):
        return self.step(x)
"""
# Each project's main.py compiles a `.cuda()` with TorchScript, which needs no GPU.
SCRIPTED = {
    "a module": {"main.py": f"{NET}torch.jit.script(Net())"},
    "a neighbour's module": {
        "net.py": NET,
        "main.py": "from torch import jit\nimport net\nmodel = net.Net()\njit.script(model)",
    },
    "a module that shares its name with a function": {
        "zoo.py": "def model():\n    pass",
        "main.py": f"{NET}model = Net()\ntorch.jit.script(model)",
    },
    "a submodule from a factory": {
        "net.py": f"{NET}def build():\n    return torch.nn.Sequential(Net())",
        "main.py": "import torch as th, net\nth.jit.script(net.build())",
    },
    "a function": {"main.py": f"import torch\n{MOVE}fast = torch.jit.script(move)"},
    "a helper's helper under another name": {
        "ops.py": f"{MOVE}def step(x):\n    return move(x)",
        "main.py": "import torch\nfrom ops import step as s\n"
        "@torch.jit.script\ndef f(x):\n    return s(x)",
    },
    "a method": {
        "main.py": """\
        import torch
        class Net(torch.nn.Module):
            def move(self, x):
                return x.cuda()
            def forward(self, x):
                return self.move(x)
        torch.jit.script(Net())
        """
    },
    "a property": {
        "main.py": """\
        import torch
        class Net(torch.nn.Module):
            @property
            def ones(self):
                return torch.ones(1) if self.training else torch.ones(1, device="cuda")
            def forward(self, x):
                return x
        torch.jit.script(Net())
        """
    },
    "a function in an attribute": {
        "main.py": f"{CALLS_ITS_FUNCTION}{MOVE}torch.jit.script(Net(move))"
    },
    "a function given by keyword": {
        "main.py": f"{CALLS_ITS_FUNCTION}{MOVE}torch.jit.script(Net(function=move))"
    },
    "a hook": {
        "main.py": """\
        import torch
        from typing import Tuple
        def hook(module, given: Tuple[torch.Tensor], result):
            return result.cuda()
        model = torch.nn.ReLU()
        model.register_forward_hook(hook)
        torch.jit.script(model)
        """
    },
    "a class": {
        "box.py": """\
        import torch
        class Box:
            def __init__(self, x: torch.Tensor):
                self.x = x.cuda()
        """,
        "main.py": "import torch\nfrom box import Box\n"
        "@torch.jit.script\ndef f(x):\n    return Box(x).x",
    },
    "a child of a ScriptModule": {
        "net.py": NET,
        "main.py": """\
        import torch, net
        class Outer(torch.jit.ScriptModule):
            def __init__(self):
                super().__init__()
                self.inner = net.Net()
            @torch.jit.script_method
            def forward(self, x):
                return self.inner(x)
        Outer()
        """,
    },
    "a decorator of the project's": {
        "speed.py": "import torch\ndef fast(function):\n    return torch.jit.script(function)",
        "main.py": f"from speed import fast\n@fast\n{MOVE}",
    },
    "a decorator that can be switched off": {
        "main.py": f"import torch\nfast = torch.jit.script if True else id\n@fast\n{MOVE}"
    },
}


@pytest.mark.parametrize("project", SCRIPTED)
def test_what_torchscript_may_compile_is_left_and_reported(tmp_path, project):
    write(tmp_path, SCRIPTED[project])
    [finding] = scan_folder(tmp_path, fix=True).findings
    assert not finding.fixed
    assert "TorchScript" in finding.fix


def test_scripted_projects_still_compile(cpu_prefix, tmp_path):
    for name, files in SCRIPTED.items():
        write(tmp_path / name, files)
        scan_folder(tmp_path / name, fix=True)
    run_each = """
import importlib, os, sys, torch
for folder in sys.argv[1:]:
    sys.path[0] = folder
    try:
        importlib.import_module("main")
    except Exception as error:
        print(folder, error)
    for name in os.listdir(folder):
        sys.modules.pop(name[:-3], None)
    torch.jit._state._clear_class_state()
    torch._C._jit_clear_class_registry()
"""
    command = [cpu_prefix / "bin/python", "-IB", "-c", f"import torch{run_each}", *SCRIPTED]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def test_what_torchscript_never_compiles_is_still_fixed(tmp_path):
    script = """\
    import torch
    class Sample(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.cuda()
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.ones = torch.ones(1).cuda()
        @torch.jit.ignore
        def in_python(self, x):
            return x.cuda()
        def forward(self, x):
            return self.in_python(x)
    def train(x):
        return torch.jit.script(Net())(x.cuda())
    """
    write(tmp_path, {"main.py": script})
    assert [each.fixed for each in scan_folder(tmp_path, fix=True).findings] == [True] * 4


def test_a_scripted_function_does_not_hold_back_modules(tmp_path):
    ops = "import torch\ndef double(x):\n    return 2 * x\nfast = torch.jit.script(double)"
    write(tmp_path, {"net.py": NET, "ops.py": ops})
    assert [each.fixed for each in scan_folder(tmp_path, fix=True).findings] == [True]


def test_a_module_that_is_written_for_torchscript_holds_back_only_its_own_file(tmp_path):
    marked = f"{NET}    @torch.jit.ignore\n    def describe(self):\n        pass\n"
    write(tmp_path, {"a.py": marked, "b.py": NET})
    assert [each.fixed for each in scan_folder(tmp_path, fix=True).findings] == [False, True]


@pytest.mark.parametrize(
    ("net", "scanned", "marks"),
    [
        ("net.py", "net.py", []),
        ("models/net.py", "models", []),
        ("src/models/net.py", "src/models/net.py", ["src/__init__.py", "src/models/__init__.py"]),
        ("a/b/c/net.py", "a/b/c", [".git/HEAD"]),
    ],
)
def test_a_part_of_a_project_is_judged_with_the_rest(tmp_path, net, scanned, marks):
    export = "import torch\ntorch.jit.script(build()).cuda()\n"
    write(tmp_path, {net: NET, "export.py": export, **dict.fromkeys(marks, "")})
    scan = scan_folder(tmp_path / scanned, fix=True)
    [finding] = scan.findings
    assert (scan.files, finding.fixed, "export.py" in finding.fix) == (1, False, True)
    assert (tmp_path / "export.py").read_text() == export


# No GPU is at hand, so this stands in for torch on a machine that has one. As in CUDA, the first
# question or use fixes which GPUs are visible.
TORCH_WITH_A_GPU = """\
import atexit, os
from types import SimpleNamespace as Names
seen = []
def start(*_):
    seen.append(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return True
cuda = Names(is_available=start, init=start, nvtx=Names(mark=id))
backends = Names(cuda=Names(is_built=lambda: True))
device = set_default_device = str
def load(file, map_location=None):
    return {}
"""


def run_on_a_gpu(folder):
    write(folder.parent / "site", {"torch.py": TORCH_WITH_A_GPU})
    env = {"PYTHONPATH": str(folder.parent / "site")}
    result = subprocess.run(
        [sys.executable, "-SB", "main.py"], cwd=folder, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("holder", ["project/batch.py", "site/batch.py"])
@pytest.mark.parametrize(
    "use",
    [
        "print(Batch().cuda().place)",
        "b = Batch()\nb.cuda(0)\nprint(b.place)",
        "print([b.float().cuda(non_blocking=True) for b in [Batch()]][0].place)",
        "print(f'{Batch().cuda().cuda().place}')",
        "print({**Batch().cuda()}['place'])",
    ],
)
def test_any_receiver_still_gets_its_own_cuda_call(tmp_path, holder, use):
    batch = """\
    class Batch(dict):
        def float(self):
            return self
        def _move(self, device=None, non_blocking=False):
            self.place = self["place"] = "gpu"
            return self
        cuda = _move
    """
    write(tmp_path, {holder: batch, "project/main.py": f"from batch import Batch\n{use}\n"})
    findings = scan_folder(tmp_path / "project/main.py", fix=True).findings
    assert {each.fixed for each in findings} == {True}
    assert run_on_a_gpu(tmp_path / "project") == "gpu\n"


CHOOSE = "os.environ['CUDA_VISIBLE_DEVICES'] = str(len('ab'))"
PICK = f"import os\ndef pick():\n    {CHOOSE}\n"
GET_DEVICE = "import torch\ndef get_device():\n    return 'cuda'\n"
CHOSEN_LATE = {
    "after an import": {
        "config.py": "import torch\nDEVICE = 'cuda'",
        "main.py": f"import os, config\n{CHOOSE}",
    },
    "after a call": {
        "config.py": GET_DEVICE,
        "main.py": f"import os, config\ndevice = config.get_device()\n{CHOOSE}",
    },
    "after a call at import": {
        "config.py": GET_DEVICE,
        "net.py": "from config import get_device as where\nPLACE = where()",
        "main.py": f"import os, net\n{CHOOSE}",
    },
    "after a constructor": {
        "config.py": "import torch\nclass Base:\n    def __init__(self):\n"
        "        self.device = 'cuda'\nclass Config(Base):\n    pass",
        "main.py": f"import os, config\ndef main():\n    config.Config()\n    {CHOOSE}\nmain()",
    },
    "by a neighbour's function": {
        "gpus.py": PICK,
        "main.py": "import torch, gpus\ndef main():\n    torch.load('a')\n    gpus.pick()\nmain()",
    },
    "by an import in a function": {
        "gpus.py": f"import os\n{CHOOSE}",
        "main.py": "import torch\ndef main():\n    device = 'cuda'\n    import gpus\nmain()",
    },
    "a second time": {
        "gpus.py": PICK,
        "main.py": "import os, torch, gpus\nos.environ.setdefault('CUDA_VISIBLE_DEVICES', '0')\n"
        "device = 'cuda'\ngpus.pick()",
    },
    "by a function above": {"main.py": f"{PICK}{GET_DEVICE}get_device()\npick()"},
    "through a constant": {
        "main.py": "import os, torch\nKEY = 'CUDA_VISIBLE_DEVICES'\ndevice = 'cuda'\n"
        "os.environ[KEY] = '2'"
    },
    "after a default device": {
        "main.py": f"import os, torch\ntorch.set_default_device('cuda')\n{CHOOSE}"
    },
    "after a profiler's mark": {"main.py": f"import os, torch\ntorch.cuda.nvtx.mark(1)\n{CHOOSE}"},
}


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("project", CHOSEN_LATE)
def test_gpus_that_are_chosen_late_are_still_the_ones_used(tmp_path, project, one_by_one):
    folder = tmp_path / "project"
    files = dict(CHOSEN_LATE[project])
    files["main.py"] += "\nimport torch\ntorch.start()\nprint(torch.seen[0])\n"
    write(folder, files)
    assert run_on_a_gpu(folder) == "2\n"
    parts = sorted(folder.iterdir()) if one_by_one else [folder]
    assert sum(each.fixed for part in parts for each in scan_folder(part, fix=True).findings) == 1
    assert run_on_a_gpu(folder) == "2\n"


def test_code_that_runs_only_after_the_choice_asks_for_a_real_gpu(tmp_path):
    main = f"import os, config\ndef main():\n    {CHOOSE}\n    config.get_device()\nmain()"
    write(tmp_path, {"config.py": GET_DEVICE, "main.py": main})
    scan_folder(tmp_path, fix=True)
    assert "is_available()" in (tmp_path / "config.py").read_text()


def test_a_notebook_may_choose_its_gpus_by_a_magic(fixed):
    sources = ["import torch\ndevice = 'cuda'", "%env CUDA_VISIBLE_DEVICES=1", "torch.load(f)"]
    notebook = {"cells": [{"cell_type": "code", "source": source} for source in sources]}
    before, _, after = json.loads(fixed(json.dumps(notebook), name="a.ipynb"))["cells"]
    assert "is_built()" in before["source"]
    assert "is_available()" in after["source"]


SHIFT = "def shift(cloud):\n    cloud += 1\n"
MOVE = "def moved(x):\n    return x.to('cuda')\n"


@pytest.mark.parametrize(
    ("script", "others", "is_fixed"),
    [
        ("from a import shift\ndef f(x):\n    shift(x.to('cuda'))", {"a": SHIFT}, False),
        ("from a import shift as go\ndef f(x):\n    go(x.to('cuda'))", {"a": SHIFT}, False),
        (
            "import b\ndef f(x):\n    b.outer(x.to('cuda'))",
            {"a": SHIFT, "b": "from a import shift\ndef outer(y):\n    shift(y)"},
            False,
        ),
        (MOVE, {"a": "from script import moved\ndef f(x):\n    moved(x).add_(1)"}, False),
        (MOVE, {"a": "from script import moved\ndef f(x):\n    return moved(x) + 1"}, True),
        (
            "from a import shift\ndef f(x):\n    shift(x.to('cuda'))",
            {"a": "def shift(cloud):\n    cloud = cloud * 2\n    cloud += 1"},
            True,
        ),
    ],
)
def test_a_change_in_place_is_followed_into_other_files(scan, tmp_path, script, others, is_fixed):
    for name, text in others.items():
        (tmp_path / f"{name}.py").write_text(text)
    (finding,) = scan(f"import torch\n{script}\n")
    assert finding.fixable == is_fixed
