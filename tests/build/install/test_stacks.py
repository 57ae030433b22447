import os
import random

import pytest

from envbuild.build.install.inside.stacks import clear_executable_stacks
from envbuild.build.install.inside.unpacking import LARGE
from envbuild.build.install.wheels import install_wheels, stage_wheels
from tests.support.libraries import (
    NESTED,
    asking_library,
    needs_executable_stack,
    with_table_at_end,
    without_stack_segment,
)
from tests.support.small_bundle import make_wheel, record_hash

SITE = "lib/python3.9/site-packages"
PADDING = random.Random(0).randbytes(1024) * (LARGE // 1024)
FORMS = {
    "small": lambda library: library,
    "large": lambda library: library + PADDING,
    "table at the end": lambda library: with_table_at_end(library + PADDING),
    "no stack segment": without_stack_segment,
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return asking_library(tmp_path_factory.mktemp("library"))


def installed(folder, files):
    install_wheels([make_wheel(folder, "one", files)], folder / "stage", "/env", "3.9")
    return folder / "stage" / SITE


@pytest.mark.parametrize("form", FORMS)
def test_a_wheels_library_no_longer_asks_for_an_executable_stack(library, tmp_path, form):
    (tmp_path / "before.so").write_bytes(content := FORMS[form](library))
    assert needs_executable_stack(tmp_path / "before.so")
    site = installed(tmp_path, {"libone.so.1": content})
    assert not needs_executable_stack(site / "libone.so.1")
    line = f"libone.so.1,{record_hash((site / 'libone.so.1').read_bytes())},{len(content)}"
    assert line in (site / "one-1.0.dist-info/RECORD").read_text().splitlines()


def test_a_large_library_that_does_not_ask_is_still_streamed(library, tmp_path):
    cleared = (installed(tmp_path, {"one.so": library}) / "one.so").read_bytes()
    assert sum(a != b for a, b in zip(library, cleared, strict=True)) == 1
    wheel = make_wheel(tmp_path, "two", {"two.so": cleared + PADDING})
    assert list(stage_wheels([wheel], tmp_path / "stage", "/env", "3.9")) == [f"{SITE}/two.so"]


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_a_library_that_runs_code_on_its_stack_keeps_it(tmp_path, level):
    library = asking_library(tmp_path, NESTED, level)
    site = installed(tmp_path, {"one.so": library})
    assert (site / "one.so").read_bytes() == library
    assert needs_executable_stack(site / "one.so")


def test_what_is_no_whole_library_is_left_as_it_is(library, tmp_path):
    files = {
        "program": library,
        "empty.so": b"",
        "script.so": b"INPUT(libone.so.1)\n" * 9,
        "cut.so": library[:100],
        "far.so": library[:32] + b"\xff" * 8 + library[40:],
        "32-bit.so": library[:4] + b"\1" + library[5:],
    }
    site = installed(tmp_path, files)
    assert {name: (site / name).read_bytes() for name in files} == files


def test_a_file_that_a_cache_shares_is_replaced_and_not_edited(library, tmp_path):
    (tmp_path / "tree/lib").mkdir(parents=True)
    cached, own = tmp_path / "cached.so", tmp_path / "tree/lib/own.so"
    for path in (cached, own):
        path.write_bytes(library)
        path.chmod(0o555)
    os.link(cached, shared := tmp_path / "tree/lib/shared.so")
    (tmp_path / "tree/lib/link.so").symlink_to(cached)
    clear_executable_stacks(tmp_path / "tree")
    assert cached.read_bytes() == library
    assert sorted(os.listdir(own.parent)) == ["link.so", "own.so", "shared.so"]
    for path in (own, shared):
        assert not needs_executable_stack(path)
        assert path.stat().st_mode & 0o777 == 0o555
