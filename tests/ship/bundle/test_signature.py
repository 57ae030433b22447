import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.core.errors import InputError
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.verify import verify_bundle
from envbuild.store.signatures import load_key, sign
from tests.support.common import envbuild, envbuild_json
from tests.support.keys import allow, make_key
from tests.support.small_bundle import fake_programs, run, untar


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return make_key(tmp_path_factory.mktemp("keys") / "lab")


@pytest.fixture(scope="module")
def signed_tar(small, cache, key, tmp_path_factory):
    (output,) = write_bundle(small, cache, tmp_path_factory.mktemp("signed"), key=load_key(key))
    return Path(output.path)


def codes(result):
    return [finding["code"] for finding in result["findings"]]


def test_a_signed_bundle_names_its_signer_and_installs(signed_tar, small_tar, key, tmp_path):
    trust = {"ENVBUILD_SIGNERS": allow(key)}
    result = envbuild_json("verify", signed_tar, env=trust)
    assert (result["signer"], codes(result)) == ("lab", [])
    assert result["identity"] == verify_bundle(small_tar).identity
    unchecked = envbuild_json("verify", signed_tar)
    assert (unchecked["signer"], codes(unchecked)) == (None, ["bundle-signature-unchecked"])

    script = untar(signed_tar, tmp_path) / "install.sh"
    old = fake_programs(tmp_path / "old", ssh_keygen="echo 'usage: ssh-keygen' >&2; exit 1")
    assert "OpenSSH 8.2" in run("sh", script, tmp_path / "env", env=trust | old, expect=1)
    assert "signed by lab" in run("sh", script, "--no-compile", tmp_path / "env", env=trust)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("removed", "bundle-unsigned"),
        ("of other content", "bundle-signature-bad"),
        ("for a wheel", "bundle-signature-bad"),
        ("by a stranger", "bundle-signer-unknown"),
        ("by a key for wheels alone", "bundle-signer-unknown"),
    ],
)
def test_verify_and_the_installer_refuse_alike(folder_copy, key, tmp_path, fault, code):
    sums = (folder_copy / "SHA256SUMS").read_bytes()
    signer = make_key(tmp_path / "stranger") if fault == "by a stranger" else key
    content = sums + b"\n" if fault == "of other content" else sums
    namespace = "envbuild-wheel" if fault == "for a wheel" else "envbuild-bundle"
    if fault != "removed":
        (folder_copy / "SHA256SUMS.sig").write_bytes(sign(content, load_key(signer), namespace))
    options = 'namespaces="envbuild-wheel"' if fault == "by a key for wheels alone" else ""
    trust = {"ENVBUILD_SIGNERS": allow(key, options)}

    assert codes(envbuild_json("verify", folder_copy, env=trust, expect=1)) == [code]
    shown = run("sh", folder_copy / "install.sh", tmp_path / "env", env=trust, expect=1)
    assert "sign" in shown
    assert not (tmp_path / "env").exists()


@pytest.mark.parametrize("stray", ["json.py", "tools/json.py", "tools/link", "smoke.py", "conda"])
def test_nothing_unlisted_passes_for_signed(folder_copy, key, tmp_path, stray):
    sums = (folder_copy / "SHA256SUMS").read_bytes()
    (folder_copy / "SHA256SUMS.sig").write_bytes(sign(sums, load_key(key), "envbuild-bundle"))
    path = folder_copy / stray
    if path.exists():  # a link in place of what is listed
        path.symlink_to(path.rename(tmp_path / "moved"))
    elif path.suffix:
        path.touch()
    else:
        path.symlink_to("nowhere")
    trust = {"ENVBUILD_SIGNERS": allow(key)}

    (finding,) = envbuild_json("verify", folder_copy, env=trust, expect=1)["findings"]
    assert (finding["code"], finding["file"]) == ("bundle-file-unlisted", stray)
    shown = run("sh", folder_copy / "install.sh", tmp_path / "env", env=trust, expect=1)
    assert f"./{stray}\n" in shown
    assert not (tmp_path / "env").exists()


def test_nothing_unlisted_runs_in_an_unsigned_install(folder_copy, tmp_path):
    modules = ["json.py", "tools/json.py", "tools/sitecustomize.py", "tools/envbuild/__init__.py"]
    for name in [*modules, "tools/inside/wheels/__init__.py"]:
        (folder_copy / name).parent.mkdir(exist_ok=True)
        (folder_copy / name).write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder_copy / "cp").write_text(f"#!/bin/sh\n: >{tmp_path}/ran")
    (folder_copy / "cp").chmod(0o755)
    (folder_copy / "tools/.DS_Store").touch()
    (folder_copy / "tools/inside/__pycache__").mkdir()

    warned = {finding.file for finding in verify_bundle(folder_copy).findings}
    assert warned == {*modules, "tools/inside/wheels"}
    path = {"PATH": ".:/usr/bin:/bin"}
    run("sh", folder_copy / "install.sh", "--no-compile", tmp_path / "env", env=path)
    assert not (tmp_path / "ran").exists()


def test_smoke_runs_nothing_of_an_unsigned_bundle(small_tar, folder_copy, key):
    (folder_copy / "bin").mkdir()
    (folder_copy / "bin/python").touch()
    by_name = (small_tar.stem, "--out", small_tar.parent)
    for target in ((small_tar,), (folder_copy,), by_name):
        said = envbuild("smoke", *target, env={"ENVBUILD_SIGNERS": allow(key)}, expect=1).stderr
        assert "ENVBUILD_SIGNERS" in said


def test_a_delta_gives_a_signed_bundle(small, cache, small_folder, key, tmp_path, monkeypatch):
    changed = replace(small, variables={"NEW": "1"})
    (delta,) = write_bundle(changed, cache, tmp_path, since=small_folder, key=load_key(key))
    monkeypatch.setenv("ENVBUILD_SIGNERS", str(allow(key)))
    script = untar(delta.path, tmp_path) / "apply.sh"
    run("sh", script, small_folder, tmp_path / "new")
    for bundle in (Path(delta.path), tmp_path / "new"):
        result = verify_bundle(bundle)
        assert (result.signer, result.findings) == ("lab", ())

    (script.parent / "changed/SHA256SUMS.py").touch()
    assert "SHA256SUMS.py" in run("sh", script, small_folder, tmp_path / "other", expect=1)
    monkeypatch.delenv("ENVBUILD_SIGNERS")
    run("sh", script, small_folder, tmp_path / "other")
    assert not (tmp_path / "other/SHA256SUMS.py").exists()


def test_a_key_that_cannot_sign_is_bad_input(key, tmp_path, monkeypatch):
    for name in ("SSH_AUTH_SOCK", "DISPLAY", "SSH_ASKPASS"):
        monkeypatch.delenv(name, raising=False)
    public_alone = Path(shutil.copy(key.with_suffix(".pub"), tmp_path))
    for path in (tmp_path / "absent", make_key(tmp_path / "locked", "a passphrase"), public_alone):
        with pytest.raises(InputError) as raised:
            load_key(path)
        assert raised.value.where.file == str(path)
