"""Which files of a folder a build gets, and so which edits make it run again."""

import json
import shutil
import tarfile

import pytest

from envbuild.core.errors import InputError
from envbuild.core.report import Report
from envbuild.ship.bundle.private_sources import without_private_files
from envbuild.source.packaging.listing import list_files
from tests.support.common import ROOT, write_files

SETUP = """
import helper
from setuptools import Extension, setup
exec(open("pkg/version.py").read())
setup(ext_modules=[Extension("pkg._c", ["csrc/a.cu"], include_dirs=["vendor"])])
"""


@pytest.fixture
def project(tmp_path):
    files = {
        "setup.py": SETUP,
        "helper.py": "",
        "train.py": "",
        "csrc/a.cu": '#include "table.def"',
        "csrc/table.def": "",
        "vendor/v.h": "",
        "pkg/__init__.py": "",
        "pkg/net.py": "",
        "pkg/version.py": "",
        ".gitignore": "vendor/\nruns/\nnotes.txt",
    }
    return write_files(tmp_path / "project", files)


def listed(folder, project=None, *, editable=False):
    return list_files(folder, None, project, editable=editable)


def changes(project, name, **options):
    before = listed(project, **options).digest()
    write_files(project, {name: "# other"})
    return listed(project, **options).digest() != before


@pytest.mark.parametrize(
    "name",
    [
        *("build/a.o", ".git/HEAD", "a.egg-info/PKG-INFO", "venv/pyvenv.cfg", "envbuild.yaml"),
        *("out/.x.partial/x.tar", "cache/CACHEDIR.TAG"),
    ],
)
def test_litter_and_envbuilds_own_files_are_no_source(project, name):
    assert not changes(project, name)


@pytest.mark.parametrize("name", ["x.lock.json", "x.report.json", "x.report.html"])
def test_a_lock_or_a_report_is_told_from_a_packages_data_by_its_content(project, name):
    report = Report(name="x", status="passed", engine="host", python="3", cuda="cpu", torch="2")
    own = {
        "x.lock.json": (ROOT / "tests/released/tiny.lock.json").read_text(),
        "x.report.json": report.model_dump_json(indent=2),
        "x.report.html": (ROOT / "templates/report.html.j2").read_text(),
    }
    before = listed(project).digest()
    write_files(project, {f"pkg/{name}": own[name]})
    assert listed(project).digest() == before
    assert changes(project, f"pkg/{name}")


def test_a_python_packages_own_build_folder_is_source_even_beside_a_recipe(project):
    write_files(project, {"pkg/envbuild.yaml": ""})
    assert changes(project, "pkg/build/table.json")


def test_a_bundle_is_no_source_wherever_it_lies_but_another_tar_is(project):
    before = listed(project).digest()
    bundle = ROOT / "tests/ship/bundle/released/tiny.tar"
    with tarfile.open(bundle) as old, tarfile.open(project / "x.tar", "w", format=1) as new:
        first = old.next()
        first.name = "x/file"
        new.addfile(first, old.extractfile(first))
    shutil.copy(project / "x.tar", project / "csrc/x.tar.001")
    (project / "csrc/x.tar.002").write_text("the rest")
    assert listed(project).digest() == before
    shutil.make_archive(project / "eigen", "tar", project / "vendor")
    assert "eigen.tar" in listed(project).files


@pytest.mark.parametrize(
    ("name", "compiles"),
    [
        *((name, True) for name in ("csrc/a.cu", "csrc/new.h", "csrc/table.def", "vendor/v.h")),
        *((name, True) for name in ("setup.py", "helper.py", "pkg/version.py", "top/__init__.py")),
        *((name, False) for name in ("train.py", "pkg/net.py", "pkg/__init__.py", "new.py")),
        *((name, False) for name in ("pkg/sub/__init__.py", "ckpt/last.pth", "runs/1/a.cu")),
        ("log/1/pkg/__init__.py", False),
    ],
)
def test_an_editable_package_depends_only_on_what_compiling_reads(project, name, compiles):
    assert changes(project, name, editable=True) == compiles


def test_what_is_not_hashed_is_not_staged(project, tmp_path):
    (project / "pkg/__init__.py").write_text("SECRET = 1")
    listed(project, editable=True).copy(tmp_path / "copy")
    assert "SECRET" not in (tmp_path / "copy/pkg/__init__.py").read_text()
    assert not (tmp_path / "copy/pkg/net.py").exists()


def test_a_link_out_is_followed_to_code_but_not_to_data(project, tmp_path):
    write_files(tmp_path, {"shared/s.h": "one", "sets/a/0.ply": "", "sets/split.json": ""})
    (project / "include").symlink_to(tmp_path / "shared")
    (project / "one.h").symlink_to("../shared/s.h")
    (project / "data").symlink_to(tmp_path / "sets")
    listing = listed(project)
    assert {"include/s.h", "one.h"} <= listing.files.keys()
    assert not [name for name in (*listing.files, *listing.links) if name.startswith("data")]
    before = listing.digest()
    (tmp_path / "shared/s.h").write_text("two")
    assert listed(project).digest() != before


