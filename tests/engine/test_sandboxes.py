"""A step must not be able to tell the engines apart."""

import fcntl

import pytest

from envbuild.engine.containers import DockerSandbox
from envbuild.engine.host import HostSandbox
from envbuild.engine.watchdog import TIMED_OUT
from tests.support.common import eventually
from tests.support.users import require_confinement


@pytest.fixture(
    params=["bubblewrap", "landlock", "none", pytest.param("docker", marks=pytest.mark.heavy)]
)
def run(request, tmp_path, monkeypatch):
    if request.param == "docker":
        client, image = map(request.getfixturevalue, ("docker_client", "base_image"))
        sandbox = DockerSandbox(client, image, {tmp_path: "/envbuild/work"})
    else:
        require_confinement(request.param)
        monkeypatch.setenv("ENVBUILD_SANDBOX", request.param)
        sandbox = HostSandbox(tmp_path)

    def run(*argv, **options):
        status = sandbox.run(argv, cwd=tmp_path, log=tmp_path / "log", **options)
        return status, (tmp_path / "log").read_text()

    return run


def test_output_files_and_exit_code_come_back(run, tmp_path):
    script = 'printf %s "$1"; echo " $GIVEN" >&2; touch made; exit 7'
    result = run("sh", "-c", script, "sh", "$HOME; `id`", env={"GIVEN": "yes"})
    assert result == (7, "$HOME; `id` yes\n")
    assert (tmp_path / "made").stat().st_uid == tmp_path.stat().st_uid


def test_the_users_variables_stay_out(run, monkeypatch):
    for name in ("PYTHONPATH", "CUDA_HOME", "LD_LIBRARY_PATH", "https_proxy"):
        monkeypatch.setenv(name, "/leaked")
    status, output = run("env")
    assert status == 0 and "PATH=" in output and "/leaked" not in output


def test_a_command_that_hangs_is_ended(run):
    assert run("sleep", "600", timeout=1)[0] == TIMED_OUT


def test_nothing_outlives_a_command(run, tmp_path):
    script = "exec 9>held; flock 9 || exit; sleep 600 &"
    assert run("sh", "-c", script) == (0, "")

    def is_free():
        with (tmp_path / "held").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    assert eventually(is_free)


def test_a_commands_variables_do_not_reach_the_program_that_confines_it(run, tmp_path):
    """A build's PYTHONPATH holds foreign code, and so does the folder that it starts in."""
    (tmp_path / "json.py").write_text("raise SystemExit('foreign code ran outside')")
    assert run("echo", "inside", env={"PYTHONPATH": str(tmp_path)}) == (0, "inside\n")


def test_a_busy_shell_script_runs_as_it_would_outside(run):
    script = "for i in $(seq 100); do yes | cat | head -n 1; done | wc -l"
    assert run("sh", "-c", script) == (0, "100\n")
