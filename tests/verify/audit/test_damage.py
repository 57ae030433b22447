"""Cut and corrupted files get a finding or a message, never a traceback or a hang."""

import json
import os
import random
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envbuild.binaries.folder import read_file
from envbuild.core.errors import InputError
from envbuild.store.cache import open_cache
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit
from tests.support.miniature_environment import (
    NUMEL,
    Miniature,
    codes,
    fatbin,
    only,
    rpath,
    write_tar,
)
from tests.verify.audit.test_targets import bundle_files, image_files

DEVICE = fatbin("sm_75 sm_86 compute_86") * 2 + fatbin("sm_90a")
TARGET = AuditTarget(("T4", "H100"), "525.60.13", "2.28")
EXTREMES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x01\0\0\0", b"\0\0\0\x80", b"\xff"]

edits = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from(EXTREMES) | st.binary(min_size=1, max_size=4)),
    min_size=1,
    max_size=6,
)


def edited(content, changes):
    data = bytearray(content)
    for place, new in changes:
        start = int(place * (len(data) - len(new)))
        data[start : start + len(new)] = new
    return bytes(data)


class Victim:
    """An environment in which one module is replaced again and again."""

    def __init__(self, folder, cache):
        self.mini, self.cache = Miniature(folder).torch(), cache
        libc = self.mini.absent("libc.so.6", versions={"GLIBC_2.2.5": ["puts"]})
        self.path = self.mini.extension(
            needs=[libc],
            uses=[NUMEL, "puts", "PyImport_ImportModule"],
            versions={"OPS_1": ["forward"]},
            texts=["_ARRAY_API"],
            device=DEVICE,
            flags=[*rpath("$ORIGIN"), "-Wl,-z,max-page-size=64,-z,common-page-size=64"],
        )
        self.whole = self.path.read_bytes()
        python = self.mini.prefix / "bin/python"
        python.unlink()  # a small one, so that an audit takes milliseconds
        shutil.copy(self.mini.absent("python", defines=["PyImport_ImportModule"]), python)

    def audit(self, content):
        self.path.write_bytes(content)
        result = audit(self.cache, str(self.mini.prefix), TARGET)
        json.dumps([one.model_dump_json() for one in result.findings])
        return result


@pytest.fixture(scope="module")
def victim(gcc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("victim")
    with open_cache(folder / "cache") as cache:
        yield Victim(folder, cache)


@pytest.fixture(scope="module")
def archives(gcc, tmp_path_factory):
    mini = Miniature(tmp_path_factory.mktemp("archives")).torch()
    mini.extension(device=DEVICE)
    image = write_tar(mini.folder / "image.tar", image_files(mini.layers(), oci=True))
    bundle = write_tar(mini.folder / "bundle.tar", bundle_files(mini))
    paths = (image, bundle, next(mini.folder.glob("*.whl")))
    return mini, {path: path.read_bytes().rstrip(b"\0") + bytes(2) for path in paths}


def test_the_whole_file_is_not_called_damaged(victim):
    assert "damaged-binary" not in codes(victim.audit(victim.whole))


def test_every_truncation_is_an_error(victim):
    victim.path.write_bytes(victim.whole)
    for size in reversed(range(len(victim.whole))):
        os.truncate(victim.path, size)
        assert read_file(str(victim.path)).damage, size
    for size in (0, 3, 70, len(victim.whole) - 1):
        assert only(victim.audit(victim.whole[:size]), "damaged-binary").severity == "error"


@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (0, b"\0\xff"),
        (6, b"\0\0"),
        (8, b"\xff" * 8),
        (20, b"\0" * 4),
        (24, b"\xff" * 8),
        (44, b"\0"),
    ],
    ids=["magic", "no header", "huge fatbin", "no entry header", "huge entry", "no architecture"],
)
def test_a_corrupt_fatbin_is_an_error(victim, offset, value):
    damaged = DEVICE[:offset] + value + DEVICE[offset + len(value) :]
    assert "damaged-binary" in codes(victim.audit(victim.whole.replace(DEVICE, damaged)))


@pytest.mark.heavy
@settings(max_examples=400)
@given(edits)
def test_any_edit_of_a_binary_gets_a_verdict(victim, changes):
    result = victim.audit(edited(victim.whole, changes))
    if (binary := read_file(str(victim.path))) and binary.damage:
        assert "damaged-binary" in codes(result)


@pytest.mark.heavy
@settings(max_examples=200)
@given(edits)
def test_any_edit_of_device_code_is_found_or_judged(victim, changes):
    result = victim.audit(victim.whole.replace(DEVICE, edited(DEVICE, changes)))
    is_judged = any(cell.package == "ops" for cell in result.coverage)
    assert is_judged != ("damaged-binary" in codes(result))


@pytest.mark.heavy
@settings(max_examples=150)
@given(st.integers(0, 2), edits, st.floats(0.5, 4))
def test_any_edit_of_an_archive_gets_a_verdict_or_a_message(archives, which, changes, kept):
    mini, contents = archives
    path, whole = list(contents.items())[which]
    path.write_bytes(edited(whole, changes)[: int(kept * len(whole))])
    try:
        assert mini.audit("T4", name=path).binaries >= 0
    except InputError as error:
        assert error.cause


@pytest.mark.full
def test_longer_fuzzing(victim, archives, record_property):
    """ENVBUILD_FUZZ_ROUNDS lengthens it, and ENVBUILD_FUZZ_SEED changes the inputs."""
    chance = random.Random(os.environ.get("ENVBUILD_FUZZ_SEED", "0"))
    mini, contents = archives
    damaged = 0
    for number in range(int(os.environ.get("ENVBUILD_FUZZ_ROUNDS", "8000"))):
        values = [*EXTREMES, *(chance.randbytes(size) for size in (1, 1, 1, 2, 4, 8))]
        changes = [(chance.random(), chance.choice(values)) for _ in range(chance.randint(1, 8))]
        if number % 10:
            damaged += "damaged-binary" in codes(victim.audit(edited(victim.whole, changes)))
            continue
        path, whole = chance.choice(list(contents.items()))
        path.write_bytes(edited(whole, changes))
        with suppress(InputError):
            mini.audit("T4", name=path)
    record_property("damaged", damaged)
    assert damaged > number / 10
