"""`make DIR`, from a folder with no recipe."""

import pytest

from envbuild.core.errors import InputError
from envbuild.pipeline.first_recipe import ensure_recipe
from tests.support import envbuild, envbuild_json, write_files

OLD_CODE = "from torch._six import inf\nprint(inf)\n"


def test_make_writes_the_recipe_and_goes_on_to_lock_it(tmp_path):
    write_files(tmp_path, {"train.py": OLD_CODE, "requirements.txt": "torch==2.3.1"})
    shown = envbuild("make", tmp_path, "--gpu", "H100", "--offline", expect=1).stderr
    assert shown.index("envbuild.yaml: torch 2.3.1") < shown.index("--offline forbids locking")
    assert "gpus: [H100]" in (tmp_path / "envbuild.yaml").read_text()


@pytest.mark.full
def test_make_edits_the_code_only_with_port(lab):
    old = "from numpy import float\n"
    lab.write({"train.py": old}, project=".")
    make = ("make", "--engine", "host", "--no-bundle")
    shown = lab(*make, expect=1).stderr
    assert shown.index("train.py:1: ") < shown.index("smoke") and "--port` mends" in shown
    assert (lab.folder / "train.py").read_text() == old
    shown = lab(*make, "--port").stderr
    assert f"-{old}" in shown and "train.py:1: " not in shown
    assert (lab.folder / "train.py").read_text() != old


def test_check_warns_of_what_the_versions_break(tmp_path):
    recipe = "torch: 2.3.1\ngpus: H100\nproject: .\n"
    write_files(tmp_path, {"train.py": OLD_CODE, "envbuild.yaml": recipe})
    [finding] = envbuild_json("check", tmp_path)["findings"]
    assert (finding["code"], finding["severity"]) == ("version-break", "warning")
    assert (finding["file"], finding["line"]) == ("train.py", 1)


def test_only_an_unedited_recipe_follows_another_gpu(tmp_path):
    recipe = write_files(tmp_path, {"train.py": "import torch"}) / "envbuild.yaml"
    for gpu in ("A100", "H100"):
        ensure_recipe(str(tmp_path), [gpu], None, writes=True)
        assert f"gpus: [{gpu}]" in recipe.read_text()
    recipe.write_text(edited := recipe.read_text() + "pip: [tqdm]\n")
    ensure_recipe(str(tmp_path), ["h100"], None, writes=True)
    with pytest.raises(InputError, match="other GPUs"):
        ensure_recipe(str(tmp_path), ["A100"], None, writes=True)
    assert recipe.read_text() == edited


@pytest.mark.parametrize(("files", "flags"), [({}, []), ({"train.py": ""}, ["--locked"])])
def test_no_recipe_is_written_for_a_folder_with_no_code_or_under_locked(tmp_path, files, flags):
    write_files(tmp_path, files)
    assert "has no envbuild.yaml" in envbuild("make", tmp_path, *flags, expect=2).stderr
    assert not (tmp_path / "envbuild.yaml").exists()


def test_port_needs_a_project():
    assert "names no project" in envbuild("make", "cpu-pt200", "--port", expect=2).stderr
