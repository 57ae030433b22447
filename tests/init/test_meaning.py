"""What authors mean by their notes and lists, and what their scripts need."""

import os
import subprocess

import pytest

from envbuild.init.run import init
from tests.init.repositories import setup_py
from tests.support.common import write_files


def code(*lines):
    return "\n".join(("```", *lines, "```", ""))


def test_post_and_pre_releases_stay_pinned(initialised):
    pins = ["black==21.4b2", "fvcore==0.1.5.post20221221", "scikit-learn==1.4.1.post1"]
    result = initialised({"requirements.txt": "\n".join(["torch==2.1.2", *pins])})
    assert (result.pip, result.findings) == (pins, [])


def test_a_post_release_that_follows_torch_stays_pinned(initialised):
    notes = code(
        "conda create --name mesh python=3.10",
        "conda install Ninja",
        "pip install torch==2.1.0 torchvision==0.16.0 --index-url https://example.org/whl/cu121",
        "pip install xformers==0.0.22.post7",
    )
    result = initialised({"README.md": f"## Setup\n{notes}"}, "A100")
    assert (result.packages["xformers"], result.findings) == ("0.0.22.post7", [])


def test_a_stray_semicolon(initialised):
    assert initialised({"requirements.txt": "einops==0.7.0;"}).pip == ["einops==0.7.0"]


def test_the_conda_file_that_a_command_names(initialised):
    lab = "dependencies:\n- python=3.8\n- pip:\n  - torch==2.0.0\n  - timm==0.6.12\n"
    files = {"README.md": code("conda env create -f lab.yaml"), "lab.yaml": lab}
    result = initialised(files | {"a.py": "import torch, timm"})
    assert (result.versions, result.pip) == (("2.0.0", "11.7", "3.8"), ["timm==0.6.12"])


def test_links_and_scripts_are_followed(initialised):
    files = {
        "README.md": "Setup is in [the guide](docs/USAGE.md#top), not [there](ops/README.md).",
        "docs/USAGE.md": code("$ pip install torch==2.0.1", "cd tools", "bash build_env.sh"),
        "tools/build_env.sh": "pip install -r pins.txt",
        "tools/pins.txt": "einops==0.6.1",
        "ops/README.md": code("pip install scipy"),
        "ops/setup.py": "",
    }
    result = initialised(files)
    assert (result.recipe["torch"], result.pip) == ("2.0.1", ["einops==0.6.1"])


def test_a_list_that_is_only_linked_gives_versions_and_no_packages(initialised):
    files = {
        "README.md": "Compare [ours](docs/environment.yml).",
        "docs/environment.yml": "dependencies:\n- pip:\n  - einops==0.7.0\n  - flask==3.0.0\n",
        "train.py": "import einops",
    }
    assert initialised(files).pip == ["einops==0.7.0"]


def test_plain_lists_of_versions(initialised):
    notes = """\
        ## Installation
        - Ubuntu 20.04
        - GCC >= 4.9
        - [timm](https://example.org/timm) 0.4
        - scipy 1.7.3 (for plots)

        Install these with pip:

            'networkx>=2.2,<2.3'
        ## Results
        - einops==9.9
        """
    result = initialised({"README.md": notes, "train.py": "import timm"})
    assert result.pip == ["networkx<2.3,>=2.2", "timm==0.4.*"]


def test_an_import_whose_except_exits_is_required(initialised):
    source = "import sys\ntry:\n    import plyfile\nexcept ImportError:\n    sys.exit('need it')\n"
    result = initialised({"a.py": source})
    assert result.pip == ["plyfile"] and "(optional)" not in result.text


def test_a_name_with_another_cuda_gets_the_build_that_fits(initialised):
    files = {"a.py": "import spconv.pytorch", "requirements.txt": "torch==2.1.2\nspconv-cu102"}
    assert "spconv-cu121" in " ".join(initialised(files).plan.pip)


