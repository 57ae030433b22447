"""envbuild as users get it: from a wheel or from git, far from the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.common import ROOT, commit_all
from tests.support.small_bundle import fake_programs

SHIPPED = ("catalog/", "extensions/", "lockfiles/", "recipes/", "templates/")


@pytest.fixture(scope="module")
def files():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    argv = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(argv, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `build` does by default."""
    out = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--outdir", out, ROOT], check=True)
    return next(out.glob("*.whl"))


@pytest.mark.heavy
def test_the_wheel_holds_exactly_the_code_and_what_it_ships(wheel, files):
    expected = {name for name in files if name.startswith("envbuild/")} | {
        f"envbuild/_shipped/{name}"
        for name in files
        if name.startswith(SHIPPED) and not name.startswith("extensions/tests/")
    }
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == expected


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_it_makes_cpu_pt200_once_installed(origin, wheel, files, cpu_build, tmp_path):
    requirement = wheel
    if origin == "git":
        for name in files:
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
        requirement = f"git+{commit_all(tmp_path / 'clone', 'v1').as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--no-compile", requirement], check=True)
    argv = [tmp_path / "venv/bin/envbuild", "make", "cpu-pt200", "--locked", "--json"]
    report = json.loads(subprocess.check_output(argv, cwd=tmp_path))
    assert report["status"] == "passed"
    if origin == "git":
        next(tmp_path.glob("venv/**/cpu-pt200.lock.json")).unlink()
        subprocess.run([argv[0], "lock", "cpu-pt200"], cwd=tmp_path, check=True)
        assert list(tmp_path.glob("*.lock.json")) and not list(
            tmp_path.glob("venv/**/cpu-pt200.l*")
        )
    assert report["bundle"][0]["sha256"] == cpu_build.report["bundle"][0]["sha256"]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_finds_a_python_that_is_new_enough_or_says_how_to_get_one(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (programs := tmp_path / "bin").mkdir()

    def said(**scripts):
        fake_programs(programs, **scripts)
        argv, env = [shutil.which("make"), ".venv/ready"], {"PATH": programs, "HOME": tmp_path}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True).stderr

    assert "uv python install" in said(python3="exit 1")
    assert "3.12 got -m venv .venv" in said(
        **{"python3.12": '[ "$1" = -c ] || echo 3.12 got "$@" >&2'}
    )


def test_envbuild_itself_needs_no_compiler_on_arm():
    target = ["--python-platform=aarch64-manylinux_2_28", "--python-version=3.11"]
    argv = [sys.executable, "-m", "uv", "pip", "compile", "--only-binary=:all:", *target]
    result = subprocess.run([*argv, ROOT / "pyproject.toml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "py-rattler==" in result.stdout
