"""A build gives what `setup.py` would give in the user's folder, and takes nothing private."""

import subprocess
import zipfile

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import StepStarted, listening
from envbuild.source.packaging.listing import list_files
from tests.support.common import commit_all, make_in_process, write_files
from tests.support.tiny import module_source, setup_script, write_wheel

HOST = ("--engine", "host")


def built_wheel(lab, name):
    made = make_in_process(lab.recipe, lab.out, prepare_only=True, engine="host")
    return made.path(next(file for file in made.built if file.name == name))


COUNTING = """
import glob, os
from setuptools import Extension, setup
kind = "fast"
sources = sorted(glob.glob("*/*.c"))
value = len(sources) + 10 * os.path.exists(kind + ".flag") + 100 * os.path.isdir("extras")
setup(name="opt", ext_modules=[Extension("roi_align", sources, define_macros=[("N", str(value))])])
"""


def test_an_editable_build_sees_what_setup_py_would_and_hides_no_librarys_module(lab):
    library = {
        "vision/__init__.py": "",
        "vision/ops/__init__.py": "from .roi_align import value",
        "vision/ops/roi_align.py": "value = 1000",
    }
    wheel = write_wheel(lab.folder, "vision", "1.0", library)
    files = {
        "ops/setup.py": COUNTING,
        "ops/knn/k.c": module_source("roi_align", "N"),
        "ops/dist/chamfer.c": "int chamfer;",
        "ops/fast.flag": "",
        "ops/extras/README": "",
    }
    lab.write(files, project=".", packages={"opt": "./ops", "vision": {"path": wheel.name}})
    lab.make(*HOST)
    code = "import vision.ops, ops.roi_align; print(vision.ops.value, ops.roi_align.value)"
    assert lab.python(code, *HOST) == "1000 112"


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("os.path.exists('fa' + 'st')", "fast"),
        pytest.param("pathlib.Path('fa' + 'st').is_file()", "fast", marks=pytest.mark.full),
        pytest.param("glob.glob('*.' + 'flag')", "a.flag", marks=pytest.mark.full),
    ],
)
def test_a_build_that_asks_for_a_file_that_it_lacks_is_refused_even_from_the_cache(
    lab, question, name
):
    script = f"import glob, os, pathlib\n{question}\n" + setup_script("name='ops'")
    lab.write({"ops/setup.py": script}, project=".", packages={"ops": "./ops"})
    assert built_wheel(lab, "ops").exists()
    write_files(lab.folder, {f"ops/{name}": ""})
    with pytest.raises(EnvbuildError, match=f"looks for ops/{name}, which its copy"):
        built_wheel(lab, "ops")
    write_files(lab.folder, {"ops/MANIFEST.in": f"include {name}"})
    assert built_wheel(lab, "ops").exists()


def test_only_a_builds_own_output_is_left_out_of_build_and_dist(tmp_path):
    kept = ["setup.py", "dist/chamfer.cu", "build/make_tables.py", "sub/build/lib/libx.a"]
    left = ["build/lib.linux-x86_64-3.9/pkg/a.py", "build/temp.linux-x86_64-3.9/a.c"]
    left += ["inner/build/CMakeCache.txt", "inner/build/test.c", "inner/dist/a.whl"]
    write_files(tmp_path, dict.fromkeys([*kept, *left, "inner/setup.py"], ""))
    assert list_files(tmp_path, None, None, editable=False).files.keys() == {
        *kept,
        "inner/setup.py",
    }


def test_a_package_with_c_sources_that_builds_no_module_fails(lab):
    script = "def configuration(c):\n    c.add_extension('sub', ['sub.c'])\n"
    files = {
        "grid/setup.py": script + setup_script("name='grid', py_modules=['a']"),
        "grid/a.py": "",
        "grid/sub.c": module_source("sub"),
    }
    lab.write(files, packages={"grid": "./grid"})
    assert "made no compiled module" in lab("make", *HOST, expect=1).stderr


