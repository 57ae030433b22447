import json
import os
import socket
import time
from pathlib import Path

import pytest

from envbuild.core.watch import mark_of, watch, watching
from envbuild.engine.peek import has_image_id
from envbuild.store.place import BUILDS, cache_root
from tests.support import envbuild, remove_images, write_recipe


class Project:
    """A recipe that extends another and has a local source, made again and again."""

    def __init__(self, recipe, folder):
        self.recipe, self.folder = recipe, folder
        self.env = {"PYTHONPROFILEIMPORTTIME": 1, "XDG_CONFIG_HOME": folder / "settings"}

    def make(self, *flags, expect=0, **env):
        """Its result, with the way that it took."""
        argv = ["make", self.recipe.stem, "--no-bundle", *flags]
        result = envbuild(*argv, cwd=self.folder, env=self.env | env, expect=expect)
        result.way = "built" if "smoke test ..." in result.stderr else "compared"
        if "| typer\n" not in result.stderr.replace("  ", ""):
            result.way = "shortcut"
        return result

    def ways(self):
        return [self.make().way, self.make().way]


@pytest.fixture
def project(docker_client, variant, answer, tmp_path):
    parent = write_recipe(tmp_path / "parent.yaml", extends="cpu-pt200")
    recipe = write_recipe(variant(), extends=parent.name, packages={"answer": {"path": "answer"}})
    envbuild("lock", recipe)
    return Project(recipe, tmp_path)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_repeated_make_loads_no_library_until_anything_changes(project, answer, docker_client):
    folder, name = project.folder, project.recipe.stem
    first, second = project.make(), project.make()
    assert (first.way, second.way) == ("built", "shortcut")
    assert second.stdout == first.stdout and f"{name} is up to date" in second.stderr

    report = json.loads((folder / f"dist/{name}.report.json").read_text())
    in_json = [project.make("--json") for _ in range(2)]
    assert [result.way for result in in_json] == ["compared", "shortcut"]
    assert [json.loads(result.stdout) for result in in_json] == [report, report]

    (folder / "settings/envbuild").mkdir(parents=True)
    for path in (
        project.recipe,
        folder / "parent.yaml",
        folder / f"{name}.lock.json",
        folder / "settings/envbuild/tables.yaml",
    ):
        append(path, "\n")
        assert project.ways() == ["compared", "shortcut"], path
    assert project.make(PIP_TIMEOUT=9).way == "compared"
    assert project.ways() == ["compared", "shortcut"]

    # A file that takes the place of the shipped recipe.
    (folder / "cpu-pt200").write_text("torch: [")
    assert "not valid YAML" in project.make(expect=2).stderr
    (folder / "cpu-pt200").unlink()

    # An edit that keeps the size and the time, and then a file where there was none.
    source = answer / "answer.c"
    text, before = source.read_text(), source.stat()
    source.write_text(text.replace("#include", "#inclued"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "did not build" in project.make(expect=1).stderr
    source.write_text(text)
    (answer / "empty").mkdir()
    assert project.ways() == ["compared", "shortcut"]
    (answer / "empty/note.txt").write_text(name)
    assert project.ways() == ["built", "shortcut"]

    docker_client.api.tag(f"envbuild/{name}", kept := f"envbuild-test/{name}")
    try:
        remove_images(f"envbuild/{name}")
        assert project.ways() == ["built", "shortcut"]
    finally:
        remove_images(kept)

    files = (cache_root() / BUILDS).glob("[0-9a-f]*")
    own = (path for path in files if f'"names": ["{name}"]' in path.read_text())
    kept = max(own, key=lambda path: path.stat().st_mtime_ns)
    layer = Path(json.loads(kept.read_text())["entries"][0])
    os.utime(layer, (0, 0))
    assert project.make().way == "shortcut"
    assert layer.stat().st_mtime > 0, "pruning would take the layer for unused"
    for damage in ("", "[]", '{"circumstances": 1}'):
        kept.write_text(damage)
        assert project.ways() == ["compared", "shortcut"]


def test_a_file_is_watched_as_it_was_first_read(tmp_path):
    (path := tmp_path / "recipe").write_text("1")
    with watching() as watched:
        watch(path)
        path.write_text("22")
        watch(path)
    assert watched.marks[str(path)] != mark_of(path)


@pytest.mark.parametrize(("age", "dependable"), [(10**6, False), (3 * 10**9, True), (-1, False)])
def test_a_file_edited_this_instant_is_not_relied_on(tmp_path, monkeypatch, age, dependable):
    (path := tmp_path / "recipe").touch()
    monkeypatch.setattr(time, "time_ns", lambda: path.stat().st_ctime_ns + age)
    with watching() as watched:
        watch(path)
    assert watched.dependable is dependable


def test_a_docker_that_is_gone_or_silent_has_no_image(tmp_path):
    path = str(tmp_path / "docker.sock")
    assert not has_image_id(path, "image", "sha256:0")
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(path)
        silent.listen()
        assert not has_image_id(path, "image", "sha256:0")
