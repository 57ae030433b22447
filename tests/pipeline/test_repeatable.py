"""The same lock gives the same bytes: from an empty cache, elsewhere, and behind an air gap."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from envbuild.ship.publish.oci import oci_image
from envbuild.store.cache import open_cache
from envbuild.store.place import cache_root
from tests.support.common import ENVBUILD, envbuild_json, make_in_process, statuses
from tests.support.small_bundle import in_namespace, untar
from tests.support.tiny import module_source, setup_script


@pytest.mark.full
def test_a_cold_build_on_the_other_engine_is_equal(cpu_build, tmp_path, monkeypatch):
    def hashes(out, **fields):
        made = make_in_process("cpu-pt200", out, **fields)
        with open_cache() as cache:
            return made.report.bundle[0].sha256, oci_image(made.image, cache).manifest.digest

    first, downloads = hashes(cpu_build.out), cache_root() / "files"
    monkeypatch.setenv("ENVBUILD_CACHE", str(tmp_path / "cache"))
    assert hashes(tmp_path / "out", engine="host", files=(downloads,)) == first


@pytest.mark.full
def test_rebuild_check_names_the_file_that_differs(variant, answer, tmp_path):
    with (answer / "setup.py").open("r+") as setup:
        text = setup.read().replace("version=", "py_modules=['dice'], version=")
        setup.seek(0)
        setup.write(f"import uuid\nopen('dice.py', 'w').write(repr(uuid.uuid4().hex))\n{text}")
    recipe = variant(packages={"answer": {"path": "answer"}})
    argv = ["make", recipe, "--rebuild-check", "--no-bundle", "--out", tmp_path]
    check = envbuild_json(*argv, expect=1)["checks"][-1]
    assert (check["name"], check["status"]) == ("rebuild", "failed")
    first, *others = check["data"]["differing"]
    assert first.endswith("/site-packages/dice.py")
    assert all(name.endswith((".pyc", "RECORD", ".json")) for name in others)


@pytest.mark.full
def test_with_sources_recompiles_an_edit_behind_the_gap(variant, answer, tmp_path):
    check = "python -c 'import answer; assert answer.value == 7'"
    recipe = variant(packages={"answer": {"path": "answer"}}, smoke=[check])
    made = envbuild_json("bundle", recipe, "--with-sources", "--out", tmp_path / "out")
    folder = untar(made["bundle"][0]["path"], tmp_path / "carried")
    (answer / "answer.c").write_text((answer / "answer.c").read_text().replace("42", "7"))
    argv = [
        *("env", f"ENVBUILD_CACHE={tmp_path}/cache", *ENVBUILD, "make", "--offline", "--json"),
        *(folder / f"sources/{recipe.name}", "--files", folder, "--source", f"answer={answer}"),
    ]
    result = subprocess.run([*in_namespace("--net"), *argv], cwd=tmp_path, stdout=subprocess.PIPE)
    report = json.loads(result.stdout)
    assert statuses(report)["command 1"] == statuses(report)["import answer"] == "passed"


def test_with_sources_carries_an_editable_project_and_no_secret(variant, mirror, answer, lab):
    archive = shutil.make_archive(lab.folder / "dist/answer", "gztar", lab.folder, "answer")
    mirror.files["/answer.tar.gz"] = Path(archive).read_bytes()
    url = mirror.url.replace("//", "//me:hunter2@") + "/answer.tar.gz"
    files = {
        "setup.py": setup_script("name='pkg', ext_modules=[Extension('pkg._c', ['a.c'])]"),
        "a.c": module_source("_c"),
        "pkg/__init__.py": "",
        ".env": "KEY=hunter2",
        ".gitignore": "*.private",
        "notes.private": "hunter2",
    }
    for editable in (False, True):
        own = {"path": ".", "editable": editable, "env": {"API_TOKEN": "hunter2"}}
        lab.write(files, packages={"pkg": own, "answer": {"url": url}})
        lab("bundle", "--with-sources", "--out", lab.folder / "out")
        folder = untar(lab.folder / f"out/{lab.name}.tar", lab.folder / "dist" / str(editable))
        small = (
            path for path in folder.rglob("*.*") if path.is_file() and path.stat().st_size < 1e6
        )
        assert not [path for path in (lab.lock, *small) if b"hunter2" in path.read_bytes()]
        assert (folder / "sources/pkg.tar").stat().st_size < 100_000
    recipe = folder / f"sources/{lab.name}.yaml"
    recipe.write_text(recipe.read_text().replace("'***'", "hunter2"))
    carried = ["make", recipe, "--locked", "--offline", "--no-bundle"]
    report = envbuild_json(*carried, "--files", folder, cwd=lab.out)
    assert {one["reason"] for one in report["checks"]} >= {"pkg._c", "answer"}
