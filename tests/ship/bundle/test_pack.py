import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.build.install.conda_archives import repacked
from envbuild.core import events
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.files import sha256_of
from envbuild.ship.bundle.archive import write_volumes
from envbuild.ship.bundle.contents import bundle_contents
from envbuild.ship.bundle.manifest import Manifest
from envbuild.ship.bundle.members import Member, describe
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.sizes import parse_size
from envbuild.ship.bundle.verify import verify_bundle
from envbuild.store.cache import open_cache
from tests.support.common import ROOT
from tests.support.small_bundle import (
    flip,
    make_wheel,
    on_small_disk,
    run,
    snapshot,
    untar,
    with_wheel,
)

# Writes 40 MB under OUT, as one tar or as volumes; with DIE, it is killed half-way.
WRITER = """
import hashlib, os, sys
from pathlib import Path
from envbuild.ship.bundle import archive, manifest, members
from envbuild.core import events

out, split, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
described = manifest.Manifest(kind="bundle", name="b", python="3.9", glibc="2.17")
files = [members.text_member(name, bytes(size // 4)) for name in "abcd"]
contents = members.describe("b", described, files)
die = lambda event: "DIE" in os.environ and event.done > size / 2 and os.kill(os.getpid(), 9)
with events.listening(die):
    archive.write_volumes(contents, out, split) if split else archive.write_tar(contents, out)
"""


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4G", 4_000_000_000),
        (" 4 gb ", 4_000_000_000),
        ("4GiB", 2**32 - 1),
        ("1.5Gi", 3 * 2**29),
        ("4.1G", 4_100_000_000),
        ("2048 ki", 2 << 20),
        ("0.5TiB", 1 << 39),
        ("3000000b", 3_000_000),
        ("700M", 700_000_000),
        ("1000000", 1_000_000),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    "text", ["", "4", "0G", "-4G", "4,5G", "G", "4X", "1e9", "9" * 5000, "4G 2", "4Gbit"]
)
def test_what_is_no_size_is_refused(text):
    with pytest.raises(InputError):
        parse_size(text)


def test_the_layout(small, small_tar, small_folder):
    assert {path.name for path in small_folder.iterdir()} >= {
        *("install.sh", "wheels", "conda", "requirements.txt", "SHA256SUMS", "smoke.py"),
        *("lock.json", "sbom.cdx.json", "manifest.json"),
    }
    assert os.access(small_folder / "install.sh", os.X_OK)
    run("sha256sum", "-c", "--strict", "SHA256SUMS", cwd=small_folder)
    assert json.loads((small_folder / "manifest.json").read_bytes())["format"] == 1


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_are_posix(small, cache, small_tar, small_folder, tmp_path):
    *_, join = write_bundle(small, cache, tmp_path, split=10**9)
    delta = untar(write_bundle(small, cache, tmp_path, since=small_tar)[0].path, tmp_path)
    scripts = [small_folder / "install.sh", small_folder / "tools/activate", delta / "apply.sh"]
    found = json.loads(run("shellcheck", "-s", "sh", "-f", "json", *scripts, join.path, expect=1))
    # SC3013 is `test -ef`, which POSIX has had since 2024.
    assert {item["code"] for item in found if item["code"] >= 3000} <= {3013}
    assert not [item for item in found if item["level"] == "error"]


def test_the_same_lock_gives_the_same_bytes(small, small_tar, tmp_path, monkeypatch):
    copies = {}
    for sha256, path in small.paths.items():
        copies[sha256] = Path(shutil.copyfile(path, tmp_path / path.name))
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    umask = os.umask(0o077)
    try:
        with open_cache(tmp_path / "另一个 cache") as empty:
            (output,) = write_bundle(replace(small, paths=copies), empty, tmp_path / "out")
    finally:
        os.umask(umask)
    assert output.sha256 == sha256_of(small_tar) == sha256_of(Path(output.path))
    assert output.size == small_tar.stat().st_size


def test_a_repacked_package_holds_the_same_files(small, cache, tmp_path):
    old = small.lock.conda[-1]
    new, path = repacked(cache, old, small.path(old))
    assert (new.file, new.sha256) == ("oldstyle-1.0-0.conda", sha256_of(path))
    assert {entry.date_time[0] for entry in zipfile.ZipFile(path).infolist()} == {1980}
    run(small.micromamba, "package", "extract", path, tmp_path / "new")
    run(small.micromamba, "package", "extract", small.path(old), tmp_path / "old")
    assert snapshot(tmp_path / "new") == snapshot(tmp_path / "old") != {}


