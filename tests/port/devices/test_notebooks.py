import json

import pytest

from envbuild.port.devices.folder import scan_folder
from tests.port.devices.test_fix import COPY, COPY_FUNCTION

MOVED = f"y = x.cuda() if th.cuda.is_available() else {COPY}(x)"


def notebook(*sources, language="python", split=True, **options):
    cells = [{"cell_type": "markdown", "metadata": {"source": 1}, "source": ["x.cuda()"]}]
    for source in sources:
        stored = source.splitlines(keepends=True) if split else source
        outputs = [{"text": ['"source": x.cuda() é']}]
        cells.append({"cell_type": "code", "outputs": outputs, "source": stored})
    document = {"cells": cells, "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}
    return json.dumps(document, **{"indent": 1, **options})


@pytest.mark.parametrize(
    "style",
    [{}, {"ensure_ascii": False, "indent": 2}, {"indent": None}, {"split": False}],
    ids=str,
)
def test_only_the_changed_lines_of_a_notebook_change(fixed, style):
    cells = [
        "!pip install 'torch \\\n  numpy\n%matplotlib inline\nimport torch as th",
        "%%bash\nx.cuda()",
        "%%time\nfiles = !ls\nn = (5\n% 2)  # é\nfor x in xs:\n    !echo {x}\n    y = x.cuda()\n",
        "",
        "%time y = x.cuda()\nth.load?",
    ]
    after = [cell.replace("y = x.cuda()", MOVED) for cell in cells]
    after[0] += "\n" + COPY_FUNCTION.removesuffix("\n")
    assert fixed(notebook(*cells, **style), name="a.ipynb") == notebook(*after, **style)


def test_new_lines_go_into_the_cell_after_its_magics(fixed):
    after = fixed(notebook("%%time\nx.cuda()"), name="a.ipynb")
    assert after == notebook("%%time\nimport torch\nif torch.cuda.is_available():\n    x.cuda()")


def test_a_finding_has_its_place_in_the_file_and_in_the_cell(scan):
    text = notebook("from torch import load", 'a = 1\n%time s = "é"; load(s)')
    [finding] = scan(text, name="a.ipynb")
    assert (finding.notebook.cell, finding.notebook.line) == (3, 2)
    assert text.splitlines()[finding.line - 1][finding.column - 1 :].startswith("load(s)")


def test_a_broken_cell_does_not_hide_the_others(scan):
    findings = scan(notebook("x.cuda(", "pip install a", "x.cuda()"), name="a.ipynb", fix=True)
    found = [(each.code, each.notebook.cell, each.fixed) for each in findings]
    assert found == [("not-scanned", 2, False), ("cuda-method", 4, True)]


@pytest.mark.parametrize("text", ['{"cells": ["x.cuda()"', '["x.cuda()"]', '{"cells": "x.cuda()"}'])
def test_a_damaged_notebook_is_reported_and_kept(scan, tmp_path, text):
    assert [each.code for each in scan(text, name="a.ipynb", fix=True)] == ["not-scanned"]
    assert (tmp_path / "a.ipynb").read_text() == text


def test_another_languages_notebook_is_left_alone(tmp_path):
    (tmp_path / "a.ipynb").write_text(notebook("x.cuda()", language="julia"))
    assert scan_folder(tmp_path).findings == ()
