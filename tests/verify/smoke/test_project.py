"""The probe on a checkout. Any Python will do, since torch is a stand-in."""

import json
import os
import sys

import pytest

from envbuild.core.report import Check
from envbuild.verify.smoke.project import excusing, explained_project, optional_findings
from tests.support.common import write_files
from tests.support.planted_faults import only, probe_in, run_probe

GUARD = "\nif __name__ == '__main__':\n    raise SystemExit('it ran')\n"
TORCH = """
import sys, types
__version__ = "2.3.1"
version = sys.modules["torch.version"] = types.SimpleNamespace(cuda=None)
cuda = types.SimpleNamespace(is_available=lambda: False)
"""
PYTHON = os.environ.get("ENVBUILD_TEST_PYTHON", sys.executable)


@pytest.fixture
def prove(tmp_path):
    probe = probe_in(tmp_path / "probe")

    def run(files, *arguments, installed=None, more_path=(), **options):
        site = write_files(tmp_path / "site", {"torch/__init__.py": TORCH, **(installed or {})})
        project = write_files(tmp_path / "my project", files)
        words = ["--project", project, "--trust-project", *only("project"), *arguments]
        path = [site, *more_path]
        return run_probe(PYTHON, tmp_path, *words, probe=probe, path=path, cwd=probe, **options)

    return run


def problems(check, key="problems"):
    return {f"{one['file']}:{one['line']}": one for one in check["data"].get(key, ())}


def test_modules_are_imported_and_no_script_runs(prove, tmp_path):
    mark = f"open({str(tmp_path)!r} + '/%s.mark', 'w').close()\n"
    results = prove(
        {
            "train.py": "import sys\nsys.path.append('lib')\nfrom net import Net\n"
            + mark % "train",
            "test.py": "def later():\n    import train\n" + GUARD,
            "lib/net.py": "class Net: pass\n" + mark % "net",
            "seg/main.py": "from net import Other" + GUARD,
            "seg/net.py": "Other = 1",
        }
    )
    assert results.code == 0, results.text
    assert len(results.names("passed")) == 4
    assert [path.stem for path in tmp_path.glob("*.mark")] == ["net"]


def test_a_script_is_proven_only_with_the_search_path_that_it_will_have(prove):
    files = {f"tools/{name}.py": "from lib import x" + GUARD for name in ("eval", "test")}
    results = prove(files | {"lib/__init__.py": "x = 1", "train.py": "import lib" + GUARD})
    assert (results.code, results.names("skipped")) == (3, {f"project {file}" for file in files})
    for file in files:
        check = results[f"project {file}"]
        assert (check["gap"], check["data"]["python_path"]) == (True, ["."])
        assert "add `env: {PYTHONPATH: .}` to the recipe" in check["reason"]
    given = prove({}, more_path=["."])
    assert (given.code, given.names("skipped")) == (0, set())


def test_a_folder_that_pythonpath_lacks_hides_no_fault(prove):
    results = prove({"tools/eval.py": "import lib" + GUARD, "lib.py": "import absent"})
    assert results["project tools/eval.py"]["reason"].startswith("lib.py:1: ModuleNotFoundError")
    assert results.code == 1


SYNTAX_ERRORS = {
    "python_2": 'print "hello"',
    "indent": "def main():\n    x = 1\n      y = 2",
    "conflict": "<<<<<<< HEAD\nx = 1\n=======\n>>>>>>> other",
    "future": "work()\nfrom __future__ import annotations",
    "outside": "work()\nreturn",
}


def test_a_main_script_with_a_syntax_error_fails(prove):
    results = prove({f"train_{name}.py": code + GUARD for name, code in SYNTAX_ERRORS.items()})
    assert results.names("failed") == {f"project train_{name}.py" for name in SYNTAX_ERRORS}
    assert "train_future.py:2: SyntaxError" in results.text


def test_every_missing_module_and_name_is_told_with_its_line(prove):
    results = prove(
        {
            "train.py": "import net\nfrom json import loads, gone\nimport ops._ext\nwork()",
            "net.py": "import absent_a\nimport absent_b\nimport ply\nimport old",
            "ply.py": "try:\n import absent_c\nexcept ImportError:\n raise SystemExit('no')",
            "old.py": "x = 1\nprint 'x'",
            "ops/__init__.py": "",
            "test.py": "import json\nclass A(json.Gone): pass" + GUARD,
        }
    )
    found = problems(results["project train.py"])
    assert {place: one["missing"] for place, one in found.items()} == {
        "net.py:1": "absent_a",
        "net.py:2": "absent_b",
        "ply.py:2": "absent_c",
        "train.py:2": "",
        "train.py:3": "ops._ext",
        "old.py:2": "",
    }
    assert "setup.py" in found["train.py:3"]["advice"]
    assert "fix: Add the package that provides absent_a" in results.text
    assert "test.py:2: AttributeError" in results["project test.py"]["reason"]
    assert results.code == 1


