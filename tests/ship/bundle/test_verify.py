import gzip
import io
import tarfile
from pathlib import Path

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.ship.bundle.archive import write_tar
from envbuild.ship.bundle.manifest import Manifest
from envbuild.ship.bundle.members import describe, text_member
from envbuild.ship.bundle.verify import verify_bundle
from tests.support.common import envbuild, envbuild_json
from tests.support.small_bundle import flip, run

MANIFEST = Manifest(kind="bundle", name="b", python="3.9", glibc="2.17")
FILES = [text_member("conda/a", "a" * 700), text_member("wheels/b", "b" * 512)]


@pytest.fixture
def tiny(tmp_path):
    return Path(write_tar(describe("b", MANIFEST, FILES), tmp_path)[0].path)


def is_rejected(path):
    try:
        return verify_bundle(path).failed
    except EnvbuildError:
        return True


def test_every_form_has_one_identity(small_tar, small_folder, tmp_path):
    assert "small is whole" in envbuild("verify", small_tar).stdout
    result = envbuild_json("verify", small_folder)
    assert result["status"] == "passed"
    assert result["identity"] in run("sha256sum", small_folder / "SHA256SUMS")
    run("tar", "-cf", tmp_path / "again.tar", "-C", small_folder.parent, "./small")
    assert verify_bundle(tmp_path / "again.tar") == verify_bundle(small_tar)


def test_every_damaged_file_is_named(folder_copy):
    flip(folder_copy / "tools/micromamba")
    (folder_copy / "smoke.py").unlink()
    (folder_copy / "notes.txt").touch()
    (folder_copy / "wheels/mine.whl").touch()
    findings = envbuild_json("verify", folder_copy, expect=1)["findings"]
    assert [(finding["file"], finding["code"], finding["severity"]) for finding in findings] == [
        ("smoke.py", "bundle-file-missing", "error"),
        ("tools/micromamba", "bundle-file-damaged", "error"),
        ("wheels/mine.whl", "bundle-file-unlisted", "warning"),
    ]


@pytest.mark.heavy
def test_no_flipped_byte_passes(tiny):
    whole = tiny.read_bytes()
    with tarfile.open(tiny) as archive:
        # A header's checksum covers all but its own last byte, a blank that nothing reads.
        unread = {member.offset + 155 for member in archive}
    for offset in set(range(len(whole))) - unread:
        tiny.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :])
        assert is_rejected(tiny), offset


def test_no_shortened_tar_passes(tiny):
    whole = tiny.read_bytes()
    for size in [*range(0, len(whole), 64), len(whole) - 1]:
        tiny.write_bytes(whole[:size])
        assert is_rejected(tiny), size


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("b/../outside", tarfile.REGTYPE),
        ("/etc/outside", tarfile.REGTYPE),
        ("other/file", tarfile.REGTYPE),
        ("b/conda/a", tarfile.REGTYPE),
        ("b/link", tarfile.SYMTYPE),
        ("b/link", tarfile.LNKTYPE),
        ("b/unlisted", tarfile.REGTYPE),
    ],
)
def test_an_added_entry_is_rejected(tiny, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "/etc"
    with tarfile.open(tiny, "a") as archive:
        archive.addfile(member, io.BytesIO())
    assert is_rejected(tiny)


def test_what_is_no_bundle_is_bad_input(tiny, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "b.tar.gz").write_bytes(gzip.compress(tiny.read_bytes()))
    (tmp_path / "SHA256SUMS").write_text("someone else's\n")
    for path in (tmp_path, tmp_path / "empty", tmp_path / "b.tar.gz", tmp_path / "nothing"):
        with pytest.raises(InputError):
            verify_bundle(path)
    with pytest.raises(InputError, match="not a delta"):
        verify_bundle(tiny, tiny)


def test_a_newer_format_asks_for_a_newer_envbuild(tmp_path):
    (output,) = write_tar(describe("b", MANIFEST.model_copy(update={"format": 2}), []), tmp_path)
    assert "Upgrade envbuild" in envbuild("verify", output.path, expect=2).stderr