@pytest.mark.parametrize(("line", "cuda"), [("cudatoolkit", "12.1"), ("cudatoolkit==11.8", "11.8")])
def test_condas_cuda_in_a_pip_list(initialised, line, cuda):
    result = initialised({"requirements.txt": f"torch==2.1.2\n{line}"})
    assert (result.pip, result.recipe["cuda"]) == ([], cuda)


def test_another_name_for_torch(initialised):
    result = initialised({"INSTALL.md": code("conda install -c pytorch pytorch-nightly")})
    assert not {"pip", "conda", "packages"} & result.recipe.keys()
    assert result.said("changed") == "INSTALL.md:2: took torch for pytorch-nightly"


def test_an_empty_submodule(initialised):
    modules = '[submodule "ops"]\n\tpath = ops\n\turl = https://example.org/ops.git\n'
    [finding] = initialised({".gitmodules": modules}).findings
    assert (finding.line, finding.cause) == (2, "the submodule ops is empty")
    assert "git submodule update --init" in finding.fix
    assert initialised({".gitmodules": modules, "ops/a.c": ""}).findings == []


def test_sources_above_a_package_leave_it_in_the_project(initialised):
    setup = "setup(name='tiny', ext_modules=[Extension('_c', ['a.c', '../common/u.c'])])"
    result = initialised({"ext/setup.py": setup, "ext/a.c": "", "common/u.c": "int u;"})
    assert result.packages == {"tiny": {"path": "./ext", "port": "true"}}
    assert result.plan.sources[0].editable


def test_a_subdirectory_named_torch_is_not_torch(initialised):
    address = "https://example.org/lab/tiny-cuda-nn/"
    listed = f"torch==2.0.1\ngit+{address}#subdirectory=bindings/torch"
    result = initialised({"requirements.txt": listed, "net.py": "import tinycudann"}, "A100")
    assert result.recipe["torch"] == "2.0.1"
    assert result.packages == {
        "tinycudann": {"git": address, "subdir": "bindings/torch", "port": "true"}
    }


def test_what_a_freeze_built_from_a_folder_is_not_sought_on_the_index(initialised):
    freeze = """\
        diff_gaussian_rasterization @ file:///home/user/ext/splat/submodules/rasterization
        nvdiffrast @ file:///home/user/ext/nvdiffrast
        octree-ops==0.0.0
        six @ file:///tmp/build/80754af9/six_1644875935023/work
        torch==2.4.0
        """
    source = "import diff_gaussian_rasterization, octree_ops, six\nimport nvdiffrast.torch\n"
    result = initialised({"requirements.txt": freeze, "net.py": source}, "A100")
    assert result.pip == ["six"]
    for line, name in enumerate(("diff-gaussian-rasterization", "nvdiffrast", "octree-ops"), 1):
        assert f":{line}: {name} was built from a folder on its author" in result.said("not-placed")


def test_build_options_are_carried_over_or_reported(initialised):
    dockerfile = """\
        FROM pytorch/pytorch:1.13.1-cuda11.6-cudnn8-devel
        RUN apt-get update && apt-get -y install libopenblas-dev
        RUN pip install git+https://example.org/lab/mmdetection3d.git@v1.1.0
        RUN TORCH_CUDA_ARCH_LIST="7.0" FAST=1 API_TOKEN=1 pip install git+https://example.org/lab/MinkowskiEngine \\
            --install-option="--force_cuda" --install-option="--blas=openblas" --install-option="--inc=$HOME"
        """  # noqa: E501
    result = initialised({"Dockerfile": dockerfile, "net.py": "import mmdet3d, MinkowskiEngine"})
    engine = result.packages["minkowskiengine"]
    assert engine["arguments"] == ["--force_cuda", "--blas=openblas"]
    assert (engine["headers"], engine["env"]) == (["openblas"], {"FAST": "1"})
    lost = "Dockerfile:4: the build settings --inc=$HOME were not carried over to minkowskiengine"
    assert result.said("not-placed") == lost


