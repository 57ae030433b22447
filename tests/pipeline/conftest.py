import shutil
from pathlib import Path

import pytest

from tests.support.common import write_recipe
from tests.support.tiny import Lab


@pytest.fixture
def answer(tmp_path):
    """A C extension that compiles in a moment."""
    return shutil.copytree(Path(__file__).parent / "answer", tmp_path / "answer")


@pytest.fixture(scope="session")
def tiny_build(torch_index, tmp_path_factory):
    """Puts the tiny environment's layers and compilers into the cache."""
    lab = Lab(tmp_path_factory.mktemp("tiny"))
    shutil.copytree(Path(__file__).parent / "answer", lab.folder / "answer")
    lab.write({"answer/note.txt": lab.name}, packages={"answer": {"path": "answer"}})
    lab.make(env={"ENVBUILD_TORCH_INDEX": torch_index})
    lab.remove_images()


@pytest.fixture
def variant(tiny_build, lab):
    """Write a recipe on the tiny environment."""
    return lab.write


@pytest.fixture
def real_variant(cpu_build, lab):
    """Write a recipe that extends cpu-pt200, whose layers are then at hand."""
    return lambda **fields: write_recipe(lab.recipe, extends="cpu-pt200", **fields)


@pytest.fixture
def no_docker(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
