"""`envbuild publish`. The `full` tests publish the real cpu-pt200."""

import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from envbuild.cli.commands.publish import command
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.report import Check, Finding, Report
from envbuild.engine.gpus import has_gpu_driver
from envbuild.pipeline.build import Packing
from envbuild.pipeline.commands import publish as publishing
from envbuild.pipeline.commands.make import make
from envbuild.pipeline.steps.up_to_date import Made
from envbuild.ship.bundle.archive import write_tar
from envbuild.ship.bundle.manifest import Manifest
from envbuild.ship.bundle.members import describe, text_member
from tests.support.common import container_output, envbuild, request_for
from tests.support.images import (
    assert_sif_tree,
    assert_squashfs_tree,
    tar_tree,
    unpack_sif,
    unsquash,
    variant_of_cpu_pt200,
)
from tests.support.registry import PASSWORD, USER, encoded, needs

VERSIONS = {"engine": "host", "python": "3.9", "cuda": "cpu", "torch": "2.0.0"}
PASSED = Report(name="cpu-pt200", status="passed", **VERSIONS)


@pytest.fixture
def publish_as_made(monkeypatch, image, tmp_path):
    """Publish the tiny image as if `make` had given it, with this report."""
    monkeypatch.setenv("ENVBUILD_CACHE", str(tmp_path / "cache"))

    def publish(report, destination, **options):
        monkeypatch.setattr(publishing, "make", lambda request: Made(report, image))
        return publishing.publish(request_for("cpu-pt200", tmp_path), str(destination), **options)

    return publish


def test_the_report_lies_beside_a_file(publish_as_made, tmp_path):
    published = publish_as_made(PASSED, tmp_path / "out/env.tar")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["env.tar", "env.tar.report.html", "env.tar.report.json", "env.tar.sha256"]
    assert Report.model_validate_json(Path(published.report).read_bytes()) == PASSED
    subprocess.run(["sha256sum", "--check", "env.tar.sha256"], cwd=tmp_path / "out", check=True)


@pytest.mark.parametrize("name", ["mydata.tar", "mydata.sif", "mydata.sqsh"])
def test_a_file_of_the_users_is_not_replaced(publish_as_made, tmp_path, name):
    (tmp_path / name).write_text("data")
    checksum = subprocess.check_output(["sha256sum", name], cwd=tmp_path)
    (tmp_path / f"{name}.sha256").write_bytes(checksum)
    with pytest.raises(InputError, match=f"(?s){name}: this file exists.*--force"):
        publish_as_made(PASSED, tmp_path / name)
    assert (tmp_path / name).read_text() == "data"


def test_a_published_file_is_replaced_until_somebody_changes_it(publish_as_made, tmp_path):
    file = tmp_path / "env.tar"
    assert publish_as_made(PASSED, file) == publish_as_made(PASSED, file)
    file.write_text("data")
    with pytest.raises(InputError, match="--force"):
        publish_as_made(PASSED, file)
    assert file.read_text() == "data"
    publish_as_made(PASSED, file, force=True)
    assert tarfile.is_tarfile(file)


@pytest.mark.parametrize(
    ("cuda", "statuses", "expected"),
    [
        ("cpu", ["skipped"], None),
        ("11.8", ["skipped", "skipped"], "skipped"),
        ("11.8", ["passed", "skipped"], "partly skipped"),
        ("11.8", ["passed", "passed"], "passed"),
    ],
)
def test_a_label_says_whether_it_ran_on_a_gpu(publish_as_made, tmp_path, cuda, statuses, expected):
    checks = [Check(name="knn", device="cuda", status=status) for status in statuses]
    checks.append(Check(name="knn", device="cpu", status="passed"))
    report = PASSED.model_copy(update={"cuda": cuda, "checks": tuple(checks)})
    assert publish_as_made(report, tmp_path / "env.tar").gpu_checks == expected
    with tarfile.open(tmp_path / "env.tar") as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        labels = json.load(archive.extractfile(manifest["Config"]))["config"]["Labels"]
    assert labels.get("envbuild.gpu-checks") == expected


