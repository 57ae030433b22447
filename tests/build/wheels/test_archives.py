import io
import shutil
import stat
import tarfile
import zipfile

import pytest

from envbuild.core.errors import InputError
from envbuild.source.packaging import archives
from envbuild.source.packaging.archives import unpack_source


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, link in members:
            member = tarfile.TarInfo(name)
            if link:
                member.type, member.linkname = tarfile.SYMTYPE, link
            tar.addfile(member, io.BytesIO())


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, link in members:
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFLNK if link else stat.S_IFREG) << 16
            archive.writestr(member, link or "")


@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize(
    "members",
    [
        [("top/../../escaped", None)],
        [("{outside}/escaped", None)],
        [("link", ".."), ("link/escaped", None)],
        [("link", "{outside}"), ("link/escaped", None)],
        [("here", "."), ("here/link", ".."), ("link/escaped", None)],
    ],
    ids=["dots", "absolute", "link up", "absolute link", "link through a link"],
)
def test_nothing_leaves_the_archive(tmp_path, write, members):
    filled = [[part and part.format(outside=tmp_path) for part in member] for member in members]
    write(tmp_path / "source", filled)
    with pytest.raises(InputError, match="cannot be unpacked"):
        unpack_source(tmp_path / "source", tmp_path / "work/copy")
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_too_many_files_are_refused(tmp_path, write, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    write(tmp_path / "source", [(str(number), None) for number in range(5)])
    with pytest.raises(InputError, match="more than 3 files"):
        unpack_source(tmp_path / "source", tmp_path / "copy")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/csrc").mkdir(parents=True)
    (tmp_path / "project/setup.py").write_text("setup()")
    (tmp_path / "project/csrc/a.cu").write_bytes(bytes(range(256)) * 400)
    return tmp_path / "project"


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_its_top_folder_and_half_of_one_is_refused(project, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(project, kind, tmp_path, "project")
    unpack_source(archive, tmp_path / "copy")
    assert (tmp_path / "copy/csrc/a.cu").read_bytes() == (project / "csrc/a.cu").read_bytes()
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(InputError, match=archive.name):
        unpack_source(archive, tmp_path / "half")
