"""What newer releases break in a project's Python: found, avoided, reported and mended."""

import argparse
import collections.abc
import math
import sys
import types
from textwrap import dedent

import pytest
import yaml

from envbuild.core.errors import InputError
from envbuild.core.text import TextFile
from envbuild.port import plan_port, port_in_place
from envbuild.port.api_breaks.project import find_uses, findings, plan_fixes
from envbuild.port.api_breaks.table import shipped_breaks
from tests.support.common import envbuild_json

NEWEST = {row.package: "999" for row in shipped_breaks()}
NP = "import numpy as np\n"


@pytest.fixture
def fixed(tmp_path):
    """Mend one file for real, and hold a second run to changing nothing."""

    def fix(text, versions=NEWEST):
        (tmp_path / "a.py").write_text(dedent(text))
        port = plan_fixes(tmp_path, versions)
        port.write()
        assert plan_fixes(tmp_path, versions).changed == []
        return (tmp_path / "a.py").read_text(), [(f.line, f.code) for f in port.findings()]

    return fix


def test_a_moved_torch_is_avoided_or_reported_and_then_fixed(tmp_path, monkeypatch):
    script = tmp_path / "a.py"
    script.write_text("from torch._six import inf\nimport numpy as np\nx = np.zeros(1, np.float)\n")
    uses = find_uses(tmp_path)
    assert [(use.file, use.line, use.is_fixable) for use in uses] == [
        ("a.py", 1, True),
        ("a.py", 3, True),
    ]
    assert [(use.package, use.since) for use in uses] == [("torch", "2.0"), ("numpy", "1.24")]
    assert findings(uses, {"torch": "1.13.1", "numpy": "1.23.5"}) == []

    locked = {"torch": "2.0.0+cu118", "NumPy": "1.23.5", "tzdata": "not a version"}
    [left] = findings(uses, locked)
    assert (left.file, left.line, left.severity, left.package) == ("a.py", 1, "error", "torch")
    assert "torch._six.inf" in left.cause and "math.inf" in left.fix
    assert b"-x" not in plan_fixes(tmp_path, locked).diff()
    assert find_uses(tmp_path) == uses

    plan_fixes(tmp_path, {"torch": "2.1.2", "numpy": "1.24.4"}).write()
    assert find_uses(tmp_path) == []
    monkeypatch.setitem(sys.modules, "numpy", types.SimpleNamespace(zeros=lambda n, kind: kind))
    exec(script.read_text(), scope := {})
    assert (scope["inf"], scope["x"]) == (math.inf, float)


def test_a_logger_of_tensorflow_1_is_moved_to_its_compatible_names(fixed):
    text, left = fixed("import tensorflow as tf\ntf.summary.FileWriter('log')\ntf.Summary.Value()")
    assert "disable_eager_execution() or tensorflow.compat.v1.summary.FileWriter)('log')" in text
    assert "tf.compat.v1.Summary.Value()" in text and not left


def test_a_name_that_came_back_breaks_only_the_releases_between(tmp_path):
    (tmp_path / "a.py").write_text(NP + "np.bool")
    uses = find_uses(tmp_path)
    assert [len(findings(uses, {"numpy": v})) for v in ("1.23", "1.26", "2.0")] == [0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "try:\n    from torch._six import inf\nexcept ImportError:\n    from torch import inf",
        "try:\n    from math import gcd\nexcept ImportError:\n    from fractions import gcd",
        "try:\n    import imp\nexcept:\n    imp = None\nimp and imp.load_source",
        "import torch\nif torch.__version__ < '2':\n    from torch._six import inf",
        "import sys\nOLD = sys.version_info < (3,)\nif OLD:\n    import imp",
        "if TORCH_MAJOR == 1:\n    from torch._six import inf",
        NP + "kind = np.float if hasattr(np, 'float') else float",
        NP + "kind = hasattr(np, 'float') and np.float",
        NP + "try:\n    kind = np.float\nexcept AttributeError:\n    kind = float",
        NP + "np.float = float\nnp.zeros(1, np.float)",
        NP + "def f(np):\n    return np.float",
        NP + "np.float32, x.np.float, 'np.float'  # np.float",
        "import torch as np\nimport numpy\nnp.float",
        "from .collections import Sequence",
        "import yaml\ntry:\n    v = yaml.load(f, yaml.FullLoader)\nexcept:\n    v = yaml.load(f)",
        "import yaml\nyaml.load(f, **options)",
        "import torch\ntorch.load(f, weights_only=True)\nnet.load_state_dict(torch.load(f))",
        "p.add_argument('--local_rank')\np.add_argument('--local-rank')",
        "command = ['--local_rank', 0]",
    ],
)
def test_guarded_code_and_namesakes_are_no_uses(fixed, tmp_path, text):
    assert fixed(text) == (text, [])
    assert find_uses(tmp_path) == []