def test_a_module_that_hangs_exits_or_crashes_hides_no_other(prove):
    results = prove(
        {
            "train.py": "import hangs\nimport quits\nimport wrap\nimport exits\nimport absent",
            "test.py": "import fine" + GUARD,
            "hangs.py": "import time\ntime.sleep(1000)",
            "quits.py": "import os\nos._exit(0)",
            "wrap.py": "\nimport crashes",
            "exits.py": "import sys\nsys.exit(0)",
            "fine.py": "",
        },
        *("--timeout", "3"),
        installed={"crashes.py": "import ctypes\nctypes.string_at(0)"},
    )
    errors = {place: one["error"] for place, one in problems(results["project train.py"]).items()}
    assert errors == {
        "train.py:1": "importing hangs, it hung, and was stopped after 3 s",
        "train.py:2": "importing quits, it crashed: the process exited with code 0",
        "wrap.py:2": "importing crashes, it crashed: the process was killed by SIGSEGV",
        "exits.py:2": "SystemExit: 0",
        "train.py:5": "ModuleNotFoundError: No module named 'absent'",
    }
    assert results["project test.py"]["status"] == "passed"


LACKS = {
    "import torch\nassert torch.cuda.is_available()": "needs a GPU",
    "import torch\nif not torch.cuda.is_available():\n raise SystemExit(1)": "needs a GPU",
    "raise ImportError('libcuda.so.1: cannot open shared object file')": "needs a GPU",
    "open('data/classes.txt')": "needs a data set",
    "import os\nassert os.path.isdir('/no/scans')": "needs a data set",
    "import os\nos.environ['SCANS']": "needs a variable",
    "import argparse\np = argparse.ArgumentParser()\np.add_argument('x')\np.parse_args()": "argum",
    "raise OSError(30, 'Read-only file system')": "writes a file",
    "raise OSError(13, 'Permission denied')": "the sandbox keeps from it",
}
FAULTS = [
    "import subprocess\nsubprocess.run(['no-such-nvcc'])",
    "import ctypes\nctypes.CDLL('libabsent.so')",
    "import damaged",
    "open('data/classes.txt')\nimport absent",
]


def test_what_the_machine_lacks_is_skipped_and_a_fault_is_not(prove):
    files = {}
    for number, code in enumerate([*LACKS, *FAULTS]):
        files |= {f"train_{number}.py": f"import m{number}{GUARD}", f"m{number}.py": code}
    results = prove(files, installed={"damaged.py": "open('/no/table.bin')"})
    for number, lack in enumerate([*LACKS.values(), *[""] * len(FAULTS)]):
        check = results[f"project train_{number}.py"]
        assert check["status"] == ("skipped" if lack else "failed"), results.text
        assert lack in check["reason"]
        assert check["gap"] == (lack not in ("", "needs a GPU"))


def test_a_skip_that_may_hide_a_fault_is_incomplete(prove):
    config = "import os\nroot = os.environ['DATA_ROOT']\nos.absent"
    results = prove({"train.py": "import config" + GUARD, "config.py": config})
    assert results.code == 3
    assert "incomplete: could not test project train.py" in results.text
    assert explained_project(Check(**results["project train.py"])).gap
    assert prove({}, env={"DATA_ROOT": "/data"}).code == 1


def test_a_module_that_makes_its_output_folders_is_still_tested(prove, tmp_path):
    making = "import os, pathlib\nos.makedirs('out/logs')\npathlib.Path('saved').mkdir()\n"
    files = {"good.py": making, "bad.py": making + "os.absent"}
    results = prove(files | {"train.py": "import good" + GUARD, "test.py": "import bad" + GUARD})
    assert results["project train.py"]["status"] == "passed"
    assert results["project test.py"]["status"] == "failed"
    assert not [path for path in (tmp_path / "my project").iterdir() if path.is_dir()]


