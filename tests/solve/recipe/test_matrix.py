import pytest

from envbuild.core.errors import InputError
from envbuild.solve.plan.check import check_recipe
from tests.support.recipes import anonymous, load_plan, load_plans, plan, refusal, write

GRID = "torch: 2.3.1\ngpus: T4\nmatrix:\n  cuda: [cpu, 12.1]\n  python: [3.10, 3.11]\n"


def labels(content):
    return [one.cell.label for one in load_plans(write(content))]


def test_every_combination_is_a_recipe_of_its_own():
    plans = load_plans(write(GRID))
    names = ["r-cpu-py310", "r-cpu-py311", "r-cu121-py310", "r-cu121-py311"]
    assert [one.name for one in plans] == names
    assert anonymous(plans[2]) == anonymous(
        plan("torch: 2.3.1\ngpus: T4\ncuda: 12.1\npython: 3.10")
    )
    assert (plans[0].cuda, plans[0].gpus) == (None, ())
    assert len({one.meaning for one in plans}) == 4


def test_a_list_gives_only_its_own_cells():
    listed = (
        "matrix:\n- {cuda: 11.7, torch: 2.0.0}\n- {torch: 2.3.1+cu121}\n- {gpus: [T4, RTX 4090]}"
    )
    assert labels(listed) == ["cu117-pt200", "pt231-cu121", "t4-rtx4090"]


def test_a_package_can_be_an_axis():
    plans = load_plans(write("torch: 2.3.1\nknn_cuda:\nmatrix: {pytorch3d: [0.7.7, 0.7.8, false]}"))
    revisions = [[source.rev for source in one.sources] for one in plans]
    assert revisions == [[None, "v0.7.7"], [None, "V0.7.8"], [None]]


def test_one_cell_is_picked_by_its_label():
    write(GRID)
    assert load_plan("r.yaml@cu121-py311") == load_plans("r.yaml")[3]
    with pytest.raises(InputError, match=r"matrix of 4 environments\n.*r\.yaml@cpu-py310"):
        load_plan("r.yaml")
    with pytest.raises(InputError, match="no cell 'gpu'\nIts cells are cpu-py310, "):
        load_plan("r.yaml@gpu")


def test_a_child_inherits_the_matrix_less_what_it_fixes():
    write(GRID, "grid.yaml")
    assert len(labels("extends: grid\npip: tqdm")) == 4
    assert labels("extends: grid\npython: 3.9") == ["cpu", "cu121"]
    assert labels("extends: grid\npython: 3.9\ncuda: cpu") == [None]
    assert labels("extends: grid\nmatrix: {python: [3.8]}") == ["py38"]


def test_values_with_one_short_label_are_told_apart():
    assert labels("matrix: {torch: [2.1.0, 2.10, 2.3]}") == ["torch-2-1-0", "torch-2-10", "pt23"]
    assert labels("matrix: {torch: ['>=2.3', '<2.3']}") == ["torch-ge-2-3", "torch-lt-2-3"]


def test_a_label_can_always_name_a_lock():
    many = ", ".join(f"package{number}" for number in range(60))
    cells = f"- {{pip: [{many}]}}\n- {{pip: [{many}, one-more]}}\n"
    cells += "- {packages: {a: 'https://me:secret@example.com/a.git?token=secret'}}"
    names = [one.name for one in check_recipe(write(f"matrix:\n{cells}"))]
    assert len(set(names)) == 3
    assert "secret" not in names[2]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("cuda: [11.8, cu118]", "would both be named 'cu118'"),
        ("cuda: []", "no value for cuda"),
        ("cudaa: [cpu]", "Did you mean `cuda`?"),
        ("cuda: [cpu, twelve]", "'twelve' is not a CUDA version"),
        ("exclude: [{cuda: cpu}]", "as a list of the cells"),
        ("- cpu", "cuda: [cpu, 12.1]"),
    ],
)
def test_faults(matrix, message):
    error = refusal(f"matrix:\n  {matrix}")
    assert message in str(error)
    assert error.where.line == 2


def test_an_impossible_cell_does_not_hide_the_others():
    found = list(check_recipe(write("cuda: 11.8\nmatrix: {torch: [2.8, 2.3]}")))
    assert [(one.name, one.ok) for one in found] == [("r-pt28", False), ("r-pt23", True)]
