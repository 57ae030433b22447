"""What the release ff1791d wrote still opens whole, and is not rewritten."""

import shutil

import pytest

from envbuild.lock.io import dump_lock, read_lock
from envbuild.ship.bundle.verify import verify_bundle
from tests.support.common import ROOT, envbuild, envbuild_json, statuses
from tests.support.small_bundle import flip, snapshot, untar

RELEASED = ROOT / "tests/released/ff1791d"
# As that release's `verify` printed it.
IDENTITY = "a4cd53dafb27bb80499913e45585a500e7548fb9fef036c8fd063b0efea01f20"


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVBUILD_CATALOG", str(tmp_path / "catalog"))
    return tmp_path


def is_locked():
    return envbuild_json("check", "lab.yaml")["environments"][0]["locked"]


def test_the_lock_is_read_whole_and_is_current_until_its_entry_changes(released):
    assert (
        dump_lock(read_lock(released / "lab.lock.json")) == (RELEASED / "lab.lock.json").read_text()
    )
    assert is_locked()
    (released / "catalog/six/patches/marker.patch").unlink()
    assert not is_locked()


def test_the_recipe_builds_with_its_entrys_check_its_variable_and_its_asset(released, torch_index):
    variables = {"ENVBUILD_TORCH_INDEX": torch_index}
    report = envbuild_json("make", "lab.yaml", "--engine=host", env=variables)
    assert statuses(report)["text six"] == statuses(report)["command 1"] == "passed"
    # Once Debian has deleted one of its files, `make` renews that part alone.
    then, now = read_lock(RELEASED / "lab.lock.json"), read_lock(released / "lab.lock.json")
    if then.base == now.base:
        assert snapshot(RELEASED).items() <= snapshot(released).items()
    assert (then.conda, then.wheels, then.assets) == (now.conda, now.wheels, now.assets)


def test_locking_again_keeps_every_pin_but_debians(released, torch_index):
    envbuild("lock", "lab.yaml", env={"ENVBUILD_TORCH_INDEX": torch_index})
    then, now = read_lock(RELEASED / "lab.lock.json"), read_lock(released / "lab.lock.json")
    assert (then.format, now.format) == (2, 3)
    for part in ("conda", "wheels", "toolchain", "assets", "own_rows"):
        assert getattr(now, part) == getattr(then, part)
    assert now.sources[0].patches == then.sources[0].patches != ()


def test_the_bundle_verifies_with_its_asset_and_shows_damage_to_it(tmp_path):
    printed = envbuild_json("verify", RELEASED / "lab.tar")
    assert (printed["status"], printed["identity"], printed["files"]) == ("passed", IDENTITY, 26)
    folder = untar(RELEASED / "lab.tar", tmp_path)
    (weights,) = folder.glob("assets/*/weights.pth")
    assert weights.read_bytes() == (RELEASED / "weights.pth").read_bytes()
    assert read_lock(folder / "lock.json").assets[0].name == "checkpoints/weights.pth"
    flip(weights)
    damaged = [finding.file for finding in verify_bundle(folder).findings]
    assert damaged == [str(weights.relative_to(folder))]