def test_a_library_that_the_lock_says_needs_a_gpu_is_skipped_only_if_installed(prove, tmp_path):
    spec = tmp_path / "probe/smoke.json"
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"gpu_modules": ["grid", "gone"]}))
    files = {"train.py": "import net" + GUARD, "net.py": "import grid", "test.py": "import gone"}
    results = prove(files, installed={"grid.py": "raise OSError('Unknown capability')"})
    assert results["project train.py"]["reason"].startswith("net.py:1 needs a GPU")
    assert results["project test.py"]["status"] == "failed"


def test_optional_parts_are_warnings(prove):
    results = prove(
        {
            "train.py": "import net" + GUARD,
            "net.py": "try:\n import fast\nexcept ImportError:\n pass\n"
            "def draw():\n import viewer\n import scans\n"
            "try:\n import json\nexcept ImportError:\n import unused",
            "scans.py": "open('scans.txt')",
            "demo.py": "import web\nweb.serve()",
        }
    )
    assert results.code == 0
    found = optional_findings([Check(**results["project train.py"])])
    assert {(one.file, one.line, one.severity) for one in found} == {
        *(("net.py", 2, "warning"), ("net.py", 6, "warning"), ("demo.py", 1, "warning")),
        ("scans.py", 1, "note"),
    }
    assert "warning: an optional part: demo.py:1: ModuleNotFoundError" in results.text


def test_scripts_that_cannot_share_a_process_pass(prove):
    register = "import registry\nassert not registry.names\nregistry.names.append(1)"
    files = {"a.py": register, "b.py": register, "registry.py": "names = []"}
    results = prove({**files, "train.py": "import a" + GUARD, "test.py": "import b" + GUARD})
    assert results.code == 0, results.text


def test_each_module_is_imported_once_for_all_scripts(prove, tmp_path):
    files = {f"pkg/m{number}.py": "" for number in range(500)}
    files["pkg/__init__.py"] = "".join(f"from . import m{number}\n" for number in range(500))
    files["pkg/m7.py"] = f"open({str(tmp_path / 'count')!r}, 'a').write('x')"
    results = prove(files | {f"train_{number}.py": "import pkg" + GUARD for number in range(20)})
    assert "with 501 of the project's modules" in results["project train_19.py"]["reason"]
    assert (tmp_path / "count").read_text() == "x"


def test_by_itself_the_probe_runs_no_code_of_the_checkout_unless_asked(tmp_path):
    site = write_files(tmp_path / "site", {"torch.py": TORCH})
    files = {"train.py": "import config" + GUARD, "config.py": "open('ran', 'w')"}
    project = write_files(tmp_path / "paper", files)
    results = run_probe(PYTHON, tmp_path, "--project", project, *only("project"), path=[site])
    assert (results.code, results["project train.py"]["gap"]) == (3, True)
    assert "--trust-project" in results.text
    assert not (project / "ran").exists()


def test_the_doctor_gives_the_cause_and_without_excuses(prove):
    results = prove({"train.py": "import torch._six" + GUARD, "test.py": "import far_ops" + GUARD})
    check = explained_project(Check(**results["project train.py"]))
    assert "\ncause: The code uses torch._six" in check.reason
    assert excusing(check, ["far-ops"]).status == "failed"
    excused = excusing(Check(**results["project test.py"]), ["far-ops"])
    assert (excused.status, "--without left out" in excused.reason) == ("skipped", True)
    assert not excused.gap


def test_a_checkout_with_no_python_is_not_called_passed(prove):
    assert prove({"README.md": ""})["project"]["status"] == "skipped"


def test_a_project_that_is_no_folder_is_bad_input(prove):
    results = prove({}, "--project", "/no/such")
    assert (results.code, "no folder" in results.text) == (2, True)


@pytest.mark.parametrize("edit", ["", "import sys\nsys.path.append('tools')"], ids=["none", "late"])
def test_one_scripts_edit_of_the_search_path_does_not_help_another(prove, edit):
    files = {"test.py": "import sys\nsys.path.append('tools')" + GUARD, "tools/helper.py": ""}
    results = prove({**files, "train.py": f"import helper\n{edit}" + GUARD})
    assert results["project test.py"]["status"] == "passed"
    assert results["project train.py"]["status"] == "failed"


def test_a_training_script_that_the_readme_runs_is_required_whatever_else_its_name_says(prove):
    files = {"README.md": "python train_convert.py", "main.py": GUARD}
    results = prove({**files, "train_convert.py": "import absent" + GUARD})
    assert results["project train_convert.py"]["status"] == "failed"