@pytest.mark.parametrize(
    "text",
    [
        NP + "if args.version == 'v1.0-mini':\n    np.float",
        NP + "try:\n    np.float\nexcept ImportError:\n    pass",
        NP + "try:\n    np.float\nexcept Exception:\n    print('skipped')",
        NP + "try:\n    def f():\n        np.float\nexcept AttributeError:\n    pass",
        NP + "try:\n    open(name)\nexcept OSError:\n    np.float",
        "try:\n    import imp\nexcept ImportError:\n    raise SystemExit('no')",
        "try:\n    from torch._six import inf\nexcept ImportError:\n    import imp",
    ],
)
def test_what_only_looks_like_a_guard_is_none(tmp_path, text):
    (tmp_path / "a.py").write_text(text)
    assert len(find_uses(tmp_path)) == 1


def test_a_module_of_the_project_is_not_the_library(tmp_path):
    (tmp_path / "a.py").write_text("import imp")
    assert len(find_uses(tmp_path)) == 1
    (tmp_path / "imp.py").write_text("print 'Python 2, with numpy.float'")
    assert find_uses(tmp_path) == []


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("from collections import deque, Sequence as S\nvalue = S", collections.abc.Sequence),
        ("import collections as c\nvalue = c.Mapping", collections.abc.Mapping),
        ("import fractions\nvalue = fractions.gcd(4, 6)", 2),
        ("from time import clock\nvalue = clock.__name__", "process_time"),
        ("import yaml as y\nvalue = y.load(('a: 1'),  # why\n)", {"a": 1}),
        ("import json\nvalue = json.loads('1', encoding='utf-8')", 1),
        ("import json\nvalue = json.loads('1', encoding='utf-8', parse_int=str)", "1"),
        ("import json\nvalue = json.loads(\n  '1',  # why\n  encoding='utf-8'\n)", 1),
    ],
)
def test_the_mended_code_runs_where_the_old_did_not(fixed, code, value):
    assert yaml.__version__ >= "6"
    with pytest.raises((AttributeError, ImportError, TypeError)):
        exec(code, {})
    text, left = fixed(code)
    exec(text, scope := {})
    assert (scope["value"], left, text.count("# why")) == (value, [], code.count("# why"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NP + "np.NaN, np.lib.pad", NP + "np.nan, np.pad"),
        (NP + "~np.in1d(a, b)[0]", NP + "~np.isin(a, b).ravel()[0]"),
        (NP + "str = np.str", "import builtins\n" + NP + "str = builtins.str"),
        (
            "from numpy import float, product",
            "from builtins import float\nfrom numpy import prod as product",
        ),
        ("from PIL import Image\nImage.ANTIALIAS", "from PIL import Image\nImage.LANCZOS"),
        ("from sklearn.externals import joblib", "import joblib"),
        (
            "from timm.models.layers.helpers import to_2tuple",
            "from timm.layers.helpers import to_2tuple",
        ),
        (
            "from sklearn.manifold import TSNE\nTSNE(n_iter=9)",
            "from sklearn.manifold import TSNE\nTSNE(max_iter=9)",
        ),
        (
            "import numpy.distutils.misc_util as mu\nsetup(dirs=mu.get_numpy_include_dirs())",
            "import numpy\nsetup(dirs=[numpy.get_include()])",
        ),
    ],
)
def test_a_successor_keeps_the_spelling_of_the_script(fixed, old, new):
    assert fixed(old) == (new, [])


