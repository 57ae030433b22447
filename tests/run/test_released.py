"""The pip layers and the home that the last release kept in the cache are moved, and still used."""

import errno
import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.files import remove_tree
from envbuild.core.tars import extract_tar
from envbuild.run.migration import move_out_of_cache, prepare_home
from envbuild.run.pip_layer import PipLayer
from envbuild.run.workspace import Workspace
from tests.support.common import write_files

LAYER = Path(__file__).parent / "released/pip-layer.tar.gz"


def place_released_layer(cache, name, recipe):
    """Unpack the layer where the release kept it for this recipe."""
    digest = hashlib.sha256(json.dumps([str(recipe)]).encode()).hexdigest()
    folder = cache / f"pip-{os.getuid()}" / f"{name}-{digest[:8]}"
    with tarfile.open(LAYER) as archive:
        extract_tar(archive, folder)
    return folder


@pytest.fixture
def cache(empty_cache, tmp_path, monkeypatch):
    """A cache with the shared home in it, and an empty data folder."""
    monkeypatch.setenv("ENVBUILD_CACHE", str(empty_cache.root))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    files = {".netrc": "saved", "ckpt/best.pth": "w" * (1 << 20)}
    home = write_files(empty_cache.root / f"home-{os.getuid()}", files)
    (home / "latest").symlink_to("ckpt/best.pth")
    os.mkfifo(home / "pipe")
    return empty_cache.root


def test_a_released_layer_is_listed_and_its_program_runs(project, engine, cache):
    old = place_released_layer(cache, project.name, project.recipe)
    listed = json.loads(project("run", "--list-pip", "--json").stdout)["packages"]
    assert [(package["name"], package["version"]) for package in listed] == [("greet", "1.0")]
    assert not old.parent.exists()
    result = project("run", engine, "--", "sh", "-c", "greet; ls ~")
    assert result.stdout.startswith("hello from the layer\n")
    assert ("ckpt" in result.stdout.split()) == (engine == "--engine=docker")
    assert "added with pip: greet" in result.stderr and "--drop-pip" not in result.stderr


def refuse_renames_out_of(cache, monkeypatch):
    rename = Path.rename

    def on_two_disks(source, target):
        if source.is_relative_to(cache):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", on_two_disks)


@pytest.mark.parametrize("is_another_disk", [False, True])
def test_each_recipe_keeps_what_it_had_and_shares_nothing_new(cache, monkeypatch, is_another_disk):
    recipes = [Path("/a/envbuild.yaml"), Path("/b/envbuild.yaml")]
    for recipe in recipes:
        place_released_layer(cache, "paper", recipe)
    if is_another_disk:
        refuse_renames_out_of(cache, monkeypatch)
    move_out_of_cache(cache)
    remove_tree(cache)
    first, second = (Workspace.of("paper", recipe) for recipe in recipes)
    for workspace in (first, second):
        assert [package.name for package in PipLayer(workspace.pip, None).packages()] == ["greet"]
        assert os.access(workspace.pip / "bin/greet", os.X_OK)
        assert (prepare_home(workspace) / "latest").stat().st_size == 1 << 20
    (first.home / ".netrc").write_text("a new token")
    assert (prepare_home(second) / ".netrc").read_text() == "saved"
    (new := Workspace.of("paper", Path("/c/envbuild.yaml"))).create()
    assert not list(prepare_home(new).iterdir())


def test_a_move_that_fails_loses_nothing_and_is_tried_again(cache, monkeypatch):
    place_released_layer(cache, "paper", Path("/a.yaml"))
    refuse_renames_out_of(cache, monkeypatch)

    def full_disk(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copy2", full_disk)
        with pytest.raises(EnvbuildError, match="No space left"):
            move_out_of_cache(cache)
    move_out_of_cache(cache)
    assert (prepare_home(Workspace.of("paper", Path("/a.yaml"))) / ".netrc").read_text() == "saved"


def test_a_folder_of_a_newer_format_is_refused(cache):
    workspace = Workspace.of("paper", Path("/a.yaml"))
    write_files(workspace.folder, {"about.json": '{"format": 2}'})
    with pytest.raises(InputError, match="Upgrade envbuild"):
        workspace.create()
