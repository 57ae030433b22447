"""`slim: true` keeps each named GPU's code byte for byte, and nothing else."""

import io
import json
import random
import subprocess
import tarfile
import zipfile
from collections import Counter
from functools import partial

import pytest
from conda_package_streaming.extract import extract
from installer.sources import WheelFile

from envbuild.binaries.elf import Elf
from envbuild.binaries.fatbin import containers, entries_in
from envbuild.binaries.file_range import FileRange
from envbuild.build.slim.binary import slim_binary
from envbuild.build.slim.locked import slim_file
from envbuild.core.files import sha256_of
from envbuild.lock.model import IndexFile
from envbuild.solve.plan.check import check_recipe
from envbuild.store.cache import open_cache
from envbuild.verify.audit.judge.device import is_served
from tests.support.common import write_recipe
from tests.support.cuobjdump import install_cuobjdump, listed_by, real_wheel
from tests.support.miniature_environment import fatbin, link
from tests.support.small_bundle import describe, make_conda_package, make_wheel

MANY = "sm_70 sm_80 sm_86 sm_90 sm_90a lto_90 compute_80 compute_90"


def slim(path, gpus):
    return slim_binary(path, gpus, partial(is_served, path.name))


def library(path, *fatbins):
    """Each entry has a payload of its own."""
    source, device = random.Random(0), b""
    for codes in fatbins:
        whole = fatbin(codes)
        entries = (whole[at : at + 64] + source.randbytes(8) for at in range(16, len(whole), 72))
        device += whole[:16] + b"".join(entries)
    return link(path, device=device, texts=["other data"])


def with_relocatable_code(path, content):
    path.with_name("content").write_bytes(content)
    section = f"__nv_relfatbin={path.with_name('content')}"
    subprocess.run(["objcopy", "--add-section", section, path], check=True)
    return path


def code_in(path, name=b".nv_fatbin"):
    """For each fatbin, its offset and the bytes of its entries by their names."""
    with path.open("rb") as file:
        (section,) = Elf(FileRange.of(file)).sections(name)
        return [
            (body.start, {str(e.code): body.peek(e.offset, e.size) for e in entries_in(body)})
            for _, body in containers(section)
        ]


@pytest.mark.parametrize(
    ("gpus", "kept"),
    [
        ([80], "sm_80"),
        ([89], "sm_86"),
        ([90], "sm_90 sm_90a"),
        ([75, 90], "sm_70 sm_90 sm_90a"),
        ([120], "compute_90"),
    ],
)
def test_only_what_the_driver_would_load_stays(tmp_path, gpus, kept):
    path = library(tmp_path / "libops.so", MANY, MANY, "sm_60")
    before, size = code_in(path), path.stat().st_size
    assert slim(path, gpus)
    wanted = {*kept.split(), "None"}  # link-time IR, which a library may compile as it runs
    expected = [(at, {k: v for k, v in each.items() if k in wanted}) for at, each in before]
    assert code_in(path) == expected and path.stat().st_size == size
    assert not slim(path, gpus)


@pytest.mark.parametrize("name", ["libops.so", "libtorch_cuda.so", "libcublas.so.12"])
def test_a_library_that_lacks_a_gpu_stays_whole_for_the_audit_to_refuse(tmp_path, name):
    path = library(tmp_path / name, "sm_70 sm_80")
    before = path.read_bytes()
    assert not slim(path, [80, 90]) and path.read_bytes() == before


def test_a_damaged_library_stays_whole(tmp_path):
    path = link(tmp_path / "libops.so", device=fatbin(MANY) + b"damage" * 9)
    before = path.read_bytes()
    assert not slim(path, [80]) and path.read_bytes() == before


def test_the_device_linkers_inputs_are_slimmed_by_the_same_rule(tmp_path):
    path = with_relocatable_code(library(tmp_path / "libops.so", "sm_80"), fatbin(MANY))
    ((at, before),) = code_in(path, b"__nv_relfatbin")
    assert slim(path, [80])
    assert code_in(path, b"__nv_relfatbin") == [(at, {k: before[k] for k in ("sm_80", "None")})]


def test_damage_in_the_device_linkers_inputs_keeps_the_whole_library(tmp_path):
    path = with_relocatable_code(library(tmp_path / "libops.so", MANY), b"damage" * 9)
    before = path.read_bytes()
    assert not slim(path, [80]) and path.read_bytes() == before


def locked(path):
    return IndexFile(**describe(path, "ops").model_dump(), index="pypi")


