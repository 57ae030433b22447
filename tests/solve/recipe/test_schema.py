"""The schema accepts what envbuild accepts, and marks the mistakes that one line shows."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from envbuild.solve.recipe import model
from envbuild.solve.recipe.schema import recipe_schema
from tests.solve.recipe.test_spellings import SAME
from tests.support.common import ROOT, envbuild
from tests.support.recipes import refusal


@pytest.fixture(scope="module")
def validator():
    Draft7Validator.check_schema(schema := recipe_schema())
    return Draft7Validator(schema)


def marks(validator, text):
    """As an editor reads the text: YAML 1.2, in which a date is text."""
    data = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return [error.message for error in validator.iter_errors(data)]


def test_it_accepts_the_shipped_recipes_the_docs_and_every_spelling(validator):
    texts = [file.read_text() for file in (ROOT / "recipes").glob("*.yaml")]
    for page in ("reference/recipes", "reference/assets", "guide/write-a-recipe"):
        texts += re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"))
    # Without a plain colon and space, a line is no YAML to an editor.
    texts += [text for row in SAME for text in row if ": " in text or ":\n" in text]
    texts += [
        "As-Of: 2023/9/8\nDev: Yes\nTorch Version: 2.3\nGCC: GCC-11\nbase: ~\nassets: none",
        "matrix: {gpus: [[T4, A100], H100], PyTorch3D: [0.7.8, false], Python: py310}",
        "assets: [./a.pth, {HuggingFace: a/b, revision: 1.0, files: '*.json'}]",
    ]
    assert len(texts) > 100
    assert {text: found for text in texts if (found := marks(validator, text))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "pyhton: 3.11",
        "python: '2.7'",
        "python: [3.10, 3.11]",
        "cuda: 11,8",
        "torch_from: github",
        "gpus: {T4: 2}",
        "dev: maybe",
        "as_of: last year",
        "base: my image",
        "env: {A: [1, 2]}",
        "packages: {a: {paht: ./a}}",
        "pytorch3d: {port: perhaps}",
        "assets: [{hff: a/b}]",
        "matrix: {include: [{cuda: cpu}]}",
        "matrix: {cuda: [cpu, eleven]}",
        "matrix: [{name: a}]",
        "- cuda: cpu",
    ],
)
def test_it_marks_what_envbuild_refuses(validator, text):
    assert refusal(text) and marks(validator, text)


def test_a_new_key_is_offered_with_no_change_to_the_schema(monkeypatch):
    monkeypatch.setitem(model.READERS, "new_key", lambda node: node)
    monkeypatch.setattr(model, "KEYS", (*model.KEYS, "new_key"))
    schema = recipe_schema()
    assert "new_key" in schema["properties"]
    assert not marks(Draft7Validator(schema), "New-Key: {a: [1]}\nmatrix: {new_key: [1, 2]}")


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_the_patterns_are_valid_in_javascript():
    script = """JSON.parse(require("fs").readFileSync(0), (key, value) => {
        if (key == "pattern") new RegExp(value, "u");
        if (key == "patternProperties") for (const one in value) new RegExp(one, "u");
        return value; })"""
    subprocess.run(["node", "-e", script], input=json.dumps(recipe_schema()).encode(), check=True)


def test_the_command_replaces_only_a_schema():
    Path("mine.yaml").write_text("cuda: cpu")
    assert "not a schema" in envbuild("schema", "mine.yaml", expect=2).stderr
    Path("envbuild.schema.json").write_text('{"title": "envbuild recipe"}')
    assert "$schema=envbuild.schema.json" in envbuild("schema").stdout
    assert json.loads(Path("envbuild.schema.json").read_text()) == recipe_schema()
