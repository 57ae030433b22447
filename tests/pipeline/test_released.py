"""What the first release wrote, in tests/released, still works and is not rewritten."""

import shutil
import tarfile
from types import SimpleNamespace

import pytest
from debian.debian_support import Version

from envbuild.core.errors import InputError
from envbuild.core.events import listening
from envbuild.core.files import link_or_copy, sha256_of
from envbuild.core.tars import extract_tar
from envbuild.engine.choice import choose_engine
from envbuild.lock.io import read_lock
from envbuild.pipeline.find_built import find_built
from envbuild.store.place import cache_root
from tests.support.common import ROOT, envbuild, envbuild_json, forget_tables, request_for, statuses
from tests.support.small_bundle import snapshot, untar

RELEASED = ROOT / "tests/released"


@pytest.fixture
def released(answer, tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVBUILD_TABLES", "tables.yaml")
    return tmp_path


def is_locked():
    return envbuild_json("check", "tiny.yaml")["environments"][0]["locked"]


def test_a_recipe_its_lock_its_table_and_its_cache_build_offline(released, torch_index):
    envbuild("bundle", "tiny.yaml", "--locked", env={"ENVBUILD_TORCH_INDEX": torch_index})
    cache = released / "cache"
    with tarfile.open("cache.tar.gz") as archive:
        extract_tar(archive, cache)
    # The rest of that cache is other people's files. Torch is only in this one.
    others = released / "others"
    others.mkdir()
    lock = read_lock(RELEASED / "tiny.lock.json")
    files = (*lock.conda, *lock.wheels, *lock.base, *lock.toolchain.conda, lock.sources[1].sdist)
    for file in (*files, lock.micromamba, lock.installer):
        if file.name != "torch" and (path := cache_root() / "files" / file.sha256).exists():
            link_or_copy(next(path.glob("[!.]*")), others / file.file)
    wheels = {path: sha256_of(path) for path in cache.rglob("*.whl")}

    argv = ["make", "tiny.yaml", "--locked", "--offline", "--files", others, "--engine=host"]
    report = envbuild_json(*argv, env={"ENVBUILD_CACHE": cache})
    assert statuses(report)["command 1"] == statuses(report)["import six"] == "passed"
    assert snapshot(RELEASED).items() <= snapshot(released).items()
    assert wheels == {path: sha256_of(path) for path in wheels}


def test_only_lock_rewrites_it_and_keeps_every_pin_but_debians(released, torch_index):
    before = read_lock(released / "tiny.lock.json")
    envbuild("lock", "tiny.yaml", env={"ENVBUILD_TORCH_INDEX": torch_index})
    after = read_lock(released / "tiny.lock.json")
    assert (before.format, after.format) == (1, 3)
    for part in ("conda", "wheels", "toolchain"):
        assert getattr(after, part) == getattr(before, part)
    libc = [package.version for package in (*before.base, *after.base) if package.name == "libc6"]
    assert Version(libc[0]) < Version(libc[1])
    assert after.sources[0].env == {"CFLAGS": "-DVALUE=7"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("numpy<2", "numpy<1.24"),
        ("modules: [six]", "requires: [tomli]"),
        ("kind: sdist", "kind: git, address: elsewhere"),
    ],
)
def test_a_changed_row_makes_it_stale(released, old, new):
    assert is_locked()
    table = released / "tables.yaml"
    table.write_text(table.read_text().replace(old, new))
    assert not is_locked()


def test_a_bundle_with_no_identity_is_judged_by_its_lock(released, empty_cache):
    bundle = untar(ROOT / "tests/ship/bundle/released/tiny.tar", released)
    (released / "dist").mkdir()

    def find_with(lock):
        shutil.copy(lock, bundle / "lock.json")
        with tarfile.open(released / "dist/tiny.tar", "w") as archive:
            archive.add(bundle, "tiny")
        request = request_for("tiny.yaml", released / "dist")
        engine, _ = choose_engine("host", empty_cache.staging)
        return find_built(request, engine, empty_cache, to_test=False)

    forget_tables()
    events = []
    try:
        with listening(events.append):
            assert find_with(released / "tiny.lock.json").path == released / "dist/tiny.tar"
        assert any("only its lock was checked" in event.text for event in events)
        with pytest.raises(InputError, match="was made from another recipe"):
            find_with(ROOT / "tests/support/tiny.lock.json")
    finally:
        forget_tables()


def test_an_image_with_no_identity_must_be_made_again(released, empty_cache):
    engine = SimpleNamespace(find=lambda name: SimpleNamespace(labels={}))
    forget_tables()
    try:
        with pytest.raises(InputError, match="does not say what it was made from") as error:
            find_built(request_for("tiny.yaml", released), engine, empty_cache, to_test=False)
    finally:
        forget_tables()
    assert "Run `envbuild make tiny.yaml`" in error.value.fix