def test_a_wheel_stays_valid_and_repeats_exactly(tmp_path):
    content = library(tmp_path / "libops.so", MANY).read_bytes()
    path = make_wheel(tmp_path, "ops", {"ops/libops.so": content, "ops/run": "#!/bin/sh\n"})
    hashes = set()
    for name in "ab":
        with open_cache(tmp_path / name) as cache:
            package, slim = slim_file(cache, locked(path), path, [80])
        hashes |= {package.sha256, sha256_of(slim)}
    assert len(hashes - {sha256_of(path)}) == 1
    with WheelFile.open(slim) as wheel:
        wheel.validate_record()
    assert zipfile.ZipFile(slim).getinfo("ops/run").external_attr >> 16 == 0o100755


def test_a_package_with_no_device_code_is_the_locked_file(tmp_path, empty_cache):
    path = make_wheel(tmp_path, "ops", {"ops/libops.so": link(tmp_path / "a.so").read_bytes()})
    assert slim_file(empty_cache, locked(path), path, [80]) == (locked(path), path)


def test_a_conda_package_lists_its_new_hashes(tmp_path, empty_cache):
    files = {
        "lib/libops.so.1": library(tmp_path / "libops.so", MANY).read_bytes(),
        "lib/libops.so": "libops.so.1",
        "share/noise": random.Random(0).randbytes(1 << 20),
    }
    _, slim = slim_file(empty_cache, *make_conda_package(tmp_path, "ops", files), [80])
    extract(slim, out := tmp_path / "out")
    assert set(code_in(out / "lib/libops.so")[0][1]) == {"sm_80", "None"}
    for file in json.loads((out / "info/paths.json").read_text())["paths"]:
        assert file.get("sha256") in (None, sha256_of(out / file["_path"]))


@pytest.mark.parametrize(("gpus", "asked"), [({}, []), ({"gpus": "A100"}, ["H100"])])
def test_check_refuses_a_gpu_whose_code_would_be_gone(tmp_path, gpus, asked):
    recipe = write_recipe(tmp_path / "r.yaml", torch="2.4.1", slim=True, **gpus)
    (verdict,) = check_recipe(str(recipe), gpus=asked)
    assert "slim-lacks-gpu" in [finding.code for finding in verdict.findings]


def test_the_bundle_holds_the_slim_wheel_the_published_lock_and_the_change(lab, mirror):
    content = library(lab.folder / "libops.so", MANY).read_bytes()
    wheel = make_wheel(lab.folder, "ops", {"ops/libops.so": content})
    fields = {"cuda": "12.1", "torch": "2.1.2", "gpus": "A100"}
    lab.write(**fields, pip=["ops"], slim=True)
    mirror.files |= {"/simple/ops/": f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()}
    mirror.files[f"/{wheel.name}"] = wheel.read_bytes()
    index = {"PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple"}
    lab("bundle", "--wheels-only", "--engine", "host", env=index)
    with tarfile.open(next(lab.out.glob("*.tar"))) as tar:
        files = {
            one.name.partition("/")[2]: tar.extractfile(one).read() for one in tar if one.isreg()
        }
    slim = zipfile.ZipFile(io.BytesIO(files[f"wheels/{wheel.name}"])).extract(
        "ops/libops.so", lab.out
    )
    assert set(code_in(lab.out / slim)[0][1]) == {"sm_80", "None"}
    assert sha256_of(wheel) in files["lock.json"].decode()
    (changed,) = (
        one for one in json.loads(files["sbom.cdx.json"])["components"] if "pedigree" in one
    )
    assert changed["pedigree"]["ancestors"][0]["hashes"][0]["content"] == sha256_of(wheel)
    assert json.loads(files["smoke.json"])["slim_for"] == ["sm_80"]


@pytest.mark.full
def test_nvidias_own_tool_finds_the_same_code_in_a_slim_library(tmp_path, empty_cache):
    wheel = real_wheel("nvidia-curand-cu12", r"nvidia_curand_cu12-10\.3\.2\.106-.*x86_64\.whl")
    cuobjdump = install_cuobjdump(tmp_path / "cuobjdump")
    package, slim = slim_file(empty_cache, locked(wheel), wheel, [90])
    cubins = []
    for name, file in ("whole", wheel), ("slim", slim):
        path = zipfile.ZipFile(file).extract("nvidia/curand/lib/libcurand.so.10", tmp_path / name)
        subprocess.run([cuobjdump, "-xelf", "all", path], cwd=tmp_path / name, check=True)
        cubins.append(Counter(map(sha256_of, (tmp_path / name).glob("*.sm_90.cubin"))))
    assert cubins[0] and cubins[0] == cubins[1]
    assert set(listed_by(cuobjdump, path)) == {"sm_90"}
    assert package.size < wheel.stat().st_size
