"""One broken extension gets the same verdict in every form that it can be carried in."""

import gzip
import hashlib
import json
import tarfile
import uuid
import zipfile

import pytest
import zstandard

from envbuild.core.errors import InputError
from envbuild.core.tars import extract_tar
from envbuild.store.cache import open_cache
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit_built_wheel, audit_layers
from tests.support.common import envbuild, envbuild_json
from tests.support.miniature_environment import (
    IS_CUDA,
    PYTHON,
    SITE,
    SUFFIX,
    codes,
    fatbin,
    link,
    only,
    verdicts,
    write_tar,
)

VARIABLES = ["PATH=/opt/env/bin:/usr/bin"]


@pytest.fixture
def broken(mini):
    mini.torch().extension(uses=[IS_CUDA], device=fatbin("sm_75"))
    return mini


@pytest.fixture
def cache(mini):
    with open_cache(mini.folder / "cache") as cache:
        yield cache


def assert_usual_verdict(result):
    assert codes(result) == ["no-kernel-image", "other-torch"]
    assert verdicts(result) == {("ops", "A10"): "none", ("torch", "A10"): "machine code"}
    assert only(result, "other-torch").file == f"{SITE}/ops/_C{SUFFIX}"


def bundle_files(mini):
    wheel = mini.wheel("ops")
    python = {"bin/python": f"python{PYTHON}", f"bin/python{PYTHON}": mini.absent("python")}
    payload = write_tar(mini.folder / "payload.tar", mini.packages(SITE)).read_bytes()
    with zipfile.ZipFile(mini.folder / "torch.conda", "w") as archive:
        archive.writestr("pkg-pytorch-2.3.1-0.tar.zst", zstandard.compress(payload))
    files = {
        "conda/python-3-0.tar.bz2": write_tar(mini.folder / "python.tbz", python, "w:bz2"),
        "conda/pytorch-2.3.1-0.conda": mini.folder / "torch.conda",
        f"wheels/{wheel.name}": wheel,
        "manifest.json": {"kind": "bundle", "python": PYTHON, "wheels": [f"wheels/{wheel.name}"]},
    }
    return {f"demo/{name}": value for name, value in files.items()}


def image_files(layers, *, oci=False, variables=VARIABLES, labels=None):
    files = {}

    def blob(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        files[f"blobs/sha256/{(digest := hashlib.sha256(content).hexdigest())}"] = content
        return {"digest": f"sha256:{digest}"}

    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256}" for sha256, _ in layers]}
    settings = {"Env": variables, "Labels": labels}
    config = blob({"os": "linux", "architecture": "amd64", "config": settings, "rootfs": rootfs})
    packers = [gzip.compress, zstandard.compress] if oci else [bytes] * len(layers)
    blobs = [blob(pack(path.read_bytes())) for pack, (_, path) in zip(packers, layers, strict=True)]
    if not oci:
        paths = list(files)
        return files | {"manifest.json": [{"Config": paths[0], "Layers": paths[1:]}]}
    other = {"digest": "sha256:absent", "platform": {"architecture": "arm64"}}
    index = blob({"manifests": [other, blob({"config": config, "layers": blobs})]})
    return files | {"oci-layout": {}, "index.json": {"manifests": [index]}}


def unpacked(tar):
    with tarfile.open(tar) as archive:
        extract_tar(archive, tar.with_name("unpacked"))
    return tar.with_name("unpacked")


def test_a_prefix(broken):
    assert_usual_verdict(broken.audit("A10"))


def test_layers_whose_facts_are_read_once(broken, cache):
    layers = broken.layers()
    first = audit_layers(cache, layers, AuditTarget(("A10",)))
    assert_usual_verdict(first)
    for _, path in layers:
        path.unlink()
    assert audit_layers(cache, layers, AuditTarget(("A10",))) == first


def test_layers_without_a_base_leave_the_systems_libraries_unchecked(mini, cache):
    mini.module("viewer/pybind", needs=[mini.absent("libGL.so.1")])
    assert codes(audit_layers(cache, mini.layers(), AuditTarget())) == ["library-missing"]
    result = audit_layers(cache, mini.layers(), AuditTarget(), has_base=False)
    assert not result.failed and "libGL.so.1" in only(result, "unchecked").cause


