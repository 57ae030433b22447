"""The lines of a recipe that a complaint concerns, in each solver's own wording."""

import pytest

from envbuild.solve.resolve.blame import with_lines
from envbuild.solve.resolve.failures import SolverFailure, read_solver_output
from tests.support.recipes import load_plan

RECIPE = "torch: 2.1.2\npip: [requests]\nconda:\n- ray-tools=0.1.4\n- ray\n"


@pytest.mark.parametrize(
    "complaint",
    [
        "package ray-tools-0.1.4-py36h637b7d7_1001 requires python >=3.6,<3.7.0a0, but none of"
        " the providers can be installed",
        "nothing provides embree 2.* needed by ray-tools-0.1.4-py38_1",
        "nothing provides requested ray-tools 0.1.4.*",
        "`ray-tools` was not found on conda-forge after 3 requests",
    ],
)
def test_conda_names_a_package_by_its_build(tmp_path, complaint):
    (recipe := tmp_path / "recipe.yaml").write_text(RECIPE)
    failure = SolverFailure("reworded", "", read_solver_output(complaint))
    conflict = with_lines(failure, load_plan(str(recipe)))
    assert [(one.name, one.where.line) for one in conflict.blamed] == [("ray-tools", 4)]


def test_only_a_package_that_the_index_lacks_is_marked_as_not_found(tmp_path):
    (recipe := tmp_path / "recipe.yaml").write_text("torch: 2.1.2\npip: [tim, timm==0.4.5]\n")
    output = "Because tim was not found in the package registry and you require timm==0.4.5"
    failure = SolverFailure("reworded", "", read_solver_output(output))
    blamed = with_lines(failure, load_plan(str(recipe))).blamed
    assert {line.name: line.not_found for line in blamed} == {"tim": True, "timm": False}
