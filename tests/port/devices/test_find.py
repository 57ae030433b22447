import pytest

from envbuild.core.errors import InputError
from envbuild.port.devices import files
from envbuild.port.devices.folder import scan_folder

HEAD = "import os\nimport torch\n"
FOUND = {
    "cuda-method": [
        "y = x.cuda()",
        "y = (x\n  . cuda ())",
        "y = x.pin_memory()",
        "if not torch.cuda.is_available():\n    x.cuda()",
        "if torch.cuda.is_available():\n    pass\nelse:\n    x.cuda()",
        "if torch.cuda.is_available() or debug:\n    x.cuda()",
        "if torch.cuda.is_available:\n    x.cuda()",
        "if torch.cuda.device_count() > 1:\n    pass\nelse:\n    x.cuda()",
        "if not torch.cuda.is_available():\n    print('slow')\nx.cuda()",
        "use_cuda = True\nif use_cuda:\n    x.cuda()",
        "if args.no_cuda:\n    x.cuda()",
        "if hasattr(x, 'cuda'):\n    x.cuda()",
        "try:\n    x.cuda()\nexcept KeyError:\n    pass",
        "try:\n    x.cuda()\nexcept RuntimeError:\n    raise",
        "def _move(x):\n    return x.cuda()\nif args.cuda:\n    _move(a)\n_move(b)",
        "print(f'{x.cuda()}')",
    ],
    "cuda-tensor-type": [
        "torch.cuda.FloatTensor(3)",
        "Tensor = torch.cuda.FloatTensor\nTensor(1), Tensor(2)",
        "from torch.cuda import LongTensor as L\nL(3)",
        "from torch.cuda import (\n    HalfTensor,\n)\nHalfTensor(3)",
        "from torch.cuda import *\nByteTensor(3)",
        "import torch.cuda as c\nc.sparse.FloatTensor(3)",
        "x.type('torch.cuda.FloatTensor')",
    ],
    "cuda-device": [
        "torch.zeros(1, device='cuda')",
        "torch.zeros(1, device=0)",
        "x.to('cuda:0')",
        "x.to(1)",
        "x.to(args.local_rank)",
        "where = {'cuda:%d' % 0: 'cuda:%d' % rank}\ntorch.load(f, map_location=where)",
        "x.to(f'cuda:{rank}')",
        "x.to('cuda:%d' % rank)",
        "x.to('cuda:' + str(rank))",
        "x.to('cuda:{}'.format(rank))",
        "torch.device('cuda', rank)",
        "torch.device(0)",
        "from torch import device as D\nD('cuda')",
        "self.device = 'cuda'",
        "DEVICE: str = 'cuda'",
        "where = 'cuda'\nx.to(where)",
        "def f(a, device='cuda'): pass",
        "def f(net, device): pass\nf(net, 'cuda')",
        "def get_device():\n    return 'cuda'",
        "parser.add_argument('--device', default='cuda')",
        "config = {'device': 'cuda'}",
        "options.get('device', 'cuda')",
        "torch.load(f, map_location='cuda:0')",
    ],
    "load-without-map-location": [
        "torch.load(f)",
        "torch.load(f, map_location=None)",
        "torch.jit.load(f)",
        "import torch as th\nth.load(f)",
        "from torch import load as read\nread(f)",
        "read = torch.load\nread(f)",
    ],
    "cuda-call": [
        "torch.cuda.synchronize()",
        "args.dist_backend = 'nccl'",
        "getattr(utils, launcher)(port, backend='nccl')",
        "def start(launcher, backend='nccl'): pass",
        "parser.add_argument('--dist-backend', default='nccl')",
        "gpu = rank % torch.cuda.device_count()",
        "from torch import cuda\ncuda.set_device(0)",
        "from torch.cuda import Event\nEvent()",
        "torch.cuda.nvtx.range_push('a')",
        "torch.empty(1, pin_memory=True)",
        "import torch.distributed as dist\ndist.init_process_group('nccl')",
    ],
    "cuda-required": [
        "assert torch.cuda.is_available()\nx.cuda()",
        "if not torch.cuda.is_available():\n    raise OSError\nx.cuda()",
    ],
    "fixed-visible-devices": [
        "os.environ['CUDA_VISIBLE_DEVICES'] = '1'",
        "from os import environ as e\nGPU = 1\ne['CUDA_VISIBLE_DEVICES'] = str(GPU)",
        "os.putenv('CUDA_VISIBLE_DEVICES', '0,1')",
        "os.environ.update({'CUDA_VISIBLE_DEVICES': '2'})",
    ],
    "not-scanned": ["x.cuda(async=True)", "x.cuda()" + ".t()" * 20_000, "x.cuda()\0"],
}
QUIET = [
    "# x.cuda()\n'''x.to(\"cuda\"); torch.load(f)'''\nprint('cuda', 'x.cuda()')",
    "x.cuda()  # envbuild: ignore",
    "if torch.cuda.is_available():\n    x.cuda()",
    "if not torch.cuda.is_available():\n    pass\nelse:\n    x.cuda()",
    "if ready and torch.cuda.device_count() > 0:\n    x.cuda()",
    "if torch.cuda.device_count() == 0:\n    sys.exit()\nx.cuda()",
    "y = x.cuda() if torch.cuda.is_available() else x",
    "torch.cuda.is_available() and torch.cuda.synchronize()",
    "fast = torch.cuda.is_available()\ndef f():\n    if fast:\n        x.cuda()",
    "self.fast = torch.cuda.is_available()\nif self.fast:\n    x.cuda()",
    "from torch.cuda import is_available as there\nif there():\n    x.cuda()",
    "if args.cuda:\n    x.cuda()",
    "if not args.no_cuda:\n    x.cuda()",
    "if args.gpu is not None:\n    x.cuda(args.gpu)",
    "if len(opt.gpu_ids) > 0:\n    x.cuda()",
    "if config['use_gpu'] == True:\n    x.cuda()",
    "if y.is_cuda:\n    x.cuda()",
    "if device.type == 'cuda':\n    torch.cuda.synchronize()",
    "if device != torch.device('cpu'):\n    torch.cuda.synchronize()",
    "if 'cuda' in str(device):\n    torch.cuda.synchronize()",
    "if isinstance(device, int):\n    device = torch.device('cuda', device)",
    "def f():\n    if not torch.cuda.is_available():\n        return\n    x.cuda()",
    "for i in range(torch.cuda.device_count()):\n    torch.cuda.get_device_name(i)",
    "try:\n    x = x.cuda()\nexcept (AssertionError, RuntimeError):\n    pass",
    "@pytest.mark.skipif(not torch.cuda.is_available(), reason='')\ndef test():\n    x.cuda()",
    "@unittest.skipUnless(torch.cuda.is_available(), '')\nclass T:\n    y = x.cuda()",
    "pytestmark = pytest.mark.skipif(not torch.cuda.is_available())\nx.cuda()",
    "def _move(x):\n    return x.cuda()\nif args.cuda:\n    _move(a)",
    "class Batch:\n    def cuda(self):\n        return self.x.cuda()",
    "device = 'cuda'\nif not torch.cuda.is_available():\n    device = 'cpu'",
    "def f(device='cuda'):\n    d = torch.device(device if torch.cuda.is_available() else 'cpu')",
    "p.add_argument('--device', default='cuda')\nif slow:\n    args.device = 'cpu'",
    "device = torch.device('cuda' if wanted else 'cpu')",
    "device == torch.device('cuda')",
    "p.add_argument('--device', choices=['cpu', 'cuda'])",
    "backend = 'cuda'",
    "library = 'nccl'\nif backend == 'nccl':\n    pass",
    "backend = 'nccl' if torch.cuda.is_available() else 'gloo'",
    "peers = {'cuda:0': 'cuda:1'}",
    "print('%d GPUs' % torch.cuda.device_count())",
    "isinstance(x, (torch.FloatTensor, torch.cuda.FloatTensor))",
    "def f(x: torch.cuda.FloatTensor) -> torch.cuda.FloatTensor: pass",
    "Index = Union[int, torch.cuda.LongTensor]",
    "torch.load(f, 'cpu'), torch.load(f, map_location=d), torch.load(f, **options)",
    "import numpy as np\nnp.load(f), model.load(f)",
    "def f(torch):\n    torch.load(g)",
    "from numba import cuda\ncuda.synchronize()",
    "torch.cuda.manual_seed_all(0), torch.cuda.empty_cache(), torch.cuda.memory_allocated()",
    "torch.autocast(device_type='cuda'), torch.cuda.amp.GradScaler()",
    "DataLoader(data, pin_memory=True)",
    "os.environ['CUDA_VISIBLE_DEVICES'] = args.gpu",
    "os.environ['CUDA_VISIBLE_DEVICES'] = ''",
    "os.environ.setdefault('CUDA_VISIBLE_DEVICES', '0')",
]


