"""What the release 658dfd1 wrote keeps working, and is never rewritten."""

import shutil
from pathlib import Path

import pytest

from envbuild.core.errors import InputError
from envbuild.lock.io import read_lock
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.verify import verify_bundle
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit
from tests.support.common import envbuild_json
from tests.support.small_bundle import flip, run, snapshot, untar, with_wheel

RELEASED = Path(__file__).with_name("released")
# As that release's `verify` printed them.
BUNDLE = {
    "name": "tiny",
    "kind": "bundle",
    "identity": "298e2d9295f78291adc14619c8f27aed4ec3a3d172280532e9f05be8ade5808e",
    "base": None,
    "files": 18,
    "size": 40522,
    "signer": None,  # a later addition
}
DELTA = BUNDLE | {
    "kind": "delta",
    "identity": "c4fa8525bd6b75528a8a41aab6b6b0fcaf37363cb95b9bdf2e0036621b10d95a",
    "base": BUNDLE["identity"],
    "files": 9,
    "size": 29052,
}


@pytest.fixture
def old(tmp_path):
    """Both tars and both unpacked, of which a test must change nothing."""
    folder = Path(shutil.copytree(RELEASED, tmp_path / "old"))
    for name in ("tiny.tar", "tiny.delta.tar"):
        untar(folder / name, folder)
    before = snapshot(folder)
    yield folder
    assert snapshot(folder) == before


def applied(delta, base, new):
    run("sh", delta / "apply.sh", base, new)
    return new


@pytest.mark.parametrize("suffix", [".tar", ""])
def test_they_verify_as_they_did(old, suffix):
    bundle, delta = old / f"tiny{suffix}", old / f"tiny.delta{suffix}"
    assert verify_bundle(bundle).model_dump() == BUNDLE | {"findings": ()}
    assert verify_bundle(delta, bundle).model_dump() == DELTA | {"findings": ()}


def test_the_command_prints_what_it_did(old):
    printed = envbuild_json("verify", old / "tiny.delta.tar", "--base", old / "tiny.tar")
    assert printed == DELTA | {"status": "passed", "findings": []}


def test_damage_to_them_still_shows(tmp_path):
    folder = untar(RELEASED / "tiny.tar", tmp_path)
    flip(folder / "lock.json")
    assert [finding.file for finding in verify_bundle(folder).findings] == ["lock.json"]


def test_the_delta_applies_and_the_locks_open(old, tmp_path):
    new = applied(old / "tiny.delta", old / "tiny", tmp_path / "new")
    assert verify_bundle(new).findings == ()
    for folder, wheels in ((old / "tiny", ["kept"]), (new, ["added", "kept"])):
        assert [wheel.name for wheel in read_lock(folder / "lock.json").wheels] == wheels


@pytest.mark.parametrize("name", ["tiny.tar", "tiny"])
def test_the_audit_reads_it_and_knows_that_its_installer_clears_no_stack(old, empty_cache, name):
    for glibc, codes in (("2.36", []), ("2.41", ["executable-stack"])):
        result = audit(empty_cache, str(old / name), AuditTarget((), glibc=glibc))
        assert ([finding.code for finding in result.findings], result.binaries) == (codes, 2)
    with pytest.raises(InputError, match="cannot be judged alone"):
        audit(empty_cache, str(old / "tiny.delta.tar"), AuditTarget(()))


@pytest.mark.parametrize("since", ["tiny.tar", "tiny.delta.tar"])
def test_a_new_delta_goes_on_top_of_either(old, small, cache, tmp_path, since):
    base = old / "tiny"
    if since == "tiny.delta.tar":
        base = applied(old / "tiny.delta", base, tmp_path / "base")
    environment = with_wheel(small, next(old.glob("tiny/wheels/kept-*")))
    (output,) = write_bundle(environment, cache, tmp_path, since=old / since)
    assert verify_bundle(Path(output.path), old / since).findings == ()
    delta = untar(output.path, tmp_path)
    assert not list(delta.rglob("kept-*"))
    new = applied(delta, base, tmp_path / "new")
    run("sh", new / "install.sh", "--no-compile", tmp_path / "env")
    assert "smoke passed" in run(tmp_path / "env/bin/python", new / "smoke.py")
    assert list(tmp_path.glob("env/lib/python3.9/site-packages/kept.*.so"))
