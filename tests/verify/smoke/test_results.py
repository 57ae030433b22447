"""What went wrong in a check can be read from fields."""

import sys

from envbuild.core.report import Check
from envbuild.verify.smoke.results import ImportFailure, import_failure
from tests.support.common import write_files
from tests.support.planted_faults import only, probe_in, run_probe

TORCH = "class version: cuda = None\n__version__ = '0'"


def test_failed_imports_name_their_error_and_the_missing_module(tmp_path):
    packages = {
        "lacking": "import absent",
        "unlucky": "raise OSError",
        "dying": "import os; os.abort()",
    }
    files = {f"{name}.py": code for name, code in packages.items()}
    site = write_files(tmp_path / "site", files | {"torch.py": TORCH})
    project = write_files(
        tmp_path / "project", {"train.py": "import gone, net.ops", "net/a.py": ""}
    )
    probe = probe_in(tmp_path / "probe", imports={name: [name] for name in packages})
    options = ["--project", project, "--trust-project", *only("import", "project")]
    results = run_probe(sys.executable, tmp_path, *options, probe=probe, path=[site])
    checks = {row["name"]: Check.model_validate(row) for row in results.checks}

    lacking = import_failure(checks["import lacking"])
    assert lacking == ImportFailure("lacking", "ModuleNotFoundError", "absent")
    assert lacking.is_broken
    assert not import_failure(checks["import unlucky"]).is_broken
    assert import_failure(checks["import dying"]) is None
    assert import_failure(checks["import torch"]) is None
    problems = checks["project train.py"].data["problems"]
    assert [(problem["missing"], problem["error_type"]) for problem in problems] == [
        ("gone", "ModuleNotFoundError"),
        ("net.ops", "ModuleNotFoundError"),
    ]
