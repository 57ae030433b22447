"""`init` lists the weights that the code names, and reports what else it downloads."""

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.lock.io import dump_lock, read_lock
from envbuild.pipeline.steps.assets import pin_assets
from envbuild.solve.plan.locks import lock_path
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.loader import load_cells
from envbuild.store.downloads import Downloader
from tests.init.repositories import unedited_body
from tests.support.tiny import LOCK

MAIN = """
    import argparse, os, torch
    import nets
    parser = argparse.ArgumentParser()
    parser.add_argument("--text-model", default="lab/text")
    if __name__ == "__main__":
        nets.build(parser.parse_args())
"""
NETS = """
    import lpips, os, timm, torch
    import torchvision.models as models
    from huggingface_hub import hf_hub_download
    from torchvision.models import ViT_B_16_Weights, vit_b_16
    from transformers import AutoModel, AutoTokenizer
    URL = "https://example.org/w/backbone.pth"
    def build(args, backbone="vit_small_patch8_224_dino"):
        timm.create_model(model_name=backbone, pretrained=True)
        timm.create_model("hf-hub:lab/vit@v2", pretrained=True)
        timm.create_model("resnet18", pretrained=False)
        models.resnet50(pretrained=True), models.resnet18(), models.vgg11(weights=None)
        vit_b_16(weights=ViT_B_16_Weights.DEFAULT), models.vgg19(weights="DEFAULT")
        lpips.LPIPS(net="vgg")
        AutoTokenizer.from_pretrained(args.text_model), AutoModel.from_pretrained("lab/text")
        AutoTokenizer.from_pretrained("lab/words")
        hf_hub_download("lab/files", filename="one.pt"), hf_hub_download("lab/files", "two.pt")
        torch.hub.load_state_dict_from_url(URL)
        AutoModel.from_pretrained("saved/best")
        AutoModel.from_pretrained(args.unknown)
        torch.hub.load("lab/repository", "net")
        torch.hub.load_state_dict_from_url("https://example.org/w.pth?token=s3cret")
        os.system(f"wget {URL}")
"""


def test_named_weights_are_listed_and_other_downloads_are_reported(initialised):
    demo = "import timm\ntimm.create_model('convnext_tiny', pretrained=True)"
    script = "# wget https://example.org/old.pth\ncurl -O https://example.org/new.pth"
    files = {"main.py": MAIN, "nets.py": NETS, "saved/best/notes.txt": ""}
    result = initialised(files | {"unused/other.py": demo, "get.sh": script})
    assert result.recipe["assets"] == [
        {"timm": "vit_small_patch8_224_dino"},
        {"hf": "lab/vit", "rev": "v2"},
        {"torchvision": "resnet50"},
        {"torchvision": "ViT_B_16_Weights.DEFAULT"},
        {"torchvision": "vgg19.DEFAULT"},
        {"torchvision": "vgg16"},
        {"hf": "lab/text"},
        {"hf": "lab/words", "files": ["*.json", "*.model", "*.txt"]},
        {"hf": "lab/files", "files": ["one.pt", "two.pt"]},
        {"torch_hub": "https://example.org/w/backbone.pth"},
    ]
    reported = [line.partition(": ")[0] for line in result.said("download").splitlines()]
    assert reported == ["get.sh:2", *(f"nets.py:{line}" for line in range(20, 24))]
    assert "unused/other.py:2: left out the asset `timm: convnext_tiny`" in result.said("left-out")
    assert "s3cret" not in result.text


def test_lpips_gets_each_network_that_its_file_names(initialised):
    script = (
        "import lpips\ndef score(net):\n    assert net in ('alex', 'vgg')\n    lpips.LPIPS(net=net)"
    )
    cell = load_cells(str(initialised({"train.py": script}).written.file))[0]
    assert [asset.name for asset in cell.recipe.assets] == ["alexnet", "vgg16"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_dead_link_is_left_out_only_of_an_unedited_recipe(
    initialised, mirror, empty_cache, is_edited
):
    mirror.files["/alive.pth"] = b"weights"
    calls = (
        f"torch.hub.load_state_dict_from_url('{mirror.url}/{n}.pth')" for n in ("dead", "alive")
    )
    result = initialised({"train.py": "\n".join(["import torch", *calls])})
    file = result.written.file
    file.write_text(result.text + "# mine\n" * is_edited)
    arguments = read_lock(LOCK), load_cells(str(file))[0], Downloader(empty_cache), None
    if is_edited:
        with pytest.raises(EnvbuildError, match="HTTP 404"):
            pin_assets(*arguments)
        assert file.read_text() == f"{result.text}# mine\n"
        return
    lock = pin_assets(*arguments)
    assert [asset.name for asset in lock.assets] == ["alive.pth"]
    assert lock.settings == settings_key(load_cells(str(file))[0])
    [gap] = load_cells(str(file))[0].recipe.gaps
    assert gap.name == "dead-pth" and "HTTP 404" in gap.what and unedited_body(file)


@pytest.mark.parametrize("answer", [503, 403, b"<html>Please log in</html>"])
def test_a_failure_of_the_network_never_edits_the_recipe(initialised, mirror, empty_cache, answer):
    mirror.files["/net.pth"] = answer
    call = f"torch.hub.load_state_dict_from_url('{mirror.url}/net.pth')"
    result = initialised({"train.py": f"import torch\n{call}"})
    cell = load_cells(str(result.written.file))[0]
    lock = pin_assets(read_lock(LOCK), cell, Downloader(empty_cache), None)
    assert (lock.assets, lock.unreached_assets) == ((), (cell.recipe.assets[0].meaning,))
    assert cell.file.read_text() == result.text


@pytest.fixture
def one_asset(initialised, mirror):
    """An unedited recipe with an asset, whose server answers."""
    mirror.files["/net.pth"] = b"weights"
    call = f"torch.hub.load_state_dict_from_url('{mirror.url}/net.pth')"
    return load_cells(str(initialised({"train.py": f"import torch\n{call}"}).written.file))[0]


def test_an_upgrade_never_loses_a_pin_to_a_server_that_is_down(one_asset, mirror, empty_cache):
    lock = pin_assets(read_lock(LOCK), one_asset, Downloader(empty_cache), None)
    lock_path(one_asset).write_text(dump_lock(lock))
    mirror.files["/net.pth"] = 403
    with pytest.raises(EnvbuildError, match="delete its line"):
        pin_assets(read_lock(LOCK), one_asset, Downloader(empty_cache), None)


def test_an_asset_of_an_edited_recipe_must_be_reached(one_asset, mirror, empty_cache):
    one_asset.file.write_text(one_asset.file.read_text() + "# mine\n")
    mirror.files["/net.pth"] = 403
    with pytest.raises(EnvbuildError, match="HTTP 403"):
        pin_assets(read_lock(LOCK), one_asset, Downloader(empty_cache), None)
