"""A port makes only the edits that are needed, and a program computes the same after it."""

import builtins
import collections
import math
import shutil
import subprocess
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envbuild.lock.io import read_lock
from envbuild.pipeline.steps.breaks import port_project
from envbuild.port import plan_port
from envbuild.port.api_breaks.locked import wanted_edits
from envbuild.port.api_breaks.project import find_uses, plan_fixes
from tests.support.common import ROOT, commit_all, write_files
from tests.support.tiny import setup_script

NP = "import numpy as np\n"
NEW = {"python": "3.12", "numpy": "1.26", "scikit-image": "0.24", "setuptools": "75"}


def port_text(folder, text, versions, name="a.py"):
    write_files(folder, {name: text})
    port = plan_port(folder, "2.3.1", versions)
    port.write()
    return (folder / name).read_text(), [finding.code for finding in port.findings()]


def old_gcd(a, b):
    """Follow Euclid, as fractions.gcd did, and so keep the sign."""
    while b:
        a, b = b, a % b
    return a


def modules_of(python, numpy):
    """Return the modules as those releases had them. No one interpreter has them all."""
    arrays = {"inf": math.inf, "prod": math.prod}
    if numpy == "1.19":
        arrays |= {"float": float, "int": int, "bool": bool}
    if numpy in ("1.19", "1.26"):
        arrays |= {"NINF": -math.inf, "Inf": math.inf, "product": math.prod, "math": math}
    if numpy == "2.0":
        arrays |= {"bool": lambda value: f"NumPy's own {value}"}
    is_old = python == "3.8"
    removed = {"Sized": collections.abc.Sized} if is_old else {}
    return {
        "numpy": types.SimpleNamespace(**arrays),
        "fractions": types.SimpleNamespace(**({"gcd": old_gcd} if is_old else {})),
        "collections": types.SimpleNamespace(abc=collections.abc, **removed),
        "torch": types.SimpleNamespace(float=lambda _: "torch's", int=lambda _: "torch's"),
    }


def outcome(program, python, numpy):
    modules = modules_of(python, numpy)

    def import_module(name, _globals=None, _locals=None, names=(), level=0):
        top = name.partition(".")[0]
        if top in modules and not (names and name != top):
            return modules[top]
        return __import__(name, fromlist=names or ())

    scope = {"__builtins__": vars(builtins) | {"__import__": import_module}}
    try:
        exec(program, scope)
        return scope["main"](-6)
    except Exception as error:
        return type(error)


# An import, and an expression that needs it.
USES = [
    ("import numpy as np", "np.float(x) / 4"),
    ("import numpy as np", "np.int(x / 4)"),
    ("import numpy as np", "np.bool(x)"),
    ("import numpy as np", "np.NINF ** 2"),
    ("import numpy", "max(numpy.NINF, x), numpy.Inf"),
    ("import os, numpy as np", "np.product([x, 2]), np.math.floor(x / 4)"),
    ("from numpy import NINF", "NINF"),
    ("from numpy import float as real", "real(x)"),
    ("import fractions", "fractions.gcd(4, x), fractions.gcd(x, 4), fractions.gcd(x, 0)"),
    ("from fractions import gcd", "gcd(9, x)"),
    ("import collections", "isinstance([], collections.Sized)"),
]
# Code around it, which uses the names that an edit may want: at the top, and in the function.
NEIGHBOURS = [
    ("", "0"),
    ("import math, os", "math.sqrt(4)"),
    ("try:\n    import math\nexcept ImportError:\n    pass", "math.sqrt(4)"),
    ("math = 3", "math"),
    ("def float(x): return 'own'", "float(1)"),
    ("from torch import *", "int(1)"),
    ("def other():\n    import torch as np\n    return np.float(1)", "other()"),
]
LAYOUTS = [
    "{top}\n{needed}\ndef main(x):\n    return {neighbour}, ({use})\n",
    "{needed}; {needed}\ndef main(x):\n    return {neighbour}, ({use})\n{top}\n",
    "{top}\ndef main(x):\n    first = {neighbour}\n    {needed}\n    return first, ({use})\n",
    "@(lambda f: f)\ndef main(x):\n    first = {neighbour}\n    if x:\n        {needed}\n"
    "    return first, ({use})\n{top}\n",
]


