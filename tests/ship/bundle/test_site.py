"""`install.sh --site`: versions side by side, their shared files, the module and the pip layer."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from envbuild.ship.bundle.pack import write_bundle
from tests.support.lmod import lmod_start
from tests.support.small_bundle import (
    PLACEHOLDER,
    flip,
    make_conda_package,
    make_wheel,
    run,
    untar,
    with_conda,
    with_wheel,
)
from tests.support.users import as_plain_user

SITE_PACKAGES = "lib/python3.9/site-packages"
# It imports one module, waits for a line, and then imports those that it has not seen yet.
JOB = """
import sys, kernels
print("started", flush=True)
input()
import importlib.util, subprocess, shared
child = subprocess.check_output(["python", "-c", "import shared; print(shared.WINNER)"], text=True)
print(shared.WINNER, child.strip(), importlib.util.find_spec("newcomer"), shared.__file__)
"""


def install(bundle, site, *options, user=(), **more):
    return run(*user, "sh", bundle / "install.sh", "--site", *options, site, **more)


def versions(site, *words, **more):
    return run("sh", site / "small/versions.sh", *words, **more)


def in_default(site, script, *start, **more):
    return run(*start, "sh", "-ec", f'. "$0/small/activate"; {script}', site, **more)


def default_of(site):
    return Path(in_default(site, 'echo "$CONDA_PREFIX"').strip()).name


@contextmanager
def running_job(activate):
    argv = ["sh", "-ec", '. "$0"; exec python -c "$1"', activate, JOB]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "started\n"
        yield job


@pytest.fixture(scope="module")
def upgrade(small, cache, small_tar, small_folder, tmp_path_factory):
    """The next bundle, made from a delta. It has a new wheel and a new conda package."""
    folder = tmp_path_factory.mktemp("upgrade")
    files = {"newcomer.py": "", "shared/__init__.py": "WINNER = 'newcomer'\n"}
    environment = with_wheel(small, make_wheel(folder, "newcomer", files))
    files = {"share/newer": PLACEHOLDER.encode(), "share/oldstyle/link": "../newer"}
    environment = with_conda(environment, *make_conda_package(folder, "newer", files))
    (delta,) = write_bundle(environment, cache, folder, since=small_tar)
    run("sh", untar(delta.path, folder) / "apply.sh", small_folder, folder / "new")
    return folder / "new"


@pytest.fixture(scope="module")
def site(small_folder, upgrade, tmp_path_factory):
    """Versions 1 and 2, of which the second is the default. Leave it so."""
    site = tmp_path_factory.mktemp("site") / "envs"
    site.mkdir()
    site.parent.chmod(0o755)
    install(small_folder, site, umask=0o077)
    install(upgrade, site)
    return site


def test_a_job_that_started_before_an_upgrade_imports_only_its_own_version(
    small_folder, upgrade, tmp_path
):
    install(small_folder, tmp_path, "--no-compile")
    with running_job(tmp_path / "small/activate") as job:
        install(upgrade, tmp_path, "--no-compile")
        assert "newcomer" in in_default(tmp_path, "python -c 'import shared; print(shared.WINNER)'")
        assert str(job.pid) in versions(tmp_path, "remove", "1", expect=2)
        own_file = tmp_path / "small/1" / SITE_PACKAGES / "shared/__init__.py"
        assert job.communicate("\n")[0].split() == ["later", "later", "None", str(own_file)]


def test_replacing_warns_of_a_running_job_and_names_it(small_folder, tmp_path):
    command = ("sh", small_folder / "install.sh", "--no-compile", "--replace", tmp_path / "env")
    assert "--site" not in run(*command)
    with running_job(tmp_path / "env/bin/activate") as job:
        said = run(*command)
        job.communicate("\n")
    assert f" {job.pid}\n" in said and "--site" in said


def contents(prefix):
    found = {}
    for path in prefix.rglob("*"):
        name = str(path.relative_to(prefix))
        if path.is_symlink():
            found[name] = os.readlink(path)
        elif name.endswith(".pyc") or name.startswith("conda-meta/"):
            found[name] = "is there"
        elif path.is_file() and name != "share/envbuild/files.json":
            found[name] = (path.stat().st_mode & 0o100, path.read_bytes())
    return found


def test_a_linked_version_equals_a_plain_install_in_its_place(site, upgrade):
    prefix = site / "small/2"
    linked = contents(prefix)
    prefix.rename(site / "aside")
    try:
        run("sh", upgrade / "install.sh", prefix)
        plain = contents(prefix)
    finally:
        shutil.rmtree(prefix, ignore_errors=True)
        (site / "aside").rename(prefix)
    assert linked["share/oldstyle/link"] == "../newer"
    assert [name for name in plain | linked if plain.get(name) != linked.get(name)] == []


def test_versions_share_nearly_all_files_and_none_can_be_written(site):
    first, second = site / "small/1", site / "small/2"
    files = [path for path in second.rglob("*") if path.is_file() and not path.is_symlink()]
    shared = []
    for path in files:
        twin = first / path.relative_to(second)
        if twin.exists() and twin.samefile(path):
            shared.append(path)
    assert len(shared) > 0.85 * len(files)
    assert second / SITE_PACKAGES / "__pycache__/kernels.cpython-39.pyc" in shared
    assert {path.stat().st_mode & 0o666 for path in shared} == {0o444}
    code = "import kernels; print(kernels.main.__code__.co_filename)"
    assert in_default(site, f"python -c '{code}'").startswith(str(second))


@pytest.mark.full
def test_a_forced_edit_stays_out_of_the_next_version_and_removing_frees_packages(
    small_folder, upgrade, tmp_path
):
    # Root could write to read-only files, and so would hide a fault.
    small_folder = shutil.copytree(small_folder, tmp_path / "old")
    upgrade = shutil.copytree(upgrade, tmp_path / "new")
    owner = as_plain_user(tmp_path)
    install(upgrade, tmp_path, "--no-compile", user=owner)
    edited = [f"{SITE_PACKAGES}/kernels.py", "lib/python3.9/this.py"]
    for name in edited:
        (tmp_path / "small/1" / name).chmod(0o644)
        (tmp_path / "small/1" / name).write_text("edited")
    said = install(small_folder, tmp_path, "--no-compile", "--no-default", user=owner)
    assert "kernels-1.0" in said and "python-3.9" in said
    assert all((tmp_path / "small/2" / name).read_text() != "edited" for name in edited)
    assert default_of(tmp_path) == "1"

    versions(tmp_path, "remove", "1", expect=2)
    versions(tmp_path, "default", "2")
    stored = set(tmp_path.glob(".packages-1/*"))
    assert run(*owner, "sh", tmp_path / "small/versions.sh", "remove", "1").count("\n") == 1
    assert len(stored - set(tmp_path.glob(".packages-1/*"))) == 2
    assert sorted(os.listdir(tmp_path / "modules/small")) == ["2.lua", "default"]
    assert "kernels ran" in in_default(tmp_path, "kernels")
    versions(tmp_path, "rollback", expect=2)


def test_the_default_goes_back_and_the_same_bundle_adds_no_version(site, upgrade):
    assert [line.split()[::2] for line in versions(site).splitlines()] == [["1"], ["2", "default"]]
    for wrong in (["default", "3"], ["remove", ".."], ["remove", ""], ["upgrade"]):
        versions(site, *wrong, expect=2)
    versions(site, "rollback", umask=0o077)
    assert (site / "modules/small/default").stat().st_mode & 0o004
    assert default_of(site) == "1"
    versions(site, "rollback", expect=2)
    install(upgrade, site)
    assert default_of(site) == "2" and not (site / "small/3").exists()


def test_what_would_harm_a_site_or_a_folder_is_refused(site, upgrade, small_prefix, tmp_path):
    run("sh", upgrade / "install.sh", "--replace", site / "small/1", expect=2)
    run("sh", upgrade / "install.sh", "--no-default", tmp_path / "env", expect=2)
    install(upgrade, small_prefix, expect=2)
    (tmp_path / "small").mkdir()
    (tmp_path / "small/notes").touch()
    install(upgrade, tmp_path, expect=2)
    (tmp_path / "small/.format").write_text("2\n")
    install(upgrade, tmp_path, expect=2)
    assert os.listdir(tmp_path) == ["small"]


def test_a_damaged_package_that_the_site_lacks_is_named(folder_copy, tmp_path):
    flip(next(folder_copy.glob("wheels/later-*")))
    assert "wheels/later-" in install(folder_copy, tmp_path / "site", expect=1)
    assert not (tmp_path / "site/small").exists()


def test_another_user_adds_a_package_with_plain_pip_and_keeps_it(site, tmp_path):
    tool = {
        "tool.py": "import sys, kernels\ndef main():\n    print('tool ran in', sys.prefix)\n",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    }
    wheel = make_wheel(tmp_path, "tool", tool, requires=["kernels"])
    leak = tmp_path / ".local" / SITE_PACKAGES / "leak.py"
    leak.parent.mkdir(parents=True)
    leak.touch()
    student = as_plain_user(tmp_path, mounted={site.parent: site.parent})
    student += ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={tmp_path}"]
    script = '. "$0/bin/activate"; pip install --no-index "$1"; tool'
    said = run(*student, "sh", "-ec", script, site / "small/1", wheel, cwd=tmp_path)
    assert f"tool ran in {site}/small/1" in said

    assert f"tool ran in {site}/small/2" in in_default(site, "tool", *student, cwd=tmp_path)
    in_default(site, "python -c 'import leak'", *student, cwd=tmp_path, expect=1)
    without_layer = [*student, "ENVBUILD_PIP_LAYER="]
    in_default(site, "python -c 'import tool'", *without_layer, cwd=tmp_path, expect=1)
    assert not list(site.rglob("tool-1.0.dist-info"))


def test_lmod_loads_what_activate_sets_and_unloads_it(site, tmp_path):
    for name in ("cuda/bin/nvcc", "cuda/nvvm/x"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    user = as_plain_user(tmp_path, mounted={site.parent: site.parent})
    user += ["env", "-i", f"HOME={tmp_path}", "PYTHONPATH=/mine", "LANG=C.UTF-8"]

    def variables_after(script, path="/usr/bin:/bin"):
        script = f'{lmod_start()}; module use "$0/modules"; {script}; env -0'
        shown = run(*user, f"PATH={path}", "bash", "-ec", script, site, cwd=tmp_path)
        lines = shown.split("\0")
        of_lmod = ("_", "LMOD", "LOADEDMODULES", "BASH_FUNC", "\n")
        return sorted(line for line in lines if not line.startswith(of_lmod))

    with_toolkit = f"{tmp_path}/cuda/bin:/usr/bin:/bin"
    activated = variables_after('. "$0/small/activate"', with_toolkit)
    assert any(line.startswith("PYTHONUSERBASE=") for line in activated)
    assert variables_after("module load small", with_toolkit) == activated
    assert f"CONDA_PREFIX={site}/small/1" in variables_after("module load small/1")
    assert variables_after("module load small; module unload small") == variables_after("true")
    versions(site, "default", "1")
    try:
        assert f"CONDA_PREFIX={site}/small/1" in variables_after("module load small")
    finally:
        versions(site, "default", "2")
