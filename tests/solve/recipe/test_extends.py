from pathlib import Path

import pytest

from envbuild.core.errors import InputError, Location
from tests.support.recipes import anonymous, load_plan, plan, refusal, verdict, write

PARENT = """\
description: The lab's base
name: lab
python: "3.11"
cuda: "12.1"
torch: 2.3.1
gpus: [T4, A100]
packages: {knn_cuda: "0.2", pointnet2_ops: 3.0.0}
pip: [scipy==1.11.4, tqdm]
conda: [ninja, cmake]
apt: [git]
env: {A: 1, B: 1}
smoke: [first]
"""


@pytest.fixture(autouse=True)
def _parent(_own_folder):
    write(PARENT, "base.yaml")


def test_values_and_gpus_replace_and_the_rest_adds():
    child = plan(
        "extends: base\npython: 3.10\ngpus: H100\npip: [scipy>=1.12, timm]\nconda: [cmake=3.29]\n"
        "apt: [curl]\nenv: {B: 2}\nsmoke: [second]"
    )
    flat = plan(
        "python: 3.10\ncuda: 12.1\ntorch: 2.3.1\ngpus: H100\n"
        "packages: {knn_cuda: 0.2, pointnet2_ops: 3.0.0}\npip: [scipy>=1.12, tqdm, timm]\n"
        "conda: [ninja, cmake=3.29]\napt: [git, curl]\nenv: {A: 1, B: 2}\nsmoke: [first, second]"
    )
    assert child == flat
    assert (child.name, child.cell.description) == ("r", "")


def test_false_takes_a_package_out():
    child = plan("extends: base\npointnet2_ops: false\npip: {tqdm: no}\nconda: {cmake: false}")
    assert [source.name for source in child.sources] == ["knn-cuda"]
    assert "tqdm" not in child.pip
    assert "ninja" in child.conda
    assert "cmake" not in child.conda


def test_any_opens_a_value_again():
    child = plan("extends: base\ntorch: 2.8\ncuda: any")
    assert (child.torch, child.cuda) == ("2.8.0", "12.8")


def test_twins_for_the_cpu_and_back():
    twin = load_plan(write("extends: base\ncuda: cpu", "twin.yaml"))
    assert (twin.cuda, twin.gpus, twin.architectures) == (None, (), ())
    assert plan("extends: twin\ngpus: T4").cuda == "12.1"


def test_a_file_may_extend_the_shipped_recipe_of_its_own_name():
    shipped = load_plan("cpu-pt200")
    write("extends: cpu-pt200.yaml\npip: [tqdm]", "cpu-pt200.yaml")
    assert set(load_plan("cpu-pt200.yaml").pip) == {*shipped.pip, "tqdm"}


def test_paths_are_relative_to_the_file_that_holds_them():
    write("packages: {a: {path: ./ops, patches: fix.patch}}", "lab/common.yaml")
    write("", "lab/ops/setup.py")
    (source,) = load_plan(write("extends: ../lab/common.yaml", "paper/envbuild.yaml")).sources
    assert (source.address, source.patches) == ("../lab/ops", ("../lab/fix.patch",))
    (finding,) = verdict("extends: paper").findings
    assert finding.code == "source-missing"
    assert str(Path("lab/fix.patch").resolve()) in finding.cause


def test_a_fault_is_placed_in_the_file_that_has_it():
    (finding,) = verdict("extends: base\ntorch: 1.13").findings
    assert (finding.file, finding.line) == ("base.yaml", 4)
    write("\npyhton: 3.9", "bad.yaml")
    assert refusal("extends: bad").where == Location("bad.yaml", 2)
    assert refusal("cuda: cpu\nextends: nothing").where == Location("r.yaml", 2)


def test_a_circle_is_shown():
    write("extends: r.yaml", "other.yaml")
    assert "r.yaml extends other.yaml extends r.yaml" in refusal("extends: other").cause
    assert "extends itself" in refusal("extends: r.yaml").cause


def test_a_chain_has_at_most_eight_files():
    write("extends: base", "2.yaml")
    for length in range(3, 10):
        write(f"extends: {length - 1}.yaml", f"{length}.yaml")
    assert anonymous(load_plan("8.yaml")) == anonymous(load_plan("2.yaml"))
    with pytest.raises(InputError, match="more than 8 files"):
        load_plan("9.yaml")
