import collections.abc
import math
import sys
import types

import pytest

SETUP = "import os, torch\nfrom torch.utils.cpp_extension import CUDAExtension\n"
TOOLKIT = "bool(torch.version.cuda and torch.utils.cpp_extension.CUDA_HOME)"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('f = ["-std=c++14"]', "f = []"),
        ("f = ['-O3', '-std=c++11']  # é", "f = ['-O3']  # é"),
        ('f = ["é", "-std=c++11", "-O3"]', 'f = ["é", "-O3"]'),
        ('f = ("-std=c++11", "-O3")', 'f = ("-O3",)'),
        ('f = ("-O3", "-std=c++11")', 'f = ("-O3",)'),
        ('f = ["-Xcompiler", "-std=gnu++11", "-arch", "sm_35", "-g"]', 'f = ["-g"]'),
        ('f = ["-g", "-gencode", "arch=compute_35,code=sm_35", "-arch=sm_50"]', 'f = ["-g"]'),
        (
            'f = [\n  "-g",\n  "-std=c++11",  # old\n  "-arch=sm_35"\n]',
            'f = [\n  "-g",\n  # old\n]',
        ),
        ('f = "-O3 -std=c++11 -arch sm_30".split()', 'f = "-O3".split()'),
        ('f.append("-gencode")\nf.append("arch=compute_30,code=sm_30")\ng()', "g()"),
        ('if a:\n    f += ["-arch=sm_30"]\n    f.extend(["-std=c++11"])', "if a:\n    pass\n"),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "3.7+PTX"\ng()', "g()"),
        ('if a: os.environ["TORCH_CUDA_ARCH_LIST"] = "3.7"', "if a: pass"),
        ("os.environ['CXX'] = 'g++-5'", "os.environ.setdefault('CXX', 'g++-5')"),
        ("assert torch.cuda.is_available()", f"assert {TOOLKIT}"),
    ],
)
def test_build_scripts_are_rewritten(ported, old, new):
    assert ported("setup.py", SETUP + old) == (SETUP + new, [])


@pytest.mark.parametrize(
    "code",
    [
        '"""Pass -std=c++11."""  # -arch=sm_30',
        'f = ["-std=c++17", "-arch", "x86_64", "all"]',
        'a = flag in ["-std=c++11"] or "-std=c++14" in flags',
        'a = torch.cuda.is_available() or os.getenv("FORCE_CUDA")',
        'if "TORCH_CUDA_ARCH_LIST" not in os.environ:\n os.environ["TORCH_CUDA_ARCH_LIST"] = "7.0"',
    ],
)
def test_what_does_no_harm_is_left_alone(ported, code):
    assert ported("setup.py", SETUP + code) == (SETUP + code, [])


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ('f = ["-gencode", f"arch=compute_{a},code=sm_{a}"]', "port-architectures"),
        ('f = ["-gencode=arch=compute_90a,code=sm_90a"]', "port-architectures"),
        ('standard = "-std=c++11"', "port-flag"),
        ('f = ["-march=native"]', "port-native"),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = ";".join(a)', "port-variable"),
        (
            "a = torch.cuda.get_device_capability() if torch.cuda.is_available() else 0",
            "port-asks-gpu",
        ),
        ("from torch.utils.ffi import create_extension", "port-by-hand"),
        ("from torch._six import with_metaclass", "port-by-hand"),
        ("torch._six.PY3 = 1", "port-by-hand"),
        ('print "Python 2"', "port-unreadable"),
        ('f = [("-std=c++11"), "-g"]', "port-flag"),
    ],
)
def test_what_needs_a_person_is_listed(ported, code, finding):
    assert ported("setup.py", SETUP + code) == (SETUP + code, [(3, finding)])


@pytest.mark.parametrize(("torch", "kept"), [("2.0.1", [14, 17]), ("2.1", [17]), ("2.14", [])])
def test_a_standard_goes_only_once_torch_refuses_it(ported, torch, kept):
    text, _ = ported("setup.py", SETUP + "f = ['-std=c++14', '-std=c++17']", torch)
    assert text == SETUP + f"f = {[f'-std=c++{each}' for each in kept]}"


def test_other_scripts_keep_their_flags_and_their_gpu_test(ported):
    text = "import torch\nf = ['-std=c++11']\na = torch.cuda.is_available()\n"
    assert ported("train.py", text) == (text, [])


def test_the_toolkit_test_gets_its_import_through_aliases(ported):
    old = (
        "from torch import cuda\nok = cuda.is_available()\nimport torch.utils.cpp_extension as e\n"
    )
    text, _ = ported("setup.py", old)
    assert text.startswith(
        f"import torch.utils.cpp_extension\nfrom torch import cuda\nok = {TOOLKIT}"
    )


def test_setup_does_not_import_a_package_that_compiles(ported):
    package = "from torch.utils.cpp_extension import load\n__version__ = '0.2'\nload('a', [])\n"
    old = "from ops import __version__ as v\nfrom ops import load\n"
    text, findings = ported("setup.py", old, others={"ops/__init__.py": package})
    assert (text, findings) == ("v = '0.2'\nfrom ops import load\n", [(2, "port-imports-package")])


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("import torch\nvalue = torch._six.PY3", True),
        ("import torch as t\nvalue = t._six.container_abcs.Mapping", collections.abc.Mapping),
        ("import torch._six\nvalue = torch._six.int_classes, torch.__name__", (int, "torch")),
        ("from torch import _six, nn\nvalue = _six.string_classes, nn", ((str, bytes), "nn")),
        ("if 1:\n  import torch._six as six\n  value = six.inf", math.inf),
        ("import torch._six as six\nvalue = f'{six.inf}'", "inf"),
        (
            "from torch._six import (inf as top,  # why\n  PY37)\nvalue = top, PY37",
            (math.inf, True),
        ),
        ("if 1: from torch._six import queue, PY2\nvalue = PY2, queue.__name__", (False, "queue")),
        ("def f():\n  import torch\n  return torch._six.inf\nvalue = f()", math.inf),
        (
            "def f():\n  from torch._six import FileNotFoundError as E\n  return E\nvalue = f()",
            FileNotFoundError,
        ),
    ],
)
def test_six_code_runs_on_a_torch_without_it(ported, monkeypatch, code, value):
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(__name__="torch", nn="nn"))
    with pytest.raises((AttributeError, ImportError)):
        exec(code, {})
    text, findings = ported("a.py", code)
    exec(text, scope := {})
    assert (scope["value"], findings) == (value, [])
    assert text.count("# why") == code.count("# why")
