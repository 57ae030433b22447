"""A recipe as people type and save it plans to the same as a clean one."""

import codecs
from pathlib import Path

import pytest

from tests.support.recipes import codes, load_plan, plan, verdict, write

# The clean form, then others.
SAME = [
    ('python: "3.10"', "python: 3.10", "Python: py310", "python_version: 3.10.*", "python: cp310"),
    ('cuda: "11.8"', "cuda: 11.8", "CUDA: cu118", "cuda: 118", "cuda: 11.8.0", "cuda: CUDA 11.8"),
    ('cuda: "11.8"', "cuda\uff1a\uff11\uff11.\uff18", "cuda: \u201c11.8\u201d", "cuda:\u00a011.8"),
    ("cuda: cpu", "cuda: CPU", "cuda: no", "cuda: false", "cuda: cpuonly", "gpus: none"),
    (
        "torch: 2.3.1",
        "pytorch: v2.3.1",
        "torch: ==2.3.1",
        "pip: [torch==2.3.1]",
        "pip: torch=2.3.1",
    ),
    ("torch: 2.10.*", "torch: 2.10", "torch: 2.10.x"),
    ("torch: '>=2.1,<2.4'", "torch: '< 2.4 >= 2.1'", "torch: \u22652.1, <2.4"),
    ("torch: 2.3.1\ncuda: 11.8", "torch: 2.3.1+cu118", "pip: [torch==2.3.1+cu118]"),
    ("torch: 2.3.1\ncuda: cpu", "torch: 2.3.1+cpu"),
    ("torch_from: conda-forge", "torch-from: conda", "torch_source: conda_forge"),
    ("gpus: [RTX 4090]", "gpu: rtx4090", "gpus: 4090", "gpus: NVIDIA GeForce RTX 4090 D"),
    (
        "gpus: [T4, A100]",
        "gpus: A100, T4",
        "gpus: T4 A100",
        "gpus: T4/A100",
        "gpus: [T4, A100, t4]",
    ),
    ("gpus: [sm_75, sm_86]", "gpus: 7.5;8.6+PTX", "gpus: 7.5 8.6+PTX", "gpus: [75, 86]"),
    ("driver: '535.54'", "driver: 535.54", "driver_version: R535.54"),
    ("glibc: '2.30'", "glibc: 2.30", "glibc: manylinux_2_30"),
    (
        "packages: {knn_cuda: '0.2'}",
        "packages: {KNN-CUDA: 0.2}",
        "packages: [knn_cuda==0.2]",
        "pip: knncuda 0.2",
        "pip: [knn_cuda==0.2+envbuild]",
        "knn_cuda: v0.2",
        "packages:\n- knn_cuda: {version: 0.2.0}",
    ),
    ("packages: [pytorch3d]", "packages: {pytorch3d: }", "pytorch3d: latest", "pytorch3d: yes"),
    ("pip: [a, 'b>=1,<2']", "pip: [A, b>=1,<2]", "pip: a b<2,>=1", "pip: |\n  a\n  b >= 1, < 2"),
    ("pip: ['a[b,c]']", "pip:\n- a[c,b]", "pip: {'a[b,c]': }"),
    ("conda: [ninja, cmake=3.20]", "conda: ninja cmake=3.20", "conda: {ninja: any, cmake: 3.20}"),
    ("conda: [ninja]", "conda: ['conda-forge::ninja']"),
    ("apt: [git, libgl1]", "apt: libgl1 git", "apt: git, libgl1"),
    ("env: {A: '010', B: 'no'}", "env: {B: no, A: 010}", "environment: [A=010, B=no]"),
    ("smoke: [python t.py]", "smoke: python t.py"),
    ("cuda: cpu", "format: 1\ncuda: cpu\npip:\nconda: none\napt: []\nenv: ~\nmatrix: {}\ntorch:"),
    ("packages: {a: {path: a/b}}", "packages: {a: ./a/b/}", "packages: {a: '.\\a\\b'}"),
    (
        "packages: {a: {git: 'https://example.com/r.git', rev: v1, subdir: s}}",
        "packages: {a: {git: 'https://example.com/r.git', tag: v1, subdirectory: ./s}}",
        "packages: {a: 'git+https://example.com/r.git@v1#subdirectory=s'}",
        "pip: ['git+https://example.com/r.git@v1#egg=a&subdirectory=s']",
        "pip: ['a @ git+https://example.com/r.git@v1#subdirectory=s']",
    ),
    (
        "packages: {a: {path: ./a, port: true}, b: {path: ./b, port: true}}",
        "packages: {a: &a {path: ./a, port: yes}, b: {<<: *a, path: ./b}}",
    ),
]


