"""The real uv against a public index and a lab's, both on loopback."""

import io
import json
import random
import zipfile

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform
from envbuild.solve.resolve.pip import PipRequest, PipSolver
from envbuild.store.addresses import index_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved
from tests.support.proxy import standing_in_for_https

pytestmark = pytest.mark.heavy

BULK = random.Random(0).randbytes(1 << 20)


def offer(mirror, index, name, version, *, needs="", tags="py3-none-any", mark=""):
    """Add a wheel to a page that, like many a plain one, states neither hash nor size."""
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as wheel:
        wheel.writestr("bulk", BULK + index.encode())
        requires = f"Requires-Dist: {needs}\n" if needs else ""
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata + requires)
    file, page = f"{name}-{version}-{tags}.whl", f"/{index}/{name}/"
    mirror.files[f"/{index}/{file}"] = buffer.getvalue()
    link = f'<a href="../{file}" {mark}>{file}</a>'
    mirror.files[page] = mirror.files.get(page, b"") + link.encode()
    return buffer.getvalue()


@pytest.fixture
def solver(mirror, empty_cache, monkeypatch):
    def with_extra_index(url=f"{mirror.url}/lab"):
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", url)
        return PipSolver(Downloader(empty_cache), "3.9", "2.17", Platform.X86_64)

    monkeypatch.setenv("ENVBUILD_CACHE", str(empty_cache.root))
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/public")
    monkeypatch.setenv("ENVBUILD_TORCH_INDEX", mirror.url)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return with_extra_index


def locked(solver, *requirements):
    return {file.name: file.version for file in solver.solve(PipRequest(requirements))}


def test_the_labs_package_goes_before_a_public_namesake(mirror, solver):
    offer(mirror, "public", "easydict", "1.15", needs="six")
    offer(mirror, "public", "six", "1.0")
    labs = offer(mirror, "lab", "easydict", "1.15", needs="six")
    easydict, six = solver().solve(PipRequest(["easydict"]))
    assert (easydict.size, six.name) == (len(labs), "six")


@pytest.mark.parametrize("status", [401, 403, 500])
@pytest.mark.parametrize("namesake", [True, False], ids=["namesake", "alone"])
@pytest.mark.parametrize("asked", ["easydict", "paper"], ids=["direct", "indirect"])
def test_an_index_that_refuses_is_named(mirror, solver, status, namesake, asked):
    offer(mirror, "public", "paper", "1.0", needs="easydict")
    if namesake:
        offer(mirror, "public", "easydict", "1.15")
    mirror.files["/lab/easydict/"] = status
    with pytest.raises(EnvbuildError, match=rf"(?s){mirror.url}/lab.*{status}") as raised:
        locked(solver(), asked)
    # Callers take that one for a conflict of versions, and try others.
    assert not isinstance(raised.value, Unresolved)
    assert "Correct the name" not in str(raised.value)


@pytest.mark.parametrize("status", [401, 503])
def test_an_sdist_is_not_taken_from_a_namesake_either(mirror, solver, status):
    mirror.files["/public/ops/"] = b'<a href="../ops-1.0.tar.gz">ops-1.0.tar.gz</a>'
    mirror.files["/public/ops-1.0.tar.gz"] = b"public"
    assert solver().sdist("ops", "1.0").size == len(b"public")
    mirror.files["/lab/ops/"] = status
    with pytest.raises(EnvbuildError, match=f"/lab answered HTTP {status}"):
        solver().sdist("ops", "1.0")


def test_a_locked_file_that_no_index_gives_names_the_one_that_refused(mirror, solver, tmp_path):
    offer(mirror, "lab", "easydict", "99.0")
    (file,) = solver().solve(PipRequest(["easydict"]))
    mirror.files["/lab/easydict/"] = 401
    with pytest.raises(EnvbuildError, match="/lab answered HTTP 401"):
        list(index_file(file, "3.9").addresses())


def test_a_name_that_no_index_has_is_still_a_wrong_name(solver):
    with pytest.raises(Unresolved, match="Correct the name"):
        locked(solver(), "easydcit")


