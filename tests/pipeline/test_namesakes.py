"""A lock agrees with the authors' indexes and hashes, and with the user's `find-links`."""

import hashlib

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.lock.io import read_lock
from envbuild.lock.model import File, IndexFile, Source
from envbuild.pipeline.steps.hashes import require_stated_hashes, unchecked_hashes
from envbuild.pipeline.steps.namesakes import NamesakeGuard
from envbuild.store.downloads import Downloader
from tests.support.common import write_files, write_recipe
from tests.support.recipes import load_plan
from tests.support.tiny import FIELDS, LOCK

WHEEL = "labops-1.0-py3-none-any.whl"
PUBLIC = b"the file on the user's index"
SHA256 = hashlib.sha256(PUBLIC).hexdigest()
PINNED = {"name": "labops", "version": "1.0", "file": WHEEL, "size": len(PUBLIC), "sha256": SHA256}
LOGIN_PAGE = b"<html><body>Please log in. <a href='/help'>Help</a></body></html>"


@pytest.fixture
def lock():
    return read_lock(LOCK).model_copy(update={"wheels": (IndexFile(**PINNED, index="pypi"),)})


@pytest.fixture
def offer(mirror, monkeypatch):
    """Put a wheel on one of the server's indexes. The user's own is /public."""
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/public")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)

    def put(index, content, file=WHEEL):
        mirror.files[f"/{index}/labops/"] = f'<a href="/{index}/{file}">{file}</a>'.encode()
        mirror.files[f"/{index}/{file}"] = content

    put("public", PUBLIC)
    return put


@pytest.fixture
def plan(tmp_path):
    return lambda **keys: load_plan(str(write_recipe(tmp_path / "r.yaml", **FIELDS | keys)))


@pytest.fixture
def check(plan, lock, offer, empty_cache):
    def run(**keys):
        guard = NamesakeGuard(plan(pip=["labops"], **keys), Downloader(empty_cache))
        guard.check_recipe()
        guard.check_lock(lock)

    return run


@pytest.mark.parametrize("kind", ["index-url", "extra-index-url"])
@pytest.mark.parametrize("file", [WHEEL, "labops-0.9-py3-none-any.whl"])
def test_only_the_file_of_the_authors_index_is_accepted(check, offer, mirror, kind, file):
    indexes = [{kind: f"{mirror.url}/lab"}]
    offer("lab", PUBLIC)
    check(indexes=indexes)
    offer("lab", b"the authors' file", file)
    with pytest.raises(EnvbuildError, match=r"(?s)has its own labops.*extra-index-url"):
        check(indexes=indexes)


def test_an_index_whose_token_was_left_out_is_asked_at_the_users_address(
    check, offer, mirror, monkeypatch
):
    indexes = [{"extra-index-url": f"{mirror.url}/***/lab/"}]
    offer("Zq8xT2kk9/lab", b"the authors' file")
    with pytest.raises(EnvbuildError, match="looked like a token is left out"):
        check(indexes=indexes)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{mirror.url}/Zq8xT2kk9/lab")
    with pytest.raises(EnvbuildError, match="has its own labops") as raised:
        check(indexes=indexes)
    assert "Zq8xT2kk9" not in str(raised.value)


def test_an_index_that_replaces_the_usual_one_must_have_the_package(check, mirror):
    check(indexes=[{"extra-index-url": f"{mirror.url}/lab"}])
    with pytest.raises(EnvbuildError, match="lacks labops, and another has its name"):
        check(indexes=[{"index-url": f"{mirror.url}/lab"}])


def test_a_package_that_only_the_authors_have_stops_before_the_solver(check, offer, mirror):
    offer("lab", PUBLIC)
    del mirror.files["/public/labops/"]
    with pytest.raises(EnvbuildError, match="not one of pip's indexes here"):
        check(indexes=[{"extra-index-url": f"{mirror.url}/lab"}])


@pytest.mark.parametrize("answer", [401, LOGIN_PAGE])
def test_an_index_that_gives_no_answer_stops(check, mirror, answer):
    mirror.files["/lab/labops/"] = answer
    with pytest.raises(EnvbuildError, match="labops could not be looked up"):
        check(indexes=[{"extra-index-url": f"{mirror.url}/lab"}])


@pytest.mark.parametrize("whose", ["user", "authors"])
def test_a_folder_of_wheels_is_honoured(check, tmp_path, monkeypatch, whose):
    keys = {"indexes": [{"find-links": "wheels"}]} if whose == "authors" else {}
    if whose == "user":
        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    write_files(tmp_path, {"wheels/other-1.0-py3-none-any.whl": b"another project"})
    check(**keys)
    write_files(tmp_path, {f"wheels/{WHEEL}": b"the lab's file"})
    with pytest.raises(EnvbuildError, match="has its own labops"):
        check(**keys)


def test_no_index_stops_before_any_request(check, mirror, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(EnvbuildError, match="`no-index` is set"):
        check()
    assert mirror.requests == []


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
@pytest.mark.parametrize("form", ["pin", "address", "path"])
def test_a_stated_hash_must_be_true(
    plan, lock, offer, mirror, tmp_path, empty_cache, form, algorithm
):
    if form != "pin":
        download = File(**PINNED) if form == "address" else None
        source = Source(name="labops", kind="url" if download else "path", download=download)
        lock = lock.model_copy(update={"wheels": (), "sources": (source,)})

    def require(content):
        digest = hashlib.new(algorithm, content).hexdigest()
        stated = [f"{algorithm}:{digest}"]
        keys = {
            "pin": {"hashes": {"labops==1.0": stated}},
            "address": {"pip": [f"{mirror.url}/public/{WHEEL}#{algorithm}={digest}"]},
            "path": {"pip": [f"./{WHEEL}"], "hashes": {"labops": stated}},
        }
        write_files(tmp_path, {WHEEL: PUBLIC})
        require_stated_hashes(plan(**keys[form]), lock, Downloader(empty_cache))
        return unchecked_hashes(plan(**keys[form]), lock)

    assert require(PUBLIC) == []
    with pytest.raises(EnvbuildError, match=f"{WHEEL} has the hash {algorithm}:"):
        require(b"what the authors had")


def test_hashes_of_another_release_are_a_departure(plan, lock, empty_cache):
    stated = plan(hashes={"labops==0.9": ["sha256:00"], "absent==1": ["sha256:00"]})
    require_stated_hashes(stated, lock, Downloader(empty_cache))
    [finding] = unchecked_hashes(stated, lock)
    assert finding.kind == "departure" and "labops==0.9" in finding.cause
