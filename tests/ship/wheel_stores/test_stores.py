"""Each kind of store gives what was signed, and whatever else it gives is refused."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from envbuild.core.errors import InputError
from envbuild.core.events import Found, Notice, listening
from envbuild.core.files import key_of
from envbuild.ship.wheel_stores.addresses import open_to_write, parse_address
from envbuild.ship.wheel_stores.statement import Signed, WheelStatement, sign_statement
from envbuild.ship.wheel_stores.taking import take_wheels
from envbuild.store.cache import Cache
from envbuild.store.signatures import load_key, sign
from tests.support.keys import allow, make_key
from tests.support.registry import free_port, running_registry
from tests.support.small_bundle import flip, snapshot
from tests.support.tiny import write_wheel


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return load_key(make_key(tmp_path_factory.mktemp("keys") / "lab"))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@dataclass
class Shelf:
    """A store under test, and one wheel for it."""

    write_to: str
    read_from: str
    # Where the store's bytes lie.
    disk: Path
    wheel: Path
    cache: Cache

    @property
    def statement(self):
        return WheelStatement.of(key_of(str(self.wheel)), self.wheel)

    def put(self, signed):
        with open_to_write(parse_address(self.write_to), self.cache) as store:
            return store.put(self.statement, signed, self.wheel)

    def stored_wheel(self):
        files = [path for path in self.disk.rglob("*") if path.is_file()]
        (stored,) = [path for path in files if path.read_bytes() == self.wheel.read_bytes()]
        return stored

    def take(self, before=()):
        """Return what is taken, and the codes of the findings."""
        self.events = []
        stores = [parse_address(text) for text in (*before, self.read_from)]
        keys = {"absent": key_of("absent"), "ops": self.statement.key}
        with listening(self.events.append):
            taken = take_wheels(keys, stores, self.cache, self.cache.staging / "taken")
        return taken, [event.finding.code for event in self.events if isinstance(event, Found)]


@pytest.fixture(params=["folder", "web", "registry"])
def shelf(request, key, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("ENVBUILD_SIGNERS", str(allow(key.path)))
    monkeypatch.setenv("no_proxy", ",".join(["127.0.0.1", os.environ.get("no_proxy", "")]))
    wheel = write_wheel(tmp_path / "built", "ops", "1.0+cu118", {"ops.py": f"# {tmp_path}"})
    disk = tmp_path / "store"
    write_to = read_from = str(disk)
    with ExitStack() as stack:
        if request.param == "web":
            handler = partial(SimpleHTTPRequestHandler, directory=disk)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            read_from = f"http://127.0.0.1:{server.server_port}/"
        elif request.param == "registry":
            running = request.getfixturevalue("registry")
            monkeypatch.setenv("DOCKER_CONFIG", running.login()["DOCKER_CONFIG"])
            write_to = read_from = f"oci://{running.host}/lab/wheels"
            disk = running.folder / "data"
        yield Shelf(write_to, read_from, disk, wheel, empty_cache)


only_folder = pytest.mark.parametrize("shelf", ["folder"], indirect=True)


def test_a_pushed_wheel_is_taken_and_reading_writes_nothing(shelf, key):
    signed = sign_statement(shelf.statement, key)
    assert [shelf.put(signed), shelf.put(signed)] == [True, False]
    before = snapshot(shelf.disk)
    taken, codes = shelf.take()
    assert (list(taken), codes, taken["ops"].signer) == (["ops"], [], "lab")
    assert taken["ops"].wheel.name == shelf.wheel.name
    assert taken["ops"].wheel.read_bytes() == shelf.wheel.read_bytes()
    assert snapshot(shelf.disk) == before


def test_a_changed_wheel_is_refused(shelf, key):
    shelf.put(sign_statement(shelf.statement, key))
    flip(shelf.stored_wheel())
    assert shelf.take() == ({}, ["wheel-damaged"])


def test_a_changed_statement_is_refused(shelf, key):
    text, signature = sign_statement(shelf.statement, key)
    shelf.put(Signed(text.replace(b"ops-1.0", b"ops-2.0"), signature))
    assert shelf.take() == ({}, ["wheel-signature-bad"])


def test_an_unknown_key_is_refused_until_an_allowed_one_pushes(shelf, key, tmp_path):
    shelf.put(sign_statement(shelf.statement, load_key(make_key(tmp_path / "stranger"))))
    assert shelf.take() == ({}, ["wheel-signer-unknown"])
    assert shelf.put(sign_statement(shelf.statement, key))
    assert list(shelf.take()[0]) == ["ops"]


@only_folder
@pytest.mark.parametrize("change", [{"key": "0" * 64}, {"format": 2}, {"file": "../ops.whl"}])
def test_a_signed_statement_must_describe_this_build(shelf, key, change):
    shelf.put(sign_statement(shelf.statement.model_copy(update=change), key))
    assert shelf.take() == ({}, ["wheel-statement-wrong"])


@only_folder
def test_a_bundles_signature_does_not_count_for_a_wheel(shelf, key):
    text, _ = sign_statement(shelf.statement, key)
    shelf.put(Signed(text, sign(text, key, "envbuild-bundle")))
    assert shelf.take() == ({}, ["wheel-signature-bad"])


@only_folder
def test_pushing_again_mends_a_lost_wheel(shelf, key):
    signed = sign_statement(shelf.statement, key)
    shelf.put(signed)
    shelf.stored_wheel().unlink()
    assert shelf.take() == ({}, ["wheel-unreadable"])
    assert shelf.put(signed)
    assert list(shelf.take()[0]) == ["ops"]


@only_folder
def test_dead_stores_warn_once_each_and_show_no_password(shelf, key, tmp_path, monkeypatch):
    monkeypatch.setattr("envbuild.store.http.ATTEMPTS", 1)
    shelf.put(sign_statement(shelf.statement, key))
    host = f"127.0.0.1:{free_port()}"
    dead = [str(tmp_path / "absent"), f"https://me:hunter2@{host}/wheels", f"oci://{host}/wheels"]
    taken, codes = shelf.take(before=dead)
    assert (list(taken), codes) == (["ops"], ["wheel-store-failed"] * 3)
    assert "hunter2" not in repr([one for one in shelf.events if isinstance(one, Found | Notice)])


@only_folder
def test_nothing_is_taken_without_signers(shelf, key, monkeypatch):
    shelf.put(sign_statement(shelf.statement, key))
    monkeypatch.delenv("ENVBUILD_SIGNERS")
    assert shelf.take() == ({}, ["wheel-signers-missing"])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "s3://b/w",
        "oci://wheels",
        "oci://r.test/w:v1",
        "oci://a:hunter2@r.test/w",
        "https://w.test",
    ],
)
def test_a_place_that_takes_no_wheels_is_bad_input(text, empty_cache):
    with pytest.raises(InputError) as raised, open_to_write(parse_address(text), empty_cache):
        pass
    assert "hunter2" not in str(raised.value)
