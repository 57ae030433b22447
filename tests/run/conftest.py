import pytest

from envbuild.core.files import remove_tree
from tests.support.tiny import Lab


@pytest.fixture(scope="session")
def make_project(torch_index, tmp_path_factory):
    """Build the tiny environment as the recipe of a repository."""
    made = []

    def make(**fields):
        made.append(lab := Lab(tmp_path_factory.mktemp("project")))
        lab.recipe = lab.folder / "envbuild.yaml"
        lab.write({".git/HEAD": "", "tools/deep/note": ""}, name=lab.name, **fields)
        lab.make(env={"ENVBUILD_TORCH_INDEX": torch_index})
        return lab

    yield make
    for lab in made:
        lab("run", "--drop-pip")
        lab.remove_images()
        remove_tree(lab.folder)


@pytest.fixture(scope="session")
def project(make_project):
    return make_project(env={"PINNED": "by the recipe", "OPEN": "by the recipe"})


@pytest.fixture(params=["docker", pytest.param("host", marks=pytest.mark.full)])
def engine(request):
    if request.param == "docker":
        request.getfixturevalue("docker_client")
    return f"--engine={request.param}"
