"""A lock that is a symbolic link is written through the link."""

import shutil

import pytest

from envbuild.core.errors import InputError
from envbuild.lock.io import read_lock
from envbuild.pipeline.steps.lock_file import write_lock
from tests.support.common import ROOT, envbuild

RELEASED = ROOT / "tests/released/tiny.lock.json"
LOCK = read_lock(ROOT / "tests/support/tiny.lock.json")


@pytest.mark.parametrize(
    ("name", "content"),
    [("pins.json", RELEASED.read_text()), ("a.lock.json", "damaged"), ("a.lock.json", None)],
    ids=["any name", "damaged", "missing"],
)
def test_the_link_stays_and_its_target_is_replaced(tmp_path, name, content):
    (target := tmp_path / "shared" / name).parent.mkdir()
    if content:
        target.write_text(content)
    (link := tmp_path / "paper.lock.json").symlink_to(f"shared/{name}")
    write_lock(link, LOCK)
    assert link.is_symlink() and read_lock(target) == LOCK


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_to_another_kind_of_file_is_refused(tmp_path, exists):
    notes = tmp_path / "notes.txt"
    if exists:
        notes.write_text("mine")
    (link := tmp_path / "paper.lock.json").symlink_to(notes)
    with pytest.raises(InputError, match="which is not a lock"):
        write_lock(link, LOCK)
    assert notes.read_text() == "mine" if exists else not notes.exists()


def test_the_lock_command_keeps_the_link(lab, torch_index):
    lab.write()
    shared = lab.folder / "shared.json"
    shutil.copy(RELEASED, shared)
    lab.lock.unlink(missing_ok=True)
    lab.lock.symlink_to(shared)
    envbuild("lock", lab.recipe, env={"ENVBUILD_TORCH_INDEX": torch_index})
    assert lab.lock.is_symlink() and read_lock(shared).format > 1