def test_the_output_says_that_gpu_checks_were_skipped(publish_as_made, tmp_path, capsys):
    publish_as_made(PASSED.model_copy(update={"cuda": "11.8"}), tmp_path / "env.tar")
    command("cpu-pt200", str(tmp_path / "env.tar"), out=tmp_path)
    assert "GPU checks: skipped" in capsys.readouterr().out


@pytest.mark.full
def test_a_real_cuda_build_is_published_as_untested(lab):
    if has_gpu_driver():
        pytest.skip("this machine has a GPU")
    lab.write(cuda="12.1", torch="2.1.2", gpus=["A100"])
    assert "GPU checks: skipped" in lab("publish", "env.tar").stdout


@pytest.mark.parametrize(
    "gap",
    [
        {"findings": (Finding(code="left-out", severity="warning", cause="the gap", kind="gap"),)},
        {"checks": (Check(name="a", device="cpu", status="skipped", reason="the gap", gap=True),)},
    ],
)
def test_an_incomplete_image_is_refused_with_its_gaps(publish_as_made, tmp_path, gap):
    report = PASSED.model_copy(update={"status": "incomplete", **gap})
    with pytest.raises(EnvbuildError, match=r"it is incomplete\n.*the gap") as caught:
        publish_as_made(report, tmp_path / "out/env.tar")
    assert caught.value.exit_code == 3 and not (tmp_path / "out").exists()


@pytest.mark.parametrize("member", [None, "wheels/a.whl", "sources/a.tar"])
def test_a_bundle_that_is_there_keeps_its_sources(monkeypatch, image, tmp_path, member):
    monkeypatch.setenv("ENVBUILD_CACHE", str(tmp_path / "cache"))
    if member:
        manifest = Manifest(kind="bundle", name="cpu-pt200", python="3.9", glibc="2.17")
        write_tar(describe("cpu-pt200", manifest, [text_member(member, "")]), tmp_path)
    asked = []
    monkeypatch.setattr(publishing, "make", lambda one: asked.append(one) or Made(PASSED, image))
    publishing.publish(request_for("cpu-pt200", tmp_path), str(tmp_path / "env.tar"))
    (request,) = asked
    assert request.options.packing == (member and Packing(with_sources=member == "sources/a.tar"))


