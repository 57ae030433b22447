"""What makes a build out of date, or leaves a trace, in a checkout."""

from envbuild.core.report import Finding
from envbuild.pipeline.steps import checkout_state as module
from envbuild.pipeline.steps.checkout_state import checkout_state
from envbuild.pipeline.steps.port_journal import port_edits
from tests.support.common import write_files


def test_every_file_counts_but_the_outputs(tmp_path):
    root = write_files(tmp_path / "paper", {"check.sh": "exit 0", "dist/a.tar": ""})
    write_files(tmp_path, {"shared/config.yaml": "a"})
    (root / "configs").symlink_to("../shared")
    (root / "loop").symlink_to(".")
    states = [checkout_state(root, [root / "dist"])]
    for name in ("dist/a.tar", "check.sh", "configs/config.yaml"):
        write_files(root, {name: "exit 1"})
        states.append(checkout_state(root, [root / "dist"]))
    assert states[0] == states[1] and len(set(states)) == 3


def test_a_huge_checkout_has_no_state(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MOST_ENTRIES", 2)
    assert checkout_state(write_files(tmp_path, dict.fromkeys("abc", "")), []) is None


def test_an_edit_is_reported_for_as_long_as_its_line_stands(tmp_path):
    journal = tmp_path / "dist/.r.ported.json"
    edit = Finding(code="port-edit", severity="note", cause="edited", file="a.py", line=2)
    write_files(tmp_path, {"a.py": "import numpy as np\nx = float(1)\n"})
    [reported] = port_edits(journal, tmp_path, [edit])
    assert reported.kind == "departure"
    write_files(tmp_path, {"a.py": "import os\nimport numpy as np\nx = float(1)\n"})
    assert port_edits(journal, tmp_path, []) == [reported]
    write_files(tmp_path, {"a.py": "import numpy as np\nx = np.float(1)\n"})
    assert port_edits(journal, tmp_path, []) == []
