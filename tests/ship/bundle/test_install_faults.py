"""A full disk, a kill at each step, and two runs at once."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support.small_bundle import fake_programs, on_small_disk, run, snapshot

FULL = pytest.mark.full
REAL_PATH = os.environ["PATH"]
LYING_DF = "echo heading; echo disk 99999999 0 99999999 0% /"


def command(folder, prefix, *options):
    return ["sh", folder / "install.sh", "--no-compile", *options, prefix]


def assert_works(prefix):
    assert "smoke passed" in run(prefix / "bin/python", "-B", prefix / "share/envbuild/smoke.py")


def test_too_little_space_is_refused_and_the_stated_amount_is_enough(small_folder, tmp_path):
    script = 'sh "$1/install.sh" "$0/a/env"; code=$?; echo left: $(ls -A "$0"); exit $code'
    said = on_small_disk(tmp_path / "disk", "40m", script, small_folder, expect=1)
    assert "not enough disk space" in said
    assert said.endswith("left:\n")
    needed = int(said.partition(" MiB are needed")[0].split()[-1])
    assert "is installed" in on_small_disk(tmp_path / "disk", f"{needed}m", script, small_folder)


@pytest.mark.parametrize("size", ["100k", "8m", "60m", pytest.param("100m", marks=FULL)])
def test_a_disk_that_fills_up_is_named_and_the_next_run_succeeds(small_folder, tmp_path, size):
    script = """
        sh "$1/install.sh" "$0/env"; echo "exit $?, left:" $(ls -A "$0")
        [ "$2" = 60m ] || exit 0
        mount -t tmpfs -o remount,size=400m none "$0" && sh "$1/install.sh" --no-compile "$0/env"
    """
    env = fake_programs(tmp_path / "bin", df=LYING_DF)
    said = on_small_disk(tmp_path / "disk", size, script, small_folder, size, env=env)
    assert "the disk is full" in said
    assert "exit 1, left:\n" in said


def stopped_at(folder, program, pattern, action):
    """A PATH on which `program` runs `action` when install.sh calls it with these arguments."""
    script = f'PATH="{REAL_PATH}"\ncase "$*" in {pattern}) {action} ;; esac\nexec {program} "$@"'
    return fake_programs(folder, **{program: script})


STEPS = {
    "checking": ("openssl", "*"),
    "copying": ("env", "*tools/micromamba*"),
    "unpacking": ("env", "*extract*/python-*"),
    "linking": ("env", "*create*"),
    "wheels": ("env", "*inside*"),
    "moving": ("mv", "*"),
}


@pytest.mark.parametrize(
    "step",
    [step if step in ("unpacking", "moving") else pytest.param(step, marks=FULL) for step in STEPS],
)
def test_a_kill_leaves_the_earlier_install_whole(small_folder, small_prefix, tmp_path, step):
    prefix = tmp_path / "envs/env"
    shutil.copytree(small_prefix / "share/envbuild", prefix / "share/envbuild")
    before = snapshot(prefix)
    midway = "" if step == "moving" else f'{STEPS[step][0]} "$@" & sleep 0.1;'
    env = stopped_at(tmp_path / "bin", *STEPS[step], f"{midway} kill -KILL 0")
    install = command(small_folder, prefix, "--replace")
    run(*install, env=env, expect=-signal.SIGKILL, start_new_session=True)
    assert snapshot(prefix) == before
    run(*install)
    assert_works(prefix)
    assert sorted(os.listdir(prefix.parent)) == ["env", "env.previous"]
    assert snapshot(prefix.with_name("env.previous")) == before


def test_a_kill_while_an_empty_folder_is_filled_is_made_good(small_folder, tmp_path):
    prefix = tmp_path / "env"
    prefix.mkdir()
    env = stopped_at(tmp_path / "bin", "mv", "*/ready/lib*", "kill -KILL 0")
    run(*command(small_folder, prefix), env=env, expect=-signal.SIGKILL, start_new_session=True)
    assert (prefix / "include").exists()
    assert not (prefix / "bin").exists()
    run(*command(small_folder, prefix))
    assert_works(prefix)
    assert not list(prefix.glob(".*"))


@pytest.mark.parametrize(
    ("step", "name", "code"), [("unpacking", "INT", 130), ("wheels", "TERM", 143)]
)
def test_an_interrupt_leaves_nothing(small_folder, tmp_path, step, name, code):
    # Only the shell is signalled, so it has to stop its children itself.
    action = f"kill -{name} $(cut -d ' ' -f 6 /proc/$$/stat); exec sleep 600"
    env = stopped_at(tmp_path / "bin", *STEPS[step], action)
    said = run(
        *command(small_folder, tmp_path / "new/parents/env"),
        env=env,
        expect=code,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "interrupted" in said
    assert os.listdir(tmp_path) == ["bin"]


@pytest.mark.skipif(not shutil.which("flock"), reason="flock is not installed")
def test_two_runs_at_once_install_once(small_folder, tmp_path):
    both = [
        subprocess.Popen(command(small_folder, tmp_path / "env"), stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    said = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sorted("already installed" in text for text in said) == [False, True]
    assert_works(tmp_path / "env")
    assert os.listdir(tmp_path) == ["env"]
