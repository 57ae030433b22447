"""One check for each main script of a checkout. What is optional only gives warnings."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..isolate import run_apart
from ..model import CPU, FAILED, PASSED, SKIPPED, Outcome, ProbeCheck
from ..spec import CARRIED
from .importer import Importer, Proof, roots_of
from .problems import MEND_IT, ImportProblem, Stopped, leaves_gap, summary

if TYPE_CHECKING:
    from envbuild.source.imports.graph import EntryScript, ImportGraph

# A process imports many modules, and each has the whole timeout.
PROCESS_ALLOWANCE = 20


def _reach(probe: Path, root: str) -> ImportGraph:
    before = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [str(probe / CARRIED), *sys.path], True
    try:
        found: ImportGraph = importlib.import_module("imports.graph").import_graph(root)
        return found
    finally:
        sys.path, sys.dont_write_bytecode = before


def _unless_run(device: str) -> Outcome:
    return Outcome(SKIPPED, "the checkout has no Python to import")


class ProjectChecks:
    def __init__(self, probe: Path, root: str, gpu_modules: Sequence[str]) -> None:
        self._root, self._gpu_modules = root, gpu_modules
        self._scripts = _reach(probe, root).scripts
        self._mains = {
            ProbeCheck(f"project {script.file}", CPU, _unless_run): script
            for script in self._scripts
            if not script.optional
        }
        self.checks = list(self._mains) or [ProbeCheck("project", CPU, _unless_run)]
        imported = {
            file
            for script in self._scripts
            for file, optional in script.files.items()
            if optional == script.optional and file != script.file
        }
        self._never_import = frozenset(
            one.name for one in self._scripts if one.starts_work and one.file not in imported
        )

    def prove(
        self, chosen: Sequence[ProbeCheck], scratch: Path, timeout: int, width: int, has_gpu: bool
    ) -> dict[ProbeCheck, Outcome]:
        if not (chosen and self._mains):
            return {check: _unless_run(CPU) for check in chosen}
        scripts = [self._mains[check] for check in chosen]
        if len(chosen) == len(self.checks):
            scripts += (script for script in self._scripts if script.optional)
        seconds: dict[str, float] = {}

        def run(groups: list[list[EntryScript]], adds_roots: bool) -> dict[str, Proof]:
            shared = self._never_import, has_gpu, self._gpu_modules, timeout
            importers = [
                Importer(self._root, group, *shared, _file_in(scratch), adds_roots)
                for group in groups
            ]
            return _run(importers, scratch, timeout, width, seconds)

        def run_all(wanted: Sequence[EntryScript], adds_roots: bool) -> dict[str, Proof]:
            groups = _groups(wanted)
            found = run(groups, adds_roots)
            suspects = [script for group in groups for script in _suspects(group, found)]
            return {**found, **run([[script] for script in suspects], adds_roots)}

        proofs = run_all(scripts, adds_roots=False)
        # A second try tells a folder that PYTHONPATH lacks from a module that is really missing.
        retried = [
            script
            for script in scripts
            if roots_of(script) and (proofs[script.file].problems or proofs[script.file].optional)
        ]
        with_roots = run_all(retried, adds_roots=True)
        for script in retried:
            proofs[script.file] = _given_roots(script, proofs[script.file], with_roots[script.file])
        outcomes = {
            check: _outcome(script, proofs[script.file], seconds.get(script.file, 0.0))
            for check, script in zip(chosen, scripts)
        }
        optional = _optional(scripts, proofs)
        if optional:
            outcomes[chosen[0]].data["optional"] = optional
        return outcomes


def _file_in(scratch: Path) -> Path:
    handle, name = tempfile.mkstemp(dir=scratch)
    os.close(handle)
    return Path(name)


def _groups(scripts: Sequence[EntryScript]) -> list[list[EntryScript]]:
    """Scripts with the same search path share a process, so each module is imported only once."""
    groups: dict[object, list[EntryScript]] = {}
    for script in scripts:
        paths = frozenset(folder for one in script.imports for folder in one.path)
        key = script.folder, paths - {script.folder}, tuple(sorted(script.variables.items()))
        # One script's edit of the path must not help a main script that has not made it yet.
        edits = script.edits_path and (bool(script.optional) or script.file)
        groups.setdefault((key, edits), []).append(script)
    return list(groups.values())


def _suspects(group: list[EntryScript], proofs: dict[str, Proof]) -> list[EntryScript]:
    """The scripts that may have failed only by sharing a process, as when two register one name."""
    known = set(proofs[group[0].file].problems)
    return [
        script
        for script in group[1:]
        for problems in [set(proofs[script.file].problems) - known]
        if any(one.status == FAILED and one.may_depend_on_order for one in problems)
    ]


def _run(
    importers: list[Importer], scratch: Path, timeout: int, width: int, seconds: dict[str, float]
) -> dict[str, Proof]:
    """A process that dies is started again, with the module that ended it marked as failed."""
    proofs: dict[str, Proof] = {}
    while importers:
        runs = [importer.run for importer in importers]
        ended = zip(importers, run_apart(runs, scratch, timeout * PROCESS_ALLOWANCE, width))
        importers = []
        for importer, outcome in ended:
            first = importer.scripts[0].file
            seconds[first] = seconds.get(first, 0.0) + outcome.seconds
            culprit = os.fsdecode(importer.journal.read_bytes().partition(b"\n")[0])
            how = outcome.reason.replace(f"{timeout * PROCESS_ALLOWANCE} s", f"{timeout} s")
            output = outcome.data.get("output", "")
            if outcome.status == PASSED:
                proofs.update(outcome.data["proofs"])
            elif culprit and culprit not in importer.fatal:
                importer.fatal[culprit] = Stopped(f"importing {culprit}, {how}", output)
                importers.append(importer)
            else:
                for script in importer.scripts:
                    proofs[script.file] = Proof(
                        [ImportProblem(FAILED, script.file, 1, how, MEND_IT, output)]
                    )
    return proofs


def _distinct(problems: Sequence[ImportProblem]) -> list[ImportProblem]:
    """List a missing module only once, however many files import it."""
    first: dict[object, ImportProblem] = {}
    for problem in problems:
        first.setdefault(problem.missing or problem, problem)
    return list(first.values())


def _given_roots(script: EntryScript, plain: Proof, with_roots: Proof) -> Proof:
    """Choose between a script's two tries. A main script that needs the folders is a gap."""
    mended = [problem for problem in plain.problems if problem not in with_roots.problems]
    if not with_roots.roots:
        return plain
    if not mended:
        return Proof(plain.problems, with_roots.optional)
    if script.optional:
        return with_roots
    path = ":".join(with_roots.roots)
    advice = f"needs PYTHONPATH={path}: add `env: {{PYTHONPATH: {path}}}` to the recipe"
    gap = ImportProblem(SKIPPED, mended[0].file, mended[0].line, mended[0].error, advice, gap=True)
    return Proof([gap, *with_roots.problems], with_roots.optional, with_roots.roots)


def _outcome(script: EntryScript, proof: Proof, seconds: float) -> Outcome:
    shown = sorted(_distinct(proof.problems), key=lambda problem: problem.status != FAILED)
    if not shown:
        count = sum(not optional for optional in script.files.values()) - 1
        reason = f"its imports work, with {count} of the project's modules"
        if os.path.dirname(script.file) != script.folder:  # it imports from its own package
            reason += f", if it is started with `python -m {script.name}`"
        return Outcome(PASSED, reason, seconds)
    data: dict[str, object] = {"problems": [asdict(problem) for problem in shown]}
    if shown[0].output:
        data["output"] = shown[0].output
    if proof.roots:
        data["python_path"] = proof.roots
    return Outcome(*summary(shown), seconds, data, leaves_gap(shown))


def _optional(scripts: Sequence[EntryScript], proofs: dict[str, Proof]) -> list[dict[str, object]]:
    required = [p for one in scripts if not one.optional for p in proofs[one.file].problems]
    told = {problem.missing or problem for problem in required}
    found = [p for one in scripts for p in (*proofs[one.file].problems, *proofs[one.file].optional)]
    return [asdict(one) for one in _distinct(found) if (one.missing or one) not in told]
