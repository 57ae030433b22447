"""Damage that keeps a file's size and time, in new caches and in those of release 0.1.0."""

import hashlib
import json
import os
import random
import zipfile

import pytest

from envbuild.core.files import key_of, sha256_of
from envbuild.store import upkeep
from envbuild.store.cache import open_cache

NOISE = random.Random(0).randbytes(4096)
SHA256 = hashlib.sha256(NOISE).hexdigest()


def wheel(folder):
    with zipfile.ZipFile(folder / "ops-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ops.so", NOISE)


def files(**contents):
    def make(folder):
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    return make


# For each kind: how it is made, and the file to damage. These four can be judged with no record.
SELF_PROVING = {
    "wheels": (wheel, "ops-1-py3-none-any.whl"),
    "layers": (files(**{"layer.tar": NOISE, "sha256": SHA256.encode()}), "layer.tar"),
    "repacked": (files(**{"a.conda": NOISE, "sha256": SHA256.encode()}), "a.conda"),
    "blobs": (files(**{f"{SHA256}.gz": NOISE}), f"{SHA256}.gz"),
}
ALL = SELF_PROVING | {
    "git": (files(**{"commit.tar": NOISE}), "commit.tar"),
    "toolchains": (files(**{"root/bin/gcc": NOISE}), "root/bin/gcc"),
}


def zero_some_bytes(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(bytes(64))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def released_stamp(entry):
    marks = {path.name: path.stat() for path in entry.iterdir() if path.name != ".entry.json"}
    return {"format": 1, "files": {n: [s.st_size, s.st_mtime_ns] for n, s in marks.items()}}


def write_as_released(root, kind):
    with open_cache(root):
        (entry := root / kind / "key").mkdir(parents=True)
    ALL[kind][0](entry)
    (entry / ".entry.json").write_text(json.dumps(released_stamp(entry)))
    return entry


def write(root, kind):
    with open_cache(root) as cache:
        return cache.entry(kind, "key", ALL[kind][0])


def verify(root):
    with open_cache(root) as cache:
        return upkeep.verify(cache)


@pytest.mark.parametrize(
    ("writer", "kind"),
    [*((write, kind) for kind in ALL), *((write_as_released, kind) for kind in SELF_PROVING)],
)
def test_verify_finds_damage_in_any_result(tmp_path, writer, kind):
    whole, damaged = writer(tmp_path / "whole", kind), writer(tmp_path / "damaged", kind)
    zero_some_bytes(damaged / ALL[kind][1])
    assert (verify(tmp_path / "whole"), verify(tmp_path / "damaged")) == ([], [damaged])
    assert whole.exists() and not damaged.exists()


@pytest.mark.parametrize(
    ("writer", "kind"), [(write, "wheels"), (write, "git"), (write_as_released, "wheels")]
)
def test_a_build_makes_a_damaged_result_again(tmp_path, writer, kind):
    make, name = ALL[kind]
    zero_some_bytes(writer(tmp_path, kind) / name)
    with open_cache(tmp_path) as cache:
        assert not cache.reserve(kind, "key")
        assert bytes(64) not in (cache.entry(kind, "key", make) / name).read_bytes()
        assert cache.reserve(kind, "key")


@pytest.mark.parametrize("kind", [*SELF_PROVING, "git"])
def test_the_releases_entries_stay_in_use(tmp_path, kind):
    old = write_as_released(tmp_path / "old", kind)
    with open_cache(tmp_path / "old") as cache:
        assert cache.entry(kind, "key", lambda _: pytest.fail("it was made again")) == old


def test_an_old_entry_is_guarded_once_it_has_been_verified(tmp_path):
    entry = write_as_released(tmp_path, "git")
    assert verify(tmp_path) == []
    zero_some_bytes(entry / "commit.tar")
    assert verify(tmp_path) == [entry]


def test_checking_an_old_entry_does_not_keep_it_from_being_pruned(tmp_path):
    entry = write_as_released(tmp_path, "git")
    os.utime(entry, (0, 0))
    assert verify(tmp_path) == []
    assert entry.stat().st_mtime == 0


def write_with_checksum_outside(root):
    entry = write_as_released(root, "git")
    (root / "checksums").mkdir()
    record = f"{sha256_of(entry / '.entry.json')} {key_of(('commit.tar', SHA256))}"
    (root / "checksums/git-key").write_text(record)
    return entry


def test_a_checksum_that_a_release_kept_outside_the_entry_still_guards_it(tmp_path):
    write_with_checksum_outside(tmp_path / "whole")
    damaged = write_with_checksum_outside(tmp_path / "damaged")
    zero_some_bytes(damaged / "commit.tar")
    assert (verify(tmp_path / "whole"), verify(tmp_path / "damaged")) == ([], [damaged])


def test_pruning_takes_the_checksums_along(tmp_path):
    write_with_checksum_outside(tmp_path)
    write(tmp_path, "wheels")
    with open_cache(tmp_path) as cache:
        upkeep.prune(cache, 0)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["CACHEDIR.TAG"]
