"""Helpers that tests of every package share."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVBUILD = [sys.executable, "-m", "envbuild"]


def envbuild(*arguments, expect=0, env=None, **options):
    """Run the real command, and hold it to an exit code and to showing no traceback of its own."""
    result = subprocess.run(
        [*ENVBUILD, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        **options,
    )
    shown = result.stdout + result.stderr
    assert 'envbuild/cli/app.py", line' not in shown, shown
    assert result.returncode == expect, shown
    return result


def envbuild_json(*arguments, **options):
    return json.loads(envbuild(*arguments, "--json", **options).stdout)