@pytest.mark.parametrize(("clean", "typed"), [(row[0], one) for row in SAME for one in row[1:]])
def test_spellings_mean_the_same(clean, typed):
    assert plan(typed) == plan(clean)


def test_numbers_stay_as_typed():
    planned = plan("python: 3.10\ntorch: 2.10\npip: {a: 1.10}\nenv: {MODE: 0755, ON: no}")
    assert (planned.python, planned.torch) == ("3.10", "2.10.0")
    assert "a==1.10" in planned.pip
    assert planned.env == {"MODE": "0755", "ON": "no"}


def test_a_short_version_is_its_newest_patch():
    planned = plan("torch: 2.3\ntorchvision: 0.18\npytorch3d: 0.7")
    assert {"torch==2.3.1", "torchvision==0.18.1"} <= set(planned.pip)
    assert planned.sources[0].rev == "v0.7.9"


CLEAN = 'description: Zoë\'s 点云\npython: "3.11"\ngpus:\n  - T4\npackages:\n  knn_cuda: "0.2"\n'
SAVED = {
    "utf-8 with a mark": codecs.BOM_UTF8 + CLEAN.encode(),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
    "trailing tabs": CLEAN.replace("\n", " \t\n\t\n"),
    "wide spaces": CLEAN.replace("  ", "\u00a0\u00a0"),
    "zero width": CLEAN.replace("T4", "T\u200b4"),
    "markers": f"---\n{CLEAN}...\n---\n",
    "markdown": f"\n```yaml\n{CLEAN}```\n",
    "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    "a comment in another encoding": "# 点云\n".encode("gbk") + CLEAN.encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(way):
    planned = plan(SAVED[way])
    assert planned == plan(CLEAN)
    assert planned.cell.description == "Zoë's 点云"


def test_markers_are_judged_for_the_target():
    planned = plan(
        "python: 3.9\npip:\n"
        "- a==1; python_version < '3.10'\n- a==2; python_version >= '3.10'\n"
        "- b; sys_platform == 'win32'\n"
        "- c @ https://example.com/c.zip ; python_version < '3.10'\n"
        "- d @ https://example.com/d.zip ; sys_platform == 'darwin'\n"
    )
    assert [line for line in planned.pip if line[0] in "abcd"] == ["a==1"]
    assert [source.address for source in planned.sources] == ["https://example.com/c.zip"]


def test_extras_of_a_source_are_not_dropped_in_silence():
    found = verdict("pip: ['a[viz] @ https://example.com/a.zip']")
    assert codes(found) == [("extras-ignored", "warning")]


def test_commands_and_variables_stay_text():
    planned = plan("env: {A: '$(id) {{ b }}'}\nsmoke:\n- echo \"$A\", \uff11; true")
    assert planned.env == {"A": "$(id) {{ b }}"}
    assert planned.smoke == ('echo "$A", \uff11; true',)


def test_only_what_changes_the_files_changes_the_meaning():
    base = "torch: 2.3.1\npackages: {a: 'https://%sexample.com/a.git'}\n"
    meaning = plan(base % "").meaning
    for idle in ("description: x", "name: x", "gpus: T4", "env: {A: 1}", "smoke: 'true'"):
        assert plan(base % "" + idle).meaning == meaning
    assert plan(base % "me:secret@").meaning == meaning
    changes = (
        "python: 3.9",
        "cuda: cpu",
        "pip: b",
        "conda: b",
        "apt: git",
        "glibc: 2.17",
        "gcc: 9",
    )
    assert len({meaning, *(plan(base % "" + one).meaning for one in changes)}) == len(changes) + 1


def test_a_recipe_is_found_by_name_file_or_folder():
    assert load_plan("CPU_PT200").name == "cpu-pt200"
    write("cuda: cpu", "My Paper/envbuild.yaml")
    assert load_plan("My Paper").name == "my-paper"
    write("cuda: cpu", "short.yml")
    assert load_plan("short").file == Path("short.yml").resolve()
    names = {load_plan(write("cuda: cpu", f"{stem}.yaml")).name for stem in ("点云", "网格")}
    assert len(names) == 2
    assert all(name.isascii() for name in names)
