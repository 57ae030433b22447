"""`envbuild publish BUNDLE`, as inside an air gap: an empty cache, and no index to reach."""

import json
import tarfile
from pathlib import Path

import pytest

from envbuild.core.files import remove_tree
from envbuild.core.oci import INDEX
from envbuild.core.report import Report
from envbuild.pipeline.steps.outputs import write_reports
from envbuild.ship.bundle.archive import write_tar
from envbuild.ship.bundle.manifest import Manifest
from envbuild.ship.bundle.members import describe, text_member
from tests.support.common import envbuild, envbuild_json, statuses
from tests.support.keys import allow, make_key
from tests.support.registry import PASSWORD, USER, free_port, skopeo
from tests.support.small_bundle import flip, untar


def air_gap(folder):
    nowhere = f"http://127.0.0.1:{free_port()}"
    proxies = {f"{scheme}_proxy": nowhere for scheme in ("http", "https")}
    proxies["no_proxy"] = "127.0.0.1"
    upper = {name.upper(): value for name, value in proxies.items()}
    return proxies | upper | {"ENVBUILD_CACHE": folder / "empty cache"}


@pytest.mark.full
def test_a_bundle_gives_the_image_of_its_recipe_with_the_sbom_attached(lab, registry):
    lab.write(env={"GREETING": "it's $HOME"}, apt=["libxdmcp6"])
    lab.make("--engine", "host")
    bundle, name = lab.out / f"{lab.name}.tar", f"{registry.host}/lab/env"
    argv = ["publish", bundle, f"{name}:v1", "--engine", "host"]
    published = envbuild_json(*argv, env=registry.login() | air_gap(lab.folder), cwd=lab.folder)
    report = json.loads((lab.folder / published["report"]).read_text())
    assert report["status"] == "passed" and "passed" in statuses(report).values()

    again = lab("publish", f"{name}:v2", "--engine", "host", "--json", env=registry.login())
    assert json.loads(again.stdout)["digest"] == published["digest"]

    def raw(reference):
        login = ["--tls-verify=false", f"--creds={USER}:{PASSWORD}"]
        return json.loads(skopeo("inspect", "--raw", *login, f"docker://{reference}"))

    assert raw(published["sbom"])["subject"]["digest"] == published["digest"]
    referrers = raw(published["sbom"].removesuffix(".sbom"))
    assert (referrers["mediaType"], len(referrers["manifests"])) == (INDEX, 1)
    registry.pull(published["sbom"].partition("/")[2], f"dir:{lab.folder / 'pulled'}")
    with tarfile.open(bundle) as tar:
        carried = tar.extractfile(f"{lab.name}/sbom.cdx.json").read()
    assert carried in [path.read_bytes() for path in (lab.folder / "pulled").iterdir()]
    remove_tree(lab.folder / "empty cache")


@pytest.mark.full
def test_an_untested_bundle_with_compilers_and_assets_is_tested_in_docker(lab, docker_client):
    smoke = ['g++ --version && test "$(cat "$ENVBUILD_ASSETS/w.bin")" = weights && test -z "$BAD"']
    fields = {"dev": True, "assets": [{"path": "w.bin"}], "smoke": smoke}
    lab.write({"w.bin": "weights"}, **fields)
    lab("bundle")
    folder = untar(lab.out / f"{lab.name}.tar", lab.folder / "carried")
    options = {"env": air_gap(lab.folder), "cwd": lab.folder}
    published = envbuild_json("publish", folder, "env.tar", **options)
    report = json.loads((lab.folder / published["report"]).read_text())
    assert (report["status"], report["engine"]) == ("passed", "docker")

    lab.write(env={"BAD": "1"}, **fields)
    lab("bundle")
    envbuild("publish", lab.out / f"{lab.name}.tar", "bad.tar", expect=1, **options)
    assert not (lab.folder / "bad.tar").exists()
    remove_tree(lab.folder / "empty cache")


@pytest.mark.parametrize(
    ("fault", "exit_code", "said"),
    [
        ("earlier", 2, "an earlier envbuild"),
        ("wheelhouse", 2, "from a wheelhouse"),
        ("damaged", 1, "[bundle-file-damaged]"),
        ("unsigned", 1, "[bundle-unsigned]"),
        ("incomplete", 3, "incomplete"),
        ("itself", 2, "the bundle itself"),
    ],
)
def test_what_is_refused(tmp_path, fault, exit_code, said):
    kind = "wheelhouse" if fault == "wheelhouse" else "bundle"
    manifest = Manifest(kind=kind, name="b", python="3.9", glibc="2.17")
    outputs = write_tar(describe("b", manifest, [text_member("conda/a", "a" * 99_000)]), tmp_path)
    bundle, env = Path(outputs[0].path), air_gap(tmp_path)
    if fault == "damaged":
        flip(bundle)
    elif fault == "unsigned":
        env["ENVBUILD_SIGNERS"] = allow(make_key(tmp_path / "lab"))
    elif fault == "incomplete":
        versions = {"engine": "host", "python": "3.9", "cuda": "cpu", "torch": "2.0.0"}
        write_reports(Report(name="b", status=fault, bundle=outputs, **versions), tmp_path / "b")
    destination = bundle if fault == "itself" else tmp_path / "env.tar"
    argv = ["publish", bundle, destination, "--force", "--engine", "host"]
    assert said in envbuild(*argv, env=env, cwd=tmp_path, expect=exit_code).stderr
    assert not (tmp_path / "env.tar").exists()
