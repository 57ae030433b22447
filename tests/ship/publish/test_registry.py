"""Pushing to a real registry: what arrives, and logging in."""

import hashlib
import json
import os
import traceback
import tracemalloc
from dataclasses import replace

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.ship.publish import registry as pushing
from envbuild.ship.publish.destination import parse_destination
from envbuild.ship.publish.oci import oci_image
from envbuild.ship.publish.sending import open_destination
from tests.ship.publish.servers import REFRESH_TOKEN, TokenService, self_signed, serving
from tests.support.images import layer, send, tar_tree, tiny_image
from tests.support.registry import PASSWORD, USER, docker_settings, encoded, running_registry

pytestmark = pytest.mark.heavy


def failure(image, destination, cache, kind=EnvbuildError):
    """All that a failed push could show, its traceback included."""
    with pytest.raises(kind) as caught:
        send(image, destination, cache)
    return "".join(traceback.format_exception(caught.value))


def helper(folder, script):
    program = folder / "docker-credential-test"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_what_is_pulled_back_is_what_was_pushed(registry, image, cache, use, tmp_path):
    use(registry.login())
    published = send(image, f"{registry.host}/team/tiny:v1", cache)

    registry.pull(f"team/tiny@{published.digest}", f"dir:{tmp_path}/pulled")
    registry.pull("team/tiny:v1", f"dir:{tmp_path}/pulled")
    text = (tmp_path / "pulled/manifest.json").read_bytes()
    assert published.digest == f"sha256:{hashlib.sha256(text).hexdigest()}"
    assert published.digest == oci_image(image, cache).manifest.digest
    manifest = json.loads(text)
    assert manifest["config"]["digest"] == image.identity
    blobs = [tmp_path / "pulled" / blob["digest"][7:] for blob in manifest["layers"]]
    assert tar_tree(*blobs) == tar_tree(*(part.path for part in image.layers))
    assert published.bytes_sent == published.bytes_total == registry.stored_bytes()


def test_only_changed_layers_are_sent(registry, image, cache, use, tmp_path):
    use(registry.login())
    destination = f"{registry.host}/tiny"
    send(image, destination, cache)
    before = registry.stored_bytes()
    assert send(image, destination, cache).bytes_sent == 0

    changed = send(tiny_image(tmp_path, b"second"), destination, cache)
    assert changed.bytes_sent == registry.stored_bytes() - before
    assert 0 < changed.bytes_sent < changed.bytes_total / 100
    registry.pull(f"tiny@{changed.digest}", f"dir:{tmp_path}/pulled")


def test_memory_does_not_grow_with_a_layer(registry, image, cache, use, tmp_path):
    use(registry.login())
    large = replace(image, layers=(layer(tmp_path, "noise", {"noise": os.urandom(96 << 20)}),))
    tracemalloc.start()
    try:
        assert send(large, f"{registry.host}/large", cache).bytes_sent > 96 << 20
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_a_layer_above_the_limit_is_refused_before_any_is_sent(
    registry, image, cache, use, monkeypatch
):
    use(registry.login())
    monkeypatch.setattr(pushing, "LARGEST_LAYER", 3_000_000)
    assert "the layer large is 3." in failure(image, f"{registry.host}/tiny", cache)
    assert registry.stored_bytes() == 0


def test_a_wrong_password_is_named_and_not_shown(registry, image, cache, use):
    wrong = "wrong-horse-1188"
    use(registry.login(wrong))
    shown = failure(image, f"{registry.host}/tiny", cache)
    assert f"did not accept the password of {USER}" in shown
    assert f"docker login {registry.host}" in shown
    assert wrong not in shown and encoded(wrong) not in shown


def test_another_registrys_login_is_not_used(registry, image, cache, use, tmp_path):
    use(docker_settings(tmp_path, {"auths": {"other.test": {"auth": encoded(PASSWORD)}}}))
    assert "Docker's settings have none" in failure(image, f"{registry.host}/tiny", cache)


