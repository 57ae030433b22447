"""A recipe that cannot be understood is refused with its file, line, cause and fix."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envbuild.core.errors import InputError, Location
from envbuild.solve.plan.check import check_recipe
from envbuild.solve.recipe.loader import load_cells
from envbuild.solve.recipe.model import KEYS
from tests.support.common import envbuild
from tests.support.recipes import refusal, write

# Each text follows one good line: the line of the fault, then parts of its cause and its fix.
FAULTS = [
    ("pyhton: 3.11", 2, "'pyhton' is not a key", "Did you mean `python`?"),
    ("zzz: 1", 2, "'zzz' is not a key", "python, cuda, torch"),
    ("cuda: 11.8\ncuda: 12.1", 3, "given twice, first on line 2", "Keep one"),
    ("gpu: T4\nGPUs: A100", 3, "`gpus` is given twice", "Keep one"),
    ("python: 3.1", 2, "Python 3.1", '"3.10" in quotes'),
    ("python: 2.7", 2, "not a version of Python 3", '"3.11"'),
    ("python: [3.10, 3.11]", 2, "a list stands where one value belongs", "`matrix`"),
    ("cuda: 11,8", 2, "'11,8' is not a CUDA version", '"11.8"'),
    ("cuda:11.8", 2, "not valid YAML", "'cuda: 11.8'"),
    ("cuda:11.8\ntorch: 2.3.1", 2, "not valid YAML", "'cuda: 11.8'"),
    ("packages:\n  pytorch3d:0.7.8", 3, "is not a requirement", "'pytorch3d: 0.7.8'"),
    ("env:\n  A:1", 3, "`key: value` lines", "'A: 1'"),
    ("packages:\n\tknn_cuda: 0.2", 3, "not valid YAML", "Indent with spaces"),
    ("torch: >=2.1", 2, "not valid YAML", "Quote a value"),
    ("torch: !=2.1", 2, "as a tag", "quotes"),
    ("gpus: [T4, A100\ntorch: 2.3.1", 2, "not valid YAML", "brackets"),
    ("cuda: *nowhere", 2, "names no anchor", "quotes"),
    ("---\ncuda: cpu", 3, "second YAML document", "Remove the `---`"),
    ("cuda: cpu\x01", 2, "control character", "plain text"),
    ("torch: two", 2, "'two' is not a version", "1.2.3"),
    ("cuda: 12.1\ntorch: 2.3.1+cu118", 3, "cuda 11.8, but line 2 says 12.1", "agree"),
    ("torch: 2.3.1+rocm5.7", 2, "'rocm5.7' is not a CUDA version", "cu118"),
    ("torch: 2.3.1\npip: [torch==2.1.0]", 3, "contradicts", "once"),
    ("torch_from: github", 2, "cannot come from 'github'", "conda-forge"),
    ("packages: {torch: false}", 2, "every environment has torch", "Remove"),
    ("packages: {torch: {path: ./t}}", 2, "cannot be built from source", "only its version"),
    ("gpus:\n- T4\n- RTX 4909", 4, "not a GPU in the tables", "Did you mean RTX 4090?"),
    ("gpus: RTX 6000", 2, "Quadro RTX 6000 (sm_75) or RTX 6000 Ada (sm_89)", "full name"),
    ("gpus: 2", 2, "a number of GPUs", "nvidia-smi -L"),
    ("driver: 12.2", 2, "Driver Version, not CUDA Version", "535.54.03"),
    ("glibc: 2.3", 2, "not a glibc version", "ldd --version"),
    ("nvcc: 12", 2, "full version", "12.4"),
    ("base: my image", 2, "not an image's name", "image:tag"),
    ("apt: ['libgl1;reboot']", 2, "Debian package", "libgl1"),
    ("env: {1A: x}", 2, "a variable's name", "OMP_NUM_THREADS"),
    ("env:\n  A: |\n    x\n    y", 3, "several lines", "on one"),
    ("name: My Env", 2, "cannot name a file", "name: my-env"),
    ("name: ../up", 2, "cannot name a file", "name: up"),
    ("format: 2\nnew_key: 1", 2, "format 1 only", "Upgrade envbuild"),
    ("packages: {pytorch3: 0.7.8}", 2, "not a known package", "Did you mean pytorch3d?"),
    ("pip: ['-r requirements.txt']", 2, "an option of pip", "envbuild init"),
    ("pip: ['numpy=>1']", 2, "not a requirement", "numpy<2"),
    ("pip: [\"a; python_version ~= 'x'\"]", 2, "marker of a", "Correct"),
    ("packages:\n  a: {path: ./a, git: ./b}", 3, "has path and git", "Keep one"),
    ("packages:\n  a: {rev: v1}", 3, "`rev` goes with `git`", "git: URL"),
    ("packages:\n  a: {git: ./a, rev: --all}", 3, "not a revision", "tag or a commit"),
    ("packages:\n  a: {git: ./a, subdir: ../b}", 3, "leads out of the source", "inside"),
    ("packages:\n  a: {url: 'ftp://example.com/a'}", 3, "not an address", "https://"),
    ("packages:\n  a: {sdist: '>1'}", 3, "one exact version", "sdist: 1.6.3"),
    ("packages:\n  a: {path: ./a, version: 1}", 3, "that of the source", "Remove `version`"),
    ("packages:\n  a: {port: true}", 3, "not built from source", "sdist: VERSION"),
    ("packages:\n  a: {path: ./a, port: maybe}", 3, "true or false", "true"),
    ("packages: {a: ./a}\npip: [a]", 3, "a is given twice, first on line 2", "Keep one"),
    ("conda: ['nvidia::cub']", 2, "not from 'nvidia'", "Drop the channel"),
    ("conda: [cudatoolkit=11.3]", 2, "does not go under `conda`", "`cuda`"),
    ("conda: [knn_cuda]", 2, "does not go under `conda`", "`packages`"),
    ("conda: [cmake>3, cmake<4]", 2, "given twice", "Join them"),
]


@pytest.mark.parametrize(("text", "line", "cause", "fix"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_is_named_with_its_line_and_fix(text, line, cause, fix):
    error = refusal(f"description: good\n{text}\n")
    assert error.where == Location("r.yaml", line)
    assert cause in error.cause
    assert fix in error.fix


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the recipe is empty"),
        ("# a comment\n", "the recipe is empty"),
        ("- numpy\n", "a recipe is `key: value` lines"),
        ("python:3.11\ncuda:11.8\n", "'python: 3.11'"),
        ("name: x\ndependencies: [numpy]\n", "`envbuild init` writes a recipe from it"),
        ("description: café\n".encode("latin-1"), "Save the file as UTF-8"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "Save it as plain text"),
    ],
)
def test_a_file_that_is_no_recipe(content, message):
    assert message in str(refusal(content))


def test_a_recipe_that_is_not_there():
    with pytest.raises(InputError, match=r"Did you mean cu118-pt231\?"):
        load_cells("cu118-pt213")
    Path("paper").mkdir()
    with pytest.raises(InputError, match=r"has no envbuild\.yaml\n`envbuild init`"):
        load_cells("paper")
    for argument in ("", "x" * 5000, "@"):
        with pytest.raises(InputError, match="neither a file nor a shipped recipe"):
            load_cells(argument)


@pytest.mark.parametrize("password", ["hunter2", "hunter2" * 20])
@pytest.mark.parametrize(
    "key", ["packages: {a: {git: %s}}", "pip: [%s]", "conda: [%s]", "base: %s"]
)
def test_an_error_shows_no_password(key, password):
    message = str(refusal(key % f"'https://me:{password}@example.com/a b.git'"))
    assert "example.com" in message
    assert "hunter2" not in message


def test_the_command_prints_the_error_and_exits_with_2():
    result = envbuild("check", write("cuda: cpu\npyhton: 3.11\n"), "--json", expect=2)
    assert "r.yaml:2: error: 'pyhton' is not a key here" in result.stderr
    assert json.loads(result.stdout)["error"] == {
        "cause": "'pyhton' is not a key here",
        "fix": "Did you mean `python`?",
        "file": "r.yaml",
        "line": 2,
    }


WORDS = st.sampled_from(
    [
        *KEYS,
        *("matrix", "extends", "name", "format", "pytorch3d", "torchvision", "knn_cuda", "numpy"),
        *("path", "git", "url", "sdist", "rev", "subdir", "patches", "port", "version"),
        *("cpu", "11.8", "12", "2.3.1", "2.99", "3.11", "0.7", "2.17", "535", "T4", "sm_120"),
        *("", "false", ">=2", "===x", "1!2", "2.3.1+cu118", "./a", "git+https://h/a@b", "a[b]"),
        *("conda-forge", "cpu-pt200", "r.yaml", "a; os_name=='nt'", "2.3rc1", "٣", "[", ","),
    ]
)
TREES = st.recursive(
    WORDS | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=500, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from([*KEYS, "matrix", "extends"]), TREES, max_size=2))
def test_any_tree_gets_a_verdict_or_a_placed_error(tree):
    try:
        assert list(check_recipe(write(json.dumps(tree, ensure_ascii=False))))
    except InputError as error:
        assert error.fix
        assert error.where.line


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 120), st.integers(0, 4), st.binary(max_size=3))
def test_a_damaged_file_never_crashes(start, length, noise):
    good = b'python: "3.11"\ngpus: &g [T4, A100]\npackages:\n  a: {git: ./a, rev: v1}\n'
    good += b"pip:\n- numpy<2\nmatrix: {cuda: [cpu, 12.1]}\n"
    with suppress(InputError):
        assert load_cells(write(good[:start] + noise + good[start + length :]))
