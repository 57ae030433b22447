import hashlib
import json

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.files import sha256_of
from envbuild.lock.io import dump_lock, parse_lock, read_lock
from envbuild.lock.model import IndexFile
from envbuild.solve.assets.pinning import locations_of, with_assets
from envbuild.solve.recipe.loader import load_cells
from envbuild.store.asset_downloads import asset_downloads
from envbuild.store.downloads import Downloader
from tests.build.assets.hub import TOKEN
from tests.support.common import write_files, write_recipe
from tests.support.tiny import LOCK, write_wheel

WEIGHTS = bytes(range(256)) * 1000
MODEL = {"config.json": b"{}", "model.safetensors": WEIGHTS, "pytorch_model.bin": WEIGHTS[::-1]}


class Pins:
    def __init__(self, folder, cache):
        self.folder, self.downloader, self.lock = folder, Downloader(cache), read_lock(LOCK)

    def add_wheel(self, name, version, files=None):
        wheel = write_wheel(self.folder / "wheels", name, version, files or {})
        self.downloader = Downloader(self.downloader.cache, folders=[wheel.parent])
        about = {"file": wheel.name, "size": wheel.stat().st_size, "sha256": sha256_of(wheel)}
        others = (one for one in self.lock.wheels if one.name != name)
        wheels = (*others, IndexFile(name=name, version=version, index="pypi", **about))
        self.lock = self.lock.model_copy(update={"wheels": wheels})

    def __call__(self, *assets):
        (self.cell,) = load_cells(str(write_recipe(self.folder / "r.yaml", assets=assets)))
        self.lock = with_assets(self.lock, self.cell, self.downloader, self.lock)
        return self.lock.assets

    def download(self):
        paths = self.downloader.fetch_all(asset_downloads(self.lock, locations_of(self.cell)))
        files = (file for asset in self.lock.assets for file in asset.files)
        return {file.path: paths[file.sha256].read_bytes() for file in files}


@pytest.fixture
def pins(tmp_path, empty_cache):
    return Pins(tmp_path, empty_cache)


def test_a_model_keeps_its_commit_and_its_files_follow_the_environment(pins, hub):
    commit = hub.push("lab/model", MODEL)
    (asset,) = pins({"hf": "lab/model"})
    assert (asset.commit, asset.card_license) == (commit, "mit")
    assert not hub.storage.requests and "127.0.0.1" not in dump_lock(pins.lock)
    hub.push("lab/model", MODEL | {"model.safetensors": b"newer"})
    assert pins.download().keys() == {"config.json", "pytorch_model.bin"}
    pins.add_wheel("safetensors", "0.4.0")
    assert pins({"hf": "lab/model"})[0].commit == commit
    assert pins.download() == {"config.json": b"{}", "model.safetensors": WEIGHTS}


def test_a_revision_and_patterns_choose_the_files(pins, hub):
    hub.push("lab/model", MODEL)
    hub.push("lab/model", {"a/b c.pt": b"1", "a/d.txt": b"2", "e.json": b"3", "f.pt": b"4"}, "v1")
    pins({"hf": "lab/model", "rev": "v1", "files": ["a/", "*.json"]})
    assert pins.download() == {"a/b c.pt": b"1", "a/d.txt": b"2", "e.json": b"3"}


def test_a_dropped_download_goes_on_where_it_stopped(pins, hub):
    hub.push("lab/model", {"model.safetensors": WEIGHTS})
    pins({"hf": "lab/model"})
    hub.storage.faults = ["drop"]
    assert pins.download() == {"model.safetensors": WEIGHTS}
    assert "Range" in hub.storage.requests[-1][1] and hub.storage.bytes_sent < 1.5 * len(WEIGHTS)


def test_the_users_own_cache_of_the_hub_is_used_if_its_bytes_are_right(pins, hub, tmp_path):
    commit = hub.push("lab/model", {"a.pt": b"one", "b.pt": b"two"})
    snapshot = tmp_path / "hf-home/hub/models--lab--model/snapshots" / commit
    write_files(snapshot, {"a.pt": b"one", "b.pt": b"bad"})
    pins({"hf": "lab/model"})
    assert pins.download() == {"a.pt": b"one", "b.pt": b"two"}
    assert list(hub.storage.files.values()) == [b"two"]


