"""Repositories with the shapes that papers' have."""

from envbuild.init.recipe_file import RecipeFile

KNN_WHEEL = (
    "https://github.com/unlimblue/KNN_CUDA/releases/download/0.2/KNN_CUDA-0.2-py3-none-any.whl"
)


def setup_py(name, module, kind="CUDAExtension"):
    return (
        f"from setuptools import setup\nfrom torch.utils.cpp_extension import {kind}\n"
        f"setup(name={name!r}, ext_modules=[{kind}(name={module!r}, sources=['a.cu'])])\n"
    )


# `pip freeze > requirements.txt` in PowerShell.
FREEZE = {
    "requirements.txt": f"""\
--extra-index-url https://example.org/whl/cu113
-i https://mirror.example.org/simple
torch==1.12.1+cu113
torchvision==0.13.1+cu113
numpy==1.19.2
timm==0.4.5
opencv_python>=4.1  # for masks
KNN-CUDA @ {KNN_WHEEL}
pointnet2-ops==3.0.0
chamfer==2.0.0
sklearn==0.0
pywin32==305
certifi @ file:///C:/b/certifi
-e git+https://example.org/team/CLIP.git@a9b1bf5#egg=clip
pytorch3d @ git+https://github.com/facebookresearch/pytorch3d.git@v0.7.2
torch-scatter==2.0.9+pt112cu113
spconv-cu113==2.1.21
torchtext==0.13.1
https://example.org/viewer-1.0-cp38-cp38-win_amd64.whl
https://example.org/tools-1.0-py3-none-any.whl
h5py==3.1.0 \\
    --hash=sha256:abc
""".replace("\n", "\r\n").encode("utf-16"),
    "extensions/chamfer_dist/setup.py": setup_py("chamfer", "chamfer"),
    "main.py": "import chamfer, clip, cv2, pytorch3d, torch_scatter\n",
}

RANGES = {
    "README.md": """\
        PyTorch >= 1.7.0 < 1.11.0;
        python >= 3.7;
        CUDA >= 9.0;
        ```
        pip install -r requirements.txt
        pip install "git+https://github.com/erikwijmans/Pointnet2_PyTorch.git#egg=pointnet2_ops"
        ```
        Run `pip install einops` and then train.
        """,
    "requirements.txt": "argparse\nopen3d==0.9\ntimm==0.4.5 \n",
    "datasets/__init__.py": "",
    "segmentation/main.py": "import provider\nfrom datasets import shapes\n",
    "segmentation/models/net.py": "import provider\n",
    "segmentation/provider.py": "",
}

EXPORT = {
    "environment.yml": """\
        channels: [pytorch, defaults]
        dependencies:
          - _libgcc_mutex=0.1=main
          - cudatoolkit=11.1.74=h6bb024c_0
          - libpng=1.6.37=hbc83047_0
          - numpy=1.20.1=py38h93e21f0_0
          - pillow=8.2.0=py38he98fc37_0
          - python=3.8.8=hdb3f193_4
          - pytorch=1.8.1=py3.8_cuda11.1_cudnn8.0.5_0
          - pytorch3d=0.6.1=py38_cu111_pyt181
          - six=1.15.0=py38h06a4308_0
          - pip:
            - absl-py==0.13.0
            - my-paper==0.1
            - -e .
        """,
    "setup.py": "from setuptools import setup\nsetup(name='my_paper', install_requires=['einops'])",
    "train.py": "import PIL, numpy, pytorch3d\n",
}

SUBMODULES = {
    "environment.yaml": """\
        dependencies:
          - python=3.10
          - pytorch::pytorch=2.0
          - pytorch-cuda=11.8
          - pyg::pytorch-scatter
          - sparsehash
          - scipy=1.10
          - pip:
            - -r requirements.txt
            - submodules/rasterizer
            - submodules/simple-knn
        """,
    "requirements.txt": "numpy>=2\n",
    "submodules/simple-knn/setup.py": setup_py("simple_knn", "simple_knn._C"),
    "train.py": "import simple_knn._C, torch_scatter\n",
}

PYPROJECT = {
    "pyproject.toml": """\
        [project]
        name = "clouds"
        requires-python = ">=3.9,<3.12"
        dependencies = ["torch>=2.0", "trimesh[easy]>=4", "pywinpty; sys_platform == 'win32'"]
        optional-dependencies.dev = ["pytest"]
        [tool.uv.sources]
        torch = {index = "gpu"}
        [[tool.uv.index]]
        name = "gpu"
        url = "https://example.org/whl/cu121"
        """,
    "src/clouds/__init__.py": "import clouds.io\nimport mystery\n",
    "README.md": "pip install -e .[dev]\npip install clouds\n",
}

POETRY = {
    "pyproject.toml": """\
        [tool.poetry.dependencies]
        python = "^3.8"
        torch = {version = "~1.13", source = "gpu"}
        scipy = "^1.9"
        rich = ">=12 <14"
        ops = {git = "https://example.org/ops.git", tag = "v1"}
        wandb = {version = "*", optional = true}
        """
}

OLD_NOTES = {
    "README.md": """\
        $ conda create -n a python=3.6 -y
        conda install pytorch==1.4.0 torchvision cudatoolkit=10.1 -c pytorch
        conda install -c bottler nvidiacub
        conda install pytorch3d -c pytorch3d
        sudo apt-get install -y libgl1-mesa-glx gcc-7
        pip install torch-cluster==1.5.4 \\
            torch_geometric
        pip install pointnet2_ops_lib/.
        pip install https://data.pyg.org/whl/torch_sparse-0.6.1%2Bcu101-cp36-cp36m-linux_x86_64.whl
        """,
    "pointnet2_ops_lib/setup.py": setup_py("pointnet2_ops", "pointnet2_ops._ext"),
}

DOCKERFILE = {
    "Dockerfile": """\
        FROM pytorch/pytorch:1.13.1-cuda11.6-cudnn8-devel
        RUN apt-get update && apt-get install -y libgl1
        RUN pip install --no-cache-dir open3d
        """
}

DAMAGED = {
    "environment.yml": "dependencies: [",
    "pyproject.toml": "[[",
    "setup.cfg": "no section",
    "setup.py": "print 'Python 2'",
    "old.py": "import cv2\nprint 'Python 2'",
    "requirements.txt": "-r requirements.txt\n-r gone.txt\n???\nnumpy>2,<1\ntqdm\n",
}

EVERY = {
    "freeze": FREEZE,
    "ranges": RANGES,
    "export": EXPORT,
    "submodules": SUBMODULES,
    "pyproject": PYPROJECT,
    "poetry": POETRY,
    "old-notes": OLD_NOTES,
    "dockerfile": DOCKERFILE,
    "damaged": DAMAGED,
    "empty": {},
}


def unedited_body(path):
    """Return a recipe's text below its checksum, or None if a person has edited it."""
    file = RecipeFile.read(path)
    return file.body if file.is_unedited() else None
