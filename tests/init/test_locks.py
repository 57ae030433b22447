"""Other tools' locks, and `init --from`.

The files in locks/ were written by uv, Poetry, pixi, conda-lock and Pipenv. They are cut down to a
few packages or wheels, and their hosts are replaced.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuild.core.errors import InputError
from envbuild.init.run import init
from envbuild.pipeline.auto_init import ensure_recipe
from tests.init.repositories import setup_py
from tests.support.common import envbuild_json, write_files

LOCKS = Path(__file__).with_name("locks")
TRAIN = {"train.py": "import torch, numpy, einops"}
OPS = {"ops/pyproject.toml": '[project]\nname = "toy-ops"\nversion = "0.1"'}
COMMIT = "5d4d1d60a392dcafc5a96dc6718888adbf2a1940"
FROM_SOURCE = {
    "gitlib": {"git": "https://example.org/gitlib", "rev": COMMIT, "port": "true"},
    "toy-ops": {"path": "./ops", "port": "true"},
}


def locks(*names):
    return {name: (LOCKS / name).read_bytes() for name in names}


def pyproject(*requirements):
    return {"pyproject.toml": f'[project]\nname = "toy"\ndependencies = {list(requirements)}'}


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml"])
def test_a_lock_for_pip_gives_versions_and_sources(initialised, name):
    files = TRAIN | OPS | locks(name) | pyproject("torch>=2.1", "einops", "toy-ops")
    result = initialised(files, "A100")
    assert result.versions == ("2.3.1", "12.1", "3.12")
    assert {"einops==0.8.0", "numpy==2.3.1"} <= set(result.pip)
    assert not [line for line in result.pip if line.startswith(("colorama", "termcolor", "toy"))]
    assert result.packages == FROM_SOURCE
    assert result.recipe["indexes"] == [{"extra-index-url": "https://example.org/simple"}]
    assert name in result.recipe["read_from"] and result.written.findings == []


def test_the_projects_python_chooses_among_a_locks_versions(initialised):
    result = initialised(TRAIN | OPS | locks("uv.lock") | {".python-version": "3.10.4\n"})
    assert result.recipe["python"] == "3.10" and "numpy==2.2.6" in result.pip
    assert "iniconfig" not in result.text


def test_a_lock_that_its_project_has_left_behind_is_set_aside(initialised):
    result = initialised(TRAIN | OPS | locks("uv.lock") | pyproject("torch==2.5.1", "einops"))
    assert (result.recipe["torch"], result.pip) == ("2.5.1", ["einops", "numpy"])
    assert [departure["at"] for departure in result.recipe["departures"]] == ["uv.lock"]


def test_a_lock_wins_over_a_list_that_nothing_names(initialised):
    old = {"environment.yml": "dependencies: [python=3.8, pytorch=1.10, suitesparse]"}
    result = initialised(TRAIN | OPS | locks("uv.lock") | old)
    assert result.recipe["torch"] == "2.3.1" and "conda" not in result.recipe


def test_poetrys_lock_agrees_with_its_alternatives(initialised):
    project = """\
        [tool.poetry.dependencies]
        numpy = [{version = "<2", python = "<3.10"}, {version = ">=2", python = ">=3.10"}]
        """
    result = initialised(TRAIN | OPS | locks("poetry.lock") | {"pyproject.toml": project})
    assert result.recipe["python"] == "3.11"
    assert result.pip == ["einops==0.7.0", "numpy==2.0.2", "tqdm==4.70.2"]
    assert result.packages == FROM_SOURCE and result.findings == []


@pytest.mark.parametrize(
    ("names", "versions", "pip", "conda"),
    [
        (["pixi.toml"], "2.0.0 11.7 3.9", "einops<0.8,>=0.6 numpy", ["ffmpeg"]),
        (
            ["pixi.toml", "pixi.lock"],
            "2.0.0 11.7 3.9",
            "einops==0.7.0 numpy==1.26.4",
            ["ffmpeg 6.1.1.*"],
        ),
        (["conda-lock.yml"], "2.1.2 11.8 3.10", "einops==0.7.0 numpy==1.26.4 tqdm==4.70.0", None),
        (["spec-file.txt"], "2.1.2 11.8 3.10", "einops==0.7.0 numpy==1.26.4", None),
    ],
)
def test_condas_kinds(initialised, names, versions, pip, conda):
    result = initialised(TRAIN | locks(*names), "A100")
    assert (" ".join(result.versions), " ".join(result.pip)) == (versions, pip)
    assert result.recipe.get("conda") == conda


def test_pipenvs_lock(initialised):
    result = initialised(locks("Pipfile.lock") | {"Pipfile": '[packages]\neinops = "<0.8"'})
    assert result.pip == ["einops==0.7.0", "tqdm==4.70.2"]


@pytest.mark.parametrize(
    "content",
    [
        "einops==0.7.0\ntorch==2.3.1+cu118\n",
        "Package Version\n------- -------\neinops  0.7.0\ntorch   2.3.1+cu118\n",
        "# Name  Version  Build  Channel\neinops  0.7.0  pypi_0  pypi\n"
        "pytorch  2.3.1  py3.10_cuda11.8_cudnn8.7.0_0  pytorch\n",
    ],
    ids=["pip freeze", "pip list", "conda list"],
)
def test_a_freeze_under_any_name(initialised, content):
    result = initialised({"what-i-had.txt": content, "classes.txt": "torch\nchair\n"}, "A100")
    assert (result.versions[:2], result.pip) == (("2.3.1", "11.8"), ["einops==0.7.0"])


@pytest.mark.parametrize("name", sorted(file.name for file in LOCKS.iterdir()))
def test_a_damaged_lock_is_reported_and_skipped(initialised, name):
    content = (LOCKS / name).read_text().replace("linux-64", "win-64")
    if name != "spec-file.txt":
        content = content[: len(content) // 2] + "\n[[{"
    result = initialised({name: content, "requirements.txt": "torch==2.4.1"})
    assert [(one.code, one.file) for one in result.findings] == [("not-placed", name)]


def test_a_given_file_replaces_the_repositorys_lists(tmp_path):
    paper = tmp_path / "paper"
    write_files(paper, TRAIN | {"requirements.txt": "torch==1.13.1\ntimm==0.4.5"})
    given = shutil.copy(LOCKS / "conda-lock.yml", tmp_path / "mine.yml")
    assert envbuild_json("init", paper, "--gpu", "A100", "--from", given)["torch"] == "2.1.2"
    recipe = (paper / "envbuild.yaml").read_text()
    assert "timm" not in recipe
    with pytest.raises(InputError, match="--from"):
        ensure_recipe(str(paper), ["H100"], None, writes=True)
    assert (paper / "envbuild.yaml").read_text() == recipe


@pytest.mark.parametrize("name", ["missing", "folder", "notes.md", "broken.yml", "uv.lock"])
def test_a_given_path_with_no_packages_is_an_error(tmp_path, name):
    broken_lock = 'version = 1\nrevision = 1\npackage = ["a"]'
    files = {"folder/a": "", "notes.md": "Hello", "broken.yml": "[", "uv.lock": broken_lock}
    write_files(tmp_path, files)
    with pytest.raises(InputError) as raised:
        init(tmp_path, gpus=["A100"], source=tmp_path / name)
    assert raised.value.where.file.endswith(name)
    assert not (tmp_path / "envbuild.yaml").exists()


def write_wheel(folder, name, version, files=()):
    info = f"{name}-{version}.dist-info"
    contents = {
        **dict(files),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*contents, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, content in contents.items():
            wheel.writestr(file, content)


def test_a_venv_is_read_with_the_sources_of_what_was_built_by_hand(initialised, tmp_path):
    venv, uv = tmp_path / "venv", find_uv_bin()
    write_wheel(tmp_path, "torch", "2.3.1", {"torch/version.py": "cuda: Optional[str] = '11.8'"})
    write_wheel(tmp_path, "einops", "0.7.0", {"einops/fast.so": ""})
    subprocess.run([uv, "venv", "-q", "--no-cache", "-p", sys.executable, venv], check=True)
    install = [uv, "pip", "install", "-q", "--no-cache", "--no-index", "-f", tmp_path, "-p", venv]
    subprocess.run([*install, "torch", "einops"], check=True)

    def direct(**fields):
        return json.dumps(fields)

    vcs = {"vcs": "git", "commit_id": COMMIT}
    [site] = venv.glob("lib/*/site-packages")
    write_files(tmp_path, {"raster/setup.py": "", "voxels/setup.py": ""})
    records = {
        "raster-1.0.dist-info/direct_url.json": direct(url=(tmp_path / "raster").as_uri()),
        "raster-1.0.dist-info/RECORD": "splat_kernels.cpython-311-x86_64-linux-gnu.so,,",
        "voxels.egg-link": f"{tmp_path}/voxels/src\n../",
        "boxes-2.0.dist-info/direct_url.json": direct(url="https://example.org/b", vcs_info=vcs),
        "pytorch3d-0.7.6.dist-info/direct_url.json": direct(url="file:///gone/pytorch3d"),
        "lost-1.0-py3.11-linux-x86_64.egg/lost.so": "",
        "own_ops-0.0.0-py3.11.egg-info/top_level.txt": "own_cuda",
        "own_cuda.cpython-311-x86_64-linux-gnu.so": "",
        "copied.cpython-311-x86_64-linux-gnu.so": "",
        "start.pth": f"import os; os.mkdir({str(tmp_path / 'ran')!r})",
    }
    write_files(site, records)
    files = {
        "train.py": "import torch, pytorch3d, own_cuda, splat_kernels",
        "ops/setup.py": setup_py("own_ops", "own_cuda"),
    }
    result = initialised(files, "A100", source=venv)
    assert result.versions == ("2.3.1", "11.8", site.parent.name.removeprefix("python"))
    assert result.pip == ["einops==0.7.0"]
    assert result.packages == {
        "boxes": {"git": "https://example.org/b", "rev": COMMIT, "port": "true"},
        "own-ops": {"path": "./ops", "port": "true"},
        "pytorch3d": "0.7.6",
        "raster": {"path": str(tmp_path / "raster"), "port": "true"},
        "voxels": {"path": str(tmp_path / "voxels"), "port": "true"},
    }
    assert {gap["name"] for gap in result.recipe["gaps"]} == {"lost", "copied"}
    assert not (tmp_path / "ran").exists()


def test_a_conda_environment_gives_what_was_asked_for_and_what_is_imported(initialised, tmp_path):
    site = "lib/python3.10/site-packages"
    pillow = {"files": [f"{site}/Pillow-9.4.0-py3.10.egg-info/PKG-INFO", f"{site}/PIL/a.so"]}
    records = {
        "python-3.10.9-h7a1cb2a_0": {},
        "pytorch-2.0.1-py3.10_cuda11.8_cudnn8.7.0_0": {"depends": ["python", "pillow >=5", "six"]},
        "pillow-9.4.0-py310_0": pillow,
        "six-1.16.0-pyh_0": {},
        "colmap-3.8-gpu_0": {"depends": ["libpng"]},
        "libpng-1.6.39-h_0": {},
    }
    write_files(
        tmp_path, {f"conda-meta/{name}.json": json.dumps(records[name]) for name in records}
    )
    write_files(tmp_path, dict.fromkeys(pillow["files"], ""))
    result = initialised({"train.py": "import torch, PIL"}, "A100", source=tmp_path)
    assert result.versions == ("2.0.1", "11.8", "3.10")
    assert (result.pip, result.recipe["conda"]) == (["pillow==9.4.0"], ["colmap 3.8.*"])
    assert "gaps" not in result.recipe