def test_netrc_does_not_replace_dockers_login(registry, image, cache, use, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login other password other\n")
    use({**registry.login(), "NETRC": tmp_path / "netrc"})
    assert send(image, f"{registry.host}/tiny", cache).bytes_sent


@pytest.mark.parametrize("key", ["credsStore", "credHelpers"])
def test_a_credential_helper_gives_the_login(registry, image, cache, use, tmp_path, key):
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    use(helper(tmp_path, f"[ \"$1 $(cat)\" = 'get {registry.host}' ] && echo '{answer}'"))
    use(
        docker_settings(tmp_path, {key: "test" if key == "credsStore" else {registry.host: "test"}})
    )
    send(image, f"{registry.host}/tiny", cache)
    assert registry.has_tag("tiny", "latest")


@pytest.mark.parametrize("script", [None, f"echo {PASSWORD}", f"echo {PASSWORD}; exit 1"])
def test_a_broken_helper_is_named(registry, image, cache, use, tmp_path, script):
    use(docker_settings(tmp_path, {"credsStore": "test"}))
    use(helper(tmp_path, script) if script else {})
    shown = failure(image, f"{registry.host}/tiny", cache)
    assert "docker-credential-test is missing, or failed" in shown
    assert PASSWORD not in shown


def test_a_password_pasted_into_the_settings_is_not_shown(registry, image, cache, use, tmp_path):
    use(docker_settings(tmp_path, {"auths": {registry.host: {"auth": PASSWORD}}}))
    shown = failure(image, f"{registry.host}/tiny", cache, InputError)
    assert "config.json: Docker's logins are damaged" in shown
    assert PASSWORD not in shown


@pytest.fixture
def token_registry(tmp_path):
    tokens = TokenService(tmp_path)
    with serving(tokens) as host:
        auth = tokens.auth(f"http://{host}/token")
        with running_registry(tmp_path / "registry", auth=auth) as registry:
            yield registry, tokens


def test_one_bearer_token_serves_a_whole_push(token_registry, image, cache, use, tmp_path):
    registry, tokens = token_registry
    use(registry.login())
    published = send(image, f"{registry.host}/team/tiny", cache)
    assert len(tokens.issued) == 1
    registry.pull(f"team/tiny@{published.digest}", f"dir:{tmp_path}/pulled")

    use(registry.login("wrong"))
    assert "did not accept the password" in failure(image, f"{registry.host}/team/tiny", cache)


@pytest.mark.parametrize(
    ("logged_in", "said"), [(False, "wants a login"), (True, f"does not let {USER} push to tiny")]
)
def test_a_token_that_cannot_push_shows_before_the_build(
    token_registry, use, tmp_path, logged_in, said
):
    registry, tokens = token_registry
    tokens.anonymous, tokens.granted = True, {"pull"}
    use(registry.login() if logged_in else docker_settings(tmp_path / "nobody", {}))
    destination = parse_destination(f"{registry.host}/tiny")
    with pytest.raises(EnvbuildError, match=said), open_destination(destination):
        pass


def test_trying_the_login_leaves_no_upload_behind(registry, use):
    use(registry.login())
    with open_destination(parse_destination(f"{registry.host}/tiny")):
        (uploads,) = registry.folder.rglob("_uploads")
        assert not list(uploads.glob("*/data"))


def test_an_identity_token_is_exchanged(token_registry, image, cache, use, tmp_path):
    registry, _ = token_registry
    use(docker_settings(tmp_path, {"auths": {registry.host: {"identitytoken": REFRESH_TOKEN}}}))
    send(image, f"{registry.host}/tiny", cache)
    assert registry.has_tag("tiny", "latest")


@pytest.mark.parametrize("way", ["certs.d", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_must_be_trusted(image, cache, use, tmp_path, way):
    self_signed(tmp_path)
    tls = {"certificate": str(tmp_path / "test.crt"), "key": str(tmp_path / "test.key")}
    with running_registry(tmp_path / "registry", tls=tls) as registry:
        use(registry.login())
        assert "is not trusted" in failure(image, f"{registry.host}/tiny", cache)
        if way == "certs.d":
            folder = registry.folder / "docker/certs.d" / registry.host
            folder.mkdir(parents=True)
            (folder / "ca.crt").symlink_to(tmp_path / "test.crt")
        else:
            use({way: tmp_path / "test.crt"})
        send(image, f"{registry.host}/tiny", cache)
        assert registry.has_tag("tiny", "latest")


def test_a_login_does_not_leave_tls_for_a_plain_token_service(image, cache, use, tmp_path):
    tokens = TokenService(tmp_path)
    tls = {"certificate": str(tmp_path / "test.crt"), "key": str(tmp_path / "test.key")}
    with serving(tokens) as host:
        auth = tokens.auth(f"http://{host}/token")
        with running_registry(tmp_path / "registry", auth=auth, tls=tls) as registry:
            use({**registry.login(), "SSL_CERT_FILE": tmp_path / "test.crt"})
            assert "which has no TLS" in failure(image, f"{registry.host}/tiny", cache)
    assert tokens.issued == []
