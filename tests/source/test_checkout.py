"""Which files of a user's folder are the user's own code."""

import os
import subprocess

import pytest

from envbuild.core.errors import InputError
from envbuild.core.events import listening
from envbuild.source.checkout import Checkout
from tests.support.common import commit_all, write_files

IGNORING = {
    ".gitignore": "logs/\ndata/\nconfigs/\n*.txt\nlocal.py\n",
    "train.py": "",
    "requirements.txt": "",
    "local.py": "",
    "logs/1/train.py": "",
    "data/__init__.py": "",
    "data/sets/scans.py": "",
    "configs/base.py": "",
    "configs/mine.py": "",
}


def track(folder, *files):
    for arguments in (["init", "-q"], ["add", "-f", *files]):
        subprocess.run(["git", "-C", folder, *arguments], check=True)


def test_only_the_users_own_files_are_given(tmp_path):
    skipped = [".git/a.py", "env/pyvenv.cfg", "env/a.py", "build/a.py", "../out/a.py", "a.txt"]
    files = dict.fromkeys(["z.py", "pkg/build/__init__.py", *skipped], "")
    root = write_files(tmp_path / "repo", {**files, "big.py": "#" * 11})
    links = {"in.py": "z.py", "out.py": "../out/a.py", "dir": "../out", "loop.py": "loop.py"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.py")
    checkout, events = Checkout(root), []
    with listening(events.append):
        assert checkout.names({".py"}, limit=10) == ["in.py", "z.py", "pkg/build/__init__.py"]
        assert checkout.files({".py"}, limit=10) == [root / "z.py", root / "pkg/build/__init__.py"]
    assert ["big.py" in event.text for event in events] == [True]


def test_the_root_may_be_a_file_but_must_exist(tmp_path):
    file = write_files(tmp_path, {"a.py": ""}) / "a.py"
    assert (Checkout(file).files({".py"}), Checkout(file).files({".cu"})) == ([file], [])
    with pytest.raises(InputError, match="no such file"):
        Checkout(tmp_path / "gone").files()


@pytest.mark.parametrize("clone", ["", "third_party/clone"])
def test_what_git_ignores_is_hidden_unless_it_is_tracked_or_a_package(tmp_path, clone):
    track(write_files(tmp_path / clone, IGNORING), "requirements.txt", "configs/base.py")
    names = Checkout(tmp_path).names({".py", ".txt"})
    assert [os.path.relpath(name, clone or ".") for name in names] == [
        *("requirements.txt", "train.py", "configs/base.py"),
        *("data/__init__.py", "data/sets/scans.py"),
    ]


def test_without_a_repository_only_ignored_folders_are_hidden(tmp_path):
    assert Checkout(write_files(tmp_path, IGNORING)).names({".py", ".txt"}) == [
        *("local.py", "requirements.txt", "train.py"),
        *("data/__init__.py", "data/sets/scans.py"),
    ]


def test_a_staged_copy_hides_nothing_that_git_ignores(tmp_path):
    assert {*Checkout(write_files(tmp_path, IGNORING), obeys_git=False).names()} == {*IGNORING}


def test_an_ignored_folder_that_is_asked_for_is_whole_and_a_build_sees_it(tmp_path):
    track(write_files(tmp_path, IGNORING), "train.py")
    assert Checkout(tmp_path / "logs").names() == ["1/train.py"]
    assert "logs" in [entry.name for entry in Checkout(tmp_path).build_entries()]


def test_the_outermost_other_project_is_the_vendored_one(tmp_path):
    marks = ("README.md", "requirements.txt")
    files = [f"{folder}{mark}" for folder in ("", "lib/a/", "lib/a/b/") for mark in marks]
    checkout = Checkout(write_files(tmp_path, dict.fromkeys([*files, "lib/README.md"], "")))
    assert checkout.vendored_in("lib/a/b/x.py") == "lib/a"
    assert checkout.vendored_in("lib/x.py") is None


def test_a_link_offers_no_ignored_or_built_file_for_editing(tmp_path):
    write_files(tmp_path, {".gitignore": "local.py", "local.py": "", "build/a.py": "", "b.in": ""})
    for name, target in {"cfg.py": "local.py", "a.py": "build/a.py", "b.py": "b.in"}.items():
        (tmp_path / name).symlink_to(target)
    commit_all(tmp_path, "v1")
    assert Checkout(tmp_path).files({".py"}) == [tmp_path / "b.py"]
