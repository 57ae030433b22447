"""The rules of the repair loop, with steps that only pretend to solve and build."""

import itertools

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import listening
from envbuild.init.recipe_file import RecipeFile, sealed
from envbuild.init.repair.diagnoses import (
    BuildFailure,
    ConflictingPackage,
    MissingLibraries,
    MissingLibrary,
    NetworkFailure,
    VersionConflict,
)
from envbuild.pipeline.repair import MOST_REMEDIES, Attempt, run_with_repairs
from envbuild.solve.recipe.loader import load_cells
from tests.support.common import write_files

# The comments are wrong on purpose: only the imports say what is optional.
RECIPE = """\
cuda: cpu
project: .

pip:
  - einops==1  # (optional)
  - tqdm==1  # (optional)
  - viewer  # required
"""


@pytest.fixture
def cell(tmp_path):
    write_files(tmp_path, {"envbuild.yaml": sealed(RECIPE), "train.py": "import einops, tqdm"})
    return load_cells(str(tmp_path))[0]


def lacking(package):
    return MissingLibraries((MissingLibrary("libx.so", "draws", package),))


def conflict_of(*requirements):
    packages = [ConflictingPackage(text.partition("=")[0], text, True) for text in requirements]
    diagnosis = VersionConflict(tuple(packages), "2.3.1", "3.9", str(requirements))
    return Attempt(EnvbuildError("no solution"), (diagnosis,))


def requirements(cell):
    return [entries[0].requirement for entries in cell.recipe.dependencies.values()]


def test_an_amendment_is_shown_and_never_tried_twice(cell):
    seen, events = [], []

    def step(current):
        seen.append(current.recipe.apt or ())
        return Attempt("failed", (lacking("libx"),))

    with listening(events.append):
        assert run_with_repairs(cell, step) == "failed"
    assert seen == [(), ("libx",)]
    assert len(events) == 1 and "libx" in events[0].text
    assert RecipeFile.read(cell.file).is_unedited()


def test_the_loop_has_a_limit(cell):
    numbers = itertools.count()
    run_with_repairs(cell, lambda _: Attempt("failed", (lacking(f"lib{next(numbers)}"),)))
    assert len(RecipeFile.read(cell.file).recipe.apt) == MOST_REMEDIES


def test_nothing_is_amended_beside_a_failure_of_the_network(cell):
    run_with_repairs(cell, lambda _: Attempt("failed", (lacking("libx"), NetworkFailure())))
    assert cell.file.read_text() == sealed(RECIPE)


@pytest.mark.parametrize(("package", "is_dropped"), [("viewer", True), ("einops", False)])
def test_the_imports_decide_what_may_be_dropped(cell, package, is_dropped):
    run_with_repairs(cell, lambda _: Attempt("failed", (BuildFailure(package, "error"),)))
    assert (package not in RecipeFile.read(cell.file).recipe.dependencies) == is_dropped


def test_a_remedy_that_a_later_one_makes_needless_is_taken_back(cell):
    def step(current):
        if "tqdm==1" not in requirements(current):
            return Attempt("locked")
        if "viewer" in requirements(current):
            return conflict_of("tqdm==1", "viewer")
        return conflict_of("tqdm==1")

    assert run_with_repairs(cell, step) == "locked"
    assert requirements(RecipeFile.read(cell.file)) == ["einops==1", "tqdm", "viewer"]


def test_an_edit_during_the_step_is_never_overwritten(cell):
    def step(current):
        if "tqdm==1" in requirements(current):
            return conflict_of("tqdm==1")
        cell.file.write_text("cuda: cpu  # mine\n")
        return Attempt("locked")

    with pytest.raises(EnvbuildError, match="no solution"):
        run_with_repairs(cell, step)
    assert cell.file.read_text() == "cuda: cpu  # mine\n"


def test_a_recipe_that_is_a_link_stays_one(cell):
    target = cell.file.rename(cell.file.with_name("shared.yaml"))
    cell.file.symlink_to(target)
    run_with_repairs(cell, lambda _: Attempt("failed", (lacking("libx"),)))
    assert cell.file.is_symlink() and RecipeFile.read(target).recipe.apt == ("libx",)


def test_the_checksum_of_released_versions_still_counts(tmp_path):
    line = "# Written by `envbuild init` (476e56e5). Once you edit it, it is yours alone.\n"
    assert RecipeFile(tmp_path, f"{line}cuda: cpu\n").is_unedited()
    assert not RecipeFile(tmp_path, f"{line}cuda: cpu\n# mine\n").is_unedited()
