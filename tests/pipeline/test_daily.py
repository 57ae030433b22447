"""`add`, `remove`, `why` and `lock --upgrade-package`, and `run` after an edit."""

import json
import shutil

import pytest

from envbuild.core.files import sha256_of
from envbuild.lock.io import read_lock
from envbuild.store.addresses import index_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support.common import envbuild, write_files
from tests.support.dated_index import publish
from tests.support.tiny import module_source, setup_script, write_wheel

HEAD = "# Ours\r\npython: 3.9\r\ncuda: cpu\r\ntorch: 2.3.1\r\ntorch_from: pytorch\r\n"
NOWHERE = {"ENVBUILD_TORCH_INDEX": "file:///nowhere", "PIP_INDEX_URL": "file:///nowhere"}


@pytest.fixture
def index(lab, mirror, monkeypatch):
    """Invented packages on an extra index, and a recipe with Windows' line ends."""
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{mirror.url}/simple")
    for year in (22, 23, 24):
        publish(mirror, "eb_board", str(year), f"20{year}-06-01", "eb-wire>=22")
        publish(mirror, "eb_wire", str(year), f"20{year}-06-01")
    for page in [path for path in mirror.files if path.startswith("/simple/")]:
        mirror.files[page.replace("_", "-")] = mirror.files[page]
    lab.recipe.write_bytes(HEAD.encode())
    shutil.copy(lab.folder / "neighbour.lock.json", lab.lock)
    return mirror


def changes(lab, *arguments, **options):
    result = json.loads(lab(*arguments, "--json", **options).stdout)
    return {one["name"]: (one["old"], one["new"]) for one in result.get("lock_changes", ())}


def test_a_package_is_added_explained_upgraded_and_removed(lab, index):
    lab.recipe.write_bytes(f"{HEAD}as_of: 2022-07-01\r\npip: [numpy]  # why\r\n".encode())
    before = lab.recipe.read_bytes()
    added = changes(lab, "add", "eb-board")
    assert (added["eb-board"], added["eb-wire"]) == ((None, "22"), (None, "22"))
    assert lab.recipe.read_bytes() == before.replace(b"numpy", b"numpy, eb-board")

    packages = json.loads(lab("why", "EB_Wire", "--json").stdout)["packages"]
    assert packages["eb-wire"]["needed_by"] == {"eb-board": "eb-wire>=22"}
    assert packages["eb-board"]["asked"] == [f"{lab.recipe}:7 asks for eb-board"]

    assert changes(lab, "lock", "--upgrade-package", "eb-board") == {"eb-board": ("22", "24")}
    # The date does not take an upgrade back.
    assert changes(lab, "add", "eb-board>=22") == {}
    removed = changes(lab, "remove", "eb-board")
    assert removed == {"eb-board": ("24", None), "eb-wire": ("22", None)}
    assert lab.recipe.read_bytes() == before


def test_a_refused_change_leaves_the_recipe_and_the_lock(lab, index):
    before = lab.recipe.read_bytes(), lab.lock.read_bytes()
    lab("add", "eb-wire<22", "--offline", expect=1)
    lab("add", "eb-board", "not a $name", expect=2)
    lab("add", "--conda", "ninja", "--offline", expect=1)
    lab("remove", "eb-board", expect=2)
    lab("lock", "--upgrade-package", "eb-board", expect=2)
    assert (lab.recipe.read_bytes(), lab.lock.read_bytes()) == before
    assert "extends: cpu-pt200" in envbuild("add", "cpu-pt200", "einops", expect=2).stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("key", "arguments"), [("pip", ["idna==3.3"]), ("conda", ["--conda", "idna=3.3"])]
)
def test_a_cells_own_entry_is_not_passed_over(tmp_path, key, arguments):
    recipe = tmp_path / "cells.yaml"
    text = f"{HEAD}matrix: [{{{key}: [idna==2.10]}}, {{pip: [toml]}}]\n".encode()
    recipe.write_bytes(text)
    said = envbuild("add", recipe, *arguments, env=NOWHERE, expect=2).stderr
    assert "cells.yaml:6" in said or "cells.yaml:7" in said
    assert recipe.read_bytes() == text


def test_a_path_needs_no_dot(lab, index, monkeypatch):
    wheel = write_wheel(lab.folder / "w", "eb_near", "1.0", {"eb_near.py": b""})
    monkeypatch.chdir(lab.folder)
    assert "eb-near" in changes(lab, "add", f"w/{wheel.name}")
    assert f"./w/{wheel.name}" in lab.recipe.read_text()


