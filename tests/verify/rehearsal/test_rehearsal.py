"""Rehearse small invented projects in a real sandbox."""

import sys
from pathlib import Path

import pytest

from envbuild.engine.confinement import find_confinement
from envbuild.engine.host import HostSandbox
from envbuild.verify.rehearsal.readme import RehearsedCommand
from envbuild.verify.rehearsal.results import missed_by, rehearsed_by
from envbuild.verify.rehearsal.runner import RehearsalRoom
from tests.support.common import write_files

TRAINING = """\
import torch
model = torch.nn.Linear(3, 1).cuda()
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
optimizer.step()
while True:
    try:
        model(torch.rand(4, 3){move}).sum().backward()
        optimizer.step()
        schedule.step()
    except {caught}:
        pass
"""


@pytest.fixture
def rehearse(tmp_path):
    if not find_confinement():
        pytest.skip("this machine has no sandbox")

    def run(files, *commands, prefix=Path(sys.prefix), source="", seconds=None, without=()):
        project, data, work = (tmp_path / name for name in ("paper", "data", "work"))
        for folder in (project, data, work):
            folder.mkdir(exist_ok=True)
        write_files(project, files)
        sandbox = HostSandbox(prefix, read_only=[project, data])
        python = [f"{prefix}/bin/python"]
        room = RehearsalRoom(sandbox, python, work, project, [data], "9.0", without)
        asked = [RehearsedCommand(text, source) for text in commands or ["python train.py"]]
        checks = room.rehearse(asked, tmp_path / "log", seconds)
        return checks if len(checks) > 1 else checks[0]

    return run


def verdict(check):
    rehearsed = rehearsed_by(check)
    return "gap" if check.gap else check.status, rehearsed.stage, rehearsed.ending


def missed(check):
    return [(item.kind, item.name, item.needed_by) for item in missed_by(check)]


def contents(*folders):
    files = [path for folder in folders for path in folder.rglob("*")]
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_writes_succeed_and_leave_the_checkout_and_the_data_unchanged(rehearse, tmp_path):
    script = """\
import os, sys
os.makedirs("logs/run 1")
open("logs/run 1/log", "w").write("new")
for name in ("small.txt", "large.pth", "linked/points.bin", sys.argv[1] + "/cache"):
    open(name, "a").write("more")
assert os.path.getsize("large.pth") == os.path.getsize("../data/points.bin") == (2 << 20) + 4
assert os.system("cp train.py logs/ && rm small.txt") == 0
"""
    large = b"0" * (2 << 20)
    write_files(tmp_path / "paper", {"train.py": script, "small.txt": "old", "large.pth": large})
    write_files(tmp_path / "data", {"points.bin": large})
    (tmp_path / "paper/linked").symlink_to(tmp_path / "data")
    before = contents(tmp_path / "paper", tmp_path / "data")
    check = rehearse({}, f"python train.py {tmp_path}/data")
    assert verdict(check) == ("passed", "started", "finished"), check.reason
    assert contents(tmp_path / "paper", tmp_path / "data") == before


FAULTS = {
    "top.py": "import os\nimport absent.part\n",
    "late.py": "def main():\n    import absent\nmain()\n",
    "library.py": "import ctypes\nctypes.CDLL('libabsent.so.2')\n",
    "program.py": "import subprocess\nsubprocess.run(['absent-tool'])\n",
    "shell.py": "import os\nos.system('absent-tool; nvidia-smi')\n",
    "data.py": "open('data/train.txt')\n",
    "bug.py": "try:\n    import absent\nexcept ImportError as error:\n    print(error)\n1 / 0\n",
    "other.py": "import tensorflow\n",
    "extra.py": "import left_out\n",
}


def test_the_users_commands_fail_with_what_they_miss(rehearse):
    commands = [f"python {name}" for name in (*FAULTS, "typo.py")] + ["python top.py; true"]
    checks = rehearse(FAULTS, *commands, without=("left-out",))
    assert [(*verdict(check), missed(check)) for check in checks] == [
        ("failed", "imports", "missed", [("module", "absent", "top.py:2")]),
        ("failed", "started", "missed", [("module", "absent", "late.py:2")]),
        ("failed", "started", "missed", [("library", "libabsent.so.2", "library.py:2")]),
        ("failed", "started", "missed", [("program", "absent-tool", "program.py:2")]),
        ("gap", "started", "finished", [("program", "absent-tool", "python shell.py")]),
        ("gap", "started", "needs data", []),
        ("failed", "started", "error", []),
        ("failed", "imports", "missed", [("module", "tensorflow", "other.py:1")]),
        ("skipped", "imports", "left out", []),
        ("failed", "imports", "error", []),
        ("failed", "imports", "missed", [("module", "absent", "top.py:2")]),
    ]
    assert "bug.py:5: ZeroDivisionError" in checks[6].reason


def test_the_reason_names_the_exception_and_not_the_advice_after_it(rehearse):
    script = """\
import sys, traceback
try:
    open("data/shapes.txt")
except OSError:
    traceback.print_exc()
    sys.exit("Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.")
"""
    assert "train.py:3: FileNotFoundError" in rehearse({"train.py": script}).reason


def test_a_readmes_command_leaves_a_gap_only_for_what_the_environment_lacks(rehearse):
    commands = [f"python {name}.py" for name in ("late", "data", "bug", "other")]
    assert [verdict(check) for check in rehearse(FAULTS, *commands, source="README.md:3")] == [
        ("gap", "started", "missed"),
        ("skipped", "started", "needs data"),
        ("skipped", "started", "error"),
        ("skipped", "imports", "other framework"),
    ]


