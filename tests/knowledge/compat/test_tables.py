"""The shipped tables agree with each other, and with facts that were measured elsewhere."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from envbuild.core.resources import shipped
from envbuild.core.tables import rows
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import bounds, known_package
from envbuild.knowledge.compat.builds import BuildRow, builds
from envbuild.knowledge.compat.cuda import (
    compilable,
    driver_meets,
    first_toolkit,
    lowest_driver,
    nvcc_for,
    own_driver,
    toolkit,
    toolkits,
)
from envbuild.knowledge.compat.gpus import GpuRow, find_gpu
from envbuild.knowledge.compat.versions import leading, numbers, overlap, within
from envbuild.solve.plan.choice import BuildQuery, choose, serves
from tests.support.recipes import plan

PYPI = {build.torch: build for build in builds() if build.source == "pypi"}


@pytest.mark.parametrize(
    ("torch", "cuda", "python", "glibc", "machine_code", "torchvision"),
    [
        ("1.9.1", "10.2", "3.6-3.9", "2.17", (37, 50, 60, 70), "0.10.1"),
        ("1.13.1", "11.7", "3.7-3.11", "2.17", (37, 50, 60, 70, 75, 80, 86), "0.14.1"),
        ("2.3.1", "12.1", "3.8-3.12", "2.17", (50, 60, 70, 75, 80, 86, 90), "0.18.1"),
        ("2.7.1", "12.6", "3.9-3.13", "2.28", (50, 60, 70, 75, 80, 86, 90), "0.22.1"),
        ("2.8.0", "12.8", "3.9-3.13", "2.28", (70, 75, 80, 86, 90, 100, 120), "0.23.0"),
        ("2.11.0", "13.0", "3.10-3.14", "2.28", (75, 80, 86, 90, 100, 120), "0.26.0"),
    ],
)
def test_known_releases(torch, cuda, python, glibc, machine_code, torchvision):
    build = PYPI[torch]
    assert (build.cuda, build.python, build.glibc) == (cuda, python, glibc)
    assert build.machine_code == machine_code
    assert build.offer("torchvision", "", build.pythons[0]) == torchvision


def test_the_index_agrees_with_each_wheel_that_was_measured():
    for build in (build for build in builds() if build.source == "pytorch"):
        if build.cuda == PYPI[build.torch].cuda:
            assert build.machine_code == PYPI[build.torch].machine_code, build


def test_volta_leaves_the_builds_for_cuda_12_8_with_torch_2_11():
    for_volta = [b.torch for b in builds() if b.cuda == "12.8" and b.reach(70) != "none"]
    assert {leading(torch, 2) for torch in for_volta} == {"2.8", "2.9", "2.10"}


@pytest.mark.parametrize(
    ("torch", "cuda", "index", "pip"),
    [
        ("1.9.0", "11.1", [], ["torchaudio==0.9.0"]),
        ("1.10.0", "11.1", ["torchaudio==0.10.0+cu111"], []),
    ],
)
def test_torchaudio_has_a_build_per_cuda_only_from_0_10(torch, cuda, index, pip):
    planned = plan(f"torch: {torch}\ncuda: {cuda}\ntorch_from: pytorch\npip: [torchaudio]")
    assert f"torch=={torch}+cu111" in planned.torch_index
    assert [line for line in planned.torch_index if "audio" in line] == index
    assert [line for line in planned.pip if "audio" in line] == pip


def test_no_release_is_missing_or_given_twice():
    minors = sorted({numbers(version)[:2] for version in PYPI})
    assert minors[0] == (1, 9)
    assert all(new in ((old[0], old[1] + 1), (old[0] + 1, 0)) for old, new in pairwise(minors))
    keys = [(row.torch, row.source, row.cuda, row.platform) for row in rows(BuildRow)]
    assert len(keys) == len(set(keys))
    for row in rows(BuildRow):
        assert any(within(version, row.torch) for version in PYPI), row


def test_each_cuda_build_holds_code_that_its_toolkit_compiles():
    for build in (build for build in builds() if build.cuda):
        assert toolkit(build.cuda).version == build.cuda, build
        assert build.machine_code, build
        assert set(build.machine_code) <= set(toolkit(build.cuda).sm), build


def test_each_build_has_a_python_and_offers_known_packages_newest_first():
    for build in builds():
        assert build.pythons, build
        for name, versions in build.offers.items():
            assert known_package(name), build
            assert list(versions) == sorted(versions, key=numbers, reverse=True), build


def test_toolkits_only_move_forward():
    for old, new in pairwise(toolkits()):
        assert numbers(old.driver) < numbers(new.driver)
        assert numbers(old.lowest_driver) <= numbers(new.lowest_driver)
        assert old.newest_gcc <= new.newest_gcc
        assert min(old.sm) <= min(new.sm)
    for row in toolkits():
        assert driver_meets(row.driver, row.lowest_driver)
        assert row.gcc <= row.newest_gcc
        assert leading(nvcc_for(row.version) or row.version, 1) == leading(row.version, 1)


def test_drivers():
    assert (lowest_driver("12.8"), own_driver("12.8")) == ("525.60.13", "570.26")
    assert driver_meets("525", "525.60.13")
    assert driver_meets("525.105.17", "525.60.13")
    assert not driver_meets("525.59", "525.60.13")


def test_what_torchs_builder_takes():
    assert max(compilable("1.13.1", "11.8")) == 86
    assert max(compilable("2.0.0", "11.8")) == 90
    assert 120 not in compilable("2.6.0", "12.8")
    assert min(compilable("2.11.0", "13.0")) == 75


def test_each_gpu_has_a_toolkit_and_since_the_k80_a_torch():
    for row in rows(GpuRow):
        assert first_toolkit(row.sm), row
        if not row.arm and row.sm >= 37:
            gpus = (find_gpu(row.names[0]),)
            assert serves(choose(BuildQuery(gpus=gpus)).build, gpus, None), row


def test_known_packages():
    names = [name for row in rows(KnownPackage) for name in (row.name, *row.aliases)]
    assert len(names) == len(set(names))
    for row in rows(KnownPackage):
        versions = [release.version for release in row.releases]
        assert versions == sorted(versions, key=numbers, reverse=True)
        assert row.modules
        for release in row.releases:
            tested = [torch for torch in PYPI if within(torch, release.tested)]
            assert tested, release
            assert all(within(torch, release.torch) for torch in tested), release
            assert row.kind != "git" or release.rev.lower() == f"v{release.version}"
        if row.kind == "shipped":
            declared = (
                shipped("extensions") / row.address / row.address / "_version.py"
            ).read_text()
            assert f"{versions[0]}+envbuild" in declared
    assert all(known_package(bound.package) for bound in bounds() if bound.package)


@pytest.mark.parametrize(
    ("span", "inside", "outside"),
    [
        ("3.7 3.9-3.11", "3.7.12 3.9 3.10 3.11.9", "3.8 3.12 3.1"),
        ("2.1-", "2.1 2.10.0 3", "2.0.1 2"),
        ("-1.13", "1.9 1.13.1", "2.0"),
    ],
)
def test_spans(span, inside, outside):
    assert all(within(version, span) for version in inside.split())
    assert not any(within(version, span) for version in outside.split())


CLAUSES = st.tuples(
    st.sampled_from(["<{}", "<={}", ">{}", ">={}", "=={}", "!={}", "=={}.*", "!={}.*", "~={}.0"]),
    st.sampled_from(["1", "1.1", "1.2", "2", "2.1"]),
).map(lambda pair: pair[0].format(pair[1]))
GRID = [f"{a}.{b}.{c}" for a in range(4) for b in range(4) for c in range(2)]


@given(st.lists(CLAUSES, min_size=1, max_size=2), CLAUSES)
def test_overlap_agrees_with_trying_every_version(clauses, other):
    both = SpecifierSet(",".join([*clauses, other]))
    assert overlap(",".join(clauses), other) == any(version in both for version in GRID)


def test_overlap_looks_past_an_excluded_series():
    assert overlap(">=1,!=1.*", "")
    assert overlap(">=1.1,!=1.1.*", "<2")
