import shutil
import uuid
from pathlib import Path

import pytest

from tests.support import remove_images, write_recipe


@pytest.fixture
def answer(tmp_path):
    """A C extension that compiles in a moment."""
    return shutil.copytree(Path(__file__).parent / "answer", tmp_path / "answer")


@pytest.fixture
def variant(cpu_build, tmp_path):
    """Write a recipe that extends cpu-pt200, whose layers are then at hand."""
    path = tmp_path / f"variant-{uuid.uuid4().hex[:8]}.yaml"
    yield lambda **fields: write_recipe(path, extends="cpu-pt200", **fields)
    remove_images(f"envbuild/{path.stem}", f"envbuild/{path.stem}:core")


@pytest.fixture
def no_docker(tmp_path):
    return {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