@pytest.mark.heavy
def test_a_built_wheel_gets_its_own_findings_only(mini, cache):
    mini.torch(device="sm_50").extension("other/_C", uses=[IS_CUDA])

    def audited(expects_cuda=True, **options):
        mini.extension(**options)
        wheel = mini.wheel("ops")
        return audit_built_wheel(
            cache, wheel, mini.layers(), AuditTarget(("T4",)), expects_cuda=expects_cuda
        )

    device = fatbin("sm_75")
    later = [mini.absent("libopencv_core.so.4"), mini.absent("libcublas.so.11")]
    assert audited(device=device, needs=later, uses=["_Z6cvtFoov"]).findings == ()
    assert audited(expects_cuda=False).findings == ()
    assert codes(audited()) == ["built-without-cuda"]
    assert codes(audited(device=device, uses=[IS_CUDA])) == ["other-torch"]
    assert codes(audited(device=device, needs=[mini.absent("libcudart.so.12")])) == ["other-cuda"]


def test_a_bundle_as_a_tar_and_as_a_folder(broken):
    tar = write_tar(broken.folder / "demo.tar", bundle_files(broken))
    assert_usual_verdict(broken.audit("A10", name=tar))
    assert_usual_verdict(broken.audit("A10", name=unpacked(tar) / "demo"))


def test_a_bundle_and_an_image_are_checked_for_their_own_gpus_unless_others_are_given(broken):
    labelled = image_files(broken.layers(), labels={"envbuild.gpus": '["A10"]'})
    image = write_tar(broken.folder / "image.tar", labelled)
    files = bundle_files(broken)
    files["demo/manifest.json"]["gpus"] = ["A10"]
    for target in (image, write_tar(broken.folder / "demo.tar", files)):
        assert_usual_verdict(broken.audit(name=target))
        assert {gpu for _, gpu in verdicts(broken.audit("T4", name=target))} == {"T4"}


def test_a_bundle_fails_for_a_library_that_it_neither_carries_nor_may_expect(mini):
    mini.torch().module("ops/_C", needs=[mini.absent("libGL.so.1"), mini.absent("libz.so.1")])
    files, tar = bundle_files(mini), mini.folder / "demo.tar"
    result = mini.audit(name=write_tar(tar, files))
    assert result.failed and "libGL.so.1" in only(result, "library-missing").cause

    files["demo/manifest.json"]["system"] = [{"libraries": [["libGL.so.1", "libGL-1.so"]]}]
    assert not mini.audit(name=write_tar(tar, files)).failed

    files["demo/manifest.json"]["system"] = [{}]
    with pytest.raises(InputError, match="does not describe"):
        mini.audit(name=write_tar(tar, files))


def test_a_wheelhouse(broken):
    broken.wheel("ops"), broken.wheel("torch")
    assert codes(broken.audit("A10", name=broken.folder)) == ["no-kernel-image", "other-torch"]


def test_a_bundle_that_is_not_whole(broken):
    files = bundle_files(broken)
    tar = write_tar(broken.folder / "demo.tar", {k: v for k, v in files.items() if ".whl" not in k})
    with pytest.raises(InputError, match="lacks wheels/ops"):
        broken.audit(name=tar)
    write_tar(tar, files | {"demo/manifest.json": {"kind": "delta"}})
    with pytest.raises(InputError, match="delta"):
        broken.audit(name=tar)


@pytest.mark.parametrize(("oci", "mode"), [(False, "w"), (False, "w:gz"), (True, "w")])
def test_an_images_archive(broken, oci, mode):
    tar = write_tar(broken.folder / "image.tar", image_files(broken.layers(), oci=oci), mode)
    assert_usual_verdict(broken.audit("A10", name=tar))
    if oci:
        assert_usual_verdict(broken.audit("A10", name=unpacked(tar)))


@pytest.mark.parametrize("whiteout", [".wh.ops", "ops/.wh..wh..opq", f"ops/.wh._C{SUFFIX}"])
def test_a_later_layer_deletes_a_file(broken, whiteout):
    last = write_tar(broken.folder / "last.tar", {f"opt/env/{SITE}/{whiteout}": b""})
    tar = write_tar(broken.folder / "image.tar", image_files([*broken.layers(), ("0", last)]))
    result = broken.audit("A10", name=tar)
    assert (result.findings, list(verdicts(result))) == ((), [("torch", "A10")])