@pytest.mark.parametrize(
    ("code", "source"),
    [(code, source) for code, sources in FOUND.items() for source in sources],
    ids=lambda value: value[:60],
)
def test_found_once(scan, code, source):
    assert [finding.code for finding in scan(HEAD + source)] == [code]


@pytest.mark.parametrize("source", QUIET, ids=lambda value: value[:60])
def test_not_found(scan, source):
    assert scan(HEAD + source) == ()


def test_another_frameworks_cuda_is_not_torchs(scan):
    assert scan("import paddle\nx.cuda()") == ()


def test_a_place_counts_characters_from_one(scan):
    [finding] = scan("a = 1\r\n\fb = 2\r\n点 = '云'; y = x.cuda()")
    assert (finding.line, finding.column) == (3, 15)


def test_files_that_cannot_hold_a_finding_are_not_parsed(tmp_path, monkeypatch):
    (tmp_path / "plain.py").write_text("import json, torch\njson.load(f)  # runs on cuda too\n")
    (tmp_path / "seed.py").write_text("import torch\ntorch.cuda.manual_seed_all(0)\n")
    (tmp_path / "train.py").write_text("x.cuda()\n")
    parsed, real = [], files.parse_python
    monkeypatch.setattr(files, "parse_python", lambda text: parsed.append(text) or real(text))
    assert scan_folder(tmp_path).files == 3
    assert parsed == ["x.cuda()\n"]


def test_what_is_not_python_is_refused(tmp_path):
    (tmp_path / "a.txt").touch()
    for name in ("a.txt", "absent"):
        with pytest.raises(InputError):
            scan_folder(tmp_path / name)


def test_a_runs_copy_of_the_code_that_git_ignores_is_not_scanned(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / ".gitignore").write_text("logs/\n")
    for name in ("train.py", "logs/train.py"):
        (tmp_path / name).write_text("x.cuda()\n")
    assert [each.file for each in scan_folder(tmp_path).findings] == [str(tmp_path / "train.py")]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_wide_file_is_reported_and_left_alone(tmp_path, encoding):
    content = "import torch\nx.cuda()\n".encode(encoding)
    (tmp_path / "a.py").write_bytes(content)
    assert [each.code for each in scan_folder(tmp_path, fix=True).findings] == ["not-scanned"]
    assert (tmp_path / "a.py").read_bytes() == content