def test_a_gated_model_needs_a_token_which_goes_only_to_the_hub(pins, hub, monkeypatch):
    hub.push("lab/model", MODEL)
    hub.gated.add("lab/model")
    with pytest.raises(EnvbuildError, match=r"(?s):1: lab/model is gated, and no token.*HF_TOKEN"):
        pins({"hf": "lab/model"})
    monkeypatch.setenv("HF_TOKEN", "hf_AnotherAccount")
    with pytest.raises(EnvbuildError, match="has no access") as caught:
        pins({"hf": "lab/model"})
    assert "hf_Another" not in str(caught.value)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    pins({"hf": "lab/model"})
    assert TOKEN not in dump_lock(pins.lock)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(EnvbuildError, match=r"(?s)HTTP 401.*gated"):
        pins.download()
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert pins.download()["pytorch_model.bin"] == WEIGHTS[::-1]
    assert hub.storage.requests and TOKEN not in repr(hub.storage.requests)


@pytest.mark.parametrize(
    ("asset", "said"),
    [
        ({"hf": "lab/modle"}, "the hub has no model lab/modle"),
        ({"hf": "lab/model", "rev": "v9"}, "no branch, tag or commit v9"),
        ({"hf": "lab/model", "files": "confg.json"}, "Did you mean config.json"),
        ({"hf": "lab/model", "files": "*.onnx"}, "no file of lab/model matches"),
        ({"hf": "lab/model", "rev": "keras"}, "has no file for torch"),
        ({"hf": "lab/model", "rev": "escaping", "files": "*"}, "'../x.pt' is not a usable name"),
        ({"hf": "lab/model", "rev": "proxied"}, "sent other bytes for vocab.txt"),
    ],
)
def test_a_fault_on_the_hub_is_explained(pins, hub, asset, said):
    hub.push("lab/model", MODEL)
    hub.push("lab/model", {"README.md": b"", "tf_model.h5": b"1"}, "keras")
    hub.push("lab/model", {"../x.pt": b"1"}, "escaping")
    hub.push("lab/model", {"vocab.txt": b"word"}, "proxied")
    hub.files["vocab.txt"] = b"Log in to use this network"
    with pytest.raises(EnvbuildError, match=said) as caught:
        pins(asset)
    assert caught.value.where.line == 1


def test_an_address_is_locked_without_its_secrets(pins, mirror):
    mirror.files["/w.pth"] = WEIGHTS
    address = f"{mirror.url}/w.pth?token=s3cret".replace("//", "//me:hunter2@")
    (asset,) = pins({"torch_hub": address, "license": "CC-BY-4.0"})
    assert (asset.address, asset.license) == (f"{mirror.url}/w.pth", "CC-BY-4.0")
    pins.downloader.cache.discard("files", asset.files[0].sha256)
    assert pins.download() == {"w.pth": WEIGHTS}
    assert mirror.requests[-1][0].endswith("s3cret") and "Authorization" in mirror.requests[-1][1]
    pins.downloader.cache.discard("files", asset.files[0].sha256)
    mirror.files["/w.pth"] = WEIGHTS[::-1]
    with pytest.raises(EnvbuildError, match="other bytes than the lock's") as caught:
        pins.download()
    assert "s3cret" not in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "more", "said"),
    [
        (b"\n<!DOCTYPE html><p>Download anyway?", {}, "gives a web page"),
        (b"", {}, "gives nothing"),
        (b"version https://git-lfs.example/spec/v1\n", {}, "pointer of Git LFS"),
        (b"x", {"sha256": "0" * 64}, f"has the sha256 {hashlib.sha256(b'x').hexdigest()}"),
        (404, {}, "HTTP 404"),
    ],
)
def test_what_is_not_the_file_is_not_locked(pins, mirror, content, more, said):
    mirror.files["/w.pth"] = content
    with pytest.raises(EnvbuildError, match=said) as caught:
        pins({"url": f"{mirror.url}/w.pth", **more})
    assert caught.value.where.line == 1


def test_a_folder_on_disk_is_read_anew_and_outlives_its_removal(pins, tmp_path):
    folder = write_files(tmp_path / "w", {"a.pt": b"one", "sub/b.pt": b"two", ".git/x": b""})
    (folder / "sub/again").symlink_to(folder)
    pins({"path": "w"})
    (folder / "a.pt").write_bytes(b"uno")
    pins({"path": "w"})
    assert pins.download() == {"w/a.pt": b"uno", "w/sub/b.pt": b"two"}
    folder.rename(tmp_path / "away")
    pins({"path": "w"})
    assert pins.download() == {"w/a.pt": b"uno", "w/sub/b.pt": b"two"}
    with pytest.raises(InputError, match="other does not exist"):
        pins({"path": "other"})


