"""Without a GPU, a fixed program computes what the original computes with one."""

import builtins
import subprocess
import textwrap
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envbuild.port.devices.folder import scan_folder
from tests.support.common import write_files


def model_of_torch(has_gpu):
    """Return a torch that knows only when a move copies. No test machine need have a GPU."""

    class Tensor:
        def __init__(self, memory, device="cpu"):
            self.memory, self.device = memory, device

        def to(self, device):
            assert has_gpu or device == "cpu"
            return self if device == self.device else Tensor([*self.memory], device)

        def cuda(self):
            return self.to("cuda")

        def clone(self):
            return Tensor([*self.memory], self.device)

        def view(self, _):
            return Tensor(self.memory, self.device)

        def __mul__(self, factor):
            return self.clone().mul_(factor)

        def mul_(self, factor):
            self.memory[:] = [value * factor for value in self.memory]
            return self

        __imul__ = mul_

        def __setitem__(self, index, value):
            self.memory[index] += value

    return types.SimpleNamespace(
        tensor=lambda values: Tensor([*values]),
        from_numpy=Tensor,
        is_tensor=lambda value: isinstance(value, Tensor),
        cuda=types.SimpleNamespace(is_available=lambda: has_gpu),
    )


def seen_by(program, *, has_gpu):
    torch, seen = model_of_torch(has_gpu), []
    scope = {
        "__builtins__": vars(builtins) | {"__import__": lambda *_: torch},
        "show": lambda *tensors: seen.append([[*tensor.memory] for tensor in tensors]),
    }
    exec(program, scope)
    return seen


START = """\
import torch
device = "cuda"
def double(tensor):
    tensor *= 2
array = [1, 2]
cloud = torch.from_numpy(array)
points = torch.tensor([3, 4])
for epoch in range(2):
"""
MOVES = [
    "points = cloud.cuda()",
    "points = cloud.view(2).cuda()",
    "points = (cloud * 3).cuda()",
    "points = torch.from_numpy(array).cuda()",
    "points = torch.tensor(array).cuda()",
    "points = cloud.to('cuda')",
    "points = cloud.to(device)",
    "points = cloud.clone().to(device)",
    "move = lambda tensor: tensor.to('cuda'); points = move(cloud)",
    "points = {key: value.to('cuda') for key, value in {'a': cloud}.items()}['a']",
    "held = []; held.append(cloud.to('cuda')); points = held.pop()",
    "moved = cloud.cuda(); points = [each.cuda() for each in [moved]][0]; cloud = moved",
    "moved = cloud.cuda(); points = moved.cuda(); cloud = moved",
]
STEPS = [
    "points *= 2",
    "points.mul_(3)",
    "points[0] = 5",
    "cloud *= 7",
    "double(points)",
    "flat = points.view(2); flat *= 2",
    "points = points * 2",
    "if epoch: points = points * 2",
]


@settings(max_examples=120)
@given(move=st.sampled_from(MOVES), steps=st.lists(st.sampled_from(STEPS), max_size=3))
def test_a_fixed_program_gives_the_gpus_results(tmp_path_factory, move, steps):
    program = START + "".join(f"    {line}\n" for line in (move, *steps, "show(points, cloud)"))
    folder = write_files(tmp_path_factory.mktemp("program"), {"a.py": program})
    findings = scan_folder(folder, fix=True).findings
    fixed = (folder / "a.py").read_text()
    expected = seen_by(program, has_gpu=True)
    assert seen_by(fixed, has_gpu=True) == expected
    left = [finding for finding in findings if not finding.fixed]
    if left:
        assert steps
    else:
        assert seen_by(fixed, has_gpu=False) == expected


@pytest.mark.parametrize(
    "body",
    [
        "for x in loader:\n    x[:, :3] = jitter(x)\n    x = torch.Tensor(x)\n    x = x.cuda()",
        "for x in loader:\n    loss = net(x.cuda())\n    total += loss.item()\n    seen['x'] = x",
        "for key in batch:\n    batch[key] = batch[key].to('cuda')",
        "x = x.to('cuda')\ny = torch.sin(x)\ny += skip",
        "loss = torch.zeros(1).to('cuda')\nloss += 1",
        "model = model.to('cuda')\nmodel.requires_grad_(False)\nmodel.step += 1",
    ],
)
def test_usual_training_code_is_still_fixed(scan, body):
    assert [finding.fixed for finding in scan(f"import torch\n{body}\n", fix=True)] == [True]


def test_a_tensor_that_another_method_changes_is_left(scan):
    source = """\
    import torch
    class Trainer:
        def step(self):
            self.mean *= 0.9
        def __init__(self, mean, device="cuda"):
            self.mean = mean.to(device)
    """
    [finding] = scan(source, fix=True)
    assert not finding.fixed and "mean.to(device)" in finding.fix


def test_real_torch_gets_a_new_copy_in_each_epoch(cpu_prefix, tmp_path):
    script = """\
    import torch
    cloud = torch.tensor([1.0, 2.0, 3.0])
    model = torch.nn.Identity()
    model = model.cuda()
    for epoch in range(3):
        points = cloud.cuda()
        points *= 2
        print(model(points).tolist())
    """
    write_files(tmp_path, {"a.py": textwrap.dedent(script)})
    assert not scan_folder(tmp_path, fix=True).failed
    output = subprocess.check_output([cpu_prefix / "bin/python", "-IB", tmp_path / "a.py"])
    assert output.decode().splitlines() == ["[2.0, 4.0, 6.0]"] * 3


@pytest.mark.parametrize(
    "body",
    [
        "net = Net().cuda()\nbest = {k: v.cpu() for k, v in net.state_dict().items()}",
        "points = torch.cuda.FloatTensor(array)\npoints += 1",
        "offset = torch.nn.Parameter(start.to('cuda'))",
        "for item in [x.to('cuda') for x in batch]:\n    item.add_(1)",
        "y = torch.nn.ReLU(inplace=True)(x.to('cuda'))",
        "y = x.to('cuda')\nact = torch.nn.ReLU(True)\nact(y)",
        "def f(x):\n    y = x.to('cuda')\n    return y\nb = f(a)\nb += 1",
        "def f():\n    return kept.to('cuda')\nb = f()\nb += 1",
        "def f():\n    global y\n    y = x.to('cuda')\ndef g():\n    y.zero_()",
        "d = {k: v.to('cuda') for k, v in batch.items()}\nd['a'] -= 1",
        "net.register_buffer('mean', x.to('cuda'))\nnet.mean *= 2",
        # These may be on the GPU already, and then `.cuda()` makes no copy.
        "def step(w):\n    w = w.cuda()\n    w += 1",
        "for p in net.parameters():\n    p.cuda().data.mul_(0)",
        "x = torch.ones(2)\nfor _ in steps:\n    y = x.cuda()\n    y += 1\n    x = y",
    ],
)
def test_a_move_whose_copy_matters_is_left(scan, body):
    assert [finding.fixed for finding in scan(f"import torch\n{body}\n", fix=True)] == [False]


def test_weights_that_are_cloned_stand_in_no_fixs_way(scan):
    body = "net = Net().cuda()\nbest = {k: v.cpu().clone() for k, v in net.state_dict().items()}"
    assert [finding.fixed for finding in scan(f"import torch\n{body}\n", fix=True)] == [True]
