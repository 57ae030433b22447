"""Each format is installed by the tool that reads it."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from conda_lock.lockfile import parse_conda_lock_file
from packaging.pylock import Pylock
from uv import find_uv_bin

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import listening
from envbuild.core.platform import Platform
from envbuild.lock.io import read_lock
from envbuild.ship.export.contents import public_address
from envbuild.ship.export.records import conda_records
from envbuild.store.addresses import conda_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Download, Downloader
from envbuild.store.micromamba import unpack_micromamba
from envbuild.store.place import cache_root
from envbuild.store.settings import Transport
from tests.support.common import envbuild, link_cache, write_files
from tests.support.mirror import running_mirror
from tests.support.tiny import LOCK, Lab, setup_script, write_wheel

VERSIONS = "import numpy, torch, ready; print(numpy.__version__, torch.__version__, ready.value)"
LOCKED = "1.26.4 2.3.1+cpu 7"


def run(*argv, expect=0, **options):
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert bool(result.returncode) == bool(expect), result.stdout + result.stderr
    return result.stdout.strip() + (result.stderr if expect else "")


@pytest.fixture(scope="module")
def exported(torch_index, tmp_path_factory):
    """With a wheel at an address that has a login, and with one of each thing that stays behind."""
    lab = Lab(tmp_path_factory.mktemp("export"))
    wheel = write_wheel(lab.folder / "served", "ready", "1.0", {"ready.py": "value = 7"})
    with running_mirror() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")
        server.files[f"/{wheel.name}"] = wheel.read_bytes()
        address = f"{server.url}/{wheel.name}".replace("//", "//me:hunter2@")
        files = {"ops/setup.py": setup_script("name='ops'"), "w.pth": "weights"}
        packages = {"ready": address, "ops": "./ops"}
        lab.write(files, packages=packages, assets=["./w.pth"], env={"KEY": "hunter2"})
        result = lab("export", "--json", env={"ENVBUILD_TORCH_INDEX": torch_index})
        yield lab.out / f"{lab.name}.export", result


@pytest.fixture(scope="module")
def micromamba():
    package = read_lock(LOCK).micromamba
    with open_cache() as cache:
        yield unpack_micromamba(cache, Downloader(cache).fetch(conda_file(package)), package.sha256)


@pytest.fixture(scope="module")
def conda_python(exported, micromamba, tmp_path_factory):
    folder = tmp_path_factory.mktemp("conda")
    install = ("install", "--conda", micromamba, "--prefix", folder / "env")
    env = os.environ | {"MAMBA_ROOT_PREFIX": str(folder / "root"), "PIP_NO_COMPILE": "0"}
    run(sys.executable, "-m", "conda_lock", *install, exported[0] / "conda-lock.yml", env=env)
    return folder / "env/bin/python"


def test_the_formats_own_parsers_read_the_locked_hashes(exported):
    lock = read_lock(LOCK)
    conda = parse_conda_lock_file(exported[0] / "conda-lock.yml")
    assert conda.metadata.sources
    assert {one.hash.sha256 for one in conda.package} > {
        one.sha256 for one in (*lock.conda, *lock.wheels)
    }
    pylock = Pylock.from_dict(tomllib.loads((exported[0] / "pylock.toml").read_text()))
    assert {one.wheels[0].hashes["sha256"] for one in pylock.packages} > {
        one.sha256 for one in lock.wheels
    }


@pytest.mark.full
def test_conda_lock_installs_the_conda_packages_and_the_wheels(conda_python):
    assert run(conda_python, "-c", VERSIONS) == LOCKED
    records = (conda_python.parents[1] / "conda-meta").glob("*.json")
    installed = {json.loads(record.read_text())["fn"] for record in records}
    assert installed == {package.file for package in read_lock(LOCK).conda}


@pytest.mark.full
@pytest.mark.parametrize("file", ["pylock.toml", "requirements.txt"])
def test_uv_and_pip_install_the_wheels_and_check_their_hashes(
    exported, conda_python, file, tmp_path
):
    target = tmp_path / "site"
    tool = (
        (find_uv_bin(), "pip", "install", "--python", conda_python, "--no-cache")
        if file == "pylock.toml"
        else (conda_python, "-m", "pip", "install", "--no-deps", "--no-compile")
    )
    text, torch = (exported[0] / file).read_text(), read_lock(LOCK).wheels[1]
    (tmp_path / file).write_text(text.replace(torch.sha256, "0" * 64))
    assert torch.sha256 in run(*tool, "--target", tmp_path / "x", "-r", tmp_path / file, expect=1)
    run(*tool, "--target", target, "-r", exported[0] / file)
    assert run(conda_python, "-S", "-c", VERSIONS, cwd=target) == LOCKED


def test_each_file_says_what_it_lacks_and_holds_no_secret(exported):
    folder, result = exported
    lacks = {"packages built from source": "ops", "assets": "w.pth", "environment variables": "KEY"}
    assert json.loads(result.stdout)["left_out"] == {kind: [one] for kind, one in lacks.items()}
    assert "cannot hold packages built from source: ops" in result.stderr
    for file in ("conda-lock.yml", "pylock.toml", "requirements.txt"):
        text = (folder / file).read_text()
        assert "hunter2" not in text
        assert all(f"# It lacks {kind}: {name}\n" in text for kind, name in lacks.items())


def test_pips_formats_say_that_torch_comes_from_conda(tmp_path):
    words = ("export", "cu118-pt231", "--locked", "--format=requirements", "--format=pylock")
    assert "only conda-lock.yml can hold" in envbuild(*words, cwd=tmp_path).stderr
    folder = tmp_path / "dist/cu118-pt231.export"
    assert sorted(path.name for path in folder.iterdir()) == ["pylock.toml", "requirements.txt"]
    assert "It lacks conda packages: numpy, pytorch" in (folder / "pylock.toml").read_text()
    assert tomllib.loads((folder / "pylock.toml").read_text())["requires-python"] == "==3.11.*"


@pytest.mark.parametrize("form", ["requirements", "pylock"])
def test_a_file_that_would_list_nothing_is_refused(form, tmp_path):
    said = envbuild("export", "cpu-pt200", "--format", form, cwd=tmp_path, expect=2).stderr
    assert "would be empty" in said and "--format conda-lock" in said
    assert not (tmp_path / "dist").exists()


@pytest.mark.heavy
def test_conda_lock_yml_needs_no_package_to_be_downloaded(tmp_path):
    cache = link_cache(cache_root(), tmp_path / "cache", kinds=())
    envbuild("export", "cpu-pt200", "--locked", cwd=tmp_path, env={"ENVBUILD_CACHE": cache})
    (file,) = (tmp_path / "dist/cpu-pt200.export").iterdir()
    assert all(package.hash.md5 for package in parse_conda_lock_file(file).package)
    assert list(cache.glob("files/*")) == []


@pytest.mark.heavy
def test_a_package_that_the_channel_does_not_list_is_read_instead(tmp_path, monkeypatch):
    package = min(read_lock(LOCK).conda, key=lambda package: package.size)
    with open_cache() as cache:
        downloader = Downloader(cache)
        listed = conda_records([package], Platform.X86_64, downloader)[package.sha256]
        downloader.fetch(conda_file(package))
        write_files(tmp_path / "conda-forge", {"noarch/repodata.json": "{}"})
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", tmp_path.as_uri())
        notes = []
        with listening(notes.append):
            read = conda_records([package], Platform.X86_64, downloader)[package.sha256]
    assert f"lists no MD5 for {package.name}" in notes[0].text
    assert read.md5 == listed.md5


@pytest.mark.full
def test_micromamba_installs_conda_lock_yml(exported, micromamba, tmp_path):
    places = ("--root-prefix", tmp_path / "root", "--prefix", tmp_path / "env")
    run(micromamba, "create", "--yes", *places, "--file", exported[0] / "conda-lock.yml")
    assert run(tmp_path / "env/bin/python", "-c", VERSIONS) == LOCKED


def address_for(*urls):
    return public_address(Download("a", 1, "0" * 64, lambda: [(url, Transport()) for url in urls]))


def test_an_address_loses_its_secret_or_is_refused():
    assert address_for("https://me:pw@example.org/t/abc-123/c/a") == "https://example.org/c/a"
    signed = "https://example.org/a?Signature=s3cret"
    assert address_for(signed, "https://example.com/a#sha256=0") == "https://example.com/a"
    with pytest.raises(EnvbuildError, match="would give away") as caught:
        address_for(signed)
    assert "s3cret" not in str(caught.value)


def test_only_an_earlier_export_is_replaced(lab):
    lab.write()
    file = lab.out / f"{lab.name}.export/requirements.txt"
    for _ in range(2):
        lab("export", "--format", "requirements")
    file.write_text("my-own==1")
    assert "not from" in lab("export", "--format", "requirements", expect=2).stderr
    assert file.read_text() == "my-own==1"
