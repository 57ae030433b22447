"""How init moves a repository's versions to the target."""

import pytest

from tests.init import repositories


@pytest.mark.parametrize("gpu", ["cpu", "GTX 1080", "V100", "RTX 4090", "H100", "RTX 5060"])
@pytest.mark.parametrize("shape", repositories.EVERY)
def test_every_shape_passes_check_on_every_target(initialised, shape, gpu):
    result = initialised(repositories.EVERY[shape], gpu)
    assert result.written.gpus == (() if gpu == "cpu" else (gpu,))


def test_an_old_set_moves_to_a_new_gpu_and_says_why(initialised):
    result = initialised(repositories.FREEZE, "RTX 5060")
    assert result.versions == ("2.8.0", "12.8", "3.9")
    assert (
        "requirements.txt:3: moved torch 1.12.1 to 2.8.0, CUDA 11.3 to 12.8:"
        " no build of that torch has machine code for RTX 5060 (sm_120)"
    ) in result.said("changed")
    tied = [result.packages[name] for name in ("torchvision", "pytorch3d", "torch-scatter")]
    assert tied == ["0.23.0", "0.7.9", "2.1.2"]
    assert result.pip == [
        *("h5py==3.1.0", "numpy>=1.19.3", "opencv-python>=4.1", "scikit-learn"),
        *("timm==0.4.5", "torchtext>=0.13.1"),
    ]
    assert "spconv-cu126" in " ".join(result.plan.pip)


def test_a_wheel_that_is_built_for_one_torch_moves_with_it(initialised):
    result = initialised({"requirements.txt": "torch==1.13.1\nxformers==0.0.16"}, "H100")
    assert "moved xformers==0.0.16 to the release that fits this torch" in result.said("changed")
    assert "xformers==0.0.23.post1" in result.plan.pip


def test_a_set_that_works_is_left_alone(initialised):
    notes = "Python 3.11\npip install torch==2.3.1+cu118 torchvision==0.18.1 h5py==3.9.0"
    result = initialised({"README.md": notes})
    assert (result.versions, result.pip) == (("2.3.1", "11.8", "3.11"), ["h5py==3.9.0"])
    assert result.written.findings == []


@pytest.mark.parametrize(
    ("requirements", "python"),
    [
        ("torch==2.3.1", "3.12"),
        ("torch==2.3.1\nnumpy==1.23.5", "3.11"),
        ("torch==2.3.1\nopen3d==0.15.2\nscipy", "3.9"),
        ("torch==1.4.0", "3.8"),
    ],
)
def test_with_no_word_on_python_it_is_as_old_as_the_pins(initialised, requirements, python):
    result = initialised({"requirements.txt": requirements})
    assert (result.recipe["python"], result.pip) == (python, requirements.split()[1:])


def test_the_repositorys_cuda_outweighs_a_guess_at_its_python(initialised):
    result = initialised({"requirements.txt": "torch==2.1.0.dev20230501+cu118\nnumpy==1.20.1"})
    assert result.versions[:2] == ("2.1.2", "11.8")


def test_an_old_driver_holds_cuda_back(initialised):
    files = {"requirements.txt": "torch==2.3.1+cu121"}
    result = initialised(files, driver="470.82")
    assert (result.versions[:2], result.recipe["driver"]) == (("2.3.1", "11.8"), "470.82")
    assert "too new for driver 470.82" in result.said("changed")


def test_the_target_decides_the_device(initialised):
    for_cpu = initialised({"requirements.txt": "torch==2.3.1+cu121"}, "cpu")
    assert for_cpu.said("changed") == "requirements.txt:1: left CUDA 12.1 out: the target is a CPU"
    for_gpu = initialised({"requirements.txt": "torch==2.3.1+cpu"}, "T4")
    assert (for_cpu.recipe["cuda"], for_gpu.recipe["cuda"]) == ("cpu", "12.1")


def test_of_two_files_that_disagree_the_surer_wins(initialised):
    notes = "pip install torch==2.0.1+cu117 -r requirements.txt"
    files = {"requirements.txt": "torch==2.3.1", "README.md": notes}
    result = initialised(files)
    assert result.versions[:2] == ("2.3.1", "12.1")
    gives_way = "README.md:1: torch==2.0.1 gives way to torch==2.3.1 of requirements.txt:1"
    assert result.said("changed") == gives_way


def test_a_pure_package_that_the_later_python_breaks_moves_too(initialised):
    files = {"requirements.txt": "torch==1.1.0\nnetworkx>=2.2,<2.3"}
    assert initialised(files, "H100").pip == ["networkx<2.3,>=2.2"]
    result = initialised(files, "RTX 5090")
    assert result.pip == ["networkx>=2.4"]
    assert "no torch before 1.9.0, and this is the nearest set for RTX 5090" in result.said(
        "changed"
    )