@pytest.mark.parametrize("option", ["--locked", "--offline"])
@pytest.mark.heavy
def test_the_options_of_make_reach_the_build(tmp_path, option):
    (tmp_path / "unlocked.yaml").write_text("cuda: cpu\n")
    argv = ["publish", "unlocked.yaml", "env.tar", option, "--engine", "host"]
    assert f"{option} forbids" in envbuild(*argv, expect=1, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["unlocked.yaml"]


@pytest.mark.parametrize(
    "failure",
    [
        {"findings": (Finding(code="no-code", severity="error", cause="the real cause"),)},
        {"checks": (Check(name="knn", device="cpu", status="failed", reason="the real cause"),)},
    ],
)
@pytest.mark.heavy
def test_a_failed_image_goes_nowhere(publish_as_made, registry, use, tmp_path, failure):
    use(registry.login())
    report = PASSED.model_copy(update={"status": "failed", **failure})
    for destination in (tmp_path / "out/env.tar", f"{registry.host}/env"):
        with pytest.raises(EnvbuildError, match=r"is not published.*\n.*the real cause"):
            publish_as_made(report, destination)
    assert not (tmp_path / "out").exists() and registry.stored_bytes() == 0


@pytest.mark.heavy
def test_a_wrong_password_exits_1_before_any_build_and_shows_no_secret(registry, tmp_path):
    wrong = "wrong-horse-1188"
    env = {**registry.login(wrong), "ENVBUILD_CACHE": tmp_path / "cache"}
    result = envbuild("publish", "cpu-pt200", f"{registry.host}/env", "--json", env=env, expect=1)
    assert "did not accept the password" in json.loads(result.stdout)["error"]["cause"]
    shown = result.stdout + result.stderr
    assert wrong not in shown and encoded(wrong) not in shown
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("destination", "said"),
    [("team/env:v1", "names neither"), ("dist/cpu-pt200.tar", "where `make` writes the bundle")],
)
@pytest.mark.heavy
def test_a_bad_destination_exits_2(tmp_path, destination, said):
    assert said in envbuild("publish", "cpu-pt200", destination, expect=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.full
def test_cpu_pt200_is_pushed_pulled_back_and_runs_as_anyone(cpu_build, docker_client, registry):
    name = f"{registry.host}/team/cpu-pt200"
    argv = ["publish", "cpu-pt200", f"{name}:v1", "--out", cpu_build.out]
    result = envbuild(*argv, "--json", env=registry.login())
    published = json.loads(result.stdout)
    assert published["bytes_sent"] == published["bytes_total"]
    assert 0 < registry.stored_bytes() - published["bytes_total"] < 1 << 20  # the SBOM
    again = envbuild(*argv, env=registry.login())
    assert "sent 0 B of" in again.stdout and published["digest"] in again.stdout
    shown = result.stdout + result.stderr + again.stdout + again.stderr
    shown += "".join(path.read_text() for path in cpu_build.out.glob("*.report.*"))
    assert PASSWORD not in shown and encoded(PASSWORD) not in shown

    login = {"username": USER, "password": PASSWORD}
    pulled = docker_client.images.pull(name, "v1", auth_config=login)
    try:
        assert f"{name}@{published['digest']}" in pulled.attrs["RepoDigests"]
        assert pulled.labels["org.opencontainers.image.title"] == "cpu-pt200"
        # As the rendered Kubernetes Job runs it. A failed check makes this raise.
        stranger = {"user": "54321:54321", "read_only": True, "cap_drop": ["ALL"]}
        mounts = {"tmpfs": {"/tmp": ""}, "shm_size": "2g", "network_mode": "none"}
        probe = ["python", "/opt/envbuild/smoke.py"]
        output = container_output(docker_client, f"{name}:v1", probe, **stranger, **mounts).decode()
        assert re.search(r"knn.*passed", output), output
    finally:
        docker_client.images.remove(f"{name}:v1")


@pytest.fixture(scope="module")
def cpu_tree(cpu_build):
    image = make(request_for("cpu-pt200", cpu_build.out)).image
    tree = tar_tree(*(layer.path for layer in image.layers))
    assert {"opt/envbuild/lock.json", "opt/envbuild/sbom.cdx.json"} <= tree.keys()
    return tree


@pytest.mark.full
def test_the_squashfs_of_cpu_pt200_equals_the_image(cpu_build, cpu_tree, tmp_path):
    needs("mksquashfs")
    envbuild("publish", "cpu-pt200", tmp_path / "env.sqsh", "--out", cpu_build.out)
    assert_squashfs_tree(unsquash(tmp_path / "env.sqsh", tmp_path / "root"), cpu_tree)
    assert "PATH=/opt/env/bin:" in (tmp_path / "root/etc/environment").read_text()


@pytest.mark.full
def test_the_sif_of_cpu_pt200_equals_the_image(cpu_build, cpu_tree, tmp_path):
    needs("apptainer", "unsquashfs")
    envbuild("publish", "cpu-pt200", tmp_path / "env.sif", "--out", cpu_build.out)
    assert_sif_tree(unpack_sif(tmp_path / "env.sif", tmp_path / "root"), cpu_tree)


@pytest.mark.full
@pytest.mark.usefixtures("cpu_build")
def test_an_image_whose_smoke_test_fails_is_refused(tmp_path):
    with variant_of_cpu_pt200(tmp_path / "doomed.yaml", 'smoke: ["exit 3"]'):
        result = envbuild("publish", "doomed.yaml", "env.tar", expect=1, cwd=tmp_path)
    assert re.search(r"doomed is not published.*\n  smoke: ", result.stderr)
    assert not (tmp_path / "env.tar").exists()
