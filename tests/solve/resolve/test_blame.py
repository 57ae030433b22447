"""The lines of a recipe that a complaint concerns, in each solver's own wording."""

import pytest

from envbuild.solve.plan.planning import load_plan
from envbuild.solve.resolve.blame import with_lines
from envbuild.store.uv import Unresolved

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
    conflict = with_lines(Unresolved(complaint, ""), load_plan(str(recipe)))
    assert [(one.name, one.where.line) for one in conflict.blamed] == [("ray-tools", 4)]