@pytest.mark.parametrize("editable", [False, True])
def test_loops_of_links_are_passed_over(project, tmp_path, editable):
    for name, target in {"a": "b", "b": "a", "me": "me", "up": tmp_path, "csrc/top": ".."}.items():
        (project / name).symlink_to(target)
    listed(project, editable=editable).copy(tmp_path / "copy")
    assert (tmp_path / "copy/csrc/a.cu").exists()


@pytest.mark.parametrize("is_project", [False, True])
def test_code_above_the_package_comes_along_and_nothing_else(tmp_path, is_project):
    files = {
        "ext/setup.py": 'Extension("_c", ["../common/u.c"])',
        "common/u.c": '#include "../deep/d.h"',
        "common/cloud.ply": "",
        "deep/d.h": "",
        "train.py": "",
    }
    root = write_files(tmp_path / "paper", files)
    listing = listed(root / "ext", root if is_project else None)
    assert (listing.folder, {*listing.files}) == ("ext", {"ext/setup.py", "common/u.c", "deep/d.h"})


def test_private_and_ignored_files_stay_at_home_unless_the_build_reads_them(project):
    secret = json.dumps({"url": "https://me:hunter2@example.com/x.zip"})
    write_files(project, {".env": "", "notes.txt": "", "runs/1/log": "", "parent.yaml": secret})
    listing = listed(project)
    left = listing.files.keys() - without_private_files(listing, "pkg").files.keys()
    assert (listing.ignored, left) == ({"notes.txt", "runs/1/log"}, {".env", "parent.yaml"})


def test_a_packages_data_comes_from_behind_a_link_only_within_the_checkout(project, tmp_path):
    write_files(project, {"ops/setup.py": "setup(package_data={})", "ops/pkg/__init__.py": ""})
    (project / "ops/pkg/assets").symlink_to(write_files(project / "assets", {"table.json": ""}))
    assert "ops/pkg/assets/table.json" in listed(project / "ops", project).files
    (project / "ops/pkg/settings.json").symlink_to(write_files(tmp_path, {"own": ""}) / "own")
    with pytest.raises(InputError, match=r"settings\.json: .* leads out of the checkout"):
        listed(project / "ops", project)


@pytest.mark.parametrize("editable", [False, True])
def test_no_link_and_no_path_brings_the_users_own_files(project, tmp_path, editable):
    write_files(tmp_path, dict.fromkeys((".ssh/id", "kaggle.json", "scans/a.txt"), "hunter2"))
    links = {"deploy": ".ssh/id", "a.h": "kaggle.json", "local.txt": "kaggle.json", "data": "scans"}
    for name, target in links.items():
        (project / name).symlink_to(tmp_path / target)
    write_files(project, {"setup.py": f"{SETUP}['local.txt', 'data/a.txt', '../.ssh/id']"})
    files = listed(project, project, editable=editable).files
    assert files and not [name for name, path in files.items() if path.read_text() == "hunter2"]


@pytest.mark.parametrize("editable", [False, True])
def test_a_package_is_found_in_a_folder_that_is_otherwise_passed_over(project, editable):
    write_files(project, {"build/ext/setup.py": "", "build/ext/a.c": ""})
    assert "build/ext/a.c" in listed(project / "build/ext", project, editable=editable).files


def test_a_package_that_git_ignores_as_a_whole_is_still_whole(project):
    files = {"vendor/ops/setup.py": "", "vendor/ops/deep/a.c": "", "vendor/ops/table.json": ""}
    package = write_files(project, files) / "vendor/ops"
    assert "vendor/ops/deep/a.c" in listed(package, project, editable=True).files
    assert "vendor/ops/table.json" in without_private_files(listed(package, project), "ops").files


@pytest.mark.parametrize(
    "name", ["last.pth", "ckpt/epoch1.ckpt", "out/7/best.pth.tar", "tb/events.out.tfevents.1.node"]
)
def test_a_checkpoint_is_neither_hashed_nor_staged_for_a_package_that_is_copied(project, name):
    assert not changes(project, name) and name not in listed(project).files


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("pkg/weights/net.pth", {}),
        ("src/space/net.pt", {"src/space/deep/a.py": ""}),
        ("weights/net.pth", {"MANIFEST.in": "graft weights"}),
        ("weights/net.pth", {"MANIFEST.in": "global-include *"}),
        ("weights/net.pth", {"MANIFEST.in": "global-include n*.pth"}),
        ("weights/net.pth", {"setup.cfg": "[options]\npackages = weights.small"}),
        ("net.pth", {"helper.py": "data_files = ['net.pth']"}),
        ("weights/net.pth", {"__init__.py": ""}),
    ],
)
def test_weights_that_the_wheel_may_hold_are_still_a_source(project, name, files):
    assert changes(write_files(project, files), name)


def test_weights_that_the_package_links_to_are_still_a_source(project):
    write_files(project, {"weights/net.pth": ""})
    (project / "pkg/net.pth").symlink_to("../weights/net.pth")
    assert changes(project, "weights/net.pth")
