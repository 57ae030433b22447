"""In a bundle's folder, smoke.py runs only what SHA256SUMS lists."""

import hashlib
import importlib.util
import py_compile
import subprocess
import sys

from envbuild.ship.bundle.manifest import dump_sums
from envbuild.verify.smoke.files import probe_files


def test_only_listed_files_run(tmp_path):
    def mark(name):
        return f"open({str(tmp_path / name)!r}, 'w').close()"

    folder = tmp_path / "bundle"
    files = probe_files(imports={}, cuda=None, commands=[], checks={"json": mark("listed")})
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    strays = ["importlib.py", "argparse.py", "envbuild_probe.py", "libraries/csv.py"]
    strays += ["envbuild_probe/main/__init__.py", "envbuild_probe/checks.py"]
    files |= dict.fromkeys(strays, mark("stray").encode()) | {"SHA256SUMS": dump_sums(sums)}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    bytecode = importlib.util.cache_from_source(folder / "envbuild_probe/spec.py")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(folder / strays[0], bytecode, invalidation_mode=unchecked)

    subprocess.run([sys.executable, "smoke.py"], cwd=folder, capture_output=True, check=False)
    assert (tmp_path / "listed").exists()
    assert not (tmp_path / "stray").exists()
