"""Uncommon ways to say common things, each in a tiny invented repository."""

import os

import pytest

from envbuild.core.events import Notice, listening
from envbuild.pipeline.auto_init import ensure_recipe
from tests.support.common import write_files


def test_options_before_install_and_conda_run(initialised):
    readme = """\
        ```
        python -m pip --no-cache-dir install torch==1.13.1 timm==0.4.5
        conda run -n x pip install einops
        ```
        """
    result = initialised({"README.md": readme})
    assert (result.recipe["torch"], result.pip) == ("1.13.1", ["einops", "timm==0.4.5"])


def test_a_script_with_a_variable_and_a_loop(initialised):
    script = """\
        TORCH=1.13.1
        pip install torch==${TORCH}
        for package in easydict termcolor; do
            pip install $package
        done
        """
    result = initialised({"install.sh": script})
    assert (result.recipe["torch"], result.pip) == ("1.13.1", ["easydict", "termcolor"])
    assert result.written.findings == []


def test_the_variables_of_a_dockerfile(initialised):
    result = initialised({"Dockerfile": "ARG TORCH=1.13.1\nRUN pip install torch==$TORCH"})
    assert result.recipe["torch"] == "1.13.1"


@pytest.mark.parametrize(("subject", "pip"), [("dataloader", ["h5py"]), ("dataset", [])])
def test_a_data_loader_is_no_side_topic(initialised, subject, pip):
    readme = f"## Setup\n`pip install einops`\n### Packages for the {subject}\n`pip install h5py`"
    assert initialised({"README.md": readme}).pip == ["einops", *pip]


def test_an_extension_under_an_alias(initialised):
    setup = """\
        from setuptools import setup
        from torch.utils.cpp_extension import CUDAExtension as Ext
        setup(name="ops", ext_modules=[Ext("ops_cuda", ["a.cu"])])
        """
    result = initialised({"ops/setup.py": setup, "train.py": "import ops_cuda"})
    assert result.packages == {"ops": {"path": "./ops", "port": "true"}}


def test_install_requires_from_a_file(initialised):
    setup = "setup(name='paper', install_requires=open('deps.txt').read().splitlines())"
    result = initialised({"setup.py": setup, "deps.txt": "timm==0.4.5"})
    assert result.pip == ["timm==0.4.5"]
    assert "deps.txt" in result.recipe["read_from"]


def test_a_packages_version_is_not_taken_for_pythons(initialised):
    result = initialised({"requirements.txt": 'h5py==3.1.0; python_version >= "3.7"'})
    assert result.pip == ["h5py==3.1.0"]


def test_a_project_that_git_ignores_is_built_if_a_command_installs_it(initialised):
    files = {
        ".gitignore": "clones/",
        "README.md": "`pip install ./clones/ops`",
        "clones/ops/setup.py": "setup(name='fast', ext_modules=[Extension('fast', ['a.c'])])",
    }
    assert initialised(files).packages == {"fast": {"path": "./clones/ops", "port": "true"}}


def test_an_unreadable_file_is_named_once(tmp_path, monkeypatch):
    write_files(tmp_path, {"train.py": "import torch", "private.py": ""})
    # Permissions do not stop root, who may be running the tests.
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode: "private.py" not in str(path) and access(path, mode)
    )
    events = []
    with listening(events.append):
        ensure_recipe(str(tmp_path), ["cpu"], None, writes=True, offline=True)
    notices = [event.text for event in events if isinstance(event, Notice)]
    assert len([text for text in notices if "private.py" in text]) == 1