def test_an_inherited_package_is_dropped_in_every_cell_of_a_matrix(lab, index):
    (lab.folder / "base.yaml").write_text(f"{HEAD}pip: [eb-board]\n")
    lab.recipe.write_text("extends: base.yaml\nmatrix:\n  as_of: [2022-07-01, 2023-07-01]\n")
    lab("lock")
    cells = json.loads(lab("remove", "eb-board", "--json").stdout)
    olds = [[change["old"] for change in cell["lock_changes"]] for cell in cells]
    assert olds == [["22", "22"], ["23", "23"]]
    assert "eb-board: false" in lab.recipe.read_text()


@pytest.mark.full
def test_a_conda_package_moves_no_other_and_can_be_upgraded(lab, index):
    added = changes(lab, "add", "--conda", "ninja=1.11")
    assert all(old is None for old, _ in added.values()) and added["ninja"][1].startswith("1.11")
    assert changes(lab, "add", "--conda", "ninja>=1.11") == {}
    upgraded = changes(lab, "lock", "-P", "ninja")
    assert [name for name, (old, new) in upgraded.items() if old and new] == ["ninja"]
    packages = json.loads(lab("why", "libffi", "--json").stdout)["packages"]
    assert "python" in packages["libffi"]["needed_by"]


def test_a_wheel_at_hand_is_locked_with_no_index(lab):
    lab.write()
    shutil.copy(lab.folder / "neighbour.lock.json", lab.lock)
    lock = read_lock(lab.lock)
    with open_cache() as cache:
        Downloader(cache).fetch_all(index_file(wheel, lock.python) for wheel in lock.wheels)
    for version in ("1", "2"):
        wheel = write_wheel(lab.folder / "my files", "eb_ply", version, {"eb_ply.py": lab.name})
    added = changes(lab, "add", "eb-ply", "--files", wheel.parent, env=NOWHERE)
    assert added == {"eb-ply": (None, "2")}
    (locked,) = [file for file in read_lock(lab.lock).wheels if file.name == "eb-ply"]
    assert locked.sha256 == sha256_of(wheel)

    # The cache has it now, and the other commands read it there.
    shutil.rmtree(wheel.parent)
    why = json.loads(lab("why", "eb-ply", "--offline", "--json", env=NOWHERE).stdout)
    assert "eb-ply" not in why["unread"]
    lab.write()
    assert changes(lab, "lock", "--offline", env=NOWHERE) == {"eb-ply": ("2", None)}


@pytest.mark.parametrize("engine", ["docker", pytest.param("host", marks=pytest.mark.full)])
def test_run_makes_an_edit_and_leaves_the_tested_outputs(tiny_build, lab, docker_client, engine):
    def tested():
        files = {path.name: sha256_of(path) for path in lab.out.iterdir() if path.is_file()}
        images = docker_client.images.list(f"envbuild/{lab.name}:latest")
        return files, [image.id for image in images]

    setup = setup_script("name='ops', ext_modules=[Extension('ops', ['a.c'])]")
    files = {"ops/setup.py": setup, "ops/a.c": module_source("ops", "1")}
    lab.write(files, packages={"ops": {"path": "ops"}})
    option = f"--engine={engine}"
    assert lab.make(option)["versions"]["ops"] == "0.0.0"
    before = tested()

    write_files(lab.folder, {"ops/a.c": module_source("ops", "2")})
    assert lab.python("import ops; print(ops.value)", option) == "2"
    assert tested() == before
    assert "other sources of ops" in lab("smoke", expect=2).stderr

    script = 'PS1="$ "; eval "$PROMPT_COMMAND"; eval "$PROMPT_COMMAND"; echo "$PS1"'
    again = lab("run", option, input=script)
    assert again.stdout == f"({lab.name}) $ \n" and "compile" not in again.stderr


@pytest.mark.full
def test_make_renews_a_lock_offline_and_says_so_in_its_json(tiny_build, lab):
    lab.write(pip=["eb-ply"])
    shutil.copy(lab.folder / "neighbour.lock.json", lab.lock)
    wheel = write_wheel(lab.folder / "wheels", "eb_ply", "1", {"eb_ply.py": f"# {lab.name}"})
    options = ("--offline", "--files", wheel.parent, "--engine=host")
    assert changes(lab, "make", *options, env=NOWHERE) == {"eb-ply": (None, "1")}


@pytest.mark.parametrize("wanted", ["six==1.17.0; platform_machine=='aarch64'", "six==1.17.0"])
def test_add_replaces_no_entry_that_is_for_another_machine(lab, wanted):
    marked = ["six==1.15.0; platform_machine=='x86_64'", "six==1.16.0; platform_machine=='aarch64'"]
    before = lab.write(pip=marked).read_bytes()
    assert "x86_64" in lab("add", wanted, expect=2).stderr
    assert lab.recipe.read_bytes() == before
