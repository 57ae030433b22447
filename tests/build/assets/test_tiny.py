"""Assets through the whole pipeline, on the tiny environment."""

import json
import os
import subprocess
import tarfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tests.build.assets.hub import TOKEN
from tests.support.common import container_output, envbuild, write_files

READ = """
import os, pathlib
def read(variable, path):
    return (pathlib.Path(os.environ[variable]) / path).read_text()[:5]
model = pathlib.Path(os.environ["HF_HUB_CACHE"], "models--lab--model")
print(read("HF_HUB_CACHE", model / "snapshots" / (model / "refs/main").read_text() / "model.pt"))
print(read("TORCH_HOME", "hub/checkpoints/backbone.pth"))
print(read("ENVBUILD_ASSETS", "check points/o'wn.pth"))
"""


def sh(script, *arguments, **options):
    argv = ["sh", "-ec", script, *map(str, arguments)]
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def carrying(lab, hub, mirror, monkeypatch):
    hub.push("lab/model", {"config.json": b"{}", "model.pt": b"model" * 400_000}, "v1")
    hub.gated.add("lab/model")
    mirror.files["/backbone.pth"] = b"torch"
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assets = [
        {"hf": "lab/model", "rev": "v1"},
        {"torch_hub": f"{mirror.url}/backbone.pth?token={TOKEN}", "license": "BSD-3-Clause"},
        {"path": "own.pth", "to": "check points/o'wn.pth"},
    ]
    lab.write({"own.pth": "first"}, assets=assets, project=".")
    return lab


def test_assets_reach_the_image_and_a_delta(carrying, docker_client, hub, tmp_path):
    lab, old = carrying, tmp_path / "old.tar"
    made = lab("make", "--json")
    checks = {one["name"]: one["status"] for one in json.loads(made.stdout)["checks"]}
    assert checks["files envbuild_assets"] == "passed"
    command, options = ["python", "-c", READ], {"user": "4321", "read_only": True}
    seen = container_output(docker_client, f"envbuild/{lab.name}", command, **options)
    assert seen.split() == [b"model", b"torch", b"first"]
    opened = """import os
print(open("check points/o'wn.pth").read(), os.getenv("TRANSFORMERS_CACHE"))"""
    assert lab.python(opened, env={"TRANSFORMERS_CACHE": lab.folder}) == "first None"
    (lab.out / f"{lab.name}.tar").rename(old)
    assert TOKEN not in made.stdout + made.stderr and TOKEN.encode() not in old.read_bytes()

    with tarfile.open(old) as bundle:
        text = bundle.extractfile(f"{lab.name}/sbom.cdx.json").read().decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    models = [one for one in json.loads(text)["components"] if "model" in one["type"]]
    licences = {one["name"]: one["licenses"][0]["license"]["name"] for one in models}
    assert licences == {"lab/model": "mit", "backbone.pth": "BSD-3-Clause"}

    hub.requests.clear()
    write_files(lab.folder, {"own.pth": "later"})
    assert "made from another lock" in lab("smoke", expect=2).stderr
    assert "has changed since it was locked" in lab("bundle", "--locked", expect=1).stderr
    lab("bundle", "--offline", "--since", old)
    delta = lab.out / f"{lab.name}.delta.tar"
    assert delta.stat().st_size < 1_000_000 and not hub.requests

    prefix, project = tmp_path / "env", write_files(tmp_path / "project", {"train.py": ""})
    script = """tar -xf "$1"; tar -xf "$2"; sh "$0.delta/apply.sh" "$0" new
        sh new/install.sh --no-compile "$3"; rm -r "$0" new"""
    sh(script, lab.name, old, delta, prefix, cwd=tmp_path)

    def activated(script):
        env = os.environ | {"TRANSFORMERS_CACHE": "/elsewhere", "READ": READ, "HOME": str(project)}
        return sh(f'. "$0/bin/activate"; {script}', prefix, cwd=project, env=env).split()

    read = 'python -c "$READ"; echo ${HF_HUB_OFFLINE-online} ${TRANSFORMERS_CACHE-}'
    assert activated(read) == ["model", "torch", "later", "1"]
    assert activated("python -m envbuild_assets link; cat check*/*") == ["later"]
    assert not (project / "check points/o'wn.pth").stat().st_mode & 0o222
    writable = f'eval "$(python -m envbuild_assets writable)"; {read} $TORCH_HOME'
    home = f"{project}/.cache/envbuild-assets/torch"
    assert activated(writable) == ["model", "torch", "later", "online", home]

    (prefix / "share/envbuild/assets/torch/hub/checkpoints/backbone.pth").unlink()
    check = "import runpy; runpy.run_path('libraries/envbuild_assets.py')['check_files']('cpu')"
    said = activated(f'cd "$0/share/envbuild"; ! python -c "{check}" 2>&1')
    assert "backbone.pth is missing" in " ".join(said)


@pytest.mark.full
def test_volumes_with_sources_rebuild_offline(carrying, tmp_path):
    lab = carrying
    lab("bundle", "--with-sources", "--split", "100M")
    (far := tmp_path / "far").mkdir()
    sh('cat "$0".tar.0* | tar -x', lab.out / lab.name, cwd=far)
    recipe, cache = far / lab.name / f"sources/{lab.name}.yaml", {"ENVBUILD_CACHE": far / "cache"}
    assert TOKEN not in recipe.read_text()
    offline = ("--offline", "--locked", "--engine", "host", "--files", far / lab.name)
    envbuild("make", recipe, *offline, cwd=far, env=cache)
    seen = envbuild("run", recipe, "--engine=host", "--", "python", "-c", READ, cwd=far, env=cache)
    assert seen.stdout.split() == ["model", "torch", "first"]
