"""Build a CUDA recipe in a cache of its own, hold it to its promises, and leave nothing behind."""

import shutil
import tarfile
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from envbuild.core.files import remove_tree
from envbuild.store.place import cache_root
from tests.support.bundle_installs import assert_installs_without_network
from tests.support.common import (
    commit_all,
    envbuild_json,
    link_cache,
    make_in_process,
    remove_images,
    statuses,
    write_recipe,
)
from tests.support.cuobjdump import assert_architectures_agree, listed_by

WITHOUT = ("--without", "pytorch3d")


@dataclass(frozen=True)
class Site:
    """A folder with its own cache. Images made here are removed with it."""

    folder: Path
    images: list

    @property
    def out(self):
        return self.folder / "dist"

    def make(self, recipe, *flags):
        report = envbuild_json("make", recipe, "--out", self.out, *flags)
        self.images.append(report["image"])
        return report

    def recall(self, recipe, **fields):
        """The image of a build that `make` has finished."""
        return make_in_process(recipe, self.out, without=["pytorch3d"], **fields).image


@contextmanager
def new_site(folder, kinds=("files",)):
    site = Site(folder, [])
    link_cache(cache_root(), folder / "cache", kinds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVBUILD_CACHE", str(folder / "cache"))
        try:
            yield site
        finally:
            remove_images(*site.images)
            remove_tree(folder)


def bundle_of(report):
    return Path(report["bundle"][0]["path"])


def assert_proven(report, *checks):
    assert report["status"] == "passed"
    assert [one for one in report["findings"] if one["severity"] == "error"] == []
    on_cpu = statuses(report)
    for name in ("convolution", "knn knn_cuda", "dataloader", "distributed", *checks):
        assert on_cpu[name] == "passed", name
    # Without a GPU, nothing may claim to have run on one.
    on_gpu = statuses(report, "cuda")
    assert on_gpu["gpu"] == "passed" or set(on_gpu.values()) == {"skipped"}
    assert {one["verdict"] for one in report["coverage"] if one["package"].endswith("torch")} == {
        "machine code"
    }


def architectures(wheel, scratch, cuobjdump):
    with zipfile.ZipFile(wheel) as archive:
        library = next(name for name in archive.namelist() if name.endswith(".so"))
        return set(listed_by(cuobjdump, Path(archive.extract(library, scratch))))


def wheel_from(bundle, name, scratch):
    with tarfile.open(bundle) as archive:
        member = next(one for one in archive if f"/wheels/{name}-" in one.name)
        wheel = scratch / Path(member.name).name
        wheel.write_bytes(archive.extractfile(member).read())
    return wheel


@contextmanager
def installed_and_audited(report, scratch, cuobjdump):
    """The bundle, proven without network, with the audit's reading held to cuobjdump's."""
    prefix = assert_installs_without_network(bundle_of(report), scratch)
    try:
        assert assert_architectures_agree(prefix, cuobjdump) >= 2
        assert [path for name in ("gcc", "nvcc", "cc1plus") for path in prefix.rglob(name)] == []
        yield prefix
    finally:
        remove_tree(prefix)


def assert_habits_compile(site, base, scratch, cuobjdump):
    """From git, then through --source in each form. All must give the one wheel."""
    source = shutil.copytree(Path(__file__).parent / "habits", scratch / "habits")
    archives = [shutil.make_archive(source, kind, scratch, "habits") for kind in ("zip", "gztar")]
    repository = commit_all(shutil.copytree(source, scratch / "repository"), "v1")
    check = "import habits, torch; assert habits.with_cuda and habits.total(torch.ones(5)) == 5"
    recipe = write_recipe(
        scratch / "with-habits.yaml",
        extends=base,
        packages={"habits": {"git": str(repository), "rev": "v1"}},
        smoke=[f'python -c "{check}"'],
    )
    report = site.make(recipe, *WITHOUT)
    assert_proven(report, "import habits", "command 1")
    wheel = wheel_from(bundle_of(report), "habits", scratch)
    bundle_of(report).unlink()
    assert {"sm_86", "sm_75"} <= architectures(wheel, scratch, cuobjdump)

    remove_tree(repository)
    for given in (source, *archives, wheel):
        environment = make_in_process(
            recipe, site.out, without=["pytorch3d"], sources=[f"habits={given}"], prepare_only=True
        )
        built = next(file for file in environment.built if file.name == "habits")
        assert environment.path(built).read_bytes() == wheel.read_bytes(), given
