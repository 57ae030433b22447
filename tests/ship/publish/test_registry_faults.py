"""A real registry behind a front that drops, stalls and refuses."""

import os
import time

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.ship.publish.oci import oci_image
from envbuild.store import http
from tests.ship.publish.servers import Front, drop, refuse, serving
from tests.support.images import send
from tests.support.registry import PASSWORD, docker_settings, encoded, free_port

pytestmark = pytest.mark.heavy


@pytest.fixture
def front(registry, use, tmp_path):
    front = Front(registry.host)
    with serving(front) as front.host:
        use(docker_settings(tmp_path, {"auths": {front.host: {"auth": encoded(PASSWORD)}}}))
        yield front


@pytest.fixture
def push(front, image, cache):
    return lambda: send(image, f"{front.host}/tiny", cache)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(http, "ATTEMPTS", 2)


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PATCH", "PUT"])
@pytest.mark.parametrize("fault", [drop, refuse(429), refuse(503)], ids=["drop", "429", "503"])
def test_a_passing_fault_is_ridden_out(front, push, registry, notices, tmp_path, method, fault):
    front.faults[method] = [fault]
    published = push()
    assert front.faults[method] == []
    assert len(notices) == 1 and "trying again" in notices[0]
    registry.pull(f"tiny@{published.digest}", f"dir:{tmp_path}/pulled")


def test_a_registry_that_cannot_cancel_an_upload_is_pushed_to(front, push, registry):
    front.faults["DELETE"] = [refuse(405)]
    push()
    assert front.faults["DELETE"] == [] and registry.has_tag("tiny", "latest")


def test_a_stalled_upload_is_sent_again(front, push, registry, use, notices):
    use({"ENVBUILD_TIMEOUT": 0.4})
    front.faults["PATCH"] = [lambda request: time.sleep(30)]
    push()
    assert any("timed out" in text for text in notices)
    assert registry.has_tag("tiny", "latest")


def test_retry_after_sets_the_pause(front, push, notices):
    front.faults["POST"] = [refuse(429, "slow down", Retry_After="1")]
    push()
    assert notices == [f"{front.host}: HTTP 429, slow down; trying again in 1 s"]


def test_an_upload_that_the_registry_forgot_starts_over(front, push, registry):
    front.faults["PATCH"] = [refuse(404, "blob upload unknown")]
    push()
    assert registry.has_tag("tiny", "latest")


def test_a_login_that_expires_in_an_upload_is_renewed(front, push, registry):
    front.faults["PATCH"] = [refuse(401, WWW_Authenticate='Basic realm="test"')]
    published = push()
    assert published.bytes_sent > published.bytes_total == registry.stored_bytes()


def test_a_lasting_fault_moves_no_tag_and_the_next_run_goes_on(front, push, registry, impatient):
    def refuse_large(request):
        if int(request.headers["Content-Length"]) > 3_000_000:
            refuse(503, "maintenance")(request)
        else:
            request.answer(*front.forward(request))

    front.faults["PATCH"] = [refuse_large] * 20
    with pytest.raises(EnvbuildError, match="HTTP 503, maintenance"):
        push()
    assert not registry.has_tag("tiny", "latest")

    front.faults.clear()
    arrived = registry.stored_bytes()
    published = push()
    assert arrived > 0 and published.bytes_sent == published.bytes_total - arrived


@pytest.mark.parametrize(
    ("status", "advice"), [(403, "who may push"), (413, "upload limit"), (400, "repository exists")]
)
def test_a_refusal_is_not_retried(front, push, notices, status, advice):
    front.faults["PATCH"] = [refuse(status)]
    with pytest.raises(EnvbuildError, match=advice):
        push()
    assert notices == []


def test_a_secret_that_the_registry_quotes_back_is_masked(front, push, notices):
    message = f"bad header {{authorization}} for {PASSWORD}\x1b[2J"
    front.faults["POST"] = [refuse(503, message)]
    front.faults["PUT"] = [refuse(400, message)]
    with pytest.raises(EnvbuildError) as caught:
        push()
    for text in (str(caught.value), notices[0]):
        assert "bad header Basic *** for *** [2J" in text


def test_a_storage_service_never_sees_the_login(front, push, registry):
    storage = Front(registry.host, trusting=True)
    with serving(storage) as host:
        front.rewrite = lambda headers: {
            name: f"http://{host}{value}" if name == "Location" else value
            for name, value in headers.items()
        }
        push()
    assert set(storage.requests) == {("DELETE", None), ("PATCH", None), ("PUT", None)}


def test_a_damaged_blob_is_never_stored_and_is_made_again(push, registry, image, cache):
    path = oci_image(image, cache).layers[1].content
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"rot")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(EnvbuildError, match="is damaged"):
        push()
    assert not registry.has_tag("tiny", "latest")
    push()
    assert registry.has_tag("tiny", "latest")


def test_a_registry_that_is_not_there(image, cache, impatient):
    with pytest.raises(EnvbuildError, match="Connection refused"):
        send(image, f"127.0.0.1:{free_port()}/tiny", cache)


def test_a_server_that_is_no_registry(image, cache):
    with (
        serving(refuse(404)) as host,
        pytest.raises(EnvbuildError, match="is a container registry"),
    ):
        send(image, f"{host}/tiny", cache)


@pytest.mark.parametrize("status", [403, 405, 412])
def test_a_refused_head_request_does_not_end_the_push(front, push, registry, tmp_path, status):
    front.faults["HEAD"] = [refuse(status)] * 20
    published = push()
    registry.pull(f"tiny@{published.digest}", f"dir:{tmp_path}/pulled")
    assert registry.has_tag("tiny", "latest")


def test_after_a_refused_head_request_the_answer_to_the_put_is_reported(front, push, registry):
    def refuse_manifests(request):
        if "/manifests/" in request.path:
            refuse(412, f"policy against {request.command}")(request)
        else:
            request.answer(*front.forward(request))

    front.faults.update(HEAD=[refuse_manifests] * 20, PUT=[refuse_manifests] * 20)
    with pytest.raises(EnvbuildError, match="HTTP 412, policy against PUT"):
        push()
    assert not registry.has_tag("tiny", "latest")
