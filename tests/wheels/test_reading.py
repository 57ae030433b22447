import pytest

from envbuild.core.errors import InputError
from envbuild.wheels.project import read_project
from envbuild.wheels.tags import best_wheel


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "raise SystemExit\nNEEDS = ['iopath']\nsetup(install_requires=NEEDS)"),
        ("setup.cfg", "[options]\ninstall_requires =\n  # why\n  iopath\n"),
        ("pyproject.toml", "[project]\ndependencies = ['iopath']"),
        ("PKG-INFO", "Name: a\nRequires-Dist: iopath\n"),
    ],
)
def test_requirements_are_read_without_running_anything(tmp_path, name, text):
    (tmp_path / "setup.py").touch()
    (tmp_path / name).write_text(text)
    assert read_project(tmp_path, "a").requires == ("iopath",)


def test_a_project_deeper_down_is_pointed_to(tmp_path):
    (tmp_path / "ops/lib").mkdir(parents=True)
    (tmp_path / "ops/lib/setup.py").touch()
    with pytest.raises(InputError, match="subdir: ops/lib"):
        read_project(tmp_path, "a")


@pytest.mark.parametrize(
    ("python", "glibc", "expected"),
    [("3.11.9", "2.31", 0), ("3.11.9", "2.28", 1), ("3.12.1", "2.28", 2), ("3.7.12", "2.17", 3)],
)
def test_the_wheel_is_the_one_that_pip_would_take(python, glibc, expected):
    tags = [
        "cp311-cp311-manylinux_2_31_x86_64",
        "cp311-cp311-manylinux2014_x86_64",
        "cp38-abi3-manylinux1_x86_64",
        "py3-none-any",
        "cp311-cp311-win_amd64",
    ]
    files = [f"a-1-{tag}.whl" for tag in tags]
    assert best_wheel(files, python, glibc) == files[expected]
    assert best_wheel(files[-1:], python, glibc) is None
