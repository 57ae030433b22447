from envbuild.binaries import stored
from envbuild.binaries.archives import list_tar
from envbuild.binaries.file_range import FileRange


def test_a_listing_is_read_again_once_the_readers_have_changed(empty_cache, tmp_path, monkeypatch):
    (tar := tmp_path / "empty.tar").write_bytes(bytes(1024))
    with tar.open("rb") as file:
        stored.stored_listing(empty_cache, "a", lambda: list_tar(FileRange.of(file), tmp_path))
    assert stored.is_stored(empty_cache, "a")
    monkeypatch.setattr(stored, "code_digest", lambda package: "of a later release")
    assert not stored.is_stored(empty_cache, "a")