PRIVATE = {
    ".gitignore": "local_settings.py\n.env\n*.json\ndata/\nversion.py\n",
    "setup.py": "exec(open('pkg/version.py').read())\n"
    + setup_script("name='pkg', packages=find_packages(), package_data={'': ['.*', '*.json']}"),
    "pkg/__init__.py": "",
    "pkg/version.py": "",
    "pkg/local_settings.py": "",
    "pkg/.env": "",
    "pkg/keys.json": "",
    "pkg/data/__init__.py": "",
}


def test_what_git_ignores_does_not_reach_site_packages_unless_the_build_reads_it(lab):
    write_files(lab.folder / "pkg", PRIVATE)
    lab.write(packages={"pkg": "./pkg"})
    names = zipfile.ZipFile(built_wheel(lab, "pkg")).namelist()
    installed = {name for name in names if name.startswith("pkg/")}
    assert installed == {"pkg/__init__.py", "pkg/version.py", "pkg/data/__init__.py"}


def test_in_a_repository_git_says_which_matching_files_are_tracked(tmp_path):
    commit_all(write_files(tmp_path, PRIVATE | {"pkg/table.json": ""}), "v1")
    subprocess.run(["git", "-C", tmp_path, "add", "--force", "pkg/table.json"], check=True)
    assert list_files(tmp_path, None, None, editable=False).ignored == {
        "pkg/local_settings.py",
        "pkg/.env",
        "pkg/keys.json",
        "pkg/data/__init__.py",
    }


ASKS_GIT = """
import subprocess
subprocess.run(["git", "submodule", "update", "--init", "csrc/cutlass"], check=True)
commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"]).decode().strip()
assert subprocess.call(["git", "clone", "elsewhere"]) == 128
""" + setup_script("name='ops', version='1.1+g' + commit")


def test_a_setup_script_that_insists_on_git_gets_the_locked_commit(lab):
    repository = commit_all(write_files(lab.folder / "ops", {"setup.py": ASKS_GIT}), "v1")
    commit = subprocess.check_output(["git", "-C", repository, "rev-parse", "HEAD"], text=True)
    lab.write(packages={"ops": {"git": str(repository), "rev": "v1"}})
    assert built_wheel(lab, "ops").name.startswith(f"ops-1.1+g{commit[:7]}-")


@pytest.mark.full
def test_a_package_whose_version_comes_from_setuptools_scm_builds(lab):
    script = setup_script("name='ops', use_scm_version=True, setup_requires=['setuptools_scm']")
    lab.write({"ops/setup.py": script}, packages={"ops": "./ops"})
    assert built_wheel(lab, "ops").name.startswith("ops-0.0.0-")


def write_old_kernel(lab):
    files = {
        "ops/setup.py": setup_script("name='ops', py_modules=['ops']") + f"# {lab.name}",
        "ops/ops.py": "",
        "ops/sum.cuh": "__device__ float next(float x) {\n  return __shfl_down(x, 1);\n}\n",
    }
    lab.write(files, packages={"ops": {"path": "ops", "port": True}})


def test_the_warnings_of_a_port_are_kept_with_the_cached_wheel(lab):
    write_old_kernel(lab)
    built_wheel(lab, "ops")
    events = []
    with listening(events.append):
        built_wheel(lab, "ops")
    assert StepStarted("compile ops") not in events
    codes = [event.finding.code for event in events if hasattr(event, "finding")]
    assert codes == ["ported", "port-warp-mask"]


@pytest.mark.full
def test_the_warnings_of_a_port_are_in_every_report(lab):
    write_old_kernel(lab)
    first = lab.make(*HOST)
    cached = lab.make(*HOST, "--out", lab.folder / "again")
    assert "compile ops" in first["seconds"] and "compile ops" not in cached["seconds"]
    for report in (first, cached):
        departures = {
            (finding["code"], finding["package"], finding["file"], finding["line"])
            for finding in report["findings"]
            if finding["kind"] == "departure"
        }
        assert departures == {
            ("ported", "ops", None, None),
            ("port-warp-mask", "ops", "sum.cuh", 2),
        }