@settings(max_examples=250)
@given(
    use=st.sampled_from(USES),
    neighbour=st.sampled_from(NEIGHBOURS),
    layout=st.sampled_from(LAYOUTS),
    python=st.sampled_from(["3.8", "3.11"]),
    numpy=st.sampled_from(["1.19", "1.26", "2.0"]),
    is_make=st.booleans(),
)
def test_a_program_gives_its_old_result(
    tmp_path_factory, use, neighbour, layout, python, numpy, is_make
):
    program = layout.format(needed=use[0], use=use[1], top=neighbour[0], neighbour=neighbour[1])
    folder = write_files(tmp_path_factory.mktemp("program"), {"a.py": program})
    versions = {"python": python, "numpy": numpy}
    port = plan_fixes(folder, versions) if is_make else plan_port(folder, "2.3.1", versions)
    port.write()
    edited = (folder / "a.py").read_text()

    authors_result = outcome(program, "3.8", "1.19")
    assert isinstance(authors_result, tuple)
    if isinstance(outcome(program, python, numpy), tuple):
        assert edited == program
    elif port.findings():
        assert outcome(edited, python, numpy) in (AttributeError, ImportError)
    else:
        assert outcome(edited, python, numpy) == authors_result


def test_a_function_that_uses_math_before_its_own_import_still_works(tmp_path):
    old = "import math, os\ndef main(x):\n    n = math.sqrt(4)\n    import numpy as np\n"
    old += "    return n, np.NINF\n"
    new, left = port_text(tmp_path, old, {"numpy": "2.0"})
    assert (new, left) == (old.replace("np.NINF", "(-math.inf)"), [])
    assert outcome(new, "3.11", "2.0") == (2, -math.inf)


@pytest.mark.parametrize("versions", [{"numpy": "2.0.2", "python": "3.9"}, {}])
@pytest.mark.parametrize(
    "text",
    [
        NP + "np.arange(3)[np.bool([0, 1, 0])], np.long",
        "import importlib\nimportlib.find_loader('json').get_filename()",
        "from numpy.distutils.core import setup\nsetup(configuration=configuration)",
        "from numpy.distutils.core import setup\nsetup(**configuration().todict())",
    ],
)
def test_working_code_stays_if_its_successor_is_another_thing(tmp_path, text, versions):
    assert port_text(tmp_path, text, versions, "setup.py")[0] == text


PSNR = "from skimage.measure import compare_psnr\n"


@pytest.mark.parametrize(
    ("text", "is_edited"),
    [
        (PSNR + "compare_psnr(a, b, data_range=255)", True),
        (PSNR + "compare_psnr(a, b)\ncompare_psnr(a, b, 255)", False),
        (PSNR + "metrics = [compare_psnr]", False),
        ("import skimage.measure\nskimage.measure.compare_psnr(a, im_test=b)", False),
        ("import importlib\nif importlib.find_loader('a') is None: pass", True),
        ("import importlib\nloader = importlib.find_loader('a')\nfound = not loader", True),
        ("import importlib\nloader = importlib.find_loader('a')\nloader.load_module()", False),
        ("from numpy.distutils.core import setup\nsetup(ext_modules=modules)", True),
        ("from numpy.distutils.core import setup\nsetup(configuration=configuration)", False),
    ],
)
def test_a_successor_with_other_arguments_takes_only_the_calls_that_fit(tmp_path, text, is_edited):
    new, left = port_text(tmp_path, text, NEW)
    assert (new != text, left) == (is_edited, [] if is_edited else ["port-by-hand"])


def test_numpys_distutils_is_left_only_with_a_setuptools_that_it_supports(tmp_path):
    old = "import numpy.distutils.misc_util as mu\nfolders = mu.get_numpy_include_dirs()"
    assert port_text(tmp_path, old, {"python": "3.9", "setuptools": "59"}) == (old, [])
    new = "import numpy\nfolders = [numpy.get_include()]"
    assert port_text(tmp_path, old, {"python": "3.9", "setuptools": "75"}) == (new, [])


def test_the_key_of_a_ported_wheel_follows_the_edits_that_its_lock_wants():
    old, new = (read_lock(ROOT / f"lockfiles/cpu-pt{name}.lock.json") for name in (190, 280))
    assert "torch._six.inf" in set(wanted_edits(new)) - set(wanted_edits(old))


@pytest.mark.parametrize("name", ["a.py", "setup.py"])
@pytest.mark.parametrize(
    "deep",
    [
        "if " + " + ".join(["np.a"] * 700) + ":\n    x = np.float(1)\n",
        "if a: pass\n" + "elif a: pass\n" * 600 + "else: x = np.float(1)\n",
    ],
    ids=["sum", "elif"],
)
def test_deeply_nested_code_is_ported(tmp_path, name, deep):
    head = NP + "from torch.utils.cpp_extension import CppExtension\n"
    write_files(tmp_path, {name: head + deep})
    assert len(find_uses(tmp_path)) == 1
    assert port_text(tmp_path, head + deep, NEW, name) == (head + deep.replace("np.f", "f"), [])


