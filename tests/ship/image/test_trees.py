"""A layer that the cache keeps unpacked is the same layer, and its files are stored once."""

import hashlib
import io
import os
import shutil
import tarfile

import pytest

from envbuild.build.install.inside.unpacking import LARGE
from envbuild.build.install.large_files import fill_or_link
from envbuild.build.install.tree import Content, Folder, Link
from envbuild.build.install.wheels import stage_wheels
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK
from envbuild.engine.image import Image
from envbuild.engine.unpacking import unpack_layers
from envbuild.pipeline.mounted import prefix_to_mount, reserve_environment, without_environment
from envbuild.ship.image import tars
from envbuild.ship.image.trees import cached_tree, write_nodes
from envbuild.store import upkeep
from envbuild.store.cache import open_cache
from tests.support.common import change_unnoticeably
from tests.support.small_bundle import make_wheel

NODES = {
    "opt/env/bin/tool": Content(b"#!/bin/sh\n", executable=True),
    "opt/env/bin/other name": Link("tool"),
    "opt/env/a/b": Content(b"sorted before a.b"),
    "opt/env/a.b": Content(b"x" * (2 * CHUNK + 1)),
    "opt/env/empty": Folder(),
    f"opt/env/{'long' * 40}/é\udcff": Content(b""),
}
TEXT = "library " * LARGE


def tree(cache, key="key", nodes=NODES):
    return cached_tree(cache, key, key, (), lambda root: write_nodes(nodes, root))


def tar(cache, key):
    return tars.cached_layer(cache, key, key, (), lambda entry: tars.write_layer(NODES, entry))


def refuse(root):
    raise AssertionError("it was made again")


def test_it_has_the_bytes_of_the_tar(empty_cache):
    unpacked, packed = tree(empty_cache), tar(empty_cache, "other")
    assert list(unpacked.chunks()) == list(packed.chunks())
    assert (unpacked.sha256, unpacked.size) == (packed.sha256, packed.size)
    assert tars.fingerprints_of(unpacked) == tars.fingerprints_of(packed)
    assert (unpacked.path / "opt/env/a/b").stat().st_mtime == 0


def test_the_tar_of_an_earlier_release_is_taken_over(empty_cache):
    earlier = tar(empty_cache, "key")
    assert cached_tree(empty_cache, "key", "key", (), refuse).sha256 == earlier.sha256


DAMAGE = {
    "edit of the same size": lambda env: (env / "a/b").write_bytes(b"SORTED before a.b"),
    "new file": lambda env: (env / "empty/new").touch(),
    "other name": lambda env: (env / "a/b").rename(env / "a/c"),
    "other mode": lambda env: (env / "bin/tool").chmod(0o644),
    "lost folder": lambda env: (env / "empty").rmdir(),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))
def test_the_next_run_notices_damage(tmp_path, damage):
    with open_cache(tmp_path) as cache:
        first = tree(cache)
    damage(first.path / "opt/env")
    with open_cache(tmp_path) as cache:
        content = b"".join(tree(cache).chunks())
    assert hashlib.sha256(content).hexdigest() == first.sha256


def test_verify_drops_a_rotten_layer_and_the_environments_that_link_to_it(tmp_path):
    with open_cache(tmp_path) as cache:
        layers = [tree(cache, key) for key in ("rotten", "sound")]
        rotten, sound = (without_environment(Image("x", (one,), {}, {}), cache) for one in layers)
    change_unnoticeably(prefix_to_mount(rotten.labels, cache) / "a/b", b"sorted", b"rotted")
    with open_cache(tmp_path) as cache:
        assert upkeep.verify(cache) == [layers[0].path.parent]
        assert not reserve_environment(rotten.labels, cache)
        assert reserve_environment(sound.labels, cache)


def test_a_copy_can_be_edited_and_nothing_is_written_through_a_link(empty_cache, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    lower = tree(empty_cache, "lower", NODES | {"opt/env/lib": Link(str(outside))})
    upper = tree(empty_cache, "upper", {"opt/env/lib/x": Content(b""), "opt/env/a": Content(b"1")})
    unpack_layers([lower, upper], tmp_path / "root")
    (tmp_path / "root/opt/env/a.b").write_text("edited")
    assert (tmp_path / "root/opt/env/a").read_text() == "1" and not list(outside.iterdir())
    assert hashlib.sha256(b"".join(lower.chunks())).hexdigest() == lower.sha256


def wheel_layer(cache, wheel, python):
    def fill(root):
        for path, packed in stage_wheels([wheel], root, "/env", python).items():
            fill_or_link(cache, "the wheel's hash", packed, root / path)

    layer = cached_tree(cache, python, python, (), fill)
    return layer, layer.path / f"lib/python{python}/site-packages/large.so"


def test_two_pythons_share_a_wheels_large_files_until_both_are_pruned(tmp_path):
    wheel = make_wheel(tmp_path, "cudnn", {"large.so": TEXT})
    with open_cache(tmp_path / "cache") as cache:
        (_, first), (layer, second) = (wheel_layer(cache, wheel, v) for v in ("3.9", "3.10"))
        assert first.samefile(second)
        with tarfile.open(fileobj=io.BytesIO(b"".join(layer.chunks()))) as archive:
            assert not any(member.islnk() for member in archive)
        assert len(TEXT) < sum(kind.size for kind in upkeep.usage(cache)) < 1.1 * len(TEXT)
    os.utime(layer.path.parent, (0, 0))
    with open_cache(tmp_path / "cache") as cache:
        upkeep.prune(cache, days=30)
        assert first.read_text() == TEXT and first.stat().st_nlink == 2 and not second.exists()
        upkeep.prune(cache, days=0)
        assert not upkeep.usage(cache)


def test_a_damaged_large_file_is_not_passed_on(empty_cache, tmp_path):
    wheel = make_wheel(tmp_path, "cudnn", {"large.so": TEXT})
    change_unnoticeably(wheel_layer(empty_cache, wheel, "3.9")[1], b"library", b"damaged")
    second, third = (wheel_layer(empty_cache, wheel, python)[1] for python in ("3.10", "3.11"))
    assert second.read_text() == TEXT and second.samefile(third)


def test_a_rotten_layer_gives_no_tar(empty_cache, tmp_path):
    layer = tree(empty_cache)
    change_unnoticeably(layer.path / "opt/env/a/b", b"sorted", b"rotted")
    with pytest.raises(EnvbuildError, match="is damaged"):
        layer.write_tar(tmp_path / "layer.tar")
    assert not (tmp_path / "layer.tar").exists()


def test_verify_reads_the_copies_in_a_linked_environment(empty_cache):
    image = without_environment(Image("x", (tree(empty_cache),), {}, {}), empty_cache)
    file = prefix_to_mount(image.labels, empty_cache) / "a/b"
    shutil.copy2(file, file.with_name("copy")).replace(file)
    assert not upkeep.verify(empty_cache)
    change_unnoticeably(file, b"sorted", b"rotted")
    assert [entry.parent.name for entry in upkeep.verify(empty_cache)] == ["linked"]
