import ast
import textwrap

import pytest

from envbuild.port.devices.folder import scan_folder
from tests.port.devices.test_find import FOUND, HEAD

GPU = "torch.cuda.is_available()"
EITHER = f'"cuda" if {GPU} else "cpu"'
ONES = "torch.ones(1)"
LOCATION = f'map_location=None if {GPU} else "cpu"'
COPY = "_copy_if_tensor"
COPY_FUNCTION = f'''
def {COPY}(value):
    """Do without a GPU what .cuda() does: copy a tensor, and keep a module."""
    import torch
    return value.clone() if torch.is_tensor(value) else value

'''


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"y = {ONES}.cuda( ).t()  # why", f"y = {ONES}.to( {EITHER}).t()  # why"),
        (f"{ONES}.cuda(non_blocking = True)", f"{ONES}.to({EITHER}, non_blocking = True)"),
        (f"{ONES}.t().cuda(device=1)", f'{ONES}.t().to(device="cuda:1" if {GPU} else "cpu")'),
        (f"y = {ONES}.cuda(gpu)", f"y = {ONES}.cuda(gpu) if {GPU} else {ONES}"),
        ("y = x.cuda( ).t()  # why", f"y = (x.cuda( ) if {GPU} else {COPY}(x)).t()  # why"),
        ("self.net.cuda()  # why", f"if {GPU}:\n    self.net.cuda()  # why"),
        ("Net().cuda()", f"Net().cuda() if {GPU} else Net()"),
        ("y = x.cuda(gpu, True)", f"y = x.cuda(gpu, True) if {GPU} else {COPY}(x)"),
        ("y = x.cuda(gpu) + 1", f"y = (x.cuda(gpu) if {GPU} else {COPY}(x)) + 1"),
        ("y = (a + b).cuda(gpu)", f"y = (a + b).cuda(gpu) if {GPU} else (a + b)"),
        ("torch.sin(x.cuda()).cuda()", f"torch.sin(x.cuda() if {GPU} else {COPY}(x)).to({EITHER})"),
        ("s = x.storage().cuda()", f"s = x.storage().cuda() if {GPU} else {COPY}(x.storage())"),
        ("x.to('cuda:0', torch.half)", f"x.to('cuda:0' if {GPU} else 'cpu', torch.half)"),
        ("x.to(rank)", f'x.to(rank if {GPU} else "cpu")'),
        ('def f(backend="nccl"): pass', f'def f(backend="nccl" if {GPU} else "gloo"): pass'),
        (
            "n = 8 // torch.cuda.device_count()",
            f"n = 8 // (torch.cuda.device_count() if {GPU} else 1)",
        ),
        (
            'map_location = {"cuda:0": "cuda:1"}',
            f'map_location = {{"cuda:0": "cuda:1" if {GPU} else "cpu"}}',
        ),
        ('x.to(d or "cuda")', f"x.to(d or ({EITHER}))"),
        ('x.to(("cuda"))', f"x.to(({EITHER}))"),
        (
            'x.to(f"cuda:{torch.cuda.current_device()}")',
            f'x.to(f"cuda:{{torch.cuda.current_device()}}" if {GPU} else "cpu")',
        ),
        (
            'print(f"{torch.eye(1).cuda()}")',
            f"""print(f"{{torch.eye(1).to('cuda' if {GPU} else 'cpu')}}")""",
        ),
        (
            'd = torch.device("cuda", n)',
            f'd = torch.device("cuda", n) if {GPU} else torch.device("cpu")',
        ),
        (
            "torch.cuda.FloatTensor(2, 3)",
            f"(torch.cuda.FloatTensor if {GPU} else torch.FloatTensor)(2, 3)",
        ),
        (
            "torch.load(f).cuda()",
            f"torch.load(f, {LOCATION}).cuda() if {GPU} else torch.load(f, {LOCATION})",
        ),
        ("torch.load(f,)", f"torch.load(f, {LOCATION},)"),
        ("torch.load(\n    f,  # it\n)", f"torch.load(\n    f,  # it\n    {LOCATION},\n)"),
        ("torch.load(\n    f\n)", f"torch.load(\n    f,\n    {LOCATION}\n)"),
        ("torch.empty(1, pin_memory=True)", f"torch.empty(1, pin_memory={GPU})"),
        (
            "def f():\n\t# wait\n\ttorch.cuda.synchronize()  # here\n\tg()",
            f"def f():\n\t# wait\n\tif {GPU}:\n\t\ttorch.cuda.synchronize()  # here\n\tg()",
        ),
        (
            "torch.cuda.set_device(\n    0\n)",
            f"if {GPU}:\n    torch.cuda.set_device(\n        0\n    )",
        ),
        ("if a: torch.cuda.init()", f"if a: torch.cuda.init() if {GPU} else None"),
        (
            "y = (  # (\n Net().cuda()\n).t()",
            f"y = (  # (\n Net().cuda() if {GPU} else Net()\n).t()",
        ),
        ('y = (g("(#") +\n Net().cuda())', f'y = (g("(#") +\n (Net().cuda() if {GPU} else Net()))'),
        ("torch.load(f=(p) )", f"torch.load(f=(p), {LOCATION} )"),
        ("torch.cuda.init(); g()", f"torch.cuda.init() if {GPU} else None; g()"),
        (
            "with torch.cuda.device(n): pass",
            f"with torch.cuda.device(n) if {GPU} else torch.cuda.device(-1): pass",
        ),
    ],
)
def test_rewrites(fixed, before, after):
    function = COPY_FUNCTION if COPY in after else ""
    assert fixed(f"import torch\n{before}\n") == f"import torch\n{function}{after}\n"


