import sys
from pathlib import Path

from envbuild.engine.host import HostSandbox
from envbuild.verify.smoke.files import probe_files
from envbuild.verify.smoke.runner import run_smoke
from tests.support.common import write_files
from tests.support.planted_faults import probe_in


def smoke(tmp_path, files, prefix=Path(sys.prefix)):
    sandbox = HostSandbox(prefix, {"PYTHONPATH": str(write_files(tmp_path / "site", files))})
    return run_smoke(sandbox, str(probe_in(tmp_path / "probe")), tmp_path, tmp_path / "logs/log")


def test_the_files_depend_on_what_is_declared_and_not_on_its_order():
    def files(**imports):
        return probe_files(imports=imports, cuda=None, commands=(), checks={})

    assert files(a=("a",), b=()) == files(b=[], a=["a"]) != files(a=["a"])
    assert all(name.endswith(".py") for name in files().keys() - {"smoke.json"})


def test_a_failure_gets_the_doctors_cause_and_fix(tmp_path):
    error = "libcudart.so.11.0: cannot open shared object file: No such file or directory"
    check, *others = smoke(tmp_path, {"torch.py": f"raise ImportError({error!r})"})
    (finding, *_) = check.data["findings"]
    assert check.status == "failed"
    assert check.reason == f"ImportError: {error}\ncause: {finding['cause']}\nfix: {finding['fix']}"
    assert {other.status for other in others} == {"skipped"}


def test_a_password_in_a_failure_reaches_no_report(tmp_path):
    checks = smoke(tmp_path, {"torch.py": "raise OSError('https://me:hunter2@example.com/x')"})
    assert "example.com" in checks[0].reason
    assert "hunter2" not in checks[0].model_dump_json()


def test_an_interpreter_that_cannot_start_fails_whatever_an_earlier_run_left(tmp_path):
    assert len(smoke(tmp_path, {"torch.py": "raise OSError('earlier')"})) > 1
    (check,) = smoke(tmp_path, {}, prefix=tmp_path / "nothing")
    assert (check.name, check.status) == ("probe", "failed")
    assert "exit code 127" in check.reason
    assert "earlier" not in check.data["output"]
