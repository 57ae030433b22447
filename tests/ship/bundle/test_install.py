import os
import shutil
import sys
from dataclasses import replace

import pytest

from envbuild.build.install.environment import Slim
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.ship.bundle.install import install_bundle
from envbuild.ship.bundle.pack import write_bundle
from tests.support.bundle_installs import assert_equals_image
from tests.support.small_bundle import fake_programs, flip, run, snapshot, untar

SITE = "lib/python3.9/site-packages"


def install(folder, prefix, *options, **more):
    return run("sh", folder / "install.sh", "--no-compile", *options, prefix, **more)


def test_the_installed_environment_works(small_prefix):
    python = small_prefix / "bin/python"
    assert "smoke passed" in run(python, "-B", small_prefix / "share/envbuild/smoke.py")
    assert run(small_prefix / "bin/kernels") == "kernels ran\n"
    assert run(small_prefix / "bin/plain-script") == "script ran\n"
    assert str(small_prefix) in run(small_prefix / "bin/pip", "--version")
    assert (small_prefix / SITE / "oldstyle.py").read_text() == f"HOME = '{small_prefix}'\n"
    assert "later" in (small_prefix / SITE / "shared/__init__.py").read_text()
    assert os.listdir(small_prefix.parent) == [small_prefix.name]


def test_bytecode_and_licences_are_there_and_the_staging_path_is_not(small_prefix):
    assert (small_prefix / SITE / "__pycache__/later.cpython-39.pyc").exists()
    licences = small_prefix / "share/envbuild/licenses"
    assert (licences / "oldstyle-1.0-0/EULA.txt").read_text() == "Keep this notice.\n"
    run("grep", "-rl", "--exclude-dir=conda-meta", "envbuild-installing", small_prefix, expect=1)


def test_the_installed_tree_equals_the_images(small, cache, small_prefix):
    assert_equals_image(small, cache, small_prefix)
    with pytest.raises(AssertionError, match=r"later\.py"):
        assert_equals_image(replace(small, built=small.built[:1]), cache, small_prefix)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("my env", "a space"),
        ("bob's", "an apostrophe"),
        ("a:b", "has ':'"),
        ("$(touch${IFS}x)", "read as syntax"),
        ("line\nbreak", "read as syntax"),
        ("环境/" * 40, "too long"),
        (os.fsdecode("环境".encode("gbk")), "not UTF-8"),
        ("missing/../env", "does not exist"),
    ],
    ids=range(8),
)
def test_a_prefix_that_cannot_work_is_refused(small_folder, tmp_path, name, reason):
    assert reason in install(small_folder, f"{tmp_path}/{name}", expect=2, cwd=tmp_path)
    assert os.listdir(tmp_path) == []


def test_the_longest_prefix_works_given_relative(small_folder, tmp_path):
    name = "deep/" + "x" * (250 - len(os.fsencode(tmp_path)) - len("/deep/"))
    assert "too long" in install(small_folder, name + "x", expect=2, cwd=tmp_path)
    assert "only after activation" in install(small_folder, f"./{name}/", cwd=tmp_path)
    script = '. "$0/bin/activate" && kernels && plain-script && pydoc3 tabulate && pip -V'
    assert "script ran" in run("sh", "-c", script, tmp_path / name)


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "bin/python"])
@pytest.mark.parametrize("options", [[], ["--replace"]])
def test_someone_elses_folder_is_never_touched(small_folder, tmp_path, name, options):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    assert "is not empty" in install(small_folder, tmp_path, *options, expect=2)
    assert "not a folder" in install(small_folder, tmp_path / name, *options, expect=2)
    assert snapshot(tmp_path) == before


def test_an_earlier_install_is_kept(small, cache, small_folder, tmp_path):
    prefix = tmp_path / "envs/env"
    prefix.mkdir(parents=True)
    inode = prefix.stat().st_ino
    install(small_folder, prefix)
    assert prefix.stat().st_ino == inode
    assert not list(prefix.glob(".*"))
    assert not (prefix / SITE / "__pycache__").exists()
    (prefix / "results.csv").write_text("mine")
    before = snapshot(prefix)
    assert "already installed" in install(small_folder, prefix)

    (output,) = write_bundle(replace(small, built=small.built[:1]), cache, tmp_path)
    other = untar(output.path, tmp_path)
    assert "--replace" in install(other, prefix, expect=2)
    assert snapshot(prefix) == before
    assert "env.previous" in install(other, prefix, "--replace")
    assert snapshot(prefix.with_name("env.previous")) == before
    assert "kernels" in (prefix / SITE / "shared/__init__.py").read_text()


@pytest.mark.parametrize(
    "pattern",
    ["conda/python-*", "wheels/later-*", "system/libmd0*", "tools/micromamba", "manifest.json"],
)
def test_a_damaged_or_missing_file_is_named(folder_copy, small_prefix, tmp_path, pattern):
    (path,) = folder_copy.glob(pattern)
    name = path.relative_to(folder_copy)
    flip(path)
    assert f"{name} is damaged" in install(folder_copy, small_prefix, "--replace", expect=1)
    assert os.listdir(small_prefix.parent) == [small_prefix.name]
    path.unlink()
    assert f"{name} is missing" in install(folder_copy, tmp_path / "new/env", expect=1)
    assert not (tmp_path / "new").exists()


def test_a_shortened_list_does_not_hide_files(folder_copy, tmp_path):
    lines = (folder_copy / "SHA256SUMS").read_text().splitlines(keepends=True)
    (folder_copy / "SHA256SUMS").unlink()
    (folder_copy / "SHA256SUMS").write_text("".join(lines[:-1]))
    assert "SHA256SUMS is damaged" in install(folder_copy, tmp_path / "env", expect=1)


