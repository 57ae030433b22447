"""Edits of a recipe's packages change those entries, and no other character."""

import pytest

from envbuild.core.yaml_edits import YamlText
from envbuild.init.package_lists import with_dropped, with_package, without_gap, without_package

ADDED = {
    "pip:  # ours\n    - a   # why\n\n# next\napt: [x1]\n": (
        "pip:  # ours\n    - a   # why\n    - timm<1\n\n# next\napt: [x1]\n"
    ),
    "pip:\n- a\n- b:\n    env: {A: 1}": "pip:\n- a\n- b:\n    env: {A: 1}\n- timm<1",
    "pip: [a, 'b']  # é\n": "pip: [a, 'b', timm<1]  # é\n",
    "pip: []\n": "pip: [timm<1]\n",
    "pip: [\n  a,  # why\n]\n": "pip: [\n  a,  # why\n  timm<1,\n]\n",
    "pip:\n  a: 1  # why\n": 'pip:\n  a: 1  # why\n  timm: "<1"\n',
    "pip: {a: 1}\n": 'pip: {a: 1, timm: "<1"}\n',
    "cuda: cpu  # why\n": "cuda: cpu  # why\npip:\n  - timm<1\n",
    "smoke: |\n  true\n\n# end\n": "smoke: |\n  true\npip:\n  - timm<1\n\n# end\n",
    "pip:  # none yet\ncuda: cpu\n": "pip:  # none yet\n  - timm<1\ncuda: cpu\n",
}


def added(text, newline="\n"):
    return with_package(YamlText(text, newline), "pip", "timm<1", ("timm", "<1"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), ADDED.items())
def test_adding_follows_the_style_and_removing_undoes_it(before, after, newline):
    before, after = before.replace("\n", newline), after.replace("\n", newline)
    edited = added(before, newline)
    assert edited.text == after
    assert without_package(edited, "timm", "pip").text == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pip:\n  - TIMM==0.9  # why\n  - a\n", "pip:\n  - timm<1  # why\n  - a\n"),
        ("packages: [timm>=0.5,<2, a]\n", "packages: [timm<1, a]\n"),
        ("packages:\n  timm: 0.9\n", 'packages:\n  timm: "<1"\n'),
        ("pip:\n  - timm: false\n", "pip:\n  - timm<1\n"),
        ("pip: a b  # why\n", "pip: [a b, timm<1]  # why\n"),
        ("pip: none\n", "pip: [timm<1]\n"),
        ("gpus: [A100]\n", "gpus: [A100]\npip: [timm<1]\n"),
        ('{"cuda": "cpu"}', '{"cuda": "cpu", "pip": ["timm<1"]}'),
    ],
)
def test_an_earlier_entry_is_replaced_and_a_single_value_becomes_a_list(before, after):
    assert added(before).text == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pip: [timm, a]\n", "pip: [a]\n"),
        ("pip: [a, timm>=1,<2, b]\n", "pip: [a, b]\n"),
        ("pip: a, timm>=1,<2, b\n", "pip: a, b\n"),
        ("pip:\n  - a timm\n", "pip:\n  - a\n"),
        ("cuda: cpu\npip: timm\n", "cuda: cpu\n"),
        ("pip:\n  # above\n  - timm  # beside\n  - a\n", "pip:\n  # above\n  - a\n"),
        ("pip:\n  - timm:\n      path: x\n  # next\n  - a\n", "pip:\n  # next\n  - a\n"),
        ("pip: [timm-x]\nconda: [timm]\n", "pip: [timm-x]\nconda: [timm]\n"),
    ],
)
def test_removing_takes_only_that_entry(before, after):
    assert without_package(YamlText(before), "timm", "pip").text == after


def test_a_library_at_the_top_a_dropped_package_and_a_gap():
    recipe = YamlText("knn_cuda: any\ngaps:\n  - {name: a, what: x}\n  - {name: b, what: y}\n")
    recipe = without_gap(without_package(recipe, "knn-cuda", "pip"), "a")
    expected = "gaps:\n  - {name: b, what: y}\nconda:\n  - {c: false}\n"
    assert with_dropped(recipe, "c", "conda").text == expected
