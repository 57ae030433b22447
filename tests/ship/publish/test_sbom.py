import hashlib
import io
import json
import tarfile
import zipfile
from dataclasses import replace

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from envbuild.build.install.environment import Environment
from envbuild.lock.model import CondaPackage, DebianPackage, File, IndexFile, Lock, Source
from envbuild.ship.image.sbom import sbom
from envbuild.store.cache import open_cache
from tests.support.small_bundle import (
    make_conda_package,
    make_wheel,
    small_environment,
    with_conda,
    with_wheel,
)


def pinned(kind, name, version, file, **fields):
    sha256 = hashlib.sha256(file.encode()).hexdigest()
    return kind(name=name, version=version, file=file, size=1, sha256=sha256, **fields)


def write_deb(path, control):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("./control")
        member.size = len(control)
        tar.addfile(member, io.BytesIO(control.encode()))
    header = f"{'control.tar':16}{0:<12}{0:<6}{0:<6}{644:<8}{archive.tell():<10}`\n"
    path.write_bytes(f"!<arch>\n{header}".encode() + archive.getvalue())
    return path


def environment(folder, metadata="License-Expression: MIT"):
    place = {"channel": "conda-forge", "subdir": "linux-64"}
    conda = pinned(
        CondaPackage, "x264", "1!164", "x264-1!164-h166_2.tar.bz2", license="GPL", **place
    )
    torch = pinned(IndexFile, "torch", "2.3.1+cu118", "torch.whl", index="pytorch/cu118")
    sdist = pinned(IndexFile, "iopath", "0.1.10", "iopath.tar.gz", index="pypi")
    built = (
        pinned(File, "knn_cuda", "0.2+envbuild", "knn.whl"),
        pinned(File, "iopath", "0.1.10", "iopath.whl"),
    )
    base = pinned(
        DebianPackage, "libc6", "2.36-9", "libc6_2.36-9_amd64.deb", folder="pool/main/g/glibc"
    )
    lock = Lock(
        recipe="0" * 64,
        python="3.11",
        glibc="2.28",
        torch={"version": "2.3.1", "cuda": "11.8", "source": "pytorch"},
        micromamba=conda,
        installer=sdist,
        conda=(conda,),
        wheels=(torch,),
        sources=(
            Source(name="iopath", kind="sdist", sdist=sdist),
            Source(name="knn-cuda", kind="shipped"),
            Source(name="left-out", kind="path"),
        ),
        toolchain={"conda": (pinned(CondaPackage, "gcc", "11", "gcc-11-0.conda", **place),)},
        debian_suite="bookworm",
        debian_time="20260101T000000Z",
        base=(base,),
        apt=(),
    )
    with zipfile.ZipFile(folder / "any.whl", "w") as wheel:
        wheel.writestr("a/vendored.dist-info/METADATA", "License: not this one")
        wheel.writestr("a.dist-info/METADATA", f"Name: a\n{metadata}\n\nLicense: nor this")
    paths = {file.sha256: folder / "any.whl" for file in (torch, *built)}
    paths[conda.sha256] = make_conda_package(folder, "x264", {})[1]
    paths[base.sha256] = write_deb(folder / base.file, "Package: libc6\n")
    return Environment("demo", lock, built, paths, folder, {}, (), None, {})


def components(of):
    return {component["name"]: component for component in json.loads(sbom(of))["components"]}


def test_it_meets_the_cyclonedx_schema(tmp_path):
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    text = sbom(environment(tmp_path)).decode()
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace("SHA-256", "SHA256")) is not None


def test_it_lists_what_is_installed_and_nothing_else(tmp_path):
    listed = components(environment(tmp_path))
    assert {name: component["purl"] for name, component in listed.items()} == {
        "x264": "pkg:conda/x264@1%21164?build=h166_2&channel=conda-forge"
        "&subdir=linux-64&type=tar.bz2",
        "torch": "pkg:pypi/torch@2.3.1%2Bcu118?file_name=torch.whl",
        "iopath": "pkg:pypi/iopath@0.1.10?file_name=iopath.whl",
        "knn_cuda": "pkg:generic/knn-cuda@0.2%2Benvbuild?file_name=knn.whl",
        "libc6": "pkg:deb/debian/libc6@2.36-9?arch=amd64&distro=bookworm&upstream=glibc",
    }
    for component in listed.values():
        assert PackageURL.from_string(component["purl"]).to_string() == component["purl"]
    assert listed["torch"]["hashes"][0]["content"] == hashlib.sha256(b"torch.whl").hexdigest()


def test_the_bytes_follow_from_the_packages_alone(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    first = environment(tmp_path)
    assert sbom(first) == sbom(
        replace(environment(tmp_path / "elsewhere"), built=first.built[::-1])
    )
    serials = {json.loads(sbom(one))["serialNumber"] for one in (first, replace(first, built=()))}
    assert len(serials) == 2


@pytest.mark.parametrize(
    ("metadata", "licence"),
    [
        ("License-Expression: MIT OR Apache-2.0\nLicense: other", "MIT OR Apache-2.0"),
        ("License: NVIDIA Proprietary Software", "NVIDIA Proprietary Software"),
        ("License: 木兰宽松许可证", "木兰宽松许可证"),
        (
            "License: Copyright\n  and so on\nClassifier: License :: OSI :: BSD License",
            "BSD License",
        ),
        ("License: UNKNOWN", None),
    ],
)
def test_a_wheels_licence_comes_from_its_metadata(tmp_path, metadata, licence):
    found = components(environment(tmp_path, metadata))["torch"].get("licenses")
    assert found == (licence and [{"license": {"name": licence}}])


@pytest.mark.heavy
def test_real_packages_get_edges_and_the_names_that_scanners_match(tmp_path):
    files = {
        "site-packages/Imaging_Kit-9.1.dist-info/METADATA": b"",
        "site-packages/imaging/vendored-1.0.dist-info/METADATA": b"",
    }
    requires = ["imaging-kit>=9", "absent", "tabulate; extra == 'tables'"]
    with open_cache() as cache:
        small = small_environment(cache, tmp_path)
        small = with_conda(small, *make_conda_package(tmp_path, "py-imaging", files))
        text = sbom(with_wheel(small, make_wheel(tmp_path, "viewer", {}, requires=requires)))
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text.decode()) is None

    document = json.loads(text)
    listed = {component["bom-ref"]: component for component in document["components"]}
    edges = {entry["ref"]: entry["dependsOn"] for entry in document["dependencies"]}

    def needs(start):
        (reference,) = [one for one in edges if one.startswith(start)]
        return {listed[needed]["name"] for needed in edges[reference]}

    assert {"openssl", "libzlib"} <= needs("pkg:conda/python@")
    assert needs("pkg:generic/viewer@") == {"py-imaging"}
    assert needs("pkg:conda/py-imaging@") == {"imaging-kit"}
    assert "pkg:pypi/imaging-kit@9.1" in listed
    assert needs("pkg:generic/later@") == {"tabulate"}
    assert "libbsd0" in needs("pkg:deb/debian/libxdmcp6@") & needs("debian@")
    assert {"viewer", "debian"} <= needs("environment") and "tabulate" not in needs("environment")
    assert {needed for one in edges.values() for needed in one} == listed.keys()
    with_cpe = {one["name"]: one for one in listed.values() if "cpe" in one}
    assert with_cpe["python"]["cpe"].startswith(f"cpe:2.3:a:python:python:{small.lock.python}:")
    assert all(one["purl"].startswith("pkg:conda/") for one in with_cpe.values())
