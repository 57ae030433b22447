"""A build backend (PEP 517) that fails beside the wrong torch, and else gives an empty wheel.

Every compiled wheel requires this package, so pip runs it before it installs any of them.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from .torch_build import describe, mismatch

_ASK = (
    "import json, runpy, sys; "
    "print('\\n' + json.dumps(runpy.run_path(sys.argv[1])['installed_build']()))"
)
# pip hides the installed packages from a build with these two.
_ISOLATING = ("PYTHONPATH", "PYTHONNOUSERSITE")
# No platform has this tag, so pip never takes the wheel from its cache, and checks every time.
_NEVER_REUSED = "py3-none-checked"


def _installed_build(needed: dict[str, Any]) -> dict[str, Any]:
    """Ask torch in a child process, first as under --no-build-isolation, then past isolation."""
    command = [sys.executable, "-c", _ASK, str(Path(__file__).with_name("torch_build.py"))]
    unisolated = {name: value for name, value in os.environ.items() if name not in _ISOLATING}
    for variables in (dict(os.environ), unisolated):
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        if result.returncode == 0:
            return dict(json.loads(result.stdout.splitlines()[-1]))
    last_line = result.stderr.strip().rpartition("\n")[2]
    sys.exit(
        f"error: these wheels need {describe(needed)}, "
        f"but {sys.executable} cannot import torch ({last_line})\n"
        "  fix: Use the Python that has that torch. "
        "If it finds torch through PYTHONPATH, give pip --no-build-isolation."
    )


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Stop pip if the installed torch does not fit. Otherwise write a wheel with no code."""
    package = json.loads(Path("package.json").read_bytes())
    cause = mismatch(package["needs"], _installed_build(package["needs"]))
    if cause:
        sys.exit(
            f"error: {cause}\n"
            "  fix: Use a Python that has that torch, or make the tarball from a recipe that "
            "names yours. Nothing was installed."
        )
    name = f"{package['stem']}-{_NEVER_REUSED}.whl"
    info = f"{package['stem']}.dist-info"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        wheel.writestr(f"{info}/METADATA", Path("PKG-INFO").read_bytes())
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", f"{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")
    return name
