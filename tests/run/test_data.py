"""An output folder may be empty. A folder that is empty only inside is an unshared mount."""

import os
import sys

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.engine.protocol import Launcher
from envbuild.run.data import check_data_folders
from tests.support.common import write_files

ENV = {"PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"}
# Runs its arguments while the folder $0 looks empty, as a folder that Docker does not share does.
HIDING = 'away=$(mktemp -u) && mv "$0" $away && mkdir "$0" && "$@"; rmdir "$0" && mv $away "$0"'


def launcher(*words):
    return Launcher(words, words, ["/"])


@pytest.mark.parametrize("folder", ["out", "out/run-1/logs", "out/lost+found"])
def test_a_folder_with_no_files_is_for_output(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    check_data_folders([tmp_path / "out"], launcher(), ENV)


@pytest.mark.parametrize("hidden", ["data", "data/train"])
def test_files_that_do_not_show_inside_are_refused(tmp_path, hidden):
    write_files(tmp_path, {"data/train/cloud.ply": "points"})
    with pytest.raises(EnvbuildError, match="holds no file in the container") as error:
        check_data_folders(
            [tmp_path / "data"], launcher("sh", "-c", HIDING, tmp_path / hidden), ENV
        )
    assert error.value.where.file == str(tmp_path / "data")


def test_folders_that_do_not_show_inside_are_refused(tmp_path):
    (tmp_path / "out/run-1").mkdir(parents=True)
    with pytest.raises(EnvbuildError, match="holds no file in the container"):
        check_data_folders([tmp_path / "out"], launcher("sh", "-c", HIDING, tmp_path / "out"), ENV)


def test_a_command_writes_into_an_empty_folder(project, engine, tmp_path):
    project("run", engine, "--data", tmp_path, "--", "sh", "-c", f"echo w > {tmp_path}/best.pth")
    assert (tmp_path / "best.pth").read_text() == "w\n"
