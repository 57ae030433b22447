"""PyTorch's own index, played by a loopback server whose pages mix two CUDA builds."""

import io
import zipfile
from urllib.parse import quote

import pytest

from envbuild.lock.io import read_lock
from envbuild.store.addresses import index_file
from envbuild.store.downloads import Downloader
from tests.support.common import envbuild, envbuild_json, write_recipe

VERSIONS = {"torch": "2.3.1", "torchvision": "0.18.1", "torchaudio": "2.3.1"}


def wheel(name, version):
    needs = "filelock" if name == "torch" else f"torch==2.3.1+{version.partition('+')[2]}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: {needs}\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
    return buffer.getvalue()


@pytest.fixture
def index(mirror, monkeypatch):
    for name, release in VERSIONS.items():
        links = ""
        for version in (f"{release}+cu118", f"{release}+cu121"):
            file = f"{name}-{version}-cp311-cp311-linux_x86_64.whl"
            mirror.files[f"/{file}"] = wheel(name, version)
            links += f'<a href="/{quote(file)}">{file}</a>'
        mirror.files[f"/cu118/{name}/"] = links.encode()
    monkeypatch.setenv("ENVBUILD_TORCH_INDEX", mirror.url)
    return mirror


def test_the_wheels_recipe_is_listed_as_not_yet_locked():
    listed = {one["name"]: one for one in envbuild_json("list")["recipes"]}
    assert listed["cu118-pt231-wheels"]["lock"] == "not yet"


@pytest.mark.heavy
def test_the_recipes_own_build_is_locked_and_downloaded(index, tmp_path, empty_cache):
    fields = {"extends": "cu118-pt231-wheels", "packages": {"pytorch3d": False}}
    recipe = write_recipe(tmp_path / "wheels.yaml", **fields)
    envbuild("lock", recipe)
    path = recipe.with_suffix(".lock.json")
    assert "127.0.0.1" not in path.read_text()
    wheels = {one.name: one for one in read_lock(path).wheels}
    assert wheels["filelock"].index == "pypi"
    for name, release in VERSIONS.items():
        locked = wheels[name]
        assert (locked.version, locked.index) == (f"{release}+cu118", "pytorch/cu118")
        fetched = Downloader(empty_cache).fetch(index_file(locked, "3.11"))
        assert fetched.read_bytes() == index.files[f"/{locked.file}"]
    assert not [asked for asked, _ in index.requests if "filelock" in asked]
