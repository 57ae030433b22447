"""Run the real probe, and break an environment for it without changing one of its files."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from envbuild.knowledge.catalog.search import library_checks
from envbuild.pipeline.commands.smoke import probe_for_any
from envbuild.verify.smoke.files import probe_files
from tests.support.common import write_files

# Runs a fault's code in its module, straight after that module is imported.
SITECUSTOMIZE = """
import importlib.machinery, sys

def changing(function, change):
    def changed(*arguments, **options):
        return change(function(*arguments, **options))
    return changed

class Planter:
    def find_spec(self, name, path=None, target=None):
        codes = [code for module, code in FAULTS if module == name]
        spec = codes and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        load = spec.loader.exec_module
        def exec_module(module):
            load(module)
            module.changing = changing
            for code in codes:
                exec(code, vars(module))
        spec.loader.exec_module = exec_module
        return spec

sys.meta_path.insert(0, Planter())
"""


@dataclass(frozen=True)
class Fault:
    check: str
    says: str
    module: str
    code: str

    def __str__(self):
        return f"{self.check}: {self.says}"


def changed(check, says, module, function, change):
    """`change` takes the function's real result, and gives the wrong one."""
    return Fault(check, says, module, f"{function} = changing({function}, {change})")


def overlay(folder, faults):
    """A folder for PYTHONPATH."""
    plants = [(fault.module, fault.code) for fault in faults]
    return write_files(folder, {"sitecustomize.py": f"FAULTS = {plants!r}\n{SITECUSTOMIZE}"})


def probe_in(folder, *, imports=None, cuda=None, commands=(), **more):
    return write_files(
        folder,
        probe_files(
            imports=imports or {}, cuda=cuda, commands=commands, checks=library_checks(), **more
        ),
    )


@dataclass(frozen=True)
class Results:
    code: int
    text: str
    checks: list

    def __getitem__(self, name):
        name, device = name if isinstance(name, tuple) else (name, "cpu")
        (check,) = [c for c in self.checks if (c["name"], c["device"]) == (name, device)]
        return check

    def names(self, status, device="cpu"):
        return {c["name"] for c in self.checks if (c["status"], c["device"]) == (status, device)}


def environment(path=(), **variables):
    """The same on every machine: no GPU, and none of the developer's Python settings."""
    fixed = {"CUDA_VISIBLE_DEVICES": "", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1"}
    search = os.pathsep.join(map(str, path))
    return {"PATH": os.environ["PATH"], "PYTHONPATH": search, **fixed, **variables}


def run_probe(python, work, *arguments, probe=None, path=(), through=(), env=None, **options):
    results = Path(work) / "results.json"
    results.unlink(missing_ok=True)
    probe = probe or write_files(Path(work) / "any-probe", probe_for_any())
    ran = subprocess.run(
        [*through, python, probe / "smoke.py", "--json", results, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment(path, **(env or {})),
        **options,
    )
    checks = json.loads(results.read_bytes())["checks"] if results.exists() else []
    return Results(ran.returncode, ran.stdout.decode(), checks)


def only(*names):
    return [word for name in names for word in ("--only", name)]


def expect_caught(results, faults):
    """Each fault fails its own check, for its own reason, and no other check fails."""
    assert results.code == 1, results.text
    assert results.names("failed") == {fault.check for fault in faults}, results.text
    for fault in faults:
        assert fault.says in results[fault.check]["reason"], results.text
