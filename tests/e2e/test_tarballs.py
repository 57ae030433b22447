"""Both tarballs of wheels with a real CUDA torch: plain pip with no network, then smoke.py."""

import json
import shutil

import pytest

from envbuild.core.files import remove_tree
from tests.e2e.builds import WITHOUT, bundle_of
from tests.support.common import envbuild_json, statuses
from tests.support.small_bundle import in_namespace, run, untar

pytestmark = pytest.mark.full

COMPILED = ("knn_cuda", "pointnet2_ops", "iopath")
CHECKS = ("convolution", "knn knn_cuda", "fps pointnet2_ops", "dataloader")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    yield (made := tmp_path_factory.mktemp("tarballs"))
    remove_tree(made)


def unpacked(folder, recipe, *options):
    words = ["bundle", recipe, *WITHOUT, *options, "--engine", "host", "--out", folder / "dist"]
    tar = bundle_of(envbuild_json(*words))
    bundle = untar(tar, folder)
    tar.unlink()
    return bundle


def offline(prefix, *arguments, **options):
    """Run the prefix's Python with no network, and with none of the user's variables."""
    clean = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={prefix.parent}"]
    return run(*in_namespace("--net"), *clean, prefix / "bin/python", *arguments, **options)


def assert_smoke_test_passes(prefix, tarball, *more):
    print(offline(prefix, tarball / "smoke.py", "--json", "results.json", cwd=prefix.parent))
    on_cpu = statuses(json.loads((prefix.parent / "results.json").read_text()))
    assert {on_cpu[name] for name in (*CHECKS, *more)} == {"passed"}
    offline(prefix, "-c", "import knn_cuda._compiled, pointnet2_ops._kernels", cwd=prefix.parent)


@pytest.fixture(scope="module")
def wheelhouse(folder):
    return unpacked(folder, "cu121-pt231", "--wheels-only")


@pytest.fixture(scope="module")
def compiled(folder):
    recipes = {"pypi": "cu121-pt231", "conda": "cu118-pt231"}
    return {site: unpacked(folder, recipe, "--compiled-only") for site, recipe in recipes.items()}


@pytest.fixture(scope="module")
def pypi(folder, wheelhouse):
    """The system's own Python, with the whole wheelhouse installed."""
    if not (python := shutil.which("python3.11")):
        pytest.skip("there is no python3.11 to install into")
    run(python, "-m", "venv", folder / "venv")
    pip = ["-m", "pip", "install", "--no-compile", "--no-index", "--find-links", "wheels/"]
    offline(folder / "venv", *pip, "-r", "requirements.txt", cwd=wheelhouse)
    return folder / "venv"


@pytest.fixture(scope="module")
def conda(folder):
    """conda-forge's torch, never activated."""
    bundle = unpacked(folder, "cu118-pt231")
    run("sh", bundle / "install.sh", "--no-compile", folder / "conda")
    remove_tree(bundle)
    return folder / "conda"


def test_pip_installs_the_wheelhouse(pypi, wheelhouse):
    assert_smoke_test_passes(pypi, wheelhouse, "import torchvision")


@pytest.mark.parametrize(
    ("site", "other", "build"),
    [
        ("pypi", "conda", "torch 2.3.1 for CUDA 12.1 with _GLIBCXX_USE_CXX11_ABI=0"),
        ("conda", "pypi", "torch 2.3.1 for CUDA 11.8 with _GLIBCXX_USE_CXX11_ABI=1"),
    ],
)
def test_compiled_wheels_install_only_beside_their_own_torch(request, compiled, site, other, build):
    prefix, install = request.getfixturevalue(site), ["-m", "pip", "install", "-r"]
    offline(prefix, "-m", "pip", "uninstall", "--yes", *COMPILED, "portalocker")
    before = offline(prefix, "-m", "pip", "freeze")
    refusal = offline(prefix, *install, compiled[other] / "requirements.txt", expect=1)
    assert f"but this is {build}" in refusal
    assert offline(prefix, "-m", "pip", "freeze") == before

    print(offline(prefix, *install, compiled[site] / "requirements.txt"))
    assert set(offline(prefix, "-m", "pip", "freeze").splitlines()) > set(before.splitlines())
    assert_smoke_test_passes(prefix, compiled[site], "build torch")