@pytest.mark.parametrize("code", ["cuda-method", "cuda-tensor-type", "cuda-device"])
def test_all_that_is_found_of_these_kinds_is_fixed(fixed, code):
    for source in FOUND[code]:
        ast.parse(fixed(HEAD + source))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import torch as th\nx.cuda()", "import torch as th\nMOVED(th)"),
        ("import torch.nn\nx.cuda()", "import torch.nn\nMOVED(torch)"),
        ("#!/bin/python\nx.cuda()", "#!/bin/python\nimport torch\nMOVED(torch)"),
        ('"""Doc."""\nx.cuda()', '"""Doc."""\nimport torch\nMOVED(torch)'),
        (
            "import os\nos.putenv(a, b)\nimport torch.nn as nn\n\nx.cuda()",
            "import os\nos.putenv(a, b)\nimport torch.nn as nn\nimport torch\n\nMOVED(torch)",
        ),
        ("def f():\n    x.cuda()\nimport torch", "def f():\n    MOVED(torch)\nimport torch"),
        (
            "def f():\n    x.cuda()\nf()\nimport torch",
            "import torch\ndef f():\n    MOVED(torch)\nf()\nimport torch",
        ),
        ("x.cuda()\nimport torch", "import torch\nMOVED(torch)\nimport torch"),
        (
            "def f():\n    import torch\nx.cuda()",
            "import torch\ndef f():\n    import torch\nMOVED(torch)",
        ),
        (
            "def f():\n    import torch\n    x.cuda()",
            "def f():\n    import torch\n    MOVED(torch)",
        ),
    ],
)
def test_torch_is_in_reach_of_the_new_code(fixed, before, after):
    for name in ("torch", "th"):
        moved = f"y = Net().cuda() if {GPU.replace('torch', name)} else Net()"
        after = after.replace(f"MOVED({name})", moved)
    assert fixed(before.replace("x.cuda", "y = Net().cuda")) == after


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("import torch\n@torch.jit.script\ndef f(x):\n    return x.cuda()", "TorchScript"),
        ("def f(x, torch):\n    return x.cuda()", "not torch's"),
        ("def f(x):\n    x.cuda()\n    import torch", "not torch's"),
        ("device = 'cuda'", "does not use torch"),
        ("import torch\nprint(f'{x.cuda()=}')", "f-string"),
        ("import torch\nstart = torch.cuda.Event()", "decide"),
        ("import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'", "Delete"),
    ],
)
def test_what_cannot_be_rewritten_safely_is_left_with_advice(scan, tmp_path, source, advice):
    [finding] = scan(source, fix=True)
    assert (finding.fixable, finding.fixed) == (False, False)
    assert advice in finding.fix
    assert (tmp_path / "script.py").read_text() == source


def test_a_line_that_cannot_be_rewritten_holds_back_no_other(scan):
    findings = scan("import torch\ny = x.cuda()\ntorch.load(p for p in paths)\n", fix=True)
    assert [finding.fixed for finding in findings] == [True, False]


def test_cuda_is_not_started_before_the_gpus_are_chosen(fixed, tmp_path):
    (tmp_path / "net.py").write_text("import torch\ndef build(device='cuda'): pass\n")
    script = """\
    import os, torch, net
    parser.add_argument("--device", default="cuda")
    os.environ["CUDA_VISIBLE_DEVICES"] = parser.parse_args().gpu
    device = torch.device("cuda")
    """
    _, option, _, device = fixed(script).splitlines()
    assert "is_built()" in option
    assert "is_built()" in (tmp_path / "net.py").read_text()
    assert GPU in device


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk"])
def test_encoding_line_ends_and_mode_are_kept(tmp_path, encoding, newline):
    def encoded(text):
        return textwrap.dedent(text).replace("\n", newline).encode(encoding)

    path = tmp_path / "a.py"
    path.write_bytes(encoded('from torch import cuda\ny = "点云", x.cuda()\ncuda.init()\n'))
    path.chmod(0o750)
    scan_folder(tmp_path, fix=True)
    assert path.stat().st_mode & 0o777 == 0o750
    assert path.read_bytes() == encoded(
        f"from torch import cuda\nimport torch\n{COPY_FUNCTION}"
        f'y = "点云", x.cuda() if {GPU} else {COPY}(x)\n'
        f"if {GPU}:\n    cuda.init()\n"
    )
