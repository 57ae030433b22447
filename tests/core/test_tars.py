import io
import os
import tarfile

import pytest

from envbuild.core.tars import UnsafeMemberError, extract_tar
from tests.support.old_python import run_on_old_python

FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def member(name, kind=FILE, target="", mode=0o644):
    header = tarfile.TarInfo(name)
    header.type, header.linkname, header.mode, header.mtime = kind, target, mode, 1234
    header.size = len(name) if kind == FILE else 0
    return header


def pack(path, *members):
    with tarfile.open(path, "w") as tar:
        for header in members:
            tar.addfile(header, io.BytesIO(header.name.encode()))
    return path


def unpack(tmp_path, *members, **options):
    with tarfile.open(pack(tmp_path / "a.tar", *members)) as tar:
        extract_tar(tar, tmp_path / "out", **options)
    return tmp_path / "out"


def listing(folder):
    def facts(path):
        if path.is_symlink():
            return path.readlink()
        status = path.stat()
        return status.st_mode, path.is_file() and (status.st_mtime, path.read_bytes())

    return {path.relative_to(folder): facts(path) for path in folder.rglob("*")}


ORDINARY = (
    member(".", FOLDER),
    member("./src", FOLDER, mode=0o500),
    member("src/run", mode=0o6777),
    member("src/unreadable", mode=0o011),
    member("/rooted/file"),
    member("src/same", HARD, "src/run", mode=0o6777),
    member("alias", LINK, "src"),
    member("alias/through"),
    member("src/up", LINK, "../rooted/file"),
    member("dangling", LINK, "nothing"),
)


@pytest.mark.skipif(not hasattr(tarfile, "data_filter"), reason="this Python has no filters")
def test_the_result_is_that_of_the_data_filter(tmp_path):
    ours = unpack(tmp_path, *ORDINARY)
    with tarfile.open(tmp_path / "a.tar") as tar:
        tar.extractall(tmp_path / "theirs", filter="data")
    assert listing(ours) == listing(tmp_path / "theirs")


def test_a_python_without_filters_gives_the_same(tmp_path):
    ours = unpack(tmp_path, *ORDINARY)
    run_on_old_python(
        "import tarfile, pathlib; from envbuild.core.tars import extract_tar;"
        "extract_tar(tarfile.open('a.tar'), pathlib.Path('old'))",
        tmp_path,
    )
    assert listing(tmp_path / "old") == listing(ours)


UNSAFE = {
    "parent": [member("../victim")],
    "hidden parent": [member("a/../../victim")],
    "absolute link": [member("a", LINK, "/etc")],
    "link out": [member("a", LINK, "../victim")],
    "through a link": [member("a", LINK, ".."), member("a/victim")],
    "link turned later": [member("a", LINK, "b/../victim"), member("b", LINK, ".")],
    "hard link out": [member("a", HARD, "../victim")],
    "hard link by a link": [member("a", LINK, "../victim"), member("b", HARD, "a")],
    "hard link to nothing": [member("a", HARD, "b")],
    "through a loop": [member("a", LINK, "a"), member("a/b")],
    "file over folder": [member("a", FOLDER), member("a")],
    "folder over file": [member("a"), member("a/b")],
    "pipe": [member("a", tarfile.FIFOTYPE)],
    "device": [member("a", tarfile.CHRTYPE)],
}


@pytest.mark.parametrize("members", UNSAFE.values(), ids=UNSAFE)
def test_nothing_reaches_outside(tmp_path, members):
    (victim := tmp_path / "victim").write_text("kept")
    with pytest.raises(UnsafeMemberError):
        unpack(tmp_path, *members)
    assert (victim.read_text(), victim.stat().st_nlink) == ("kept", 1)


def test_a_layers_link_may_point_anywhere_but_is_never_written_through(tmp_path):
    (victim := tmp_path / "victim").write_text("kept")
    links = [member(name, LINK, str(victim)) for name in "ab"]
    out = unpack(tmp_path, *links, member("b"), any_links=True)
    assert (os.readlink(out / "a"), (out / "b").read_text()) == (str(victim), "b")
    with pytest.raises(UnsafeMemberError):
        unpack(tmp_path, member("c", LINK, str(tmp_path)), member("c/victim"), any_links=True)
    assert victim.read_text() == "kept"
