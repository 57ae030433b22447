"""Whatever was built before, `make` and `run` give what a first build would."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from envbuild.core.files import remove_tree, sha256_of
from envbuild.store.place import cache_root
from tests.support.common import (
    ENVBUILD,
    WITHOUT_WHEELS,
    link_cache,
    statuses,
    write_files,
)
from tests.support.tiny import Lab, module_source, setup_script

HEAD = '#include "v.h"\n#if __has_include("more.h")\n#include "more.h"\n#endif'
OPS = {
    "ops/setup.py": setup_script("name='ops', ext_modules=[Extension('ops', ['a.c'], ['inc'])]"),
    "ops/a.c": module_source("ops", "VAL", HEAD),
    "ops/inc/v.h": "#ifndef VAL\n#define VAL 1\n#endif",
}
PACKAGES = {"ops": {"path": "ops"}}
VALUE = "import ops; print(ops.value)"


@pytest.fixture
def ops(tiny_build, lab):
    lab.write(OPS, packages=PACKAGES)
    return lab


def test_a_header_that_appears_is_compiled_in(ops):
    ops.make()
    for name, value in (("v.h", "2"), ("more.h", "3")):
        write_files(ops.folder, {f"ops/{name}": f"#undef VAL\n#define VAL {value}"})
        ops.make()
        assert ops.python(VALUE) == value


def test_the_host_engine_refuses_a_header_that_no_hash_covers(ops):
    header = "/usr/include/linux/limits.h"
    if not os.path.exists(header):
        pytest.skip("this machine has no system headers")
    ops.write(packages={"ops": {"path": "ops", "env": {"CFLAGS": f"-include {header}"}}})
    assert f"ops reads {header}" in ops("bundle", "--engine=host", expect=1).stderr
    # A folder that is named and not read does no harm.
    ops.write(packages={"ops": {"path": "ops", "env": {"CFLAGS": "-I/usr/share"}}})
    ops("bundle", "--engine=host")


def test_a_namesake_or_an_older_build_is_never_run(ops, tmp_path_factory):
    ops.make()
    other = Lab(tmp_path_factory.mktemp("other"), ops.name)
    other.write()
    assert "is not built" in other("smoke", expect=2).stderr
    assert other.python("import importlib.util as u; print(u.find_spec('ops'))") == "None"

    write_files(ops.folder, {"ops/inc/v.h": "#define VAL 2"})
    assert "other sources of ops" in ops("smoke", expect=2).stderr
    ops.make("--engine=host")
    assert ops.python(VALUE) == "2"

    write_files(ops.folder, {"ops/inc/v.h": "#define VAL 3"})
    ops.make("--no-bundle")
    assert ops.python(VALUE, "--engine=host") == "3"


@pytest.mark.full
def test_a_recipe_and_its_bundle_run_without_sources_lock_or_docker(ops):
    ops.make()
    remove_tree(ops.folder / "ops")
    ops.lock.unlink()
    assert ops.python(VALUE, "--engine=host") == "1"
    ops.write(packages=PACKAGES, env={"NEW": "1"})
    assert "another recipe" in ops("smoke", expect=2).stderr


def test_only_a_proven_build_replaces_a_proven_one(ops, docker_client):
    def outputs():
        files = {path.name: sha256_of(path) for path in ops.out.iterdir() if path.is_file()}
        return files, docker_client.images.get(f"envbuild/{ops.name}:latest").id

    ops.make()
    proven = outputs()
    ops.write({"ops/inc/v.h": "#define VAL 2"}, packages=PACKAGES, smoke=["false"])
    failed = ops.make(expect=1)
    assert outputs() == proven and failed["image"] == f"envbuild/{ops.name}:failed"
    assert failed["bundle"][0]["path"] == f"dist/failed/{ops.name}.tar"
    assert json.loads((ops.out / f"failed/{ops.name}.report.json").read_text()) == failed
    result = ops("run", "--", "python", "-c", VALUE)
    assert result.stdout == "2\n" and "failed its checks" in result.stderr

    ops.write(packages=PACKAGES, smoke=["sleep 600"])
    argv = [*ENVBUILD, "make", ops.recipe]
    with subprocess.Popen(argv, cwd=ops.folder, stderr=subprocess.PIPE, text=True) as make:
        assert "smoke test ...\n" in iter(make.stderr.readline, "")
        make.send_signal(signal.SIGINT)
    assert make.returncode == 130 and outputs() == proven

    ops.write(packages=PACKAGES)
    ops.make()
    assert outputs() != proven and not (ops.out / "failed").exists()


def test_a_first_build_that_fails_leaves_its_report_in_the_usual_place(variant, lab):
    variant(smoke=["false"])
    report = lab.make("--no-bundle", expect=1)
    assert json.loads((lab.out / f"{lab.name}.report.json").read_text()) == report


@pytest.mark.full
def test_an_unproven_bundle_takes_the_old_report_with_it(variant, lab):
    variant()
    lab.make()
    lab("bundle")
    assert list(lab.out.glob("*.report.json"))
    variant(env={"NEW": "1"})
    lab("bundle")
    assert not list(lab.out.glob("*.report.*"))


def test_outputs_inside_a_package_do_not_become_its_source(tiny_build, lab):
    files = {name.removeprefix("ops/"): text for name, text in OPS.items()}
    lab.write(files, packages={"ops": {"path": "."}})
    lab.make("--out", "out")
    assert "is up to date" in lab("make", "--out", "out").stderr
    assert "compile ops" not in lab.make("--out", "elsewhere", "--split", "50M")["seconds"]
    assert "is up to date" in lab("make", "--out", "elsewhere", "--split", "50M").stderr


def test_a_requirement_from_a_file_is_locked(ops):
    setup = setup_script("name='ops', install_requires=open('needs.txt').read().split()")
    write_files(ops.folder, {"ops/setup.py": setup, "ops/needs.txt": "six"})
    ops("lock")
    write_files(ops.folder, {"ops/needs.txt": "six\ntomli"})
    ops("lock")
    assert {"six", "tomli"} <= {one["name"] for one in json.loads(ops.lock.read_text())["wheels"]}


def test_new_build_settings_need_a_new_lock_but_no_network(ops):
    ops.make()
    ops.write(packages={"ops": {"path": "ops", "env": {"CFLAGS": "-DVAL=5"}}})
    assert "how the recipe builds a package has changed" in ops("make", "--locked", expect=1).stderr
    ops.make("--offline")
    assert ops.python(VALUE) == "5" and "-DVAL=5" in ops.lock.read_text()


def scribble(lab):
    for bundle in lab.out.glob("*.tar"):
        status = bundle.stat()
        with bundle.open("r+b") as file:
            file.seek(1 << 20)
            file.write(b"scribbled")
        os.utime(bundle, ns=(status.st_atime_ns, status.st_mtime_ns))


def rewrite(name, text):
    """Keeping its time, so that only its content tells."""

    def edit(lab):
        write_files(lab.folder, {name: text})
        os.utime(lab.folder / name, (0, 0))

    return edit


def set_fields(**fields):
    return lambda lab: lab.write(**json.loads(lab.recipe.read_text()) | fields)


def start(lab, *argv):
    command = [*ENVBUILD, argv[0], lab.recipe, *argv[1:]]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=lab.folder, **options)


def kill_in(step, *argv):
    """Change what is compiled and unpacked, and kill the command that catches up with it."""

    def edit(lab):
        rewrite("ops/killed.h", f"// {step}")(lab)
        drop_small_trees()
        with start(lab, *argv) as process:
            assert f"{step} ...\n" in iter(process.stderr.readline, "")
            time.sleep(0.2)
            process.kill()

    return edit


def two_at_once(lab):
    rewrite("ops/twice.h", "// new")(lab)
    drop_small_trees()
    processes = [start(lab, "make"), start(lab, "run", "--", "python", "-c", VALUE)]
    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said


def small_trees():
    return [path.parents[6] for path in cache_root().glob("trees/*/root/opt/env/*/*/*/torch")]


def drop_small_trees():
    for entry in small_trees():
        remove_tree(entry)


def edit_the_cache(lab):
    """In a file of its own, since this cache shares the others with the user's."""
    for entry in small_trees():
        (file,) = entry.glob("root/opt/env/*/*/*/torch/__init__.py")
        size = file.stat().st_size
        file.unlink()
        file.write_text("#" * size)


