"""Real torch with `dev: true`, in containers that have no network and no compiler of their own."""

import json
import shutil
from pathlib import Path

import pytest

from envbuild.core.files import remove_tree
from tests.support.common import (
    container_output,
    envbuild_json,
    remove_images,
    statuses,
    write_recipe,
)

pytestmark = pytest.mark.full

CPU = ("tools", "load_cpp", "compile_model", "install_editable")
RECIPES = {
    "cu121": ({"torch": "2.4.1", "torch_from": "pypi"}, (*CPU, "load_cuda", "triton_launcher")),
    "cu118": ({"torch": "2.3.1", "cuda": "11.8"}, ("load_cuda", "install_editable")),
    "cpu": ({"torch": "2.3.1", "cuda": "cpu"}, ("compile_model", "install_editable")),
}
_BARE = "! command -v gcc && ! test -e /usr/include/stdio.h"


@pytest.fixture(scope="module", params=RECIPES)
def made(request, docker_client, tmp_path_factory):
    (fields, tasks), folder = RECIPES[request.param], tmp_path_factory.mktemp("dev")
    recipe = folder / f"dev-{request.param}.yaml"
    write_recipe(recipe, python="3.11", gpus="A100", dev=True, **fields)
    report = envbuild_json("make", recipe, "--out", folder)
    yield report, tasks
    remove_images(report["image"])
    remove_tree(folder)


def run_tasks(client, image, folder, start, tasks, **options):
    work = shutil.copytree(Path(__file__).parent / "work", folder / "work")
    for path in (work, *work.rglob("*")):
        path.chmod(0o777)
    output = container_output(
        client,
        image,
        ["sh", "-ec", f"{start}\npython tasks.py {' '.join(tasks)}"],
        working_dir="/work",
        environment={"HOME": "/work", "USER": "u", "TORCHINDUCTOR_CACHE_DIR": "/work/inductor"},
        volumes=[f"{work}:/work", *options.pop("volumes", ())],
        **options,
    ).decode()
    print(output)
    assert [task for task in tasks if f"{task}: done" not in output] == []
    return work


def test_an_installed_bundle_compiles(made, docker_client, base_image, tmp_path):
    report, tasks = made
    prefix = "/work/a/pré+fix@1"
    start = (
        f"{_BARE} || exit 1\ntar -xf /bundle.tar\nsh {report['name']}/install.sh --no-compile "
        f"{prefix}\n. {prefix}/bin/activate\npython {report['name']}/smoke.py --json smoke.json"
    )
    volumes = [f"{report['bundle'][0]['path']}:/bundle.tar:ro"]
    options = {"volumes": volumes, "user": "4321", "shm_size": "1g"}
    try:
        work = run_tasks(docker_client, base_image, tmp_path, start, tasks, **options)
        results = json.loads((work / "smoke.json").read_text())
        assert statuses(results) == statuses(report)
        assert statuses(results)["extension envbuild_dev"] == "passed"
    finally:
        remove_tree(tmp_path)


def test_the_image_compiles(made, docker_client, tmp_path):
    report, tasks = made
    run_tasks(docker_client, report["image"], tmp_path, "", [t for t in tasks if t != "load_cpp"])
