"""The ways of building that the field's libraries need, each on a small stand-in."""

import subprocess
import zipfile

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.lock.io import read_lock
from tests.support.common import commit_all, forget_tables, make_in_process, write_files
from tests.support.tiny import module_source, setup_script, write_wheel

OPS = "name='ops', ext_modules=[Extension('ops', ['ops.c']{})]"
# git refuses submodules on disk unless it is told.
LOCAL_SUBMODULES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
}


def ops(holds="1", head="", before="", extension=""):
    """A package that compiles only if the C expression `holds`."""
    return {
        "ops/setup.py": before + setup_script(OPS.format(extension)),
        "ops/ops.c": module_source("ops", head=f'{head}\n_Static_assert({holds}, "untrue");'),
    }


def build(lab):
    """The wheels that were built, by name."""
    made = make_in_process(lab.recipe, lab.out, prepare_only=True, engine="host")
    return {file.name: zipfile.ZipFile(made.path(file)) for file in made.built}


@pytest.fixture
def catalog(lab, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CATALOG", str(lab.folder / "catalog"))
    forget_tables()
    yield lambda name, text: write_files(lab.folder / "catalog" / name, {"package.yaml": text})
    forget_tables()


def test_a_git_entry_gets_its_submodule_subdirectory_and_settings(lab, catalog, monkeypatch):
    for name, value in LOCAL_SUBMODULES.items():
        monkeypatch.setenv(name, value)
    inner = commit_all(write_files(lab.folder / "inner", {"base.h": "#define BASE 40\n"}), "v1")
    script = (
        "import os, sys\n"
        "assert os.environ['MAX_JOBS'] == '1' and os.getenv('OPS_FORCE_BUILD') == 'TRUE'\n"
        "flags = ['-DSTEP=2'] * ('--step' in sys.argv)\n"
        "sys.argv = [word for word in sys.argv if word != '--step']\n"
    )
    files = ops(
        "BASE + STEP == 42", '#include "../inner/base.h"', script, ", extra_compile_args=flags"
    )
    outer = commit_all(write_files(lab.folder / "outer", files), "v0")
    subprocess.run(["git", "-C", outer, "submodule", "-q", "add", inner, "inner"], check=True)
    commit_all(outer, "v1")
    entry = f"kind: git\naddress: {outer}\nsubdir: ops\nreleases: [{{version: 1, rev: v1}}]\n"
    catalog("ops", entry + "job_memory: 9999\narguments: {any: [--step]}")
    lab.write(packages=["ops"])
    assert "ops" in build(lab)


def test_a_package_builds_against_another_whatever_their_order(lab):
    provider = {
        "zeros/setup.py": setup_script("name='zeros', py_modules=['zeros']"),
        "zeros/zeros.py": "FLAGS = ['-DGIVEN=7']\n",
    }
    files = ops("GIVEN == 7", "", "import zeros\n", ", extra_compile_args=zeros.FLAGS") | provider
    packages = {"ops": {"path": "ops", "build_requires": ["zeros"]}, "zeros": {"path": "zeros"}}
    lab.write(files, packages=packages)
    assert "ops" in build(lab)
    write_files(lab.folder, {"zeros/zeros.py": "FLAGS = ['-DGIVEN=8']\n"})
    with pytest.raises(EnvbuildError, match="untrue"):
        build(lab)


def test_a_setup_script_can_neither_install_nor_change_the_environment(lab, monkeypatch):
    wheel = write_wheel(lab.folder / "ops", "extra", "1.0", {"extra.py": ""})
    script = (
        "import importlib.util, subprocess, sys\n"
        f"subprocess.call([sys.executable, '-m', 'pip', 'install', '{wheel.name}'])\n"
        "importlib.invalidate_caches()\n"
        "assert not importlib.util.find_spec('extra')\n"
    )
    lab.write(ops(before=script), packages={"ops": {"path": "ops"}})
    assert "ops" in build(lab)
    script = "import sysconfig\nopen(sysconfig.get_path('purelib') + '/left.pth', 'w')\n"
    write_files(lab.folder, ops(before=script))
    with pytest.raises(
        EnvbuildError, match=r"(Read-only file system|Permission denied).*left\.pth"
    ):
        build(lab)
    monkeypatch.setenv("ENVBUILD_SANDBOX", "none")
    with pytest.raises(EnvbuildError, match=r"changed the environment that it runs in: left\.pth"):
        build(lab)


def test_a_library_that_a_source_requires_comes_from_the_catalog(lab, catalog):
    """pip's index has a `six` too, and it is not this one."""
    source = {"setup.py": setup_script("name='six', py_modules=['six']"), "six.py": ""}
    repository = commit_all(write_files(lab.folder / "six", source), "v1")
    catalog("six", f"kind: git\naddress: {repository}\nreleases: [{{version: 1, rev: v1}}]")
    files = {"user/setup.py": setup_script("name='user', install_requires=['six']")}
    lab.write(files, packages={"user": {"path": "user"}})
    lab("lock")
    lock = read_lock(lab.lock)
    assert {source.name: source.kind for source in lock.sources} == {"six": "git", "user": "path"}
    assert "six" not in [wheel.name for wheel in lock.wheels]


def page_of(mirror, folder, labels):
    links = ""
    for label in labels:
        wheel = write_wheel(folder, "ops", f"1.0+{label}", {"ops.py": f"value = {label!r}\n"})
        mirror.files[f"/{wheel.name}"] = wheel.read_bytes()
        links += f'<a href="{wheel.name}">{wheel.name}</a>'
    mirror.files["/wheels.html"] = links.encode()
    return f"{mirror.url}/wheels.html"


def test_a_named_index_gives_the_wheel_for_this_torch_locked_by_hash(lab, mirror):
    page = page_of(mirror, lab.folder / "served", ["pt22cpu", "pt23cpu", "pt23cu121", "pt24cpu"])
    lab.write(packages={"ops": {"index": page}})
    assert b"pt23cpu" in build(lab)["ops"].read("ops.py")
    (source,) = read_lock(lab.lock).sources
    assert (source.download.version, len(source.download.sha256)) == ("1.0+pt23cpu", 64)


def test_an_index_with_no_such_wheel_shows_what_it_has(lab, mirror):
    lab.write(packages={"ops": {"index": page_of(mirror, lab.folder / "served", ["pt22cpu"])}})
    said = lab("lock", expect=2).stderr
    assert "has no wheel of ops" in said and "ops-1.0+pt22cpu" in said


@pytest.mark.full
def test_headers_and_libraries_come_from_conda_forge(lab):
    files = ops(
        "(int)sizeof(ZSTD_inBuffer) == 24",
        "#include <zstd.h>\n#include <sparsehash/internal/sparseconfig.h>",
    )
    lab.write(files, packages={"ops": {"path": "ops"}})
    with pytest.raises(EnvbuildError, match="No such file"):
        build(lab)
    packages = {"ops": {"path": "ops", "headers": ["sparsehash", "zstd"]}}
    lab.write(packages=packages)
    assert "ops" in build(lab)
