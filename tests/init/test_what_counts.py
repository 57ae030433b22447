"""Which of a repository's commands count, and what of them may be copied."""

import pytest

from envbuild.core.errors import InputError
from envbuild.init.run import init

EXTENSION = """\
    from setuptools import setup
    from torch.utils.cpp_extension import CUDAExtension
    setup(name="ops", ext_modules=[CUDAExtension("ops", ["a.cu"])])
    """


@pytest.mark.parametrize(
    "line",
    [
        "cd ops && python setup.py install --fast --api-key=Hunter22",
        "cd ops && python setup.py install --fast --token Hunter22",
        "pip install ./ops --global-option=--fast --global-option=--password=Hunter22",
        "pip install ./ops --global-option='--fast --password Hunter22' -C token=Hunter22",
        "pip install ./ops --global-option=--fast --password Hunter22",
    ],
)
def test_a_secret_option_is_not_copied(initialised, line):
    result = initialised({"install.sh": line, "ops/setup.py": EXTENSION, "train.py": "import ops"})
    assert result.packages["ops"]["arguments"] == ["--fast"]
    assert "hunter22" not in f"{result.text} {result.written.findings}".lower()


@pytest.mark.parametrize(
    "line",
    [
        'RUN ["pip","install","einops","--password","Hunter22"]',
        'RUN ["pip","install","einops","--password","Hunter22",]',
        "RUN /opt/pip install einops --api-key Hunter22",
        "RUN conda install numpy --token Hunter22",
        "RUN pip install einops HF_TOKEN=Hunter22",
        "RUN pip install https://example.org/a-1-py3-none-any.whl?token=Hunter22",
        "RUN pip install git+https://example.org/a.git?token=Hunter22",
        "RUN git clone https://me:Hunter22@example.org/a.git && pip install ./a",
    ],
)
def test_a_secret_in_a_command_is_not_repeated(initialised, line):
    result = initialised({"Dockerfile": line})
    assert "hunter22" not in f"{result.text} {result.written.findings}".lower()


@pytest.mark.parametrize(
    ("script", "version"),
    [
        ("pip install timm==0.3.2\npip install timm==0.6.12", "0.6.12"),
        ("pip install timm==0.3.2\npip install timm", "0.3.2"),
        ("pip install timm==0.3.2 || pip install timm==0.6.12", "0.3.2"),
        ("pip install timm==0.3.2\nif [ -f x ]; then pip install timm==0.6.12; fi", "0.3.2"),
        ("if x; then pip install timm==0.3.2; pip install timm==0.6.12; fi", "0.6.12"),
        ("pip install timm==0.3.2\nconda activate other\npip install timm==0.6.12", "0.3.2"),
        ("pip install timm==0.3.2\npip install --dry-run timm==0.6.12 einops", "0.3.2"),
        ("pip install timm==0.3.2 einops && pip uninstall -y einops", "0.3.2"),
    ],
)
def test_what_a_script_leaves_installed(initialised, script, version):
    assert initialised({"install.sh": script}).pip == [f"timm=={version}"]


def test_the_functions_of_a_sourced_script_count(initialised):
    files = {"install.sh": ". deps.sh\nget", "deps.sh": "get() { pip install einops; }"}
    assert initialised(files).pip == ["einops"]


def test_the_stages_that_reach_the_last_image(initialised):
    dockerfile = """\
        FROM python:3.7 AS docs
        RUN pip install timm==0.3.2 sphinx
        FROM python:3.8 AS builder
        RUN pip install h5py einops==0.3.0
        FROM python:3.10 AS base
        RUN ["pip", "install", "torch==2.0.1", "einops==0.4.1"]
        FROM base
        COPY --from=builder /opt /opt
        RUN ["bash", "-c", "pip install yacs"]
        RUN pip install \\
            # the backbone
            timm==0.6.7
        """
    result = initialised({"Dockerfile": dockerfile})
    assert result.recipe["python"] == "3.10"
    assert result.pip == ["einops==0.4.1", "h5py", "timm==0.6.7", "yacs"]


def test_a_code_block_wins_over_a_sentence(initialised):
    readme = """\
        Do **NOT** run `pip install yacs`. If you do not have it, run `pip install einops`.
        We once used `pip install timm==0.9.2`.
        ```
        pip install timm==0.4.5
        ```
        """
    assert initialised({"README.md": readme}).pip == ["einops", "timm==0.4.5"]


def test_a_lock_is_known_by_its_keys(initialised):
    lock = """\
        # written by hand
        requires-python=">=3.9"
        version=1
        [[package]]
        name="timm"
        version="0.6.12"
        source={registry="https://example.org/simple"}
        """
    assert initialised({"uv.lock": lock}).pip == ["timm==0.6.12"]


def test_a_damaged_lock_is_not_taken_for_requirements(tmp_path):
    (tmp_path / "uv.lock").write_text("version=1\n")
    with pytest.raises(InputError):
        init(tmp_path, gpus=["A100"], source=tmp_path / "uv.lock")
