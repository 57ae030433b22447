"""Real models from the hub, loaded by their libraries' usual calls where there is no network."""

import io
import json
import subprocess
import zipfile

import pytest

from envbuild.engine.sandbox import METADATA
from envbuild.lock.io import read_lock
from envbuild.solve.assets.model_urls import timm_weights, torchvision_weights
from envbuild.store.addresses import conda_file, index_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.verify.smoke.probe.envbuild_probe.spec import LIBRARIES
from tests.support.common import container_output, envbuild, remove_images, statuses, write_recipe

pytestmark = pytest.mark.full

LOAD = """
import sys, timm, torch, transformers
from huggingface_hub import snapshot_download
named = timm.create_model("resnet18", pretrained=True)
by_id = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
assert torch.equal(named.fc.weight, by_id.fc.weight)
text = "sentence-transformers/all-MiniLM-L6-v2"
tokens = transformers.AutoTokenizer.from_pretrained(text)(
    ["a cloud of points", "a point cloud", "pea soup"], padding=True, return_tensors="pt"
)
first, near, far = transformers.AutoModel.from_pretrained(text)(**tokens).last_hidden_state.mean(1)
assert torch.cosine_similarity(first, near, 0) > 0.7 > 0.3 > torch.cosine_similarity(first, far, 0)
assert snapshot_download(text)
print(torch.hub.load_state_dict_from_url(sys.argv[1])["answer"])
"""
# The smoke test's checks that fail.
MISLED = """
import runpy, sys
for name, check in runpy.run_path(sys.argv[1]).items():
    try:
        name.startswith("check_") and check("cpu")
    except Exception:
        print(name)
"""
# What the libraries themselves would download for each name.
ASK = """
import json, timm, torchvision.models as models
timm_names = {*timm.list_pretrained(), *timm.list_models(pretrained=True)}
timm_names |= {name.partition(".")[0] for name in timm_names}
asked = {name: timm.get_pretrained_cfg(name) for name in timm_names}
enums = [models.get_model_weights(name) for name in models.list_models()]
print(json.dumps([
    {name: one.hf_hub_id or one.url for name, one in asked.items()},
    {f"{e.__name__}.{name}": one.url for e in enums for name, one in e.__members__.items()},
]))
"""


def checkpoint():
    """What `torch.save({"answer": 42}, ...)` writes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("w/data.pkl", b"\x80\x02}X\x06\x00\x00\x00answerK*s.")
        archive.writestr("w/version", "3\n")
    return content.getvalue()


def test_the_usual_calls_need_no_network(tmp_path, mirror, docker_client):
    mirror.files["/backbone.pth"] = checkpoint()
    address, name = f"{mirror.url}/backbone.pth", "assets-test"
    assets = [
        {"timm": "resnet18"},
        {"hf": "sentence-transformers/all-MiniLM-L6-v2"},
        {"torch_hub": address},
    ]
    fields = {"extends": "cpu-pt200", "packages": {"knn_cuda": False, "pointnet2_ops": False}}
    pip = ["timm", "transformers==4.46.3"]
    recipe = write_recipe(tmp_path / f"{name}.yaml", **fields, pip=pip, assets=assets)
    try:
        report = json.loads(envbuild("make", recipe, "--json", cwd=tmp_path).stdout)
        own = {check: got for check, got in statuses(report).items() if "envbuild_assets" in check}
        assert list(own.values()) == ["passed"] * 3
        stranger = {"user": "4321", "read_only": True, "tmpfs": {"/tmp": ""}}
        command = ["python", "-c", LOAD, address]
        assert container_output(docker_client, report["image"], command, **stranger) == b"42\n"
        answers = container_output(docker_client, report["image"], ["python", "-c", ASK])

        elsewhere = {"TORCH_HOME": "/tmp", "HF_HUB_CACHE": "/tmp", "PYTHONPATH": METADATA}
        command = ["python", "-c", MISLED, f"{METADATA}/{LIBRARIES}/envbuild_assets.py"]
        failed = container_output(docker_client, report["image"], command, environment=elsewhere)
        assert failed.split() == [b"check_huggingface", b"check_torch_hub"]
    finally:
        remove_images(f"envbuild/{name}:latest", f"envbuild/{name}:failed")

    script = f"""tar -xf dist/{name}.tar; sh {name}/install.sh --no-compile env >&2; rm -r {name}
        . env/bin/activate; HOME=/nonexistent python -c "$0" "$1" """
    argv = ["unshare", "--net", "--map-root-user", "sh", "-ec", script, LOAD, address]
    assert subprocess.check_output(argv, cwd=tmp_path) == b"42\n"

    lock = read_lock(recipe.with_suffix(".lock.json"))
    timm = index_file(next(one for one in lock.wheels if one.name == "timm"), lock.python)
    vision = conda_file(next(one for one in lock.conda if one.name == "torchvision"))
    with open_cache() as cache:
        fetch = Downloader(cache).fetch
        tables = timm_weights(fetch(timm), hub_first=True), torchvision_weights(fetch(vision))
    for table, true in zip(tables, json.loads(answers), strict=True):
        read = {key: one.hub or one.url for key, one in table.items() if key in true}
        print(f"{len(read)} of {len(true)} names read")
        assert read == {key: true[key] for key in read} and len(read) > 0.95 * len(true)
