"""Both tarballs of wheels, installed by plain pip into Pythons that envbuild did not set up."""

import json
import shutil
import zipfile

import pytest

from tests.support.common import envbuild, write_files, write_recipe
from tests.support.small_bundle import run, untar
from tests.support.tiny import Lab, module_source, setup_script

SITE = "lib/python3.9/site-packages"


@pytest.fixture(scope="module")
def built(torch_index, tmp_path_factory):
    """A recipe with a compiled package, a project's own extension and an unrelated wheel."""
    lab = Lab(tmp_path_factory.mktemp("tarballs"))
    ops = "name='ops', version='1.0', ext_modules=[Extension('ops', ['ops.c'])]"
    own = "name='own', packages=['own'], ext_modules=[Extension('own.fast', ['fast.c'])]"
    files = {
        "ops/setup.py": setup_script(f"{ops}, install_requires=['torch==2.3.1', 'six']"),
        "ops/ops.c": module_source("ops"),
        "paper/setup.py": setup_script(own),
        "paper/fast.c": module_source("fast", "7"),
        "paper/own/__init__.py": "from .fast import value",
    }
    packages = {"ops": "./ops", "own": "./paper"}
    lab.write(files, project="paper", packages=packages, pip=["tabulate"], smoke=["tabulate -h"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVBUILD_TORCH_INDEX", torch_index)
        yield lab
    lab.remove_images()


@pytest.fixture(scope="module")
def compiled(built):
    said = built("bundle", "--compiled-only").stderr
    assert "the tarball lacks tabulate" in said
    return untar(built.out / f"{built.name}.compiled.tar", built.folder / "unpacked")


class Site:
    """A virtual environment, with a pip that has a cache and an index, both on disk."""

    def __init__(self, folder, base, pip_home):
        self.folder, self.base, self.pip_home = folder, base, pip_home
        self.python = folder / "bin/python"
        run(base, "-B", "-m", "venv", "--without-pip", folder)

    def has(self, name, version, code=""):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        info = f"{name}-{version}.dist-info"
        files = {f"{name}/__init__.py": code, f"{info}/METADATA": metadata, f"{info}/RECORD": ""}
        write_files(self.folder / SITE, files)
        return self

    def has_torch(self, stand_in, version, cuda=None, more="_C = None"):
        code = f"{stand_in}\n__version__ = {version!r}\nversion.cuda = {cuda!r}\n{more}"
        return self.has("torch", version, code)

    def pip(self, *arguments, **options):
        settings = {
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_CACHE_DIR": self.pip_home / "cache",
            "PIP_INDEX_URL": (self.pip_home / "index").as_uri(),
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PYTHONPYCACHEPREFIX": self.pip_home / "bytecode",
        }
        pip = [self.base, "-m", "pip", "--python", self.python]
        return run(*pip, *arguments, env=settings, **options)

    def installed(self):
        return sorted(path.stem for path in (self.folder / SITE).glob("*.dist-info"))


@pytest.fixture(scope="module")
def pip_home(torch_index, tmp_path_factory):
    """Its index offers the very torch that the wheels were compiled against."""
    folder = tmp_path_factory.mktemp("pip")
    shutil.copytree(torch_index.removeprefix("file://") + "/cpu", folder / "index")
    return folder


@pytest.fixture(scope="module")
def stand_in(pip_home):
    (wheel,) = pip_home.glob("index/torch/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return archive.read("torch/__init__.py").decode()


@pytest.fixture
def site(small_prefix, pip_home, tmp_path):
    return Site(tmp_path / "site", small_prefix / "bin/python", pip_home)


def statuses_of_smoke_test(site, folder, **options):
    results = site.folder / "results.json"
    run(site.python, folder / "smoke.py", "--json", results, cwd=site.folder, **options)
    checks = json.loads(results.read_text())["checks"]
    return {check["name"]: check["status"] for check in checks if check["device"] == "cpu"}


def test_the_compiled_tarball_holds_no_torch_and_states_the_one_it_needs(compiled):
    names = sorted(path.name.partition("-")[0] for path in (compiled / "wheels").glob("*.whl"))
    assert names == ["ops", "own", "six"]
    needs = json.loads((compiled / "manifest.json").read_text())["torch"]
    assert needs == {"python": "3.9", "torch": "2.3.1", "cuda": None, "cxx11_abi": None}
    readme = (compiled / "README.txt").read_text()
    assert "torch 2.3.1 for the CPU, on Python 3.9" in readme
    assert "only a project's compiled modules: own." in readme
    sbom = json.loads((compiled / "sbom.cdx.json").read_text())
    assert sorted(component["name"] for component in sbom["components"]) == names
    envbuild("verify", compiled)


def test_pip_installs_it_beside_the_sites_own_packages(site, stand_in, compiled, built):
    site.has_torch(stand_in, "2.3.1.post100").has("six", "1.0")
    site.pip("install", "-r", compiled / "requirements.txt")
    assert {"torch-2.3.1.post100", "six-1.0"} < set(site.installed())
    statuses = statuses_of_smoke_test(site, compiled)
    assert [statuses[name] for name in ("build torch", "import ops", "import own")] == [
        "passed"
    ] * 3
    code = "import ops, own; print(ops.value, own.value)"
    assert run(site.python, "-Bc", code, cwd=built.folder / "paper") == "42 7\n"

    site.has_torch(stand_in, "2.4.0")
    assert statuses_of_smoke_test(site, compiled, expect=1)["build torch"] == "failed"


def test_a_pass_in_one_python_is_not_reused_for_another(site, stand_in, compiled, tmp_path):
    site.has_torch(stand_in, "2.3.1").pip("install", "--find-links", compiled / "wheels", "ops")
    assert [name for name in site.installed() if name.startswith("six-")]

    other = Site(tmp_path / "other", site.base, site.pip_home).has_torch(stand_in, "2.4.0")
    said = other.pip("install", "--find-links", compiled / "wheels", "ops", expect=1)
    assert "need torch 2.3.1 for the CPU, on Python 3.9, but this is torch 2.4.0" in said
    assert other.installed() == ["torch-2.4.0"]


@pytest.mark.parametrize(
    ("torch", "said"),
    [
        ({"cuda": "11.8"}, "this is torch 2.3.1 for CUDA 11.8"),
        ({"more": "_C = types.SimpleNamespace(_GLIBCXX_USE_CXX11_ABI=True)"}, "CXX11_ABI=1"),
        (None, "cannot import torch"),
    ],
    ids=["CUDA", "ABI", "no torch"],
)
def test_pip_refuses_a_torch_whose_version_alone_fits(site, stand_in, compiled, torch, said):
    if torch:
        site.has_torch(stand_in, "2.3.1", **torch)
    before = site.installed()
    assert said in site.pip("install", "-r", "requirements.txt", cwd=compiled, expect=1)
    assert site.installed() == before


def test_pip_installs_the_wheelhouse_into_an_empty_python(site, built, tmp_path):
    built("bundle", "--wheels-only")
    folder = untar(built.out / f"{built.name}.wheels.tar", tmp_path)
    arguments = ["--no-compile", "--no-index", "--find-links", "wheels/", "-r", "requirements.txt"]
    site.pip("install", *arguments, cwd=folder)
    statuses = statuses_of_smoke_test(site, folder)
    assert [statuses[name] for name in ("import ops", "command 1")] == ["passed"] * 2


@pytest.mark.parametrize("command", ["make", "bundle"])
def test_a_wheelhouse_without_torch_is_refused_before_any_download(command, tmp_path):
    cache = {"ENVBUILD_CACHE": tmp_path / "cache"}
    words = [command, "cu118-pt231", "--wheels-only", "--offline"]
    said = envbuild(*words, cwd=tmp_path, env=cache, expect=2).stderr
    assert "would leave out torch" in said and "the recipe cu118-pt231-wheels" in said


@pytest.mark.parametrize(("pip", "has_twin"), [([], True), (["einops"], False)])
def test_a_twin_must_have_every_package(pip, has_twin, tmp_path):
    recipe = write_recipe(tmp_path / "mine.yaml", extends="cu118-pt231", pip=pip)
    said = envbuild("bundle", recipe, "--wheels-only", "--offline", cwd=tmp_path, expect=2).stderr
    assert ("cu118-pt231-wheels" in said) == has_twin
    assert ("torch_from: pytorch" in said) != has_twin


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--compiled-only"], "nothing to pack"),
        (["--compiled-only", "--with-sources"], "no place for sources"),
        (["--since", "absent.tar"], "no such file"),
    ],
)
def test_other_forms_that_cannot_be_written_are_refused_as_early(lab, options, said):
    lab.write()
    refusal = lab("bundle", *options, expect=2).stderr
    assert said in refusal and "download" not in refusal


@pytest.mark.parametrize(
    ("file", "options"),
    [("{}.tar", []), ("{}.tar.001", ["--split", "1G"]), ("{}.join.sh", ["--split", "1G"])],
)
def test_a_users_own_file_is_never_replaced(lab, file, options):
    lab.write({f"dist/{file.format(lab.name)}": "my results"})
    for command in ("bundle", "make"):
        assert "envbuild did not write this file" in lab(command, *options, expect=2).stderr
    assert (lab.out / file.format(lab.name)).read_text() == "my results"


@pytest.mark.parametrize("command", ["make", "bundle"])
def test_asking_for_both_tarballs_is_refused(command):
    said = envbuild(command, "cu121-pt231", "--wheels-only", "--compiled-only", expect=2).stderr
    assert "two tarballs" in said