PATCH = "--- a/inc/v.h\n+++ b/inc/v.h\n@@ -1 +1,2 @@\n+#define VAL {}\n #ifndef VAL\n"
EDITS = {
    "header": rewrite("ops/inc/v.h", OPS["ops/inc/v.h"].replace("1", "4")),
    "shadow": rewrite("ops/v.h", "#define VAL 5"),
    "optional header": rewrite("ops/more.h", "#undef VAL\n#define VAL 6"),
    "patch": rewrite("own.patch", PATCH.format(8)),
    "build variable": set_fields(packages={"ops": {"path": "ops", "env": {"CFLAGS": "-DVAL=9"}}}),
    "variable": set_fields(env={"GREETING": "hello"}),
    "project": set_fields(project="."),
    "user's row": rewrite("tables.yaml", "packages: [{name: ops, env: {cpu: {CFLAGS: -O0}}}]"),
    "bundle damaged": scribble,
    "outputs gone": lambda lab: remove_tree(lab.out),
    "image gone": Lab.remove_images,
    "make killed": kill_in("unpack", "make"),
    "run killed": kill_in("image", "run", "--", "true"),
    "two at once": two_at_once,
    "cache edited": edit_the_cache,
}


def assert_as_a_cold_build(lab, edits, run_first, monkeypatch):
    """With `run_first`, `run` meets each edit before `make` does."""
    warm = Lab(Path(tempfile.mkdtemp(dir=lab.folder)), lab.name)
    files = OPS | {"own.patch": PATCH.format(7), "tables.yaml": "format: 1"}
    patched = {"patches": ["own.patch"]} if "patch" in edits else {}
    warm.write(files, packages={"ops": {"path": "ops", **patched}})
    own_cache = link_cache(cache_root(), Path(tempfile.mkdtemp(dir=lab.folder)))
    cold = Lab(Path(tempfile.mkdtemp(dir=lab.folder)), lab.name)
    cold_cache = link_cache(cache_root(), Path(tempfile.mkdtemp(dir=lab.folder)), WITHOUT_WHEELS)

    with monkeypatch.context() as patch:
        patch.setenv("ENVBUILD_TABLES", "tables.yaml")
        patch.setenv("ENVBUILD_CACHE", str(own_cache))
        report = warm.make()
        for edit in edits:
            EDITS[edit](warm)
            value_before_make = warm.python(VALUE) if run_first else None
            report = warm.make()
            if run_first:
                assert warm.python(VALUE) == value_before_make
        assert statuses(report)["import ops"] == "passed"
        warm("run", "--", "true")

        left_out = shutil.ignore_patterns("dist", warm.lock.name)
        shutil.copytree(warm.folder, cold.folder, ignore=left_out, dirs_exist_ok=True)
        patch.setenv("ENVBUILD_CACHE", str(cold_cache))
        drop_small_trees()
        assert cold.make()["image_id"] == report["image_id"]
    assert sha256_of(warm.out / f"{lab.name}.tar") == sha256_of(cold.out / f"{lab.name}.tar")
    for folder in (warm.folder, cold.folder, own_cache, cold_cache):
        remove_tree(folder)


SOME_EDITS = st.lists(st.sampled_from(list(EDITS)), min_size=2, max_size=3, unique=True)
SLOW = {"phases": [Phase.explicit, Phase.generate], "suppress_health_check": list(HealthCheck)}


@settings(max_examples=3, **SLOW)
@given(edits=SOME_EDITS, run_first=st.booleans())
@example(edits=["patch", "user's row", "bundle damaged"], run_first=False)
@example(edits=["make killed", "two at once", "cache edited"], run_first=True)
def test_after_any_edits_make_gives_what_a_cold_build_gives(
    tiny_build, lab, monkeypatch, edits, run_first
):
    assert_as_a_cold_build(lab, edits, run_first, monkeypatch)


@pytest.mark.full
@settings(max_examples=8, **SLOW)
@given(edits=SOME_EDITS, run_first=st.booleans())
@example(edits=list(EDITS), run_first=True)
def test_after_many_more_edits_too(tiny_build, lab, monkeypatch, edits, run_first):
    assert_as_a_cold_build(lab, edits, run_first, monkeypatch)