def test_make_edits_only_imported_files_that_git_can_restore(tmp_path):
    broken = "from torch._six import inf\n"
    script = broken + "import model, local\nif __name__ == '__main__':\n    pass\n"
    tracked = {".gitignore": "logs/\n/local.py\n", "train.py": script, "model.py": broken}
    commit_all(write_files(tmp_path, tracked | {"unused.py": broken}), "v1")
    write_files(tmp_path, {"logs/exp1/train.py": script, "local.py": broken})
    edits = port_project(tmp_path, read_lock(ROOT / "lockfiles/cpu-pt280.lock.json"))
    assert [(edit.code, edit.file, edit.line) for edit in edits] == [
        ("port-edit", "model.py", 1),
        ("port-edit", "train.py", 1),
    ]
    changed = {path.name for path in tmp_path.rglob("*.py") if "_six" not in path.read_text()}
    assert changed == {"model.py", "train.py"}
    assert (tmp_path / "logs/exp1/train.py").read_text() == script


@pytest.mark.parametrize("target", [".", "g.cpp"])
@pytest.mark.parametrize("header", ["checks.tpp", "sub/checks", "checks.h"])
def test_a_definition_counts_in_any_file_that_is_included(tmp_path, header, target):
    source = f'#include "{header}"\nvoid f(int n) {{ CHECK_GT(n, 0); }}\n'
    write_files(tmp_path, {header: "#define CHECK_GT(a, b) ((a) > (b))\n", "g.cpp": source})
    assert plan_port(tmp_path / target, "2.3.1").changed == []


# Each has the form of torch's own definition.
CHECKS = """\
#ifdef OLD
inline void fail(const char*) { throw 1; }
#define THError(text) fail(text)
#define THArgCheck(ok, position, text) ((ok) ? void() : fail(text))
#else
#define TORCH_CHECK(ok, text) if (!(ok)) { throw 1; }
#endif
"""
BODIES = """\
#define FAIL(text) THError(text)
int a(int n) { if (n < 0) THError("negative"); else return n; return 7; }
int b(int n) { if (n) THArgCheck(n > 0, 1, "negative"); else return 5; return 6; }
int c(int n) { if (n < 0) FAIL("negative"); else return n; return 7; }
int d(int n) { switch (n) { case -1: THError("negative"); } THArgCheck(n, 1, "zero"); return 3; }
extern "C" int printf(const char*, ...);
int main() {
  int (*all[])(int) = {a, b, c, d};
  for (auto f : all) for (int n = -1; n < 2; ++n)
    try { printf("%d", f(n)); } catch (int) { printf("!"); }
}
"""


def test_a_check_in_the_body_of_an_if_keeps_its_else(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")

    def output(text, *flags):
        command = ["g++", "-xc++", "-", "-o", tmp_path / "program", *flags]
        subprocess.run(command, input=CHECKS + text, text=True, check=True)
        return subprocess.check_output([tmp_path / "program"], text=True)

    new, left = port_text(tmp_path, BODIES, {}, "a.cpp")
    assert left == [] and output(new) == output(BODIES, "-DOLD") == "!01!56!01!!3"


@pytest.mark.parametrize("use", ['n ? g() : THError("no");', 'return THError("no");'])
def test_a_check_inside_an_expression_is_left_for_a_person(tmp_path, use):
    text = f"void f(int n) {{ {use} }}"
    assert port_text(tmp_path, text, {}, "a.cpp") == (text, ["port-by-hand"])


@pytest.mark.full
def test_a_ported_package_gets_only_the_edits_that_its_lock_needs(lab):
    """Python 3.9 has lost fractions.gcd, and still has collections.Sized."""
    module = "import collections, fractions\nvalue = fractions.gcd(4, 6)\nkind = collections.Sized"
    files = {"old/setup.py": setup_script("name='old', py_modules=['old']"), "old/old.py": module}
    lab.write(files, packages={"old": {"path": "./old", "port": True}})
    lab.make("--engine", "host")
    code = "import old; print(old.value, open(old.__file__).read().split()[-1])"
    assert lab.python(code, "--engine", "host") == "2 collections.Sized"


@pytest.mark.parametrize(("meaning", "is_edited"), [("np.float32", False), ("float", True)])
def test_a_name_that_another_file_redefines_keeps_that_meaning(tmp_path, meaning, is_edited):
    files = {"shim.py": f"{NP}np.float = {meaning}\n", "a.py": f"import shim\n{NP}x = np.float\n"}
    write_files(tmp_path, files)
    assert bool(plan_fixes(tmp_path, NEW).changed) == is_edited
    assert bool(plan_port(tmp_path, "2.3.1", NEW).changed) == is_edited