@pytest.mark.parametrize(
    ("commands", "more"),
    [
        (["git clone URL", "cd boxes", "git checkout v0.17", "python setup.py install"], {}),
        (["git clone -b v0.17 URL /tmp/b", "pip install /tmp/b/"], {}),
        (
            ["cd $HOME && git clone URL && cd boxes", "git checkout tags/v0.17; pip install -e ."],
            {},
        ),
        (["git clone -b v0.17 URL", "cd boxes/python", "pip install ."], {"subdir": "python"}),
    ],
)
def test_a_clone_that_is_installed(initialised, commands, more):
    address = "https://example.org/lab/boxes.git"
    files = {
        "README.md": "# Detector\nSetup is on [this page](docs/install.md).",
        "docs/install.md": "# Setup\n" + code(*commands).replace("URL", address),
        "net.py": "from boxes.core import nms",
    }
    result = initialised(files)
    assert result.packages == {"boxes": {"git": address, "rev": "v0.17", "port": "true", **more}}
    assert result.findings == []


@pytest.mark.parametrize("install", ["pip install -e .", "cd ops && python setup.py install"])
def test_the_repositorys_own_clone_under_another_name(initialised, install):
    notes = code("git clone https://example.org/lab/Paper.git", "cd Paper", install)
    files = {"README.md": notes, "setup.py": "setup(name='x')", "ops/setup.py": setup_py("o", "o")}
    assert initialised(files).packages == {"o": {"path": "./ops", "port": "true"}}


def test_a_script_for_several_systems(initialised):
    script = """\
        if [ "$PLATFORM" = "hip" ] ; then
            pip install torch==2.4.1 amdsmi
        else
            pip install torch==2.3.1
        fi
        case $TORCH in
            2.0.1) pip install einops==0.6 ;;
            2.3.1) pip install einops==0.8 ;;
        esac
        """
    result = initialised({"setup.sh": script})
    assert (result.recipe["torch"], result.pip, result.findings) == (
        "2.3.1",
        ["einops"],
        [],
    )


def test_tools_for_one_data_set_are_left_out_with_their_line(initialised):
    notes = "".join(
        (
            "# Detector\n## News\nUse `pip install gpustat`.\n## Installation\n",
            code("pip install einops", "# optional: a viewer", "pip install mayavi"),
            "## Data sets\n### Roads\n",
            code("conda create -n roads python=3.7", "pip install roads-devkit==1.0 av2==0.2.0"),
        )
    )
    source = "import av2\ndef load():\n    import roads\n"
    result = initialised(
        {"README.md": notes, "requirements.txt": "python==3.9", "train.py": source}
    )
    assert (result.recipe["python"], result.pip) == ("3.9", ["av2==0.2.0", "einops"])
    places = [line.partition(": it is")[0] for line in result.said("left-out").splitlines()]
    assert places == [
        *("README.md:3: left out gpustat", "README.md:8: left out mayavi"),
        "README.md:14: left out roads-devkit",
    ]
    optional = [line.split()[1] for line in result.text.splitlines() if "(optional)" in line]
    assert optional == ["einops"]


def test_a_project_that_is_carried_along_is_built_only_if_needed(initialised):
    other = {"README.md": "", "requirements.txt": "deepspeed", "net.py": "import pandas, voxels"}
    other |= {"ops/setup.py": setup_py("voxels", "voxels")}
    files = {f"other/{name}": text for name, text in other.items()}
    result = initialised(files | {"train.py": "def backbone():\n    import other.net"})
    assert (result.packages, result.pip) == ({}, [])
    assert "left out the extension voxels: it belongs to other" in result.said("left-out")
    result = initialised(files | {"train.py": "import other.net"})
    assert (list(result.packages), result.pip) == (["voxels"], ["pandas"])