@pytest.mark.parametrize(
    "text",
    [
        "import fractions\nmath = fractions.gcd",
        "import torch\ntorch.solve(b, a)",
        NP + "f = np.in1d",
        "from yaml import load\nload(f)",
    ],
)
def test_a_use_with_no_safe_edit_is_left_for_a_person(fixed, tmp_path, text):
    assert fixed(text) == (text, [(2, "port-by-hand")])
    assert [use.is_fixable for use in find_uses(tmp_path)] == [False]


def test_the_parser_takes_the_rank_from_old_and_new_launchers(fixed):
    text, _ = fixed("parser.add_argument('--local_rank', type=int, default=0)")
    exec(text, {"parser": (parser := argparse.ArgumentParser())})
    for option in ("--local_rank=3", "--local-rank=3"):
        assert vars(parser.parse_args([option])) == {"local_rank": 3}


def test_the_safe_default_of_torch_load_is_turned_off_only_on_request(fixed, tmp_path):
    old = "import torch\nstate = torch.load(path, map_location='cpu')"
    assert fixed(old, {"torch": "2.5.1"}) == (old, [])
    assert fixed(old, {"torch": "2.6.0"}) == (old, [(2, "port-by-hand")])
    assert [use.is_fixable for use in find_uses(tmp_path)] == [False]
    [left] = port_in_place(tmp_path, "2.6")
    assert (left.severity, (tmp_path / "a.py").read_text()) == ("warning", old)
    assert plan_port(tmp_path, "2.5.1", trusts_checkpoints=True).changed == []

    result = envbuild_json("port", tmp_path, "--torch", "2.6", "--write", "--trust-checkpoints")
    assert [finding["code"] for finding in result["findings"]] == ["port-trust"]
    assert (tmp_path / "a.py").read_text() == old.replace("'cpu'", "'cpu', weights_only=False")


def test_port_makes_the_portable_edits_and_warns_where_it_knows_no_version(ported, tmp_path):
    text, left = ported("a.py", NP + "np.float\nnp.trapz\n")
    assert (text, left) == (NP + "float\nnp.trapz\n", [(3, "port-by-hand")])
    assert [each.severity for each in plan_port(tmp_path, "2.3").findings()] == ["warning"]
    assert plan_port(tmp_path, "2.3", {"numpy": "1.26"}).findings() == []
    assert b"+np.trapezoid" in plan_port(tmp_path, "2.3", {"numpy": "2.4"}).diff()


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig"])
def test_encodings_and_line_ends_are_kept(tmp_path, encoding):
    old = "import collections  # 点云的坐标\r\nx = '点云', collections.Set\r\n"
    new = "import collections.abc\r\n" + old.replace(".Set", ".abc.Set")
    (tmp_path / "a.py").write_bytes(old.encode(encoding))
    plan_fixes(tmp_path, NEWEST).write()
    assert (tmp_path / "a.py").read_bytes() == new.encode(encoding)


def test_all_files_change_or_none(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(NP + "np.int")
    port, write = plan_fixes(tmp_path, NEWEST), TextFile.write

    def fill_the_disk(file, text):
        if file.path.name == "b.py":
            raise OSError(28, "No space left on device")
        write(file, text)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(TextFile, "write", fill_the_disk)
        port.write()
    assert (tmp_path / "a.py").read_text() == NP + "np.int"
    (tmp_path / "b.py").write_text("newer = 'work'")
    with pytest.raises(InputError, match="changed while"):
        port.write()
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [
        NP + "np.int",
        "newer = 'work'",
    ]