def test_an_images_own_search_paths_are_followed(mini):
    first, second = mini.absent("libfirst.so.1"), mini.absent("libsecond.so.1")
    mini.module("ops/_C", needs=[first, second])
    more = {"a/libfirst.so.1": first, "b/libsecond.so.1": second, "loop": "loop"}
    layers = mini.layers(more=more | {"etc/ld.so.conf.d/a.conf": b"# first\n/a\n"})
    tar = write_tar(mini.folder / "image.tar", image_files(layers))
    assert "libsecond" in only(mini.audit(name=tar), "library-missing").cause
    write_tar(tar, image_files(layers, variables=[*VARIABLES, "LD_LIBRARY_PATH=/loop:/b"]))
    assert mini.audit(name=tar).findings == ()


def test_apptainer_nv_newer_host_glibc(mini):
    gl, libc = mini.absent("libGL.so.1"), mini.absent("libc.so.6", versions={"GLIBC_2.36": ["new"]})
    mini.module("viewer/pybind", needs=[gl, libc])
    layers = mini.layers(more={"usr/lib/x86_64-linux-gnu/libGL.so.1": gl})
    tar = write_tar(mini.folder / "image.tar", image_files(layers))
    assert codes(mini.audit(name=tar, glibc="2.39"), "warning") == ["host-gl-newer"]
    assert mini.audit(name=tar, glibc="2.17").findings == ()


def test_an_image_in_docker(broken, docker_client):
    broken.module("unique/_C", texts=[uuid.uuid4()])
    files = image_files(broken.layers())
    name = f"envbuild-test/audit:{uuid.uuid4().hex}"
    files["manifest.json"][0]["RepoTags"] = [name]
    docker_client.images.load(write_tar(broken.folder / "image.tar", files).read_bytes())
    try:
        for _ in ("saved", "from the cache"):
            assert_usual_verdict(broken.audit("A10", name=name))
    finally:
        docker_client.images.remove(name)


def test_a_wheel_alone_and_within_an_environment(broken):
    wheel = broken.wheel("ops")
    alone = broken.audit("T4", name=wheel)
    assert not alone.failed and "libc10.so" in only(alone, "unchecked").cause
    assert codes(broken.audit("T4", name=wheel, within=broken.prefix)) == ["other-torch"]


def test_condas_records_name_the_packages(mini):
    (mini.prefix / "conda-meta").mkdir()
    library = link(mini.site / "folder/libops.so", device=fatbin("sm_75"))
    record = {"name": "Real_Name", "files": [str(library.relative_to(mini.prefix))]}
    (mini.prefix / "conda-meta/real-1-0.json").write_text(json.dumps(record))
    assert list(verdicts(mini.audit("T4"))) == [("real-name", "T4")]


@pytest.mark.heavy
def test_the_command(broken):
    env = {"ENVBUILD_CACHE": broken.folder / "cache"}
    options = ("--gpu", "t4", "--gpu", "NVIDIA A10", "--gpu", "Tesla T4", "--driver", " R535 ")
    lines = envbuild("audit", broken.prefix, *options, env=env, expect=1).stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["package", "T4", "A10"],
        ["ops", "machine", "code", "none"],
    ]
    assert lines[-1].startswith("failed") and any("[other-torch]" in line for line in lines)
    result = envbuild_json("audit", broken.wheel("ops"), "--gpu", "T4", env=env)
    assert result["status"] == "passed"
    assert result["coverage"] == [{"package": "ops", "gpu": "T4", "verdict": "machine code"}]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent", {}, "no such file"),
        ("notes.txt", {}, "not a wheel, a bundle or an image"),
        ("cut.whl", {}, "damaged"),
        ("demo.tar.001", {}, "one volume"),
        ("elsewhere", {}, "no Python, packages or binaries"),
        ("env/bin/python", {}, "interpreter"),
        ("env", {"within": "env"}, "only with a wheel"),
        ("env", {"driver": "12.4"}, "not a version of the driver"),
        ("env", {"glibc": "new"}, "not a version of the glibc"),
    ],
)
def test_bad_input(mini, name, options, message):
    mini.elsewhere.mkdir()
    for file in ("notes.txt", "cut.whl", "demo.tar.001"):
        (mini.folder / file).write_text("PK")
    with pytest.raises(InputError, match=message):
        mini.audit(name=mini.folder / name, **options)