def test_the_same_sources_are_compiled_once_with_their_headers(initialised):
    files = {
        "setup.py": setup_py("groups", "groups.ops").replace("a.cu", "groups/ops/a.cu"),
        "groups/ops/setup.py": setup_py("groups_op", "groups_op"),
        "groups/ops/a.cu": "#include <google/dense_hash_map>\n#include <glm/glm.hpp>",
        "groups/ops/glm/glm.hpp": "",
    }
    assert initialised(files).packages == {
        "groups": {"path": ".", "port": "true", "headers": ["sparsehash"]}
    }


def test_a_module_that_only_cmake_builds_is_reported(initialised):
    result = initialised({"fast/CMakeLists.txt": "project(a)\npybind11_add_module(fast a.cpp)"})
    assert (
        result.said("not-placed")
        == "fast/CMakeLists.txt:2: the module fast is built by CMake alone"
    )


def test_a_package_that_has_dropped_the_module_is_not_built(initialised):
    files = {"requirements.txt": "git+https://example.org/apex", "a.py": "from apex import amp"}
    result = initialised(files)
    assert result.packages == {}
    assert result.said("not-placed") == "a.py:1: apex was left out: it no longer has apex.amp"
    assert "apex" in initialised(files | {"a.py": "from apex import optimizers"}).packages


OLD_CODE = "from torch._six import inf\nimport numpy as np\nx = np.zeros(1, np.float)\n"


def test_what_would_break_is_avoided_where_the_gpu_allows(initialised):
    files = {"a.py": OLD_CODE, "requirements.txt": "torch>=1.9"}
    result = initialised(files, "A100")
    assert (result.recipe["torch"], result.pip) == ("1.13.1", ["numpy<1.24"])
    assert "a.py:1: kept torch below 2.0, which breaks torch._six" in result.said("changed")
    result = initialised(files, "H100")
    assert result.recipe["torch"] >= "2" and result.pip == ["numpy<1.24"]
    assert result.recipe["python"] <= "3.9" and result.recipe["python"] != "3.12"


def test_the_authors_own_pin_outweighs_a_break(initialised):
    result = initialised({"a.py": OLD_CODE, "requirements.txt": "torch==2.3.1\nnumpy==1.26.4"})
    assert (result.recipe["torch"], result.pip) == ("2.3.1", ["numpy==1.26.4"])


def commit(folder, day, files):
    write_files(folder, files)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", day]):
        env = os.environ | {"GIT_AUTHOR_DATE": f"{day}T12:00:00Z"}
        subprocess.run([*git, *command], check=True, env=env, capture_output=True)


@pytest.mark.parametrize(("install", "is_own"), [("./ops", True), ("./other", False)])
def test_a_fork_under_another_name_builds_its_own_extensions(tmp_path, install, is_own):
    notes = code(
        "git clone https://example.org/lab/Paper.git", "cd Paper", f"pip install {install}"
    )
    files = {"README.md": notes, "ops/setup.py": setup_py("o", "o"), "other/a.py": ""}
    commit(tmp_path, "2023-05-20", files)
    fork = "https://example.org/me/thesis.git"
    subprocess.run(["git", "-C", tmp_path, "remote", "add", "origin", fork], check=True)
    text = init(tmp_path, gpus=["A100"]).file.read_text()
    assert "o: {path: ./ops" in text and ("{git: " not in text) == is_own


def test_the_date_is_that_of_the_code_and_chooses_torch_and_python(tmp_path):
    def written():
        return init(tmp_path, gpus=["A100"], force=True).file.read_text()

    commit(tmp_path, "2023-05-20", {f"m{number}.py": "import torch" for number in range(12)})
    commit(tmp_path, "2026-01-01", {"README.md": "Accepted!", "m0.py": "import torch  # typo"})
    for line in ("as_of: 2023-05-20 ", "torch: 2.0.1\n", 'python: "3.9"'):
        assert line in written()
    commit(tmp_path, "2024-05-01", {"requirements.txt": "einops"})
    for line in ("as_of: 2024-05-01 ", "torch: 2.3.1\n", '"setuptools <81"'):
        assert line in written()


