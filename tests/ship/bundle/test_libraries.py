"""Real libraries under names that no machine has stand in for those that a target lacks."""

import io
import json
import os
import tarfile
from dataclasses import replace

import pytest

from envbuild.build.install.debian import members
from envbuild.lock.model import DebianPackage
from envbuild.ship.bundle.pack import write_bundle
from tests.support.small_bundle import describe, run, untar


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def make_deb(folder, name, library):
    control = {"control": f"Package: {name}\n".encode(), "shlibs": f"{name} 1 {name}\n".encode()}
    data = {
        f"usr/lib/x86_64-linux-gnu/{name}.so.1": f"{name}.so.1.0",
        f"usr/lib/x86_64-linux-gnu/{name}.so.1.0": library,
        f"usr/share/doc/{name}/copyright": b"A notice.\n",
    }
    parts = {"debian-binary": b"2.0\n", "control.tar.xz": tar_of(control)}
    content = b"!<arch>\n"
    for part, body in (parts | {"data.tar.xz": tar_of(data)}).items():
        content += f"{part:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n".encode()
        content += body + b"\n" * (len(body) % 2)
    path = folder / f"{name}_1_amd64.deb"
    path.write_bytes(content)
    return DebianPackage(**describe(path, name).model_dump(), folder="pool/main/x"), path


@pytest.fixture(scope="module")
def installed(small, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    libmd = next(package for package in small.lock.base if package.name == "libmd0")
    library = next(
        content.read()
        for member, content in members(small.path(libmd))
        if member.isfile() and "libmd.so" in member.name
    )
    if tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split("."))) < (2, 36):
        pytest.skip("Debian 12's libraries need a newer glibc than this machine's")
    debs = [
        make_deb(folder, "liblacking", library),
        make_deb(folder, "libtoonew", library.replace(b"GLIBC_2.2.5", b"GLIBC_9.9.9")),
        make_deb(folder, "librt", library),
    ]
    environment = replace(
        small,
        lock=small.lock.model_copy(update={"apt": tuple(package for package, _ in debs)}),
        paths={**small.paths, **{package.sha256: path for package, path in debs}},
    )
    bundle = untar(write_bundle(environment, cache, folder)[0].path, folder)
    return folder / "env", run("sh", bundle / "install.sh", "--no-compile", folder / "env")


def test_a_lacking_library_is_supplied_with_its_notice(installed):
    prefix, _ = installed
    run(prefix / "bin/python", "-c", "import ctypes; ctypes.CDLL('liblacking.so.1').MD5Init")
    script = '. "$0/bin/activate"; LD_PRELOAD=liblacking.so.1 cat /proc/self/maps'
    assert f"{prefix}/share/envbuild/lib/liblacking.so.1" in run("sh", "-c", script, prefix)
    assert (prefix / "share/envbuild/licenses/liblacking_1_amd64/copyright").exists()


def test_the_machines_own_library_is_not_hidden(installed):
    prefix, _ = installed
    assert not list(prefix.rglob("librt.so*"))


def test_a_library_that_cannot_load_is_left_out_with_a_warning(installed):
    prefix, said = installed
    assert "lacks libtoonew.so.1" in said
    assert "GLIBC_9.9.9" in said
    assert not list(prefix.rglob("libtoonew.so*"))


def test_only_packages_with_libraries_travel_and_only_with_apt(
    small, small_folder, cache, tmp_path
):
    system = json.loads((small_folder / "manifest.json").read_bytes())["system"]
    assert {package["libraries"][0][0]: package["asked"] for package in system} == {
        "libbsd.so.0": True,
        "libXdmcp.so.6": True,
        "libmd.so.0": False,
    }
    plain = replace(small, lock=small.lock.model_copy(update={"apt": ()}))
    assert "/system/" not in run("tar", "-tf", write_bundle(plain, cache, tmp_path)[0].path)
