"""What `init` keeps of the authors' own copies, indexes and hashes, and what it records."""

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.init.fingerprints import fingerprint
from envbuild.solve.recipe.loader import load_cells
from tests.init.repositories import KNN_WHEEL, setup_py

PLAIN_SETUP = "from setuptools import setup\nsetup(name='KNN_CUDA')"
LAB = "https://lab.example.org"


def gaps(result):
    return [gap["name"] for gap in result.recipe.get("gaps", [])]


@pytest.mark.parametrize("gpu", ["cpu", "A100"])
@pytest.mark.parametrize(
    "asking",
    [
        {"README.md": "```\npip install ./third_party/KNN_CUDA\n```"},
        {"requirements.txt": "KNN_CUDA==0.2"},
        {"requirements.txt": KNN_WHEEL},
        {"train.py": "def nearest():\n    import knn_cuda"},
    ],
)
def test_a_copy_in_the_repository_is_built(initialised, gpu, asking):
    folder = "third_party/KNN_CUDA"
    files = {f"{folder}/setup.py": PLAIN_SETUP, f"{folder}/knn_cuda/__init__.py": ""}
    assert initialised(files | asking, gpu).packages["knn-cuda"] == {"path": f"./{folder}"}


def test_a_copy_that_needs_cuda_is_a_gap_on_a_cpu(initialised):
    files = {
        "lib/setup.py": setup_py("pointnet2_ops", "pointnet2_ops._ext"),
        "requirements.txt": "pointnet2_ops==3.0.0",
        "train.py": "import pointnet2_ops",
    }
    result = initialised(files, "cpu")
    assert (result.packages, gaps(result)) == ({}, ["pointnet2-ops"])


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("pointnet2-ops", f"{LAB}/mylab/fork/archive/main.zip"),
        ("pointnet2-ops", "https://github.com/erikwijmans/Pointnet2_PyTorch_v2/archive/main.zip"),
        ("knn-cuda", f"{LAB}/unlimblue/KNN_CUDA/KNN_CUDA-0.2+squared-py3-none-any.whl"),
        ("pytorch3d", f"{LAB}/pytorch3d-0.7.4-py3-none-any.whl"),
    ],
)
def test_an_archive_or_a_wheel_of_the_authors_stays(initialised, name, address):
    result = initialised({"requirements.txt": f"{name} @ {address}"})
    assert result.packages[name]["url"] == address


def test_a_wheel_in_the_repository_stays(initialised):
    wheel = "./wheels/KNN_CUDA-0.2-py3-none-any.whl"
    result = initialised({"requirements.txt": wheel, wheel: b""})
    assert result.packages["knn-cuda"] == {"path": wheel}


@pytest.mark.parametrize(
    ("file", "text", "kind"),
    [
        ("requirements.txt", f"--index-url {LAB}/torch", "index-url"),
        ("requirements.txt", f"-f {LAB}/torch", "find-links"),
        ("README.md", f"```\npip install labops -i {LAB}/torch\n```", "extra-index-url"),
        ("install.sh", f"PIP_FIND_LINKS={LAB}/torch pip install labops", "find-links"),
        ("Dockerfile", f"RUN pip config set global.index-url {LAB}/torch", "extra-index-url"),
        ("pyproject.toml", f"[[tool.poetry.source]]\nurl = '{LAB}/torch'", "extra-index-url"),
    ],
)
def test_an_index_is_kept_however_it_is_named(initialised, file, text, kind):
    assert initialised({file: text}).recipe["indexes"] == [{kind: f"{LAB}/torch"}]


def test_a_public_mirror_is_not_kept(initialised):
    text = "-i https://mirrors.aliyun.com/pypi/simple\n-f https://data.pyg.org/whl/torch.html"
    assert "indexes" not in initialised({"requirements.txt": text}).recipe


def test_hashes_are_kept_and_a_damaged_one_stops(initialised):
    text = f"six==1.16.0 \\\n  --hash=sha256:aa \\\n  --hash sha512:BB\n{LAB}/ops-1.zip#md5=cc"
    result = initialised({"requirements.txt": text})
    assert result.recipe["hashes"] == {"six==1.16.0": ["sha256:aa", "sha512:bb"]}
    assert result.packages["ops"]["url"] == f"{LAB}/ops-1.zip#md5=cc"
    with pytest.raises(EnvbuildError, match=r"requirements.txt:1: .* is not a hash"):
        initialised({"requirements.txt": "six==1.16.0 --hash=aa"})


def test_more_hashes_than_a_recipe_holds_stay_in_their_file(initialised):
    digests = [f"sha256:{number:064x}" for number in range(4000)]
    text = " \\\n    --hash=".join(['Six[all]==1.16.0 ; python_version > "3"', *digests])
    result = initialised({"requirements.txt": text})
    assert result.recipe["hashes"] == ["requirements.txt"]
    [stated] = load_cells(str(result.written.file))[0].recipe.hashes
    assert (stated.name, stated.specifier, stated.digests) == ("six", "==1.16.0", tuple(digests))


