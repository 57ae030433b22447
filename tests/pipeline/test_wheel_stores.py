"""One member of a lab compiles and pushes, and the others compile nothing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from envbuild.core.files import remove_tree
from envbuild.store.place import cache_root
from tests.support.common import ENVBUILD, WITHOUT_WHEELS, envbuild_json, link_cache
from tests.support.keys import allow, make_key
from tests.support.registry import running_registry
from tests.support.small_bundle import flip
from tests.support.tiny import module_source, setup_script
from tests.support.users import USER, as_plain_user, require_confinement

QUICK = ("--engine", "host")
SMOKE = ["python -c 'import answer; assert answer.value == 42'"]


def compiled(report):
    return {step.split()[1] for step in report["seconds"] if step.startswith("compile ")}


def wheel_codes(report):
    return [one["code"] for one in report["findings"] if one["code"].startswith("wheel-")]


def copy_of_project(lab, folder):
    """The recipe, its lock and its sources, as another user would check them out."""
    shutil.copytree(lab.folder / "answer", folder / "answer", copy_function=shutil.copyfile)
    shutil.copyfile(lab.lock, folder / lab.lock.name)
    return shutil.copyfile(lab.recipe, folder / lab.recipe.name)


def test_the_second_user_takes_from_a_registry(variant, lab, answer, tmp_path_factory):
    variant(
        {"answer/note.h": f"// {lab.name}"}, packages={"answer": {"path": "answer"}}, smoke=SMOKE
    )
    other = tmp_path_factory.mktemp("other")
    key = make_key(other / "lab")
    with running_registry(other / "registry") as registry:
        store = f"oci://{registry.host}/lab/wheels"
        first = lab.make(*QUICK, "--push-wheels", store, "--sign", key, env=registry.login())
        assert compiled(first) == {"answer"}

        cache = link_cache(cache_root(), other / "cache", ("files", "python", "layers", "trees"))
        trust = {"ENVBUILD_WHEEL_STORES": store, "ENVBUILD_SIGNERS": allow(key)}
        env = registry.login() | trust | {"ENVBUILD_CACHE": cache}
        recipe = copy_of_project(lab, other / "their checkout")
        second = envbuild_json("make", recipe, *QUICK, env=env, cwd=other)
    assert (compiled(second), wheel_codes(second)) == (set(), ["wheel-from-store"])
    assert not list(cache.glob("toolchains/*"))
    signed = envbuild_json("verify", lab.out / f"{lab.name}.tar", env=trust)
    theirs = envbuild_json("verify", other / f"dist/{lab.name}.tar")
    assert (signed["signer"], signed["identity"]) == ("lab", theirs["identity"])
    remove_tree(other)


@pytest.mark.full
def test_another_account_with_an_empty_cache(tiny_build, lab, answer, tmp_path_factory):
    """The two differ in user, home, folder, umask, language and number of cores."""
    require_confinement("bubblewrap")
    lab.write(project=".", packages={"answer": {"path": "answer"}}, smoke=SMOKE)
    server, home = tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("student")
    key = make_key(server / "lab")
    with running_registry(server / "registry") as registry:
        store = f"oci://{registry.host}/lab/wheels"
        lab.make(*QUICK, "--push-wheels", store, "--sign", key, env=registry.login())

        recipe = copy_of_project(lab, home / "thesis")
        index = Path(os.environ["ENVBUILD_TORCH_INDEX"].removeprefix("file://"))
        shutil.copytree(index, home / "index")
        shutil.copytree(registry.login()["DOCKER_CONFIG"], home / ".docker")
        kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        theirs = {
            "HOME": str(home),
            "LANG": "C",
            "ENVBUILD_CACHE": str(home / "cache"),
            "ENVBUILD_TORCH_INDEX": (home / "index").as_uri(),
            "ENVBUILD_WHEEL_STORES": store,
            "ENVBUILD_SIGNERS": str(shutil.copy(allow(key), home)),
        }
        one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        (server / "passwd").write_text(f"student:x:{os.getuid() or USER}:{USER}::{home}:/bin/sh\n")
        student = as_plain_user(home, mounted={"/etc/passwd": server / "passwd"})
        argv = [*one_core, *student, *ENVBUILD, "make", recipe, *QUICK, "--json"]
        result = subprocess.run(argv, cwd=home, env=kept | theirs, capture_output=True, umask=0o77)
    assert result.returncode == 0, result.stderr.decode()
    second = json.loads(result.stdout)
    assert (compiled(second), wheel_codes(second)) == (set(), ["wheel-from-store"])
    remove_tree(server)
    remove_tree(home)


@pytest.mark.full
def test_what_is_kept_back_and_what_is_compiled_again(variant, lab, answer, tmp_path_factory):
    def package(name, flags=()):
        extension = f"Extension({name!r}, ['m.c'], extra_compile_args={list(flags)})"
        setup = setup_script(f"name={name!r}, ext_modules=[{extension}]")
        return {f"{name}/setup.py": setup, f"{name}/m.c": module_source(name)}

    files = package("private") | package("later") | package("tuned", ["-march=native"])
    packages = {
        "answer": {"path": "answer"},
        "private": {"path": "private", "env": {"API_TOKEN": "hunter2"}},
        "later": {"path": "later", "build_requires": ["private"]},
        "tuned": {"path": "tuned"},
    }
    variant(files, packages=packages)
    other = tmp_path_factory.mktemp("other")
    key, store = make_key(other / "lab"), other / "store"
    env = {"ENVBUILD_CACHE": link_cache(cache_root(), other / "cache", WITHOUT_WHEELS)}
    lab("make", *QUICK, "--push-wheels", store, env=env, expect=2)
    pushing = (*QUICK, "--push-wheels", store, "--sign", key)
    lab.make(*pushing, env=env)
    assert [wheel.name.split("-")[0] for wheel in store.rglob("*.whl")] == ["answer"]

    # A build that is up to date still fills the store, even if its wheels were pruned.
    remove_tree(store)
    remove_tree(other / "cache/wheels")
    lab.make(*pushing, env=env)
    (wheel,) = store.rglob("*.whl")

    flip(wheel)
    remove_tree(other / "cache/wheels")
    trust = {"ENVBUILD_WHEEL_STORES": store, "ENVBUILD_SIGNERS": allow(key)}
    report = lab.make(*QUICK, env=env | trust)
    assert (compiled(report), wheel_codes(report)) == (set(packages), ["wheel-damaged"])
    remove_tree(other)
