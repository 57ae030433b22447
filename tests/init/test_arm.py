"""What `init` writes for a GPU that is found only beside ARM."""


def test_an_old_torch_is_moved_and_what_has_no_arm_build_is_a_gap(initialised):
    requirements = "torch==1.10.0\nspconv-cu113\ntqdm; platform_machine == 'aarch64'\n"
    files = {"requirements.txt": requirements, "train.py": "import torch, spconv, tqdm"}
    result = initialised(files, gpu="GH200")
    assert result.recipe["platform"] == "linux-aarch64"
    assert result.versions[:2] == ("2.11.0", "13.0")
    assert "no torch with CUDA before 2.11.0" in result.text
    assert any(line.startswith("tqdm") for line in result.pip)
    (gap,) = result.recipe["gaps"]
    assert gap["name"].startswith("spconv") and "no build for ARM" in gap["what"]


def test_a_recipe_for_x86_64_names_no_platform(initialised):
    assert "platform" not in initialised({"train.py": "import torch"}, gpu="H100").recipe