def test_files_are_checked_without_openssl_too(folder_copy, tmp_path):
    flip(folder_copy / "smoke.py")
    env = fake_programs(tmp_path / "bin", openssl="exit 1")
    assert install(folder_copy, tmp_path / "env", env=env, expect=1).count("is damaged") == 1


@pytest.fixture(scope="module")
def cuda_folder(small, cache, tmp_path_factory):
    """Damaged, so that a host which passes the checks stops at the next one."""
    torch = small.lock.torch.model_copy(update={"cuda": "12.1"})
    cuda = replace(small, driver="525.60.13", lock=small.lock.model_copy(update={"torch": torch}))
    cuda, out = replace(cuda, slim=Slim(cuda.lock, (80, 90))), tmp_path_factory.mktemp("cuda")
    folder = untar(write_bundle(cuda, cache, out)[0].path, out)
    (folder / "SHA256SUMS").unlink()
    return folder


@pytest.mark.parametrize(
    ("programs", "options", "said"),
    [
        ({"uname": '[ "$1" = -s ] && echo Linux || echo aarch64'}, [], "is Linux aarch64"),
        ({"getconf": "echo glibc 2.5"}, [], "needs glibc 2.17 or later, and this machine has 2.5"),
        ({"getconf": "exit 1", "ldd": "echo ldd '(GNU libc)' 2.12"}, [], "has 2.12"),
        ({"getconf": "exit 1", "ldd": "echo musl libc >&2", "readlink": "exit 1"}, [], "musl"),
        ({"getconf": "echo glibc 2.17"}, [], "SHA256SUMS is missing"),
        ({"nvidia_smi": "echo 470.182.03"}, [], "driver 525.60.13 or later"),
        ({"nvidia_smi": "echo 525.60.09"}, [], "has 525.60.09"),
        ({"nvidia_smi": "echo 470.182.03"}, ["--ignore-driver"], "SHA256SUMS is missing"),
        ({"nvidia_smi": "echo 525.105.08; echo 525.105.08"}, [], "SHA256SUMS is missing"),
        ({"gpus": "echo 8.6"}, [], "only for sm_80 sm_90, but this machine's GPU is sm_86"),
        ({"gpus": "echo 7.5; echo 8.0"}, [], "SHA256SUMS is missing"),
        ({"gpus": "echo Field is not valid"}, [], "SHA256SUMS is missing"),
        ({"nvidia_smi": "echo 535.54"}, [], "SHA256SUMS is missing"),
        ({"nvidia_smi": "echo It has failed", "cat": "exit 1"}, [], "warning: no NVIDIA driver"),
    ],
)
def test_the_host_is_checked(cuda_folder, tmp_path, programs, options, said):
    programs = {"nvidia_smi": "echo 580.1", "gpus": "echo 9.0", **programs}
    programs["nvidia_smi"] = f"case $1 in *cap) gpus ;; *) {programs['nvidia_smi']} ;; esac"
    env = fake_programs(tmp_path / "bin", **programs)
    assert said in install(cuda_folder, tmp_path / "env", *options, env=env, expect=1)
    assert not (tmp_path / "env").exists()


@pytest.mark.skipif(not shutil.which("busybox"), reason="BusyBox is not installed")
def test_busybox_is_enough(small_tar, tmp_path):
    (tmp_path / "bin").mkdir()
    for applet in run("busybox", "--list").split():
        (tmp_path / "bin" / applet).symlink_to(shutil.which("busybox"))
    again = "sh small/install.sh --no-compile 环境"
    script = f'tar -xf "$0" && {again} && {again} && . 环境/bin/activate && kernels'
    said = run("env", "-i", f"PATH={tmp_path}/bin", "sh", "-c", script, small_tar, cwd=tmp_path)
    assert said.endswith("kernels ran\n")


def test_usage(small_folder):
    assert "--replace" in run("sh", small_folder / "install.sh", "--help")
    assert "usage" in run("sh", small_folder / "install.sh", expect=2)
    assert "no option --force" in install(small_folder, "env", "--force", expect=2)
    assert "two prefixes" in install(small_folder, "env", "my", expect=2)
    assert "$HOME" in install(small_folder, "~/env", expect=2)


def test_pip_installs_the_wheels_by_their_hashes(small_prefix, folder_copy, tmp_path):
    pip = [small_prefix / "bin/python", "-B", "-m", "pip", "--isolated", "install", "--no-index"]
    pip += ["--find-links", "wheels/", "-r", "requirements.txt", "--target", tmp_path / "site"]
    run(*pip, cwd=folder_copy)
    run(sys.executable, "-S", "-c", "import tabulate, kernels, later", cwd=tmp_path / "site")
    flip(next(folder_copy.glob("wheels/later-*")), 10)
    assert "DO NOT MATCH THE HASHES" in run(*pip, cwd=folder_copy, expect=1)


def test_install_bundle_runs_the_script_from_volumes(small, cache, folder_copy, tmp_path):
    first, *_ = write_bundle(small, cache, tmp_path / "out", split=20_000_000)
    scratch, log = tmp_path / "scratch", tmp_path / "log"
    probe = install_bundle(tmp_path / first.path, tmp_path / "env", scratch, log)
    assert "smoke passed" in run(tmp_path / "env/bin/python", probe / "smoke.py")
    assert os.listdir(scratch) == []
    with pytest.raises(InputError, match="is not empty"):
        install_bundle(folder_copy, tmp_path / "out", scratch, log)
    flip(folder_copy / "smoke.py")
    with pytest.raises(EnvbuildError, match=r"smoke\.py is damaged\nCopy it again"):
        install_bundle(folder_copy, tmp_path / "env", scratch, log)
