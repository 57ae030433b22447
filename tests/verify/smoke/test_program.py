"""smoke.py as a program. These need no torch: a file of that name plays a broken one."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envbuild.verify.smoke.files import probe_files
from tests.support.common import write_files
from tests.support.planted_faults import environment, only, probe_in, run_probe

NO_TORCH = {"torch.py": "raise ImportError('no torch here')"}
# Stands where torch would, for tests of what happens around the checks.
EMPTY_TORCH = {"torch.py": "class version: cuda = None\n__version__ = '0'"}


def run(tmp_path, files, *arguments, **spec):
    site = write_files(tmp_path / "site", files)
    probe = probe_in(tmp_path / "probe", **spec)
    return run_probe(sys.executable, tmp_path, *arguments, probe=probe, path=[site])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] == "Z"
    except OSError:
        return True


def record(name, *files):
    return {f"{name}-1.0.dist-info/RECORD": "".join(f"{file},,\n" for file in files)}


@pytest.mark.parametrize(
    ("torch", "says"),
    [
        ("raise ImportError('no torch here')", "ImportError: no torch here"),
        ("import os; os.kill(os.getpid(), 4)", "killed by SIGILL"),
    ],
)
def test_a_broken_torch_fails_and_what_needs_none_still_runs(tmp_path, torch, says):
    results = run(tmp_path, {"torch.py": torch}, imports={"json": ["json"]}, commands=["true"])
    assert results.code == 1
    assert results.names("failed") == {"import torch"}
    assert says in results["import torch"]["reason"]
    assert results.names("passed") == {"import json", "command 1"}
    assert results["convolution"]["reason"] == "`import torch` failed"
    assert not [check for check in results.checks if "pytorch3d" in check["name"]]


@pytest.mark.heavy
def test_a_torch_that_hangs_at_import_fails(tmp_path):
    torch = {"torch.py": "import time; time.sleep(999)"}
    results = run(tmp_path, torch, "--timeout", "1", *only("import torch"))
    assert results["import torch"]["reason"] == "it hung, and was stopped after 4 s"


@pytest.mark.heavy
def test_a_hang_fails_alone_and_leaves_no_process(tmp_path):
    pid = tmp_path / "pid"
    files = {
        **EMPTY_TORCH,
        "waits.py": f"import os; os.system('sleep 999 & echo $! > {pid}; wait')",
        "deaf.py": "import signal, time; signal.signal(14, signal.SIG_IGN); time.sleep(999)",
    }
    imports = {name: [name] for name in ("deaf", "json", "waits")}
    results = run(tmp_path, files, "--timeout", "3", *only("import"), imports=imports)
    assert results.names("failed") == {"import waits", "import deaf"}
    assert results.names("passed") == {"import torch", "import json"}
    assert results["import deaf"]["reason"] == "it hung, and was stopped after 3 s"
    assert 'waits.py", line 1' in results["import waits"]["data"]["output"]
    wait_until(lambda: has_ended(pid.read_text().strip()))


@pytest.mark.parametrize("check", ["import waits", "command 1"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupt_leaves_nothing_running(tmp_path, name, check):
    pid, scratch = tmp_path / "pid", tmp_path / "tmp"
    scratch.mkdir()
    waits = f"import os; os.system('sleep 999 & echo $! > {pid}~; mv {pid}~ {pid}; wait')"
    site = write_files(tmp_path / "site", {**EMPTY_TORCH, "waits.py": waits})
    probe = probe_in(tmp_path / "probe", imports={"waits": ["waits"]}, commands=["python -m waits"])
    with subprocess.Popen(
        [sys.executable, probe / "smoke.py", *only(check)],
        env=environment([site], TMPDIR=str(scratch)),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(pid.exists)
        process.send_signal(signal.Signals[name])
        assert process.communicate()[1] == b""
    wait_until(lambda: has_ended(pid.read_text().strip()))
    if name != "SIGKILL":
        assert (process.returncode, list(scratch.iterdir())) == (130, [])


def test_declared_packages_are_imported_by_their_metadata(tmp_path):
    files = {
        **EMPTY_TORCH,
        **record("Pillow_Like", "PIL2/__init__.py", "PIL2/x.py", "tests/__init__.py", "_speed.py"),
        "PIL2/__init__.py": "",
        **record("proto", "corp/proto/__init__.py", "../../bin/tool.py", "proto.libs/libz.so"),
        "corp/proto/__init__.py": "",
        **record("my_ops", "my_ops.py", "projects/__init__.py"),
        "my_ops.py": "",
        "legacy-1.0-py3.9.egg-info/top_level.txt": "old\n",
        "old.py": "",
        **record("headers", "headers/include/a.h", "headers/lib/libheaders.so"),
        **record("hollow", "hollow/__init__.py"),
        "leftover/csrc/knn.o": "",
    }
    imports = {name: [] for name in ("pillow-like", "proto", "my-ops", "legacy", "headers")}
    imports |= {"hollow": [], "absent": [], "named": ["named"], "leftover": ["leftover"]}
    results = run(tmp_path, files, *only("import"), imports=imports)
    found = {c["name"].split()[1]: (c["status"], c["reason"]) for c in results.checks[1:]}
    assert found.pop("absent")[1].startswith("absent is declared, but not installed")
    assert found.pop("leftover")[1].endswith("holds no Python code")
    assert found == {
        "pillow-like": ("passed", "PIL2"),
        "proto": ("passed", "corp.proto"),
        "my-ops": ("passed", "my_ops"),
        "legacy": ("passed", "old"),
        "headers": ("skipped", "it is installed, but has no Python module"),
        "hollow": ("failed", "ModuleNotFoundError: No module named 'hollow'"),
        "named": ("failed", "ModuleNotFoundError: No module named 'named'"),
    }
    assert {"import absent", "import leftover"} <= results.names("failed")


def test_commands_run_in_order_in_one_folder_with_this_python(tmp_path):
    commands = [
        "python -c 'import sys; print(sys.prefix)' > '点 云'",
        f"test \"$(cat '点 云')\" = '{sys.prefix}'",
        "echo the cause >&2; exit 3",
        "false\ntrue",
        "exit 77",
        "cat",
    ]
    results = run(tmp_path, EMPTY_TORCH, *only("command"), commands=commands)
    statuses = [check["status"] for check in results.checks[1:]]
    assert statuses == ["passed", "passed", "failed", "failed", "skipped", "passed"]
    assert results["command 3"]["reason"] == "`echo the cause >&2; exit 3` exited with code 3"
    assert "command 3 on cpu printed:\n    the cause\n" in results.text
    assert results.text.endswith("4 passed, 2 failed, 1 skipped\n")


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    site = write_files(tmp_path, {"torch.py": "raise OSError('点 \\udcff')"})
    results = run_probe(sys.executable, tmp_path, path=[site], env={"PYTHONIOENCODING": "ascii"})
    assert results["import torch"]["reason"] == "OSError: 点 \\udcff"
    assert "OSError: \\u70b9 \\udcff" in results.text


def test_the_probe_writes_nothing_beside_itself_and_imports_nothing_from_there(tmp_path):
    probe = write_files(probe_in(tmp_path / "probe", imports={"x": ["x"]}), {"x.py": ""})
    before = sorted(probe.rglob("*"))
    results = run_probe(sys.executable, tmp_path, probe=probe, env={"PYTHONDONTWRITEBYTECODE": ""})
    assert results["import x"]["status"] == "failed"
    assert sorted(probe.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--only", "knm"], "no check here is called 'knm'. There are: import torch, gpu,"),
        (["--only", " "], "no check here is called"),
        (["--timeout", "0"], "give whole seconds"),
        (
            ["--json", "/no/such/folder/r.json"],
            "No such file or directory: '/no/such/folder/r.json'",
        ),
    ],
)
def test_bad_arguments_exit_2(tmp_path, arguments, says):
    results = run(tmp_path, NO_TORCH, *arguments)
    assert (results.code, results.checks) == (2, [])
    assert says in results.text


@pytest.mark.parametrize(
    "spec",
    ["", "[" * 100_000, '{"format": 2}', '{"format": 1, "imports": {"a": "b"}, "commands": []}'],
    ids=["empty", "deep", "newer", "wrong"],
)
def test_a_damaged_spec_is_refused(tmp_path, spec):
    probe = write_files(probe_in(tmp_path), {"smoke.json": spec})
    results = run_probe(sys.executable, tmp_path, probe=probe)
    assert results.code == 2
    assert "smoke.json is damaged" in results.text
    assert "Traceback" not in results.text


def test_results_can_go_to_standard_output(tmp_path):
    site = write_files(tmp_path, EMPTY_TORCH)
    probe = probe_in(tmp_path / "probe")
    arguments = [probe / "smoke.py", *only("Import TORCH"), "--json", "/dev/stdout"]
    text = subprocess.check_output([sys.executable, *arguments], env=environment([site]))
    assert json.loads(text.splitlines()[-1])["format"] == 1
    assert os.path.islink("/dev/stdout")


def test_a_package_of_one_compiled_module_and_no_init_is_checked(tmp_path):
    """simple-knn installs nothing else. Another project's part of a namespace is not enough."""
    compiled = Path(importlib.util.find_spec("markupsafe._speedups").origin)
    files = {f"simple_knn/{compiled.name}": compiled.read_bytes(), "corp/other.py": ""}
    check = "def check_mean(device): pass"
    probe = probe_files(
        imports={},
        cuda=None,
        commands=(),
        checks={"simple_knn": check},
        if_present={"simple-knn": ["simple_knn._speedups"], "proto": ["corp.proto"]},
    )
    site = write_files(tmp_path / "site", EMPTY_TORCH | files)
    folder = write_files(tmp_path / "probe", probe)
    results = run_probe(sys.executable, tmp_path, probe=folder, path=[site])
    assert {"import simple-knn", "mean simple_knn"} <= results.names("passed"), results.text
    assert "import proto" not in results.text
