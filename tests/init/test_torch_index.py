"""A CUDA that only PyTorch's own index serves is taken only if that index can be reached."""

import pytest

from envbuild.init.recipe_file import RecipeFile
from envbuild.init.run import init
from tests.support.common import write_files
from tests.support.tiny import write_wheel

README = "# Toy\n## Install\n```\nconda install pytorch==2.0.1 cudatoolkit=11.8 -c pytorch\n```\n"


@pytest.mark.parametrize("is_reachable", [True, False])
def test_without_pytorchs_index_the_nearest_other_set_is_taken(
    tmp_path, mirror, monkeypatch, is_reachable
):
    monkeypatch.setenv("ENVBUILD_TORCH_INDEX", mirror.url)
    if is_reachable:
        wheel = write_wheel(tmp_path, "torch", "2.0.1+cu118", {})
        mirror.files["/cu118/torch/"] = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
        mirror.files[f"/{wheel.name}"] = wheel.read_bytes()
    paper = write_files(tmp_path / "paper", {"README.md": README, "train.py": "import torch"})
    written = init(paper, gpus=["H100"], ask_channel=lambda query, pick: ())
    expected = ("2.0.1", "11.8") if is_reachable else ("2.1.2", "12.1")
    assert (written.torch, written.cuda) == expected
    assert bool(RecipeFile.read(written.file).recipe.departures) != is_reachable