def test_a_folder_may_hold_neither_the_recipe_nor_too_many_files(pins, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds the recipe"):
        pins({"path": ".", "to": "all"})
    monkeypatch.setattr("envbuild.solve.assets.pinning.MAX_FILES", 2)
    write_files(tmp_path, {"w/a": "", "w/b": "", "c": ""})
    with pytest.raises(InputError, match="with c, the assets have more than 2 files"):
        pins({"path": "w"}, {"path": "c"})


def test_two_assets_cannot_share_a_place(pins, tmp_path):
    write_files(tmp_path, {"w/a.pt": b"one", "b.pt": b"two"})
    for place in ("w/a.pt", "w/a.pt/b.pt"):
        with pytest.raises(InputError, match=r"would both be files/w/a\.pt"):
            pins({"path": "w"}, {"path": "b.pt", "to": place})


TIMM = """
def _cfg(url="", **more):
    return {"url": url, **more}
def _hosted(url="", **more):
    return _cfg(url=url, **dict({"hf_hub_id": "lab/"}, **more))
default_cfgs = generate_default_cfgs({
    "net.untrained": _cfg(),
    "net.first": _hosted(url="URL/old.pth"),
    "net.second": _cfg("URL/second.pth"),
    "big.first": _cfg(url="URL/old.pth"),
    "big.starred*": _cfg(url="URL/second.pth"),
})
register_model_deprecations(__name__, {"net_v2": "net.second"})
"""
TORCHVISION = """
class Net_Weights(WeightsEnum):
    V1 = Weights(url="URL/old.pth", meta={})
    V2 = Weights(url="URL/second.pth")
    DEFAULT = V2
@register_model()
@handle_legacy_interface(weights=("pretrained", Net_Weights.V1))
def net(*, weights=None): ...
"""


@pytest.mark.parametrize(
    ("library", "version", "source", "name", "locked"),
    [
        ("timm", "1.0.0", TIMM, "net", "lab/net.first"),
        ("timm", "0.6.13", TIMM, "net", "old.pth"),
        ("timm", "1.0.0", TIMM, "big", "second.pth"),
        ("timm", "1.0.0", TIMM, "net_v2", "second.pth"),
        ("torchvision", "0.18.1", TORCHVISION, "net", "old.pth"),
        ("torchvision", "0.18.1", TORCHVISION, "Net_Weights.DEFAULT", "second.pth"),
        ("torchvision", "0.18.1", TORCHVISION, "net.V2", "second.pth"),
        ("torchvision", "0.10.1", "model_urls = {'net': 'URL/old.pth'}", "net", "old.pth"),
    ],
    ids=lambda value: value[:20].strip(),
)
def test_a_name_means_what_the_locked_library_downloads(
    pins, hub, mirror, library, version, source, name, locked
):
    hub.push("lab/net.first", MODEL)
    mirror.files |= {"/old.pth": b"old", "/second.pth": b"second"}
    with pytest.raises(InputError, match=f"Add {library} to `packages`"):
        pins({library: name})
    files = {f"{library}/models/net.py": source.replace("URL", mirror.url)}
    pins.add_wheel(library, version, files)
    assert [asset.name for asset in pins({library: name})] == [locked]
    with pytest.raises(InputError, match="Did you mean net"):
        pins({library: "nett"})


@pytest.mark.parametrize(
    "change",
    [{"name": "../.."}, {"revision": "../x"}, {"commit": None}, {"files": [{"path": "/etc/x"}]}],
)
def test_a_lock_cannot_put_a_file_outside_the_assets(pins, hub, change):
    hub.push("lab/model", MODEL)
    pins({"hf": "lab/model"})
    fields = json.loads(dump_lock(pins.lock))
    assert parse_lock(json.dumps(fields).encode(), "lock") == pins.lock
    asset = fields["assets"][0]
    asset |= change | {"files": [asset["files"][0] | change.get("files", [{}])[0]]}
    with pytest.raises(InputError, match=r"damaged at assets\.0"):
        parse_lock(json.dumps(fields).encode(), "lock")
