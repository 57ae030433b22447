import re
import shutil

import pytest

from envbuild.core.errors import InputError
from envbuild.pipeline.commands.port import target_versions
from envbuild.port import plan_port
from envbuild.port.api_breaks.project import plan_fixes
from envbuild.port.patch import apply_patch
from tests.support.common import ROOT, envbuild, envbuild_json

EXAMPLE = ROOT / "recipes/legacy-thc"


def tree(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.heavy
def test_the_diff_is_what_write_does_and_a_second_run_does_nothing(tmp_path):
    written, patched = (shutil.copytree(EXAMPLE, tmp_path / name) for name in "ab")
    shown = envbuild("port", written, "--torch", "2.3.1").stdout
    assert tree(written) == tree(EXAMPLE)
    (tmp_path / "port.patch").write_text(shown)
    apply_patch(patched, tmp_path / "port.patch")
    result = envbuild_json("port", written, "--torch", "2.3.1", "--write")
    assert tree(written) == tree(patched) != tree(EXAMPLE)
    assert len(result["changed"]) == 6 and shown.startswith(result["diff"])
    [finding] = result["findings"]
    lines = (written / finding["file"]).read_text().splitlines()
    assert "__ballot_sync" in lines[finding["line"] - 1]
    assert "Nothing to rewrite" in envbuild("port", written, "--torch", "2.3.1").stdout


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig"])
def test_encodings_and_line_ends_make_no_difference(tmp_path, encoding, newline):
    def saved(path):
        # In GBK, a byte of 誠 is a backslash. At a line's end, gcc too would join two lines.
        text = ("# 点誠云\n" if path.suffix == ".py" else "// 点誠云\n") + path.read_text()
        return text.replace("\n", newline).encode(encoding)

    plain, other, patched = (
        shutil.copytree(EXAMPLE, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc"))
        for name in "abc"
    )
    for name in tree(plain):
        (other / name).write_bytes(saved(plain / name))
        (patched / name).write_bytes(saved(plain / name))
    plan_port(plain, "2.3.1").write()
    port = plan_port(other, "2.3.1")
    port.write()
    assert tree(other) == {name: saved(plain / name) for name in tree(plain)}
    (tmp_path / "port.patch").write_bytes(port.diff())
    apply_patch(patched, tmp_path / "port.patch")
    assert tree(patched) == tree(other)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_wide_source_is_reported_and_left_alone(tmp_path, encoding):
    (tmp_path / "a.cpp").write_bytes("AT_CHECK(a);\n".encode(encoding))
    (tmp_path / "b.py").write_bytes("from torch._six import inf\n".encode(encoding))
    port = plan_port(tmp_path, "2.3.1")
    assert port.changed == plan_fixes(tmp_path, {"torch": "2.3.1"}).changed == []
    reported = [(finding.file, finding.code) for finding in port.findings()]
    assert reported == [("a.cpp", "port-unreadable"), ("b.py", "port-unreadable")]


@pytest.mark.heavy
def test_what_is_left_for_a_person_fails_the_command(tmp_path):
    (tmp_path / "a.cu").write_text("\nTHCudaTensor* t;\n")
    shown = envbuild("port", tmp_path / "a.cu", "--torch", "2.3", expect=1).stdout
    assert "a.cu:2: error: THCudaTensor is gone" in shown


@pytest.mark.heavy
def test_the_torch_comes_from_the_nearest_recipe(tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / ".git").mkdir()
    with pytest.raises(InputError, match="Give --torch"):
        target_versions(tmp_path / "ops", None, None)
    (tmp_path / "envbuild.yaml").write_text("cuda: cpu\ntorch: 2.0.0\n")
    assert envbuild_json("port", tmp_path / "ops")["torch"] == "2.0.0"
    assert target_versions(tmp_path, None, "legacy-thc")["torch"] == "2.3.1"
    (tmp_path / "envbuild.yaml").write_text("cuda: cpu\nmatrix:\n  torch: [2.0.0, 2.3.1]\n")
    with pytest.raises(InputError, match=re.escape("2.0.0 and 2.3.1")):
        target_versions(tmp_path, None, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone", "--torch", "2.3"], "no such file"),
        ([".", "--torch", "newest"], "not a torch version"),
        ([".", "--torch", "2.3", "--recipe", "legacy-thc"], "only one"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    assert message in envbuild("port", *arguments, expect=2, cwd=tmp_path).stderr


def test_a_project_adds_its_own_rules(ported):
    rules = """\
        cpp:
          - {since: 1.10, call: 'OLD(state, x)', to: 'fresh($x, 0)', needs: [fresh.h]}
          - {since: 2.10, pattern: 'later', to: 'never'}
        """
    text, _ = ported("a.cu", "int later = OLD(s, f(1, 2));\n", others={"envbuild-port.yaml": rules})
    assert text == "#include <fresh.h>\nint later = fresh(f(1, 2), 0);\n"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{pattern: '(', to: a}", "not a regular expression"),
        ("{pattern: a, to: '\\1'}", "does not fit the pattern"),
        ("{pattern: a}", "needs `to` or `cause`"),
        ("{call: 'f(a, b)', to: 'g($b, $a)'}", "in their order"),
        ("{pattern: a, to: b, since: soon}", "since"),
        ("{pattern: a, too: b}", "too: .*\nDid you mean `to`"),
        ("{pattern: a, to: b, helper: gone.h}", "no file gone.h"),
        ("{pattern: a, step: own-memory}", "named groups"),
    ],
)
def test_a_bad_rule_is_named_with_its_line(tmp_path, row, message):
    (tmp_path / "envbuild-port.yaml").write_text(f"cpp:\n  - {{pattern: a, to: b}}\n  - {row}\n")
    with pytest.raises(InputError, match=message) as caught:
        plan_port(tmp_path, "2.3.1")
    assert caught.value.where.line == 3


@pytest.mark.heavy
def test_the_lock_of_a_recipe_says_what_is_broken(tmp_path):
    (tmp_path / "a.py").write_text("import numpy as np\nnp.asscalar\nnp.trapz\n")
    unknown = envbuild_json("port", tmp_path, "--torch", "2.3.1")["findings"]
    assert [each["severity"] for each in unknown] == ["warning", "warning"]
    result = envbuild("port", tmp_path, "--recipe", "legacy-thc", expect=1)
    said = result.stdout + result.stderr
    assert "numpy.asscalar is gone" in said and "+np.trapezoid" in said