def test_what_is_dropped_is_a_gap_and_what_is_moved_is_a_departure(initialised):
    listed = f"torch==1.9.0\n{LAB}/viewer-1.0-cp38-cp38-win_amd64.whl\n./ops/absent"
    result = initialised({"requirements.txt": listed}, "RTX 5060")
    recipe = load_cells(str(result.written.file))[0].recipe
    assert {(gap.name, gap.source.line) for gap in recipe.gaps} == {("viewer", 2), ("absent", 3)}
    [moved] = recipe.departures
    assert (str(moved.source), moved.what[:20]) == ("requirements.txt:1", "moved torch 1.9.0 to")


@pytest.mark.parametrize(
    "text",
    ["gaps: [emd2]", "gaps: [{what: x}]", "indexes: [{mirror: x}]", "hashes: {six==1: [aa]}"],
)
def test_a_damaged_entry_names_its_line(tmp_path, text):
    (tmp_path / "r.yaml").write_text(f"cuda: cpu\n{text}")
    with pytest.raises(InputError, match=r"r\.yaml:2: "):
        load_cells(str(tmp_path / "r.yaml"))


@pytest.mark.parametrize(
    ("name", "before", "after", "differs"),
    [
        ("requirements.txt", "six==1.15", "six==1.16", True),
        ("requirements.txt", "six==1.15\n", "# ours\r\nsix==1.15\r\n", False),
        ("README.md", "pip install \\\n six==1.15", "pip install \\\n six==1.16", True),
        ("README.md", "pip install six", "Accepted!\npip install six", False),
    ],
)
def test_only_a_change_to_the_packages_changes_a_fingerprint(
    tmp_path, name, before, after, differs
):
    fingerprints = set()
    for text in (before, after):
        (tmp_path / name).write_bytes(text.encode())
        fingerprints.add(fingerprint(tmp_path / name))
    assert (len(fingerprints) == 2) == differs


def departures(result):
    return " ".join(entry["what"] for entry in result.recipe.get("departures", []))


def test_constraints_hold_or_are_named(initialised):
    constraints = f"requests<2.30\nidna<3\nurllib3==1.26.5 --hash=sha256:{'0' * 64}\n"
    result = initialised({"requirements.txt": "-c c.txt\nrequests\n", "c.txt": constraints})
    assert result.pip == ["requests<2.30", "urllib3==1.26.5"]
    assert "idna<3" in departures(result) and "requests" not in departures(result)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[project]\nname = 'p'\noptional-dependencies.train = ['toolz']"},
        {"setup.py": "setup()", "setup.cfg": "[options.extras_require]\ntrain =\n  toolz"},
        {"setup.py": "setup(name='p', extras_require={'train': ['toolz']})"},
    ],
    ids=["pyproject", "setup.cfg", "setup.py"],
)
def test_the_extra_that_an_install_command_names_is_taken(initialised, files):
    result = initialised({**files, "README.md": '```\npip install -e ".[train,dev,gone]"\n```'})
    assert (result.pip, gaps(result)) == (["toolz"], ["extra-gone"])


@pytest.mark.parametrize(
    "command",
    ["python -m pip --no-cache-dir install", "conda run -n x pip install", "poetry add", "uv add"],
)
def test_other_spellings_of_an_install_command_are_read(initialised, command):
    assert initialised({"README.md": f"```\n{command} toolz==0.11.0\n```"}).pip == ["toolz==0.11.0"]


@pytest.mark.parametrize(
    "files",
    [
        {"install.sh": "for p in $(cat names); do pip install $p; done"},
        {"Dockerfile": 'RUN ["pip","install","toolz==0.11.0"'},
        {"Dockerfile": 'RUN PIP_INSTALL="pip install" && $PIP_INSTALL toolz==0.11.0'},
        {"pdm.lock": "[packages]\nsix = '==1.15.0'"},
    ],
    ids=["loop", "json", "variable", "pdm.lock"],
)
def test_what_cannot_be_read_is_a_departure(initialised, files):
    assert [entry["at"].partition(":")[0] for entry in initialised(files).recipe["departures"]] == [
        *files
    ]


def test_a_missing_list_is_a_gap_and_a_dockerfiles_python_and_pinned_program_count(initialised):
    dockerfile = "FROM python:3.9-slim\nRUN apt-get install -y libgl1=1.6.0-1"
    result = initialised({"requirements.txt": "-r more/b.txt", "Dockerfile": dockerfile})
    assert (gaps(result), result.recipe["python"]) == (["more-b-txt"], "3.9")
    assert result.recipe["apt"] == ["libgl1"]


def test_a_private_build_of_a_package_is_a_departure(initialised):
    result = initialised({"requirements.txt": "six==1.15.0+corp", "train.py": "import six"})
    assert "six==1.15.0" in result.pip
    assert any("+corp" in departure["what"] for departure in result.recipe["departures"])