def test_with_no_history_the_date_is_that_of_its_torch(initialised):
    files = {"requirements.txt": "torch==2.1.2\ndiffusers==0.11.1", "a.py": "import diffusers"}
    assert initialised(files).recipe["as_of"] == "2024-01-30"
    assert "as_of" not in initialised({"requirements.txt": "torch>=2.1"}).recipe


def test_a_comment_of_several_lines_makes_its_block_optional(initialised):
    notes = code("pip install einops", "# Optional: add", "# - a viewer", "pip install viser")
    assert initialised({"README.md": f"## Installation\n{notes}"}).pip == ["einops"]


def test_the_page_of_one_data_set_installs_only_what_a_main_script_needs(initialised):
    files = {
        "README.md": "[Roads](docs/ROADS.md)\n## Installation\n" + code("pip install einops"),
        "docs/ROADS.md": "## Prerequisites\n" + code("pip install roads-devkit h5py==3.9.0"),
        "train.py": "import h5py",
    }
    assert initialised(files).pip == ["einops", "h5py==3.9.0"]


def test_a_block_of_bare_names_is_a_list(initialised):
    notes = "## Installation\n" + code("opencv-python", "mayavi (to look at it)", "done")
    assert initialised({"README.md": notes}).pip == ["opencv-python"]


def test_a_misspelt_list_is_no_warning(initialised):
    files = {"README.md": code("pip install -r requirement.txt"), "requirements.txt": "einops"}
    [finding] = initialised(files).findings
    assert (finding.severity, finding.line) == ("note", 2)


def test_a_freeze_loses_what_is_costly_and_never_imported(initialised):
    costly = "torch==2.1.2\npytorch3d==0.7.5\ntensorflow-gpu==2.8.0\ntorch-scatter==2.1.2\n"
    files = {"requirements.txt": costly, "train.py": "import torch_geometric"}
    assert initialised(files).pip == ["tensorflow==2.8.0", "torch-geometric"]
    files["requirements.txt"] += "".join(f"small{number}==1.0\n" for number in range(30))
    result = initialised(files)
    assert list(result.packages) == ["torch-scatter"] and "small0==1.0" in result.pip
    assert ":3: left out tensorflow, which is large" in result.said("left-out")


def test_an_old_commit_of_a_library_that_only_its_wheels_can_replace(initialised):
    notes = code(
        "git clone https://example.org/traveller59/spconv.git",
        "cd spconv && git checkout 1234567",
        "python setup.py bdist_wheel",
        "cd ./dist && pip install *",
    )
    result = initialised({"INSTALL.md": notes, "net.py": "import spconv\nspconv.SparseModule"})
    assert (result.packages, result.said("not-placed")) == ({"spconv": "any"}, "")


def test_a_version_that_another_pin_asserts_does_not_move_with_torch(initialised):
    listed = "torch==1.9.1\nmmcv-full==1.4.0\n"
    assert initialised({"requirements.txt": listed}, "H100").packages["mmcv-full"] == "1.7.2"
    result = initialised({"requirements.txt": f"{listed}mmdet==2.14.0"}, "H100")
    assert result.packages["mmcv-full"] == {"sdist": "1.4.0", "port": "true"}
    assert "as mmdet may refuse a later one" in result.said("changed")


def test_options_that_the_catalog_gives_anyway_are_not_missed(initialised):
    line = (
        "pip install git+https://example.org/NVIDIA/MinkowskiEngine --install-option=--force_cuda"
    )
    assert initialised({"README.md": code(line)}).said("not-placed") == ""


def test_an_extension_with_an_empty_submodule_is_built_only_if_required(initialised):
    files = {"mlp/setup.py": setup_py("mlp", "_mlp"), "mlp/.gitmodules": "path = deps/tiles"}
    result = initialised(files | {"train.py": "def fast():\n    import _mlp"})
    assert result.packages == {} and "mlp/deps/tiles is empty" in result.said("not-placed")
    assert "mlp" in initialised(files | {"train.py": "import _mlp"}).packages