def test_a_damaged_cache_entry_stops_the_bundle_and_is_dropped(small, cache, tmp_path):
    wheel = make_wheel(tmp_path, "rotten", {"rotten.py": "#" * 5000})
    entry = cache.entry("files", sha256_of(wheel), lambda draft: shutil.copy(wheel, draft))
    environment = with_wheel(small, entry / wheel.name)
    write_bundle(environment, cache, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    flip(entry / wheel.name)
    with pytest.raises(EnvbuildError, match=r"rotten-1\.0.*damaged"):
        write_bundle(environment, cache, tmp_path / "out")
    assert snapshot(tmp_path / "out") == before
    assert not entry.exists()


@pytest.mark.heavy
@pytest.mark.parametrize("split", [0, 3_000_000])
def test_a_killed_writer_leaves_the_earlier_output(tmp_path, split):
    writer = [sys.executable, "-c", WRITER, tmp_path, split]
    run(*writer, 20_000_000, cwd=ROOT)
    before = snapshot(tmp_path)
    run(*writer, 40_000_000, env={"DIE": 1}, expect=-signal.SIGKILL, cwd=ROOT)
    assert {k: v for k, v in snapshot(tmp_path).items() if k[0] != "."} == before
    run(*writer, 4_000_000, cwd=ROOT)
    left = ["b.join.sh", "b.tar.001", "b.tar.002"] if split else ["b.tar"]
    assert sorted(os.listdir(tmp_path)) == left
    assert not verify_bundle(tmp_path / "b.tar").failed


@pytest.mark.heavy
@pytest.mark.parametrize("split", [0, 3_000_000])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, split):
    script = """
        "$1" -c "$2" "$0" "$3" 4000000 && before=$(ls -A "$0"; cat "$0"/* | sha256sum) || exit
        ! "$1" -c "$2" "$0" "$3" 40000000 && [ "$before" = "$(ls -A "$0"; cat "$0"/* | sha256sum)" ]
    """
    said = on_small_disk(tmp_path, "10m", script, sys.executable, WRITER, split, cwd=ROOT)
    assert "No space left" in said


def test_a_wheelhouse_is_for_pip(small, cache, small_prefix, tmp_path):
    needy = make_wheel(tmp_path, "needy", {}, requires=["pip", 'gone; python_version < "3.9"'])
    notices = []
    with events.listening(notices.append):
        (output,) = write_bundle(with_wheel(small, needy), cache, tmp_path, form="wheels")
    assert "the wheels need pip, which" in notices[0].text
    folder = untar(output.path, tmp_path)
    assert folder.name == "small.wheels"
    assert not {"conda", "tools", "install.sh"} & set(os.listdir(folder))
    assert verify_bundle(folder).kind == "wheelhouse"
    pip = [small_prefix / "bin/python", "-B", "-m", "pip", "--isolated", "install", "--dry-run"]
    said = run(*pip, "--no-index", "--find-links", "wheels/", "-r", "requirements.txt", cwd=folder)
    assert "Would install needy-1.0" in said


def test_with_sources_every_locked_file_is_kept_as_it_is(small, cache, tmp_path):
    script = tmp_path / "build.sh"
    script.write_text("true\n")
    script.chmod(0o700)
    name = "sources/我的 ops/" + "long/" * 30 + "build.sh"
    folder = untar(write_bundle(small, cache, tmp_path, extra={name: script})[0].path, tmp_path)
    assert os.access(folder / name, os.X_OK)
    held = {(path.name, sha256_of(path)) for path in folder.rglob("*") if path.is_file()}
    assert held >= {(path.name, sha256) for sha256, path in small.paths.items()}
    run("sh", folder / "install.sh", "--no-compile", tmp_path / "env")
    run(tmp_path / "env/bin/python", folder / "smoke.py")


@pytest.mark.parametrize("name", ["../x", "/x", "a\nb", "a\\b", "install.sh", "lock.json"])
def test_a_name_that_cannot_travel_is_refused(small, cache, name):
    with pytest.raises(InputError):
        bundle_contents(small, cache, {name: Path(__file__)})


@pytest.mark.heavy
@pytest.mark.parametrize("size", [300 << 20, pytest.param((8 << 30) + 1, marks=pytest.mark.full)])
def test_a_huge_member_passes_in_little_memory(tmp_path, size):
    if shutil.disk_usage(tmp_path).free < 1.5 * size:
        pytest.skip("not enough disk space")
    huge = tmp_path / "huge"
    with huge.open("wb") as file:
        file.seek(size - 1)
        file.write(b"!")
    member = Member("conda/huge", size, sha256_of(huge), huge)
    manifest = Manifest(kind="bundle", name="b", python="3.9", glibc="2.17")
    tracemalloc.start()
    try:
        *volumes, _ = write_volumes(describe("b", manifest, [member]), tmp_path, parse_size("4GiB"))
        verified = verify_bundle(tmp_path / "b.tar")
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
    assert not verified.failed
    assert len(volumes) == size // 2**32 + 1
    script = "cat b.tar.0* | tar -xOf - b/conda/huge"
    with subprocess.Popen(script, shell=True, cwd=tmp_path, stdout=subprocess.PIPE) as tar:
        assert hashlib.file_digest(tar.stdout, "sha256").hexdigest() == member.sha256


def test_the_tar_holds_only_plain_files_without_owners(small_tar):
    with tarfile.open(small_tar) as archive:
        kinds = {(member.type, member.uid, member.uname, member.mtime) for member in archive}
    assert kinds == {(tarfile.REGTYPE, 0, "", 946_684_800)}