def test_403_means_absent_on_pytorchs_index_and_where_the_user_says_so(mirror, solver, monkeypatch):
    offer(mirror, "public", "six", "1.0")
    mirror.files |= {"/whl/cu118/six/": 403, "/whl/cu118/torch/": 403, "/lab/six/": 403}
    with pytest.raises(EnvbuildError, match="HTTP 403"):
        locked(solver(f"{mirror.url}/whl/cu118"), "six")
    mirror.files["/whl/cu118/torch/"] = b"<a></a>"
    assert locked(solver(f"{mirror.url}/whl/cu118"), "six") == {"six": "1.0"}
    monkeypatch.setenv("ENVBUILD_IGNORE_403", "other.invalid 127.0.0.1")
    assert locked(solver(), "six") == {"six": "1.0"}


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize(
    ("login", "folder"), [("me:hunter/hunter@", "lab"), ("", "hunter2Zq8x"), ("", "hunter2Zq8x/a")]
)
def test_no_secret_of_an_index_is_shown(mirror, solver, login, folder, status):
    mirror.files[f"/{folder}/six/"] = status
    with pytest.raises(EnvbuildError, match=str(status)) as raised:
        locked(solver(f"{mirror.url}/{folder}".replace("//", f"//{login}")), "six")
    assert "hunter" not in str(raised.value)


def test_a_wheel_with_no_stated_hash_is_fetched_once(mirror, solver):
    for name, index in (("torch", "cpu"), ("six", "public")):
        for tags in ("py3-none-any", "cp39-cp39-linux_x86_64"):
            offer(mirror, index, name, "1.0", tags=tags)
    solver = solver()
    for _ in range(2):
        given = solver.from_torch_index(["torch==1.0"], "cpu")
        files = solver.solve(PipRequest(["six"], given=given))
    assert [(file.name, file.index) for file in files] == [
        ("six", "pypi"),
        ("torch", "pytorch/cpu"),
    ]
    assert mirror.bytes_sent // len(BULK) == 2


def test_a_yanked_wheel_is_passed_over_for_its_sibling(mirror, solver):
    offer(mirror, "public", "six", "1.0", tags="cp39-cp39-linux_x86_64", mark="data-yanked")
    offer(mirror, "public", "six", "1.0")
    assert solver().solve(PipRequest(["six"]))[0].file == "six-1.0-py3-none-any.whl"


def test_pytorchs_own_index_is_found_through_uv(mirror, solver, monkeypatch, tmp_path):
    content = offer(mirror, "whl/cu118", "torch", "2.0.0+cu118")
    monkeypatch.delenv("ENVBUILD_TORCH_INDEX")
    with standing_in_for_https(mirror, tmp_path, monkeypatch):
        (file,) = solver().from_torch_index(["torch==2.0.0"], "cu118")
        assert (file.version, file.size) == ("2.0.0+cu118", len(content))
        assert mirror.bytes_sent // len(BULK) == 1
        with open_cache(tmp_path / "other") as cache:
            assert Downloader(cache).fetch(index_file(file, "3.9")).read_bytes() == content


@pytest.mark.parametrize(("written", "asked"), [("2020.04.01", "2020.4.1"), ("1", "1.0.0")])
def test_a_version_is_found_however_it_is_spelled(mirror, solver, written, asked):
    file = {"filename": f"ops-{written}.tar.gz", "url": "x.tar.gz", "size": 7}
    page = {"meta": {"api-version": "1.1"}, "name": "ops", "versions": [written]}
    page["files"] = [file | {"hashes": {"sha256": "0" * 64}}]
    mirror.files["/public/ops/"] = json.dumps(page).encode()
    assert solver().sdist("ops", asked).size == 7
    assert solver().sdist("ops", f"{asked}.1") is None


def test_a_folder_serves_as_an_index(mirror, solver, tmp_path):
    offer(mirror, "disk", "six", "1.0")
    for name, content in mirror.files.items():
        path = tmp_path / name[1:] / ("index.html" if name.endswith("/") else "")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    assert locked(solver(str(tmp_path / "disk")), "six") == {"six": "1.0"}