@pytest.mark.parametrize("source", ["", "README.md:3"])
def test_downloads_are_noted_with_their_places(rehearse, source):
    script = """\
import os, urllib.request
try:
    urllib.request.urlopen("https://updates.invalid/version.json")
except OSError:
    pass
os.system("wget -q https://files.invalid/shapes.zip -P data")
urllib.request.urlretrieve("https://files.invalid/net.pth", "weights/net.pth")
"""
    check = rehearse({"train.py": script}, source=source)
    downloads = {item.name: item.destination for item in missed_by(check)}
    data_set = {} if source else {"https://files.invalid/shapes.zip": "data/shapes.zip"}
    assert downloads == {**data_set, "https://files.invalid/net.pth": "weights/net.pth"}


def test_the_time_limit_ends_a_command_and_is_no_pass(rehearse):
    check = rehearse({}, "sleep 600", seconds=1)
    assert (check.gap, rehearsed_by(check).ending) == (True, "time limit")


def test_endless_training_in_a_child_is_stopped_and_is_no_gpu_check(rehearse, cpu_prefix):
    files = {"train.py": TRAINING.format(move=".cuda()", caught="BaseException")}
    check = rehearse(files, "PYTHONPATH=. python train.py; false", prefix=cpu_prefix, seconds=120)
    assert verdict(check) == ("passed", "trained a step", "enough steps"), check.reason
    rehearsed = rehearsed_by(check)
    assert (check.device, rehearsed.on, rehearsed.steps) == ("cpu", "fake GPU", 3)


@pytest.mark.full
def test_mixed_devices_fail_after_the_model_is_built(rehearse, cpu_prefix):
    check = rehearse({"train.py": TRAINING.format(move="", caught="()")}, prefix=cpu_prefix)
    assert verdict(check) == ("failed", "model built", "error")
    assert "train.py:8: RuntimeError: Expected all tensors to be on the same" in check.reason


@pytest.mark.full
def test_a_stop_at_a_kernel_names_it_and_is_no_failure(rehearse, cpu_prefix):
    script = """\
import torch
library = torch.library.Library("paper", "DEF")
library.define("splat(Tensor x) -> Tensor")
library.impl("splat", lambda x: x, "CUDA")
torch.ops.paper.splat(torch.nn.Linear(3, 3).cuda().weight)
"""
    check = rehearse({"train.py": script}, prefix=cpu_prefix)
    assert verdict(check) == ("skipped", "model built", "kernel"), check.reason
    assert rehearsed_by(check).kernel == "paper::splat" and "paper::splat" in check.reason


@pytest.mark.full
def test_torch_hubs_weights_are_missed(rehearse, cpu_prefix):
    script = "import torch\ntorch.hub.load_state_dict_from_url('https://files.invalid/vgg.pth')\n"
    (download,) = missed_by(rehearse({"train.py": script}, prefix=cpu_prefix))
    assert download.name == "https://files.invalid/vgg.pth"
    assert download.destination.endswith("/hub/checkpoints/vgg.pth")


def test_neither_a_pipe_nor_the_background_hides_a_failure(rehearse):
    files = {"bad.py": "raise SystemExit(1)\n", "good.py": ""}
    bad = [
        "python bad.py 2>&1 | tee log",
        "python typo.py | tee log && python good.py",
        "nohup python bad.py > log 2>&1 &",
        "python bad.py & echo $! > pid; disown",
        "python bad.py & sleep 1; python good.py & wait",
    ]
    good = ["yes | python good.py | tee log", "python good.py &", "sleep 600 & python good.py"]
    good += ["set -eu; sleep 600 & kill $!; python good.py & wait", "python good.py & wait $!"]
    statuses = [check.status for check in rehearse(files, *bad, *good, seconds=60)]
    assert statuses == ["failed"] * len(bad) + ["passed"] * len(good)


def test_the_projects_own_shell_script_hides_no_failure(rehearse):
    bad = {
        "exit.sh": "python bad.py | tee log",
        "crash.sh": "python crash.py; echo done",
        "typo.sh": "python typo.py 2>&1 | tee log",
    }
    good = {
        "question.sh": "python -c 'exit(1)' || python good.py | tee log",
        "helper.sh": "python slow.py & sleep 1; kill $!; wait; python good.py",
        "handled.sh": "python starts.py",
    }
    files = {
        "bad.py": "raise SystemExit(2)\n",
        "crash.py": "import os\nos.abort()\n",
        "good.py": "",
        "slow.py": "import time\ntime.sleep(600)\n",
        "starts.py": "import subprocess\nassert subprocess.call(['python', 'bad.py']) == 2\n",
    }
    commands = [f"sh {name}" for name in (*bad, *good)]
    checks = rehearse(files | bad | good, *commands, seconds=60)
    assert [check.status for check in checks] == ["failed"] * len(bad) + ["passed"] * len(good)
    assert "exit code 2" in checks[0].reason


def test_a_masked_secret_stays_one_word(rehearse):
    files = {"train.py": "import sys\nassert sys.argv[1:] == ['--token', '***', 'a ***']\n"}
    assert rehearse(files, "python train.py --token *** 'a ***'").status == "passed"


@pytest.mark.parametrize("rest", ["", " && python test.py"])
def test_a_line_that_is_cut_short_says_that_its_rest_did_not_run(rehearse, rest):
    files = {"train.py": "import time; time.sleep(60)"}
    check = rehearse(files, f"cd . && python train.py{rest}", seconds=1)
    assert ("no later part" in check.reason) == bool(rest)
