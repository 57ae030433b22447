import random
import zipfile
import zlib

import pytest
from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from isal import isal_zlib

from envbuild.build.install.inside.unpacking import LARGE, Packed
from envbuild.build.install.wheels import install_wheels, stage_wheels
from envbuild.core.errors import EnvbuildError
from tests.support.small_bundle import flip, make_wheel, snapshot

SITE = "lib/python3.9/site-packages"
NOISE = random.Random(0).randbytes(LARGE + 1).hex()


def plainly_installed(wheels, root):
    for wheel in wheels:
        with WheelFile.open(wheel) as source:
            places = {"purelib": SITE, "platlib": SITE, "scripts": "bin", "data": ""}
            scheme = {name: str(root / place) for name, place in places.items()}
            destination = SchemeDictionaryDestination(
                scheme, "/env/bin/python3.9", "posix", overwrite_existing=True
            )
            install(source, destination, {"INSTALLER": b"envbuild\n"})
    return root


def test_large_files_arrive_as_installer_itself_writes_them(tmp_path):
    first = {
        "noise.so": NOISE,
        "zeros.so": "0" * 5 * LARGE,
        "program": f"#!{NOISE}",
        "source.py": f"# {NOISE}",
        "shrinks.so": NOISE,
        "grows.so": "small",
        "one-1.0.data/data/share/weights": NOISE,
        "one-1.0.data/scripts/script": f"#!python\n{NOISE}",
    }
    later = {"shrinks.so": "small", "grows.so": NOISE}
    wheels = [make_wheel(tmp_path, "one", first), make_wheel(tmp_path, "two", later)]
    left = stage_wheels(wheels, tmp_path / "stage", "/env", "3.9")
    in_site = {f"{SITE}/{name}" for name in ("noise.so", "zeros.so", "program", "grows.so")}
    assert left.keys() == {"share/weights", *in_site}

    install_wheels(wheels, ours := tmp_path / "stage/../ours", "/env", "3.9")
    theirs = plainly_installed(wheels, tmp_path / "theirs")
    assert snapshot(ours) == snapshot(theirs)
    assert (ours / SITE / "program").stat().st_mode == (theirs / SITE / "program").stat().st_mode


def test_a_damaged_large_file_names_its_wheel(tmp_path):
    flip(wheel := make_wheel(tmp_path, "one", {"noise.so": NOISE}))
    with pytest.raises(EnvbuildError, match=r"noise\.so is damaged") as caught:
        install_wheels([wheel], tmp_path / "stage", "/env", "3.9")
    assert caught.value.where.file == wheel.name


@pytest.mark.parametrize("library", [zlib, isal_zlib])
@pytest.mark.parametrize("fault", [None, "flipped", "cut", "larger than it says"])
def test_content_is_whole_or_refused(tmp_path, library, fault):
    content = NOISE + "0" * 9 * LARGE
    wheel = make_wheel(tmp_path, "one", {"noise.so": content})
    with zipfile.ZipFile(wheel) as archive:
        member = archive.getinfo("noise.so")
    blocks = Packed(wheel, member, "").blocks(library)
    if fault is None:
        assert b"".join(blocks) == content.encode()
        return
    if fault == "flipped":
        flip(wheel, 40)
    elif fault == "cut":
        wheel.write_bytes(wheel.read_bytes()[:100_000])
    else:
        member.file_size = LARGE
    size = 0
    with pytest.raises(zipfile.BadZipFile):
        for block in blocks:
            size += len(block)
    assert size <= member.file_size + LARGE
